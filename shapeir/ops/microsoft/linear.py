"""Matrix products that are fused with a neighbour, or that take integers."""

from shapeir.dims import eq
from shapeir.inference import Axis, AxisMap, Op, Use, Whole
from shapeir.inference.axes import Term
from shapeir.ops import macs
from shapeir.ops.alignment import broadcast_term
from shapeir.ops.microsoft.operands import (
    BYTES,
    FLOAT,
    FLOATS,
    INT32,
    Operand,
    contrib,
    given,
    one_type,
    require_elements,
    require_single,
)
from shapeir.ops.standard.linear import determinant, gemm, matmul, product_axes
from shapeir.ops.standard.quantization import require_scale
from shapeir.tensor import DType, TensorShape

_SHORTS = (DType.INT16, DType.UINT16)


def _axes_in(term: Term) -> list[Axis]:
    assert not isinstance(term, Whole)
    return [*term]


def _fused_axes(op: Op, a: TensorShape, b: TensorShape, bias: Operand = None) -> AxisMap | None:
    if "Softmax" in op.attribute("activation", ""):
        return None
    plain = product_axes(op, a, b)
    *factors, y = (_axes_in(term) for term in (*plain.inputs, *plain.outputs))
    for side, axes in zip("AB", factors):
        if op.attribute(f"trans{side}"):
            axes[-2:] = reversed(axes[-2:])
        if op.attribute(f"transBatch{side}"):
            axes.insert(0, axes.pop(-2))
    return AxisMap([*factors, broadcast_term(bias, y)], [y])


