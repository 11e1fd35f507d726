"""Cases that other tools get wrong. Each is held against onnxruntime."""

import numpy as np
import onnx
import pytest

import shapeir
from tests.notation import check, codes, contract, finding, model, shape
from tests.ops.runs import Runs, assert_exact
from tests.oracle import run

LARGEST = 2**63 - 1


def sliced(start, end, step=1):
    return f"""g (float[N] x) => (y)
    <int64[1] a = {{{start}}}, int64[1] b = {{{end}}},
     int64[1] axes = {{0}}, int64[1] c = {{{step}}}>
    {{ y = Slice(x, a, b, axes, c) }}"""


def with_k(nodes):
    """Return a model in which `k` is `K - 1`, so that it may be 0."""
    return f"""g (float[N, 6] x, float[K] other) => (y)
    <int64[1] one = {{1}}, int64[1] two = {{2}},
     int64[1] rest = {{-1}}, int64[1] end = {{{LARGEST}}}>
    {{ size = Shape(other) k = Sub(size, one) {nodes} }}"""


def test_two_names_broadcast_if_equal_or_1():
    text = "g (float[N] a, float[M] b) => (y) { y = Add(a, b) }"
    assert shape(text) == "[broadcast(M, N)]"
    assert assert_exact(text, N=[1, 2], M=[1, 2, 3]) == [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2)]


def test_a_slice_is_clamped_to_the_axis():
    assert shape(sliced(0, 512)) == "[min(N, 512)]"
    assert shape(sliced(1, LARGEST)) == "[N - 1]"
    assert shape(sliced(2, LARGEST)) == "[max(N - 2, 0)]"
    for text in (sliced(0, 512), sliced(2, LARGEST)):
        assert len(assert_exact(text, N=[1, 2, 3, 512, 513])) == 5


def test_the_last_0_elements_are_the_whole_axis():
    text = with_k("start = Neg(k) y = Slice(x, start, end)")
    assert [shape(text, dim={"N": 3, "K": k}) for k in (1, 2, 9)] == ["3x6", "1x6", "3x6"]
    assert len(assert_exact(text, N=[1, 3], K=[1, 2, 9])) == 6


def test_a_backward_slice_from_before_the_start_has_one_element():
    text = sliced(-9, -LARGEST, -1)
    assert shape(text, dim={"N": 3}) == "[1]"
    assert len(assert_exact(text, N=[1, 3, 9, 12])) == 4


def test_a_backward_slice_to_the_largest_integer_reverses_the_axis():
    text = sliced(-1, LARGEST, -1)
    assert (shape(text), codes(text)) == ("[N]", ["runtimes-differ"])
    assert len(assert_exact(text, N=[1, 3])) == 2


def test_a_0_in_a_target_copies_and_a_minus_1_must_divide():
    text = with_k("target = Concat <axis = 0> (k, rest) y = Reshape(x, target)")
    assert shape(text, dim={"N": 2, "K": 1}) == "2x6"
    assert [k - 1 for _, k in assert_exact(text, N=[2], K=range(1, 8))] == [0, 1, 2, 3, 4, 6]


def test_a_minus_1_needs_a_rest_that_is_not_0():
    text = with_k("target = Concat <axis = 0> (k, rest) y = Reshape <allowzero = 1> (x, target)")
    assert assert_exact(text, N=[2], K=[1, 2]) == [(2, 2)]


def test_a_baked_in_batch_shows_only_in_the_declared_output():
    text = "g (float[B, 8] x) => (float[1, 8] y) <int64[2] s = {1, -1}> { y = Reshape(x, s) }"
    assert (shape(text), codes(text)) == ("[1, 8*B]", ["declared-shape"])
    assert all(Runs(text).agree(B=batch) for batch in (1, 3))


def test_the_rank_of_a_squeeze_without_axes_depends_on_the_size():
    text = "g (float[N, 4] x) => (y) { y = Squeeze(x) }"
    assert [shape(text), *(shape(text, dim={"N": n}) for n in (1, 2))] == ["[...]", "[4]", "2x4"]
    assert all(Runs(text).agree(exact=False, N=n) for n in (1, 2))


def test_if_is_decided_or_joined_with_its_requirements_guarded():
    text = with_k("""c = Equal(k, one)
        y = If(c) <
            then_branch = yes () => (t) <int64[2] s = {4, -1}> { t = Reshape(x, s) },
            else_branch = no () => (e) { e = Relu(x) }>""")
    assert shape(text, dim={"K": 1}) == "[N, 6]"
    assert assert_exact(text, N=[1, 2], K=[1, 2]) == [(1, 1), (2, 1), (2, 2)]


def test_a_loop_may_make_no_trip_or_stop_early():
    text = with_k("""start = Less(one, two)
        y = Loop(k, start, x) <body = each (int64 i, bool[1] going, float[] state) => (on, next) {
            on = Less(i, one)
            next = Concat <axis = 1> (state, x)
        }>""")
    assert [shape(text, dim={"K": k}) for k in (1, 2, 9)] == ["[N, 6]", "[N, 12]", "[N, 18]"]
    assert len(assert_exact(text, N=[2], K=[1, 2, 3, 9])) == 4


