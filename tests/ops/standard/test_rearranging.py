from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes, shape
from tests.ops.operands import SIZES, axes_of, lists_of, moved, near, shapes, tensors
from tests.ops.runs import assert_agrees_at_run_time, assert_exact
from tests.oracle import Const, data

COUNTS = st.sampled_from([1, 2, 3, 1, 2, 3, 0, -1])


@given(st.data(), shapes(0, 4))
def test_transpose_agrees(source, dims):
    draw = source.draw
    perm = draw(near(draw(st.permutations(range(len(dims)))), st.integers(-1, 4)))
    perm = draw(st.sampled_from([perm or None, None]))
    assert_agrees_at_run_time("Transpose", [draw(tensors(dims))], perm=perm)


@given(st.data(), shapes(), shapes(0, 1), st.sampled_from([8, 13]))
def test_expand_agrees(source, dims, leading, opset):
    draw = source.draw
    target = [draw(SIZES if dim == 1 else st.sampled_from([dim, 1])) for dim in dims]
    target = draw(near([*leading, *target], st.integers(-1, 3)))
    assert_agrees_at_run_time("Expand", [draw(tensors(dims)), Const(target)], opset=opset)


@given(st.data(), shapes())
def test_tile_agrees(source, dims):
    repeats = source.draw(near(source.draw(lists_of(COUNTS, len(dims)))))
    assert_agrees_at_run_time("Tile", [source.draw(tensors(dims)), Const(repeats)])


@given(st.data(), shapes(), st.integers(1, 3), st.sampled_from([11, 13]))
def test_concat_agrees(source, dims, count, opset):
    draw = source.draw
    axis = draw(axes_of(len(dims)))
    parts = [
        draw(near(draw(SIZES) if axis in (i, i - len(dims)) else d for i, d in enumerate(dims)))
        for _ in range(count)
    ]
    # onnxruntime lets an empty part differ only in sizes that it does not know at load.
    has_empty = any(0 in x for x in parts)
    operands = [data(*x) if has_empty else draw(tensors(x)) for x in parts]
    assert_agrees_at_run_time("Concat", operands, opset=opset, axis=axis)


@given(st.data(), shapes(1, 4), shapes(0, 2), st.sampled_from([11, 13, 18]))
def test_split_agrees(source, pieces, others, opset):
    draw = source.draw
    dims = [*others, sum(pieces)]
    sizes = draw(st.none() | near(pieces, st.integers(-1, 3)))
    if sizes == [] and opset < 13:  # whether onnxruntime refuses it depends on the dims' names
        sizes = None
    operands, attributes = moved("split", sizes, opset, since=13)
    if opset >= 18 and sizes is None:
        attributes["num_outputs"] = len(pieces)
    axis = draw(st.just(-1) | axes_of(len(dims)))
    operands = [draw(tensors(dims)), *operands]
    assert_agrees_at_run_time(
        "Split", operands, outputs=len(pieces), opset=opset, axis=axis, **attributes
    )


def test_an_empty_list_of_sizes_splits_a_dynamic_axis_evenly():
    text = "g (float[N] x) => (y, z) { y, z = Split <split: ints = []> (x) }"
    assert shape(text, opset=11) == "[N//2]"


def test_a_cache_grows_from_empty():
    text = "g (float[B, past] cache, float[B, S] x) => (y) { y = Concat <axis = 1> (cache, x) }"
    assert shape(text) == "[B, S + past]"
    assert len(assert_exact(text, B=[2], past=[0, 3], S=[1, 2])) == 4


def test_an_empty_part_that_does_not_fit_only_warns():
    text = "g (float[B, 0] cache, float[C, 3] x) => (y) { y = Concat <axis = 1> (cache, x) }"
    assert assert_exact(text, B=[1], C=[2])
    assert codes(text, dim={"B": 1, "C": 2}) == ["runtimes-differ"]


def test_the_elements_of_an_empty_part_that_does_not_fit_are_not_made_up():
    text = """g (float[N] x) => (y)
    <int64[2, 1] a = {1, 2}, int64[1] one = {1}, int64[1] zero = {0}> {
        size = Shape(x)
        none = Sub(size, one)
        dims = Concat <axis = 0> (none, one)
        b = Expand(zero, dims)
        y = Concat <axis = 1> (a, b)
    }"""
    assert codes(text, dim={"N": 1}, ignore="constant-output") == ["runtimes-differ"]
    assert shape(text, dim={"N": 1}) == "2x2"


def test_the_last_piece_of_a_split_may_be_empty():
    text = "g (float[N] x) => (a, b, c, y) { a, b, c, y = Split <num_outputs = 4> (x) }"
    assert assert_exact(text, N=range(1, 10)) == [(3,), (4,), (6,), (7,), (8,), (9,)]
