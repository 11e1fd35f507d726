"""General operators that onnxruntime had before ONNX did, or took from PyTorch."""

from shapeir.dims import eq, ge, maximum
from shapeir.inference import Axis, AxisMap, Op, Trait, numbered
from shapeir.ops.microsoft.operands import (
    FLOATS,
    INDICES,
    INT32,
    INT64,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_elements,
    require_rows,
    require_single,
)
from shapeir.ops.ranges import selections
from shapeir.ops.standard.generators import range_
from shapeir.ops.standard.indexing import gather_nd
from shapeir.ops.standard.linear import trilu
from shapeir.ops.standard.reshaping import unsqueeze
from shapeir.ops.standard.slicing import pad
from shapeir.tensor import DType, TensorShape


@contrib("SampleOp", traits=Trait.ELEMENTWISE)
def unchanged(op: Op, x: TensorShape) -> TensorShape:
    return x


@contrib("ExpandDims", traits=Trait.VIEW, axes=unsqueeze.axes)
def expand_dims(op: Op, x: TensorShape, axes: TensorShape) -> TensorShape:
    one_type(op, INT32, "axes")
    op.require_rank(axes, 0, name="axis")
    return unsqueeze(op, x, axes)


@contrib("GatherND", traits=Trait.COPIES, axes=gather_nd.axes)
def early_gather_nd(op: Op, data: TensorShape, indices: TensorShape) -> TensorShape:
    one_type(op, INDICES, "indices")
    return gather_nd(op, data, indices)


@contrib("Pad", traits=Trait.COPIES, axes=pad.axes, ranges=selections.padded)
def early_pad(
    op: Op, x: TensorShape, pads: TensorShape, value: Operand = None, *, mode: str = "constant"
) -> TensorShape:
    one_type(op, FLOATS, "x value")
    one_type(op, INT64, "pads")
    require_elements(op, value, 1, "value")
    return pad(op, x, pads, mode=mode)


@contrib("Range", axes=range_.axes, ranges=selections.steps)
def early_range(
    op: Op, start: TensorShape, limit: TensorShape, delta: Operand = None
) -> TensorShape:
    dtype = one_type(op, (*FLOATS, *INDICES, DType.INT16), "start limit delta")
    if delta:
        return range_(op, start, limit, delta)
    require_single(op, "start limit")
    count = op.fresh() if dtype.is_float else maximum(op.scalar("limit") - op.scalar("start"), 0)
    return start.with_dims(op.named(count))


@contrib("Trilu", traits=Trait.COPIES, axes="... ~i ~j -> ... ~i ~j", ranges=selections.with_zeros)
def early_trilu(op: Op, x: TensorShape, k: Operand = None) -> TensorShape:
    one_type(op, INT64, "k")
    return trilu(op, x, k)


@contrib("Unique", axes="~i -> _, ~i, _")
def early_unique(op: Op, x: TensorShape) -> Outputs:
    x = op.ranked(x, 1)
    distinct = x.with_dims(op.fresh(high=x[0]))
    return distinct, x.with_dtype(DType.INT64), distinct.with_dtype(DType.INT64)


def _unfold_axes(op: Op, x: TensorShape, *, dim: int = -1) -> AxisMap:
    axes = numbered(x.rank, mixed=[dim])
    return AxisMap([axes], [[*axes, Axis()]])


@contrib("UnfoldTensor", traits=Trait.COPIES, axes=_unfold_axes)
def unfold(op: Op, x: TensorShape, *, size: int, dim: int = -1, step: int = 1) -> TensorShape:
    op.require_at_least(1, step=step)
    op.require_at_least(0, size=size)
    axis = op.axis(dim, x, "dim")
    op.require(ge(x[axis], size), f"an axis no shorter than its window of {size}", x[axis])
    return x.with_dims(*x.with_dim(axis, (x[axis] - size) // step + 1), size)


@contrib("TorchEmbedding", traits=Trait.COPIES, axes="v@1 e, ..., * -> ... e")
def torch_embedding(
    op: Op, weight: TensorShape, indices: TensorShape, *rest: Operand
) -> TensorShape:
    one_type(op, INT64, "indices")
    width = op.ranked(weight, 2, "weight")[1]
    require_rows(op, "indices", "weight")
    return weight.with_dims(*indices, width)


@contrib("IsAllFinite", axes="* -> *")
def is_all_finite(op: Op, first: TensorShape, *others: TensorShape) -> TensorShape:
    return TensorShape((), DType.BOOL)


@contrib("ComplexMul", "ComplexMulConj", axes="... ~z, ... ~z -> ... ~z")
def complex_product(op: Op, a: TensorShape, b: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "a b")
    y = a.with_dims(*op.broadcast(a, b))
    op.require(eq(y[-1], 2), "a last axis of 2, for the real and imaginary parts", y[-1])
    return y


def _fft_axes(op: Op, *, signal_ndim: int = 1) -> str | None:
    if signal_ndim != 1:
        return None
    return "... ~t -> ... ~t _" if op.op_type == "Rfft" else "... ~t _ -> ... ~t"


@contrib("Rfft", axes=_fft_axes)
def real_fft(op: Op, x: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x")
    return x.with_dims(*x[:-1], x[-1] // 2 + 1, 2)


@contrib("Irfft", axes=_fft_axes)
def inverse_real_fft(op: Op, x: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x")
    op.require(ge(x[-2], 1), "at least one frequency", x[-2])
    return x.with_dims(*x[:-2], 2 * (x[-2] - 1))
