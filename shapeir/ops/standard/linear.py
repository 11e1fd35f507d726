"""Matrix products."""

from shapeir.inference import Axis, AxisMap, Op, Trait, Whole, numbered, rule
from shapeir.inference.axes import Term
from shapeir.ops import macs
from shapeir.ops.alignment import broadcast_term, scale_term
from shapeir.ops.ranges import selections, sums
from shapeir.ops.standard.quantization import dtype_named, require_scale
from shapeir.tensor import DType, TensorShape

_ROWS, _INNER, _COLUMNS = Axis("rows"), Axis("inner"), Axis("columns")


def product_axes(op: Op, a: TensorShape, b: TensorShape) -> AxisMap:
    """Return the map of a matrix product. An operand of rank 1 has no rows, or no columns."""
    batch = numbered(max(a.rank, b.rank, 2) - 2)
    rows, columns = [_ROWS][: a.rank - 1], [_COLUMNS][: b.rank - 1]
    left, right = [*batch, *rows, _INNER], [*batch, _INNER, *columns]
    return AxisMap([broadcast_term(a, left), broadcast_term(b, right)], [[*batch, *rows, *columns]])


@rule("MatMul", traits=Trait.BROADCASTS, axes=product_axes, ranges=sums.matmul, macs=macs.matmul)
def matmul(op: Op, a: TensorShape, b: TensorShape) -> TensorShape:
    op.require_rank(a, at_least=1, name="first input")
    op.require_rank(b, at_least=1, name="second input")
    op.require_equal(a[-1], b[-2 if b.rank > 1 else -1], "inner dimensions")
    columns = b[-1:] if b.rank > 1 else ()
    return a.with_dims(*op.broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns)


