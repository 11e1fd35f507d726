import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check, contract, shape
from tests.ops.operands import axes_of, near, shapes
from tests.ops.sliding import FEW
from tests.oracle import Const, assert_node_agrees, data


def mixed(dims):
    return (np.arange(int(np.prod(dims))) % 3).astype(np.float32).reshape(dims)


@given(st.data(), shapes(), st.integers(-1, 4), st.sampled_from([10, 11]))
def test_top_k_agrees(source, dims, k, opset):
    operands = [data(*dims), Const(source.draw(near([k], FEW)))]
    axis = source.draw(axes_of(len(dims)))
    assert_node_agrees("TopK", operands, outputs=2, opset=opset, axis=axis)


@given(shapes(), st.booleans())
def test_non_zero_agrees(dims, is_constant):
    x = Const(mixed(dims), np.float32) if is_constant else mixed(dims)
    assert assert_node_agrees("NonZero", [x], is_constant)


@given(st.data(), shapes(), st.lists(st.booleans(), max_size=5), st.booleans())
def test_compress_agrees(source, dims, mask, is_constant):
    condition = Const(mask, bool) if is_constant else np.array(mask, bool)
    axis = source.draw(st.none() | axes_of(len(dims)))
    assert_node_agrees("Compress", [data(*dims), condition], False, axis=axis)


@given(st.data(), shapes(1, 3, FEW))
def test_unique_agrees(source, dims):
    axis = source.draw(st.none() | axes_of(len(dims)))
    assert_node_agrees("Unique", [mixed(dims)], False, outputs=4, axis=axis)


@given(st.data(), FEW, FEW, st.sampled_from([None, 0, 1, 5, -1]))
def test_non_max_suppression_agrees(source, batch, count, limit):
    boxes, scores = (source.draw(near(d, FEW)) for d in ([batch, count, 4], [batch, 2, count]))
    operands = [data(*boxes), data(*scores), None if limit is None else Const([limit])]
    assert_node_agrees("NonMaxSuppression", operands, False)


def test_k_bounds_the_axis():
    text = "g (float[N] x) => (y, i) <int64[1] k = {300}> { y, i = TopK (x, k) }"
    assert contract(text) == {"N": "300 or more"}


def test_the_outputs_of_unique_share_one_symbol():
    graph = check("g (float[N] x) => (y) { y, first, back, counts = Unique (x) }").graph
    assert graph.type_of("y").dims == graph.type_of("first").dims == graph.type_of("counts").dims
    assert str(graph.type_of("back")) == "[N]"


def test_non_zero_of_ones_is_how_old_exports_count():
    text = """g (float[N] x) => (y) {
        s = Shape (x)
        ones = ConstantOfShape <value = int64[1] {1}> (s)
        y = NonZero (ones)
    }"""
    assert shape(text) == "[1, N]"
