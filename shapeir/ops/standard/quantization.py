"""Operators between floats and quantised integers."""

from shapeir.dims import Dim, any_of, ceildiv, eq
from shapeir.findings.operators import DIM_MISMATCH
from shapeir.inference import Axis, AxisMap, Op, Trait, numbered, rule
from shapeir.ops.alignment import broadcast_term, mixing, scale_term
from shapeir.ops.ranges import selections
from shapeir.tensor import DType, TensorShape


def require_scale(op: Op, x: TensorShape | None, name: str, channels: Dim = 1) -> None:
    """Require a scale or a zero point to be one number, or one for each of `channels`."""
    op.require_rank(x, 0, 1, name=name)
    if x and x.has_rank and x.dims:
        need = (
            f"a single value in its {name}, but gets {{}}"
            if channels == 1
            else f"one value, or one for each channel, in its {name}, but gets {{}} for {{}}"
        )
        fits = any_of(eq(x[0], 1), eq(x[0], channels))
        op.require(fits, need, x[0], channels, code=DIM_MISMATCH, affects_dims=False, operand=x)


def quantization_axes(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    zero_point: TensorShape | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
) -> AxisMap:
    """Line the scale up with the axis that it is for. Within a block, positions matter."""
    if block_size:
        axes = numbered(x.rank, [op.axis(axis, x)])
        return AxisMap([axes, axes, broadcast_term(zero_point, axes)], [axes])
    channels = Axis(axis % x.rank) if -x.rank <= axis < x.rank else Axis()
    return mixing(x, (), scale_term(scale, channels), scale_term(zero_point, channels))


@rule(
    "QuantizeLinear", traits=Trait.ELEMENTWISE, axes=quantization_axes, ranges=selections.quantized
)
def quantize(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    zero_point: TensorShape | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> TensorShape:
    _require_granularity(op, x, scale, zero_point, axis, block_size)
    stated = dtype_named(op, "output_dtype", output_dtype) if output_dtype else None
    if stated and zero_point and zero_point.dtype not in (stated, DType.UNDEFINED):
        need = f"a zero point of its 'output_dtype', {stated}, but gets {zero_point.dtype}"
        op.fail(need, blame="output_dtype")
    return x.with_dtype(stated or (zero_point.dtype if zero_point else DType.UINT8))


@rule(
    "DequantizeLinear",
    traits=Trait.ELEMENTWISE,
    axes=quantization_axes,
    ranges=selections.dequantized,
)
def dequantize(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    zero_point: TensorShape | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> TensorShape:
    _require_granularity(op, x, scale, zero_point, axis, block_size)
    dtype = dtype_named(op, "output_dtype", output_dtype) if output_dtype else scale.dtype
    return x.with_dtype(dtype)


@rule("DynamicQuantizeLinear", axes="~... -> ~..., *, *", ranges=selections.dynamically_quantized)
def dynamic_quantize(op: Op, x: TensorShape) -> tuple[TensorShape, ...]:
    return x.with_dtype(DType.UINT8), TensorShape(()), TensorShape((), DType.UINT8)


def dtype_named(op: Op, name: str, number: int) -> DType:
    """Return the dtype that the attribute `name` gives by number, or stop the rule."""
    need = f"'{name}' to be an element type, but it is {number}"
    return DType.of(number) or op.fail(need, blame=name)


def _require_granularity(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    zero_point: TensorShape | None,
    axis: int,
    block_size: int,
) -> None:
    """Require a scale for the whole tensor, for each slice along `axis`, or for each block."""
    op.require_at_least(0, block_size=block_size)
    if not (x.has_rank and scale.has_rank):
        return
    if block_size:
        blocks = x.with_dim(op.axis(axis, x), ceildiv(x[axis], block_size))
        op.require_shape(scale, blocks.dims, "scale")
        op.require_shape(zero_point, blocks.dims, "zero point")
    elif scale.dims in ((), (1,)):
        require_scale(op, zero_point, "zero point")
    else:
        may_be_whole = not isinstance(scale[0], int) and not -x.rank <= axis < x.rank
        require_scale(op, scale, "scale", 1 if may_be_whole else x[op.axis(axis, x)])
        if zero_point and zero_point.is_scalar:
            require_scale(op, scale, "scale")
        else:
            op.require_shape(zero_point, scale[:1], "zero point")