@contrib(
    "FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", axes=_fused_axes, macs=macs.matmul
)
def fused_matmul(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    *,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> TensorShape:
    one_type(op, FLOATS, "a b")
    if not (a.has_rank and b.has_rank):
        return TensorShape(None, a.dtype)
    if transBatchA or transBatchB:
        op.require_rank(a, at_least=3, name="first input")
        op.require_rank(b, a.rank, name="second input")
    return matmul(op, _turned(a, transA, transBatchA), _turned(b, transB, transBatchB))


def _turned(x: TensorShape, transposed: int, rows_first: int) -> TensorShape:
    if rows_first:
        x = x.with_dims(*x[1:-1], x[0], x[-1])
    return x.with_dims(*x[:-2], *x[-2:][::-1]) if transposed else x


def _gemm_axes(op: Op, *operands: Operand, transA: int = 0, transB: int = 0) -> AxisMap:
    row, inner, column = Axis("row"), Axis("inner"), Axis("column")
    a = [inner, row] if transA else [row, inner]
    b = [column, inner] if transB else [inner, column]
    inputs: list[Term] = [
        broadcast_term(x, [row, column]) if x and x.rank <= 2 else Whole.DATA for x in operands
    ]
    inputs[0], inputs[3 if op.op_type == "QGemm" else 1] = a, b
    return AxisMap(inputs, [[row, column]])


@contrib("SparseToDenseMatMul", axes=_gemm_axes, macs=macs.uncounted)
def sparse_matmul(
    op: Op, a: TensorShape, b: TensorShape, *, transA: int = 0, transB: int = 0
) -> TensorShape:
    return gemm(op, a, b, transA=transA, transB=transB).with_dtype(b.dtype)


@contrib("FusedGemm", axes=_gemm_axes, macs=macs.matmul)
def fused_gemm(
    op: Op, a: TensorShape, b: TensorShape, c: Operand = None, *, transA: int = 0, transB: int = 0
) -> TensorShape:
    one_type(op, FLOATS, "a b c")
    if not op.has("activation"):
        op.fail("the attribute 'activation'")
    return gemm(op, a, b, c, transA=transA, transB=transB)


@contrib("GemmFastGelu", axes=_fused_axes, macs=macs.matmul)
def gemm_fast_gelu(op: Op, x: TensorShape, w: TensorShape, bias: Operand = None) -> TensorShape:
    one_type(op, FLOATS, "x w bias")
    y = matmul(op, x, w)
    op.require_shape(bias, y[-1:], "bias")
    return y


@contrib("GemmFloat8", axes=_gemm_axes, macs=macs.matmul)
def gemm_float8(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    c: Operand = None,
    a_scale: Operand = None,
    b_scale: Operand = None,
    y_scale: Operand = None,
    *,
    transA: int = 0,
    transB: int = 0,
    dtype: int = 1,
) -> TensorShape:
    one_type(op, FLOAT, "a_scale b_scale y_scale")
    return gemm(op, a, b, c, transA=transA, transB=transB).with_dtype(DType.of(dtype))


@contrib("QGemm", axes=_gemm_axes, macs=macs.matmul)
def quantized_gemm(
    op: Op,
    a: TensorShape,
    a_scale: TensorShape,
    a_zero_point: TensorShape,
    b: TensorShape,
    b_scale: TensorShape,
    b_zero_point: TensorShape,
    c: Operand = None,
    y_scale: Operand = None,
    y_zero_point: Operand = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> TensorShape:
    one_type(op, BYTES, "a a_zero_point")
    one_type(op, BYTES, "b b_zero_point")
    one_type(op, FLOAT, "a_scale b_scale y_scale")
    one_type(op, INT32, "c")
    require_single(op, "a_scale a_zero_point y_scale y_zero_point")
    y = gemm(op, a, b, c, transA=transA, transB=transB)
    require_scale(op, b_scale, "b_scale", y[1])
    if b_scale.has_rank:
        op.require_shape(b_zero_point, b_scale.dims, "b_zero_point")
    return y.with_dtype(one_type(op, BYTES, "y_zero_point") if y_zero_point else DType.FLOAT)


@contrib("MatMulInteger16", axes=_fused_axes, macs=macs.matmul)
def matmul_integer16(op: Op, a: TensorShape, b: TensorShape) -> TensorShape:
    dtypes = {one_type(op, _SHORTS, "a"), one_type(op, _SHORTS, "b")}
    return matmul(op, a, b).with_dtype(DType.UINT32 if dtypes == {DType.UINT16} else DType.INT32)


def _dequantized_axes(op: Op, a: TensorShape, b: TensorShape, *rest: Operand) -> AxisMap | None:
    """Return the axes of a product whose scales, zero points and bias are broadcast to it.

    DynamicQuantizeMatMul works out one scale from all of `a`, which mixes its rows.
    """
    bias = op.value("bias")
    if bias and bias.shape.rank > 1 and not op.proves(eq(bias.shape.elements(0, -1), 1)):
        return None
    if min(a.rank, b.rank) == 1 and any(x.rank > 1 for x in rest if x):
        return None
    plain = product_axes(op, a, b)
    y = _axes_in(plain.output(0))
    if any(x.rank > len(y) for x in rest if x):
        return None
    if op.op_type == "DynamicQuantizeMatMul":
        rows = len(y) - (b.rank > 1)
        y[:rows] = [Axis(axis.label, Use.MIXED) for axis in y[:rows]]
    return AxisMap([*plain.inputs, *(broadcast_term(x, y) for x in rest)], [y])


@contrib("DynamicQuantizeMatMul", axes=_dequantized_axes, macs=macs.matmul)
def dynamic_quantize_matmul(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    b_scale: TensorShape,
    b_zero_point: Operand = None,
    bias: Operand = None,
) -> TensorShape:
    return _dequantized(op, a, b, bias, one_type(op, FLOAT, "a b_scale bias"))


@contrib("MatMulIntegerToFloat", axes=_dequantized_axes, macs=macs.matmul)
def matmul_integer_to_float(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    a_scale: TensorShape,
    b_scale: TensorShape,
    a_zero_point: Operand = None,
    b_zero_point: Operand = None,
    bias: Operand = None,
) -> TensorShape:
    one_type(op, BYTES, "a a_zero_point")
    require_single(op, "a_zero_point")
    return _dequantized(op, a, b, bias, one_type(op, FLOATS, "a_scale b_scale bias"))


def _dequantized(
    op: Op, a: TensorShape, b: TensorShape, bias: Operand, dtype: DType
) -> TensorShape:
    one_type(op, BYTES, "b b_zero_point")
    if not (a.has_rank and b.has_rank):
        return TensorShape(None, dtype)
    y = matmul(op, a, b)
    columns = b[-1] if b.rank > 1 else 1
    for name, x in given(op, "b_zero_point b_scale"):
        if x.has_rank and x.rank < 2:
            require_scale(op, x, name, columns if b.rank < 3 or name == "b_scale" else 1)
    require_elements(op, bias, columns, "bias")
    return y.with_dtype(dtype)


@contrib("CDist", axes="n e, m e -> n m")
def distances(
    op: Op, a: TensorShape, b: TensorShape, *, metric: str = "sqeuclidean"
) -> TensorShape:
    one_type(op, FLOATS, "a b")
    op.require_choice("metric", metric, ("sqeuclidean", "euclidean"))
    return gemm(op, a, b, transB=1)


@contrib("Inverse", axes="... ~i ~j -> ... ~i ~j")
def inverse(op: Op, x: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x")
    determinant(op, x)
    return x
