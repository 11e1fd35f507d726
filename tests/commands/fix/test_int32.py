"""`fix --int32`."""

import numpy as np
import onnx
import pytest

import shapeir
from tests import command, oracle
from tests.notation import model
from tests.saving import saved

INT32, INT64 = onnx.TensorProto.INT32, onnx.TensorProto.INT64
LARGEST = 2**63 - 1

EMBEDDING = """g (int64[1, 4] ids, int64[1, 4] mask) => (float[1, 4, 2] y, int64[1, 4] next)
    <float[3, 2] table = {1, 2, 3, 4, 5, 6}, int64 one = {1}> {
        y = Gather(table, ids)
        next = Add(mask, one)
    }"""


@pytest.fixture
def narrowed(tmp_path):
    """Return the type of each tensor in the copy, which real runs have shown to be right."""

    def narrow(text, **options):
        shapeir.fix(model(text), tmp_path / "copy.onnx", int32=True, verify=True, **options)
        assert not shapeir.fix(tmp_path / "copy.onnx", tmp_path / "again.onnx", int32=True)
        copy = onnx.load(tmp_path / "copy.onnx")
        graph = onnx.shape_inference.infer_shapes(copy, strict_mode=True).graph
        values = (*graph.input, *graph.value_info, *graph.output)
        types = {value.name: value.type.tensor_type.elem_type for value in values}
        return types | {tensor.name: tensor.data_type for tensor in graph.initializer}

    return narrow


def test_inputs_are_narrowed_and_outputs_keep_their_types(narrowed):
    assert narrowed(EMBEDDING).items() >= {"ids": INT32, "mask": INT32, "next": INT64}.items()


@pytest.mark.parametrize(
    ("size", "nodes", "dtype"),
    [
        ("4", "t = Add(x, one)", INT64),
        ("4", "t = Neg(x)", INT64),
        ("4", "t = Max(x, one)", INT32),
        ("4", "c = Clip(x, zero, one) t = Add(c, one)", INT32),
        ("4", "m = Equal(x, one) c = Cast<to=7>(m) t = CumSum(c, zero)", INT32),
        ("n", "m = Equal(x, one) c = Cast<to=7>(m) t = CumSum(c, zero)", INT64),
        ("n", "s = Shape(x) t = Max(s, one)", INT64),
        ("n", "c = Clip(x, zero, one) t = ReduceMax(c)", INT64),  # of nothing, the least int64
        ("4", "t = ReduceMean(x)", INT64),
        ("4", "n = Neg(one) t = Mod(x, n)", INT64),
        ("n", "t = Slice(x, first, rest)", INT32),
        # A product that wraps may be negative, however it is clipped from above.
        ("4", "a = Abs(x) b = Mul(a, a) c = Mul(b, a) t = Min(c, one)", INT64),
    ],
)
def test_a_tensor_is_narrowed_only_if_it_provably_fits(narrowed, size, nodes, dtype):
    text = f"""g (int64[{size}] x) => (float[m] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{1}},
         int64[1] rest = {{{LARGEST}}}> {{ {nodes} y = Cast<to=1>(t) }}"""
    assert narrowed(text)["t"] == dtype


def test_a_range_whose_length_may_not_fit_stays(tmp_path):
    text = """g (int64 a, int64 b) => (float[n] y) <int64 step = {1073741824}>
        { t = Range(a, b, step) y = Cast<to=1>(t) }"""
    shapeir.fix(model(text), tmp_path / "copy.onnx", int32=True)
    ends = {"a": np.array(-(2**31), np.int32), "b": np.array(2**31 - 1, np.int32)}
    assert len(oracle.run(onnx.load(tmp_path / "copy.onnx"), ends)["y"]) == 4


def test_a_given_range_is_not_relied_on(narrowed):
    text = "g (int64[4] x) => (float[4] y) { t = Add(x, x) y = Cast<to=1>(t) }"
    assert narrowed(text, value={"x": "0..9"})["t"] == INT64