def _gemm_axes(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    c: TensorShape | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> AxisMap:
    batch, rows = numbered(max(a.rank - 2, 0)), [_ROWS][: a.rank - 1]
    left = [*batch, *[*rows, _INNER][:: -1 if transA else 1]]
    right, result = [_INNER, _COLUMNS][:: -1 if transB else 1], [*batch, *rows, _COLUMNS]
    return AxisMap([left, right, broadcast_term(c, result)], [result])


@rule("Gemm", traits=Trait.BROADCASTS, axes=_gemm_axes, ranges=sums.gemm, macs=macs.matmul)
def gemm(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    c: TensorShape | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> TensorShape:
    if op.op_type != "Gemm" or op.opset < 29:
        a = op.ranked(a, 2, "first input")
    op.require_rank(a, at_least=1, name="first input")
    *rows, inner = (*a[:-2], *a[-2:][:: -1 if transA else 1])
    depth, columns = op.ranked(b, 2, "second input")[:: -1 if transB else 1]
    op.require_equal(inner, depth, "inner dimensions")
    op.require_stretches(c, (*rows, columns), "bias")
    return a.with_dims(*rows, columns)


def _matrix_scale_term(scale: TensorShape | None, matrix: Term, axis: Axis) -> Term:
    if scale and not isinstance(matrix, Whole) and 1 < scale.rank <= len(matrix):
        return broadcast_term(scale, matrix)
    return scale_term(scale, axis)


def _integer_product_axes(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    a_zero_point: TensorShape | None = None,
    b_zero_point: TensorShape | None = None,
) -> AxisMap:
    plain = product_axes(op, a, b)
    left, right = plain.inputs
    a_zero = _matrix_scale_term(a_zero_point, left, _ROWS)
    b_zero = _matrix_scale_term(b_zero_point, right, _COLUMNS)
    return AxisMap([left, right, a_zero, b_zero], plain.outputs)


@rule(
    "MatMulInteger",
    traits=Trait.BROADCASTS,
    axes=_integer_product_axes,
    ranges=sums.matmul_integer,
    macs=macs.matmul,
)
def matmul_integer(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    a_zero_point: TensorShape | None = None,
    b_zero_point: TensorShape | None = None,
) -> TensorShape:
    require_matrix_scale(op, a_zero_point, a, -2, "input 'a_zero_point'")
    require_matrix_scale(op, b_zero_point, b, -1, "input 'b_zero_point'")
    return matmul(op, a, b).with_dtype(DType.INT32)


def _qlinear_product_axes(op: Op, *operands: TensorShape) -> AxisMap | None:
    if any(scale.elements() != 1 for scale in operands[6:]):
        return None
    plain = product_axes(op, operands[0], operands[3])
    left, right = plain.inputs
    a_scales = (_matrix_scale_term(scale, left, _ROWS) for scale in operands[1:3])
    b_scales = (_matrix_scale_term(scale, right, _COLUMNS) for scale in operands[4:6])
    return AxisMap([left, *a_scales, right, *b_scales], plain.outputs)


@rule("QLinearMatMul", traits=Trait.BROADCASTS, axes=_qlinear_product_axes, macs=macs.matmul)
def qlinear_matmul(
    op: Op,
    a: TensorShape,
    a_scale: TensorShape,
    a_zero_point: TensorShape,
    b: TensorShape,
    b_scale: TensorShape,
    b_zero_point: TensorShape,
    y_scale: TensorShape,
    y_zero_point: TensorShape,
) -> TensorShape:
    require_matrix_scale(op, a_scale, a, -2, "input 'a_scale'")
    require_matrix_scale(op, b_scale, b, -1, "input 'b_scale'")
    return matmul_integer(op, a, b, a_zero_point, b_zero_point).with_dtype(y_zero_point.dtype)


def require_matrix_scale(
    op: Op, scale: TensorShape | None, matrix: TensorShape, axis: int, name: str
) -> None:
    """Require a scale or a zero point for the whole `matrix`, or for each row or column."""
    if not (scale and scale.has_rank and matrix.has_rank):
        return
    if scale.rank <= 1 or matrix.rank <= 1:
        require_scale(op, scale, name, matrix[axis] if matrix.rank > 1 else 1)
    else:
        op.require_stretches(scale, matrix.with_dim(-1 if axis == -2 else -2, 1).dims, name)


@rule(
    "Trilu", traits=Trait.COPIES, axes="b... ~r ~c, * -> b... ~r ~c", ranges=selections.with_zeros
)
def trilu(op: Op, x: TensorShape, k: TensorShape | None = None) -> TensorShape:
    op.require_rank(x, at_least=2)
    op.require_single(k, "diagonal")
    return x


def _grouped_product_axes(op: Op, *, transB: int) -> str:
    return f"t k, g@2 {'n k' if transB else 'k n'}, t p, g@2 n -> t p n"


@rule("GroupedMatMul", axes=_grouped_product_axes, macs=macs.matmul)
def grouped_matmul(
    op: Op,
    x: TensorShape,
    weights: TensorShape,
    group_indices: TensorShape,
    bias: TensorShape | None = None,
    *,
    transB: int,
) -> TensorShape:
    x, weights = op.ranked(x, 2), op.ranked(weights, 3, "weights")
    depth, columns = weights[1:][:: -1 if transB else 1]
    op.require_equal(x[1], depth, "inner dimensions")
    tokens, picks = op.ranked(group_indices, 2, "group indices")
    op.require_shape(bias, [weights[0], columns], "bias")
    return x.with_dims(op.require_equal(x[0], tokens, "numbers of tokens"), picks, columns)


@rule("Det", axes="b... _ _ -> b...")
def determinant(op: Op, x: TensorShape) -> TensorShape:
    op.require_rank(x, at_least=2)
    op.require_equal(x[-2], x[-1], "numbers of rows and columns")
    return x.with_dims(*x[:-2])


@rule("EyeLike", axes="- -> _ _", ranges=selections.zero_to_one)
def eye_like(op: Op, x: TensorShape, *, dtype: int | None = None) -> TensorShape:
    return op.ranked(x, 2).with_dtype(x.dtype if dtype is None else dtype_named(op, "dtype", dtype))
