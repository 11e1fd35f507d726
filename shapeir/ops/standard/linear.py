"""Matrix products."""

from shapeir.inference import Op, rule
from shapeir.tensor import TensorShape


@rule("MatMul")
def matmul(op: Op, a: TensorShape, b: TensorShape) -> TensorShape:
    op.require_rank(a, at_least=1, name="first input")
    op.require_rank(b, at_least=1, name="second input")
    op.require_equal(a[-1], b[-2 if b.rank > 1 else -1], "inner dimensions")
    columns = b[-1:] if b.rank > 1 else ()
    return a.with_dims(*op.broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns)


@rule("Gemm")
def gemm(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    c: TensorShape | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> TensorShape:
    rows, inner = op.ranked(a, 2, "first input")[:: -1 if transA else 1]
    depth, columns = op.ranked(b, 2, "second input")[:: -1 if transB else 1]
    op.require_equal(inner, depth, "inner dimensions")
    op.require_stretches(c, (rows, columns), "bias")
    return a.with_dims(rows, columns)
