import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import near, shapes
from tests.oracle import assert_node_agrees, data

FLOAT_UNARY = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
    Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu
"""
BINARY = {
    np.float32: "Add Sub Mul Div Pow Equal Greater GreaterOrEqual Less LessOrEqual PRelu",
    np.int32: "Mod BitwiseAnd BitwiseOr BitwiseXor",
    np.bool_: "And Or Xor",
}
BINARY_CASES = [(name, dtype) for dtype, names in BINARY.items() for name in names.split()]


@st.composite
def broadcastable(draw, count):
    dims = draw(shapes())
    tails = (dims[draw(st.integers(0, len(dims))) :] for _ in range(count))
    return [draw(near([draw(st.sampled_from([dim, dim, 1])) for dim in tail])) for tail in tails]


@pytest.mark.parametrize("op_type", FLOAT_UNARY.split())
def test_unary_agrees(op_type):
    assert assert_node_agrees(op_type, [data(2, 0, 3)])


@given(st.sampled_from(BINARY_CASES), broadcastable(2))
def test_binary_agrees(case, operands):
    op_type, dtype = case
    assert_node_agrees(op_type, [data(*dims, dtype=dtype) for dims in operands])


@given(
    st.sampled_from(["Max", "Min", "Mean", "Sum"]),
    st.integers(1, 3).flatmap(broadcastable),
    st.sampled_from([7, 8, 13]),
)
def test_variadic_agrees(op_type, operands, opset):
    assert_node_agrees(op_type, [data(*dims) for dims in operands], opset=opset)


@given(broadcastable(3))
def test_where_agrees(operands):
    condition, x, y = operands
    assert_node_agrees("Where", [data(*condition, dtype=bool), data(*x), data(*y)])


@given(shapes(), st.lists(st.sampled_from([None, (), (), (1,), (2,), (1, 1)]), max_size=2))
def test_clip_agrees(dims, bounds):
    assert_node_agrees("Clip", [data(*dims), *(b if b is None else data(*b) for b in bounds)])


@given(shapes(), st.sampled_from([np.float16, np.int64, np.uint8, np.bool_]), st.integers(1, 13))
def test_casts_agree(dims, dtype, to):
    assert_node_agrees("CastLike", [data(*dims), data(2, dtype=dtype)])
    assert_node_agrees("Cast", [data(*dims, dtype=dtype)], to=to)