@pytest.mark.parametrize(
    "half",
    [
        "half = Div(down, two)",
        "a = Cast <to = 1> (down) b = Cast <to = 1> (two) c = Div(a, b) half = Cast <to = 7> (c)",
    ],
)
def test_division_and_casts_truncate(half):
    text = with_k(f"down = Neg(k) {half} length = Neg(half) y = ConstantOfShape(length)")
    assert shape(text, dim={"K": 4}) == "[1]"
    assert len(assert_exact(text, N=[1], K=range(1, 6))) == 5


@pytest.mark.parametrize(
    "node",
    [
        "Mod(x, x)",
        "Mod <fmod = 2> (x, x)",
        'Gelu <approximate = "erf"> (x)',
        'BitShift <direction = "left"> (bytes, bytes)',
        'GRU <hidden_size = 1, activations = ["Tanh"]> (x, w, w)',
    ],
)
def test_an_attribute_that_only_the_kernel_looks_at(node):
    text = f"g (float[1, 1, 1] x, float[1, 3, 1] w, uint8[1] bytes) => (y) {{ y = {node} }}"
    assert "invalid-attribute" in codes(text)
    assert assert_exact(text) == []


def test_a_recurrent_layer_needs_its_hidden_size_in_onnxruntime():
    text = "g (float[1, 1, 1] x, float[1, 3, 1] w) => (y) { y = GRU(x, w, w) }"
    assert "runtimes-differ" in codes(text)
    runs = Runs(text)
    assert isinstance(run(runs.model, runs.feeds()), Exception)


def test_old_opsets_broadcast_from_an_axis_and_cast_to_a_name():
    text = """g () => (y) <int64[2, 3] a = {1, 2, 3, 4, 5, 6}, int64[2] b = {1, 2}> {
        f = Cast <to = "FLOAT"> (a)
        h = Cast <to = "FLOAT"> (b)
        y = Add <broadcast = 1, axis = 0> (f, h)
    }"""
    assert shape(text, opset=5) == "2x3"


@pytest.mark.parametrize("search", ["Compress(x, keep)", "NonZero(keep)"])
def test_a_caller_may_replace_the_default_of_an_input(search, tmp_path):
    text = f"""g (float[3] x, bool[3] keep) => (y) <bool[3] keep = {{1, 0, 0}}>
    {{ found = {search} y = Size(found) }}"""
    assert shape(text, "found", value={"keep": [1, 1, 0]}) in ("[2]", "1x2")
    shapeir.fix(model(text), tmp_path / "folded.onnx", fold=True)
    feeds = {"x": np.ones(3, np.float32), "keep": np.ones(3, bool)}
    assert run(onnx.load(tmp_path / "folded.onnx"), feeds)["y"] == 3


def test_a_custom_operator_named_constant_holds_no_data():
    text = "g () => (y) { y = local.Constant <value_ints = [1]> () }"
    assert check(text).graph.constant("y") is None


def test_5_cannot_be_split_into_4():
    text = "g (float[5] x) => (a, b, c, d) { a, b, c, d = Split <num_outputs = 4> (x) }"
    assert codes(text) == ["invalid-size"]
    assert assert_exact(text) == []


def test_a_perm_shorter_than_the_rank_fails():
    text = "g (float[1, 2, 3, 4] x) => (y) { y = Transpose <perm = [0, 2, 1]> (x) }"
    assert codes(text) == ["invalid-permutation"]
    assert assert_exact(text) == []


def test_a_node_that_nothing_reads_still_runs():
    text = "g (float[N] x) => (y) <int64[2] s = {2, -1}> { unread = Reshape(x, s) y = Relu(x) }"
    assert [check(text).contract.accepts({"x": [n]}) for n in (2, 3)] == [True, False]
    assert "N" in contract(text)
    runs = Runs(text)
    assert isinstance(run(runs.model, runs.feeds(N=3)), Exception)


def test_a_stride_32_pyramid_runs_at_more_than_the_multiples_of_32():
    text = f"""g (float[H] x) => (y)
    <int64[1] zero = {{0}}, int64[1] end = {{{LARGEST}}},
     int64[1] two = {{2}}, int64[1] eight = {{8}}> {{
        p3 = Slice(x, zero, end, zero, eight)
        p4 = Slice(p3, zero, end, zero, two)
        p5 = Slice(p4, zero, end, zero, two)
        up4 = Tile(p5, two)
        up3 = Tile(up4, two)
        a = Unsqueeze(p3, zero)
        b = Unsqueeze(up3, zero)
        y = Concat <axis = 0> (a, b)
    }}"""
    working = [height for (height,) in assert_exact(text, H=range(1, 70))]
    assert working == [*range(25, 33), *range(57, 65)]


def test_positions_past_the_end_of_a_table_fail():
    text = """g (float[S] x, float[512, 8] table) => (y) <int64 zero = {0}, int64 one = {1}> {
        length = Size(x)
        positions = Range(zero, length, one)
        y = Gather(table, positions)
    }"""
    assert assert_exact(text, S=[1, 512, 513]) == [(1,), (512,)]
    assert finding(text, dim={"S": 513}).code == "index-range"
