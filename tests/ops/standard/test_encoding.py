import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import axes_of, near, shapes
from tests.ops.runs import Runs
from tests.ops.sliding import FEW
from tests.oracle import Const, assert_node_agrees, data


@given(st.data(), shapes(), st.sampled_from([3, [3], 2.5, 0, -1, [1, 2]]), st.booleans())
def test_one_hot_agrees(source, dims, depth, is_float):
    dtype = np.float32 if is_float else np.int64
    values = data(*source.draw(near([2], FEW)))
    operands = [data(*dims, dtype=dtype), Const(depth, dtype), values]
    assert_node_agrees("OneHot", operands, axis=source.draw(axes_of(len(dims) + 1)))


@given(st.data(), shapes(2, 3, FEW), st.sampled_from([(0, 1), (1, 0), (0, 1), (1, 0), (0, 0)]))
def test_reverse_sequence_agrees(source, dims, axes):
    lengths = data(*source.draw(near([dims[axes[0]]], FEW)), dtype=np.int64)
    operands = [data(*dims), lengths]
    assert_node_agrees("ReverseSequence", operands, batch_axis=axes[0], time_axis=axes[1])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_repeats_are_followed_through_one_hot(axis):
    text = f"""g (float[N] a, float[2, 3, 4, 5] x) => (y)
    <int64[2] at = {{1, 7}}, int64 depth = {{2}}, int64[1] one = {{1}}, int64[1] flat = {{-1}}> {{
        n = Shape(a)
        values = Concat <axis = 0> (one, n)
        marks = OneHot <axis = {axis}> (at, depth, values)
        repeats = Reshape(marks, flat)
        y = Tile(x, repeats)
    }}"""
    assert Runs(text).agree(N=3)
