import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check, codes, finding, shape
from tests.ops.operands import RARELY, axes_of, moved, near, shapes, tensors
from tests.ops.runs import assert_agrees_at_run_time, assert_exact
from tests.oracle import Const, assert_node_agrees, data


@given(st.data(), shapes(), st.sampled_from([7, 13, 14, 21]))
def test_reshape_agrees(source, dims, opset):
    draw = source.draw
    cut = draw(st.integers(0, len(dims)))
    target = draw(st.permutations([*dims[:cut], math.prod(dims[cut:])]))
    target = [draw(st.sampled_from([size, size, size, -1, 0])) for size in target]
    target = draw(near(target, st.integers(-2, 4)))
    allowzero = draw(st.integers(0, 1)) if opset >= 14 else None
    operands = [draw(tensors(dims)), Const(target)]
    assert_agrees_at_run_time("Reshape", operands, opset=opset, allowzero=allowzero)


@given(st.data(), shapes(), st.sampled_from([11, 13, 21]))
def test_flatten_agrees(source, dims, opset):
    axis = source.draw(st.none() | axes_of(len(dims) + 1))
    assert_node_agrees("Flatten", [data(*dims)], opset=opset, axis=axis)


@given(st.data(), shapes(0, 4, st.sampled_from([1, 1, 1, 2, 0])), st.sampled_from([11, 13, 21]))
def test_squeeze_agrees(source, dims, opset):
    axes = source.draw(st.none() | st.lists(axes_of(len(dims)), max_size=2))
    operands, attributes = moved("axes", axes, opset, since=13)
    operands = [source.draw(tensors(dims)), *operands]
    assert_agrees_at_run_time("Squeeze", operands, opset=opset, exact=bool(axes), **attributes)


@given(st.data(), shapes(), st.integers(0, 3), st.sampled_from([11, 13, 21]))
def test_unsqueeze_agrees(source, dims, count, opset):
    axes = [source.draw(axes_of(len(dims) + count)) for _ in range(count)]
    is_scalar = count == 1 and opset >= 13 and source.draw(RARELY)
    operands, attributes = moved("axes", axes[0] if is_scalar else axes, opset, since=13)
    operands = [source.draw(tensors(dims)), *operands]
    assert_agrees_at_run_time("Unsqueeze", operands, opset=opset, **attributes)


@given(shapes(0, 4), st.none() | st.integers(-6, 6), st.none() | st.integers(-6, 6))
def test_shape_and_size_agree(dims, start, end):
    assert_agrees_at_run_time("Shape", [data(*dims)], start=start, end=end)
    assert_agrees_at_run_time("Size", [data(*dims)])


def test_heads_are_split_by_a_target_from_the_shape():
    text = """g (float[batch, sequence, 384] x) => (y) <int64[2] heads = {-1, 32}> {
        leading = Shape <end = 2> (x)
        target = Concat <axis = 0> (leading, heads)
        y = Reshape(x, target)
    }"""
    assert shape(text) == "[batch, sequence, 12, 32]"
    assert codes(text) == []


def test_sizes_that_may_each_be_the_minus_one_are_settled_by_a_replay():
    text = """g (float[N] a, float[M] b, float[6] x) => (y) <int64[1] three = {3}> {
        n = Shape(a)
        m = Shape(b)
        both = Concat <axis = 0> (n, m)
        target = Sub(both, three)
        y = Reshape(x, target)
    }"""
    accepts = check(text).contract.accepts
    assert [accepts({"a": [n], "b": [6]}) for n in (1, 2, 4, 5)] == [False, True, False, True]


def test_a_copied_size_is_spelt_out_in_the_error():
    text = "g (float[N, 3] x) => (y) <int64[2] s = {0, 4}> { y = Reshape(x, s) }"
    assert finding(text).message == "Reshape cannot turn [N, 3] into [N, 4]"


def test_an_axis_that_is_squeezed_twice_only_warns():
    text = "g (float[1, 1] x) => (y) <int64[2] axes = {0, -2}> { y = Squeeze(x, axes) }"
    assert (shape(text), codes(text)) == ("[1]", ["runtimes-differ"])


@pytest.mark.parametrize("target", ["rows, rest", "rest, rows", "two, rows, rest", "other, rest"])
def test_allowzero_lets_an_empty_axis_stand_beside_the_rest(target):
    text = f"""g (float[N, M] x, float[K] like) => (y)
        <int64[1] one = {{1}}, int64[1] two = {{2}},
         int64[1] rest = {{-1}}, int64[1] end = {{99}}> {{
        tail = Slice (x, one, end)
        rows = Shape <end = 1> (tail)
        length = Shape (like)
        other = Sub (length, one)
        target = Concat <axis = 0> ({target})
        y = Reshape <allowzero = 1> (tail, target)
    }}"""
    assert (1, 4, 1) in assert_exact(text, N=[1, 2, 3], M=[3, 4], K=[1, 2, 4])


def test_a_constant_0_beside_the_rest_stops_the_load():
    assert not assert_node_agrees("Reshape", [data(0, 4), Const([0, -1])], allowzero=1)
