import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes, shape
from tests.ops.operands import SIZES, lists_of, near, shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data


@st.composite
def factors(draw, sizes=SIZES):
    rows, inner, columns = draw(lists_of(sizes, 3))
    batch = draw(shapes(0, 2, sizes))
    a = [*batch, rows, inner][draw(st.integers(0, len(batch) + 1)) :]
    b = [*draw(near(batch, FEW))[draw(st.integers(0, 2)) :], inner, columns]
    return draw(near(a, FEW)), draw(near(b if draw(st.integers(0, 4)) else [inner], FEW))


@given(factors())
def test_matmul_agrees(case):
    assert_node_agrees("MatMul", [data(*dims) for dims in case])


@given(st.data(), factors(FEW), st.booleans())
def test_quantised_matmul_agrees(source, case, is_linear):
    a, b = (data(*dims, dtype=np.uint8) for dims in case)
    columns = source.draw(st.sampled_from([(), (1,), (7,), b.shape[-1:] if b.ndim == 2 else ()]))
    one, zero, zeros = data(), data(dtype=np.uint8), data(*columns, dtype=np.uint8)
    if is_linear:
        assert_node_agrees("QLinearMatMul", [a, one, zero, b, data(*columns), zeros, one, zero])
    else:
        assert_node_agrees("MatMulInteger", [a, b, zero, zeros])


@given(st.data(), lists_of(SIZES, 3), st.booleans(), st.booleans())
def test_gemm_agrees(source, sizes, flip_a, flip_b):
    draw, (rows, inner, columns) = source.draw, sizes
    a, b = [rows, inner][:: -1 if flip_a else 1], [inner, columns][:: -1 if flip_b else 1]
    c = draw(st.sampled_from([[], [columns], [rows, 1], [rows, columns]]))
    operands = [data(*draw(near(dims))) for dims in (a, b, c)]
    assert_node_agrees("Gemm", operands, transA=int(flip_a), transB=int(flip_b))


@given(st.data(), shapes(0, 2), FEW, st.sampled_from(["Det", "EyeLike", "Trilu"]))
def test_operators_on_matrices_agree(source, batch, size, op_type):
    assert_node_agrees(op_type, [data(*source.draw(near([*batch, size, size], FEW)))])


def test_gemm_takes_any_rank_from_opset_29():
    text = "g (float[B,4,T] a, float[4,6] b) => (y) { y = Gemm <transA = 1> (a, b) }"
    assert shape(text, opset=29) == "[B, T, 6]"
    assert codes(text, opset=28) == ["rank-mismatch"]


def test_grouped_matmul_has_a_row_for_each_pick():
    text = """g (float[M,4] x, float[8,{}] w, int64[M,2] i) => (y) {{
        y = GroupedMatMul <transB = 1> (x, w, i)
    }}"""
    assert shape(text.format("6,4"), opset=29) == "[M, 2, 6]"
    assert codes(text.format("4,6"), opset=29) == ["dim-mismatch", "opset-version"]