@pytest.mark.parametrize(("default", "dtype"), [(3, INT32), (2**40, INT64)])
def test_an_input_with_a_default_is_narrowed_if_that_fits(narrowed, default, dtype):
    text = f"""g (float[1] x, int64[1] k) => (float[1] y) <int64[1] k = {{{default}}}>
        {{ t = Add(k, k) f = Cast<to=1>(t) y = Add(x, f) }}"""
    types = narrowed(text)
    assert (types["k"], types["t"]) == (dtype, INT64)


def test_an_input_that_is_an_output_or_a_state_stays(narrowed):
    text = """g (int64[2] same, int64[2] past_state, int64[2] x)
        => (int64[2] same, int64[2] present_state) { present_state = Max(past_state, x) }"""
    assert narrowed(text).items() >= {"same": INT64, "past_state": INT64, "x": INT32}.items()


def test_a_hash_gets_the_bytes_that_it_had(narrowed):
    text = "g (int64[4] x) => (uint32[4] y) { y = com.microsoft.MurmurHash3(x) }"
    assert narrowed(text)["x_int64"] == INT64


def test_pinned_sizes_bound_more(narrowed):
    text = """g (int64[n] x) => (float[n] y) <int64 zero = {0}>
        { m = Greater(x, zero) c = Cast<to=7>(m) t = CumSum(c, zero) y = Cast<to=1>(t) }"""
    assert INT64 not in narrowed(text, fold=True, dim={"n": 8}).values()


def test_it_combines_with_the_other_repairs(narrowed):
    text = """g (int64[1, 4] ids) => (float[1, 8] y)
        <float[3, 2] table = {1, 2, 3, 4, 5, 6}, int64[2] flat = {1, 8}>
        { e = Gather(table, ids) r = Relu(e) y = Reshape(r, flat) }"""
    types = narrowed(text, dynamic_batch=True, dynamic=["ids:1"], fold=True, float16=True)
    assert (types["ids"], types["r"]) == (INT32, onnx.TensorProto.FLOAT16)


def test_a_model_with_a_fault_is_refused(tmp_path):
    text = "g (int64[2] x) => (int64[2] y) { a = Cast<to=7>(b) b = Cast<to=7>(a) y = Add(x, a) }"
    with pytest.raises(shapeir.ShapeirError, match="cannot narrow to int32: a fault is left"):
        shapeir.fix(model(text), tmp_path / "copy.onnx", int32=True)


def test_a_graph_without_its_weights_is_narrowed(tmp_path):
    graph, path = model(EMBEDDING), tmp_path / "m.onnx"
    table = graph.graph.initializer[0]
    table.ClearField("float_data")
    table.data_location = table.EXTERNAL
    table.external_data.add(key="location", value="missing.data")
    path.write_bytes(graph.SerializeToString())
    changes = shapeir.fix(path, tmp_path / "copy.onnx", int32=True)
    assert "input:ids" in [change.node for change in changes]


@pytest.mark.parametrize("first", ["Cast<to=7>(x)", "Identity(x)"])
def test_outputs_that_copy_an_input_need_no_second_run(narrowed, first):
    text = f"""g (int64[4] x) => (int64[4] a, int64[4] b, float[4] f)
        {{ a = {first} b = Identity(a) f = Cast<to=1>(x) }}"""
    assert narrowed(text, fold=True)["x"] == INT32


def test_the_report_says_what_stayed_and_why(tmp_path):
    path, out = saved(tmp_path / "m.onnx", EMBEDDING), tmp_path / "copy.onnx"
    text = command.shapeir("fix", path, "-o", out, "--int32").out
    assert "kept[int64]: 1 node\n  its result may not fit in int32\n    Add:next\n" in text
    report = command.shapeir("fix", path, "-o", out, "--int32", "--format", "json").json
    reason = "its result may not fit in int32"
    assert report["kept"] == [{"dtype": "int64", "reason": reason, "nodes": ["Add:next"]}]


def test_verify_compares_the_copy_with_its_original_either_way(tmp_path):
    path, out = saved(tmp_path / "m.onnx", EMBEDDING), tmp_path / "copy.onnx"
    shapeir.fix(path, out, int32=True)
    other = saved(tmp_path / "other.onnx", EMBEDDING.replace("Add", "Sub"))
    for first, second, status in ((out, path, 0), (path, out, 0), (out, other, 1), (other, out, 1)):
        assert command.shapeir("verify", first, "--against", second).status == status
