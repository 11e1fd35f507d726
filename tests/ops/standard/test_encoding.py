import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import axes_of, near, shapes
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
