"""Convolutions and pools that are fused, quantised, or laid out for one kind of processor."""

from collections.abc import Sequence
from functools import partial

from shapeir.dims import ge
from shapeir.inference import Op, Trait, rule
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    BYTES,
    FLOAT,
    FLOATS,
    INT32,
    INT64,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_shapes,
)
from shapeir.ops.microsoft.quantized import requantized
from shapeir.ops.standard.convolutions import conv, conv_transpose, qlinear_conv
from shapeir.ops.standard.images import grid_sample
from shapeir.ops.standard.pooling import global_pool, pool
from shapeir.ops.standard.rearranging import require_sizes
from shapeir.ops.windows import channels_first, channels_last
from shapeir.tensor import DType, TensorShape

NHWC = "com.ms.internal.nhwc"


def _inwards(op: Op, x: TensorShape) -> TensorShape:
    return channels_first(x) if _is_channels_last(op) else x


def _outwards(op: Op, y: TensorShape) -> TensorShape:
    return channels_last(y) if _is_channels_last(op) else y


def _is_channels_last(op: Op) -> bool:
    return op.op_type.startswith("Nhwc") or bool(op.attribute("channels_last"))


def _image_axes(op: Op, channels: str, space: str = "~s...") -> str:
    return f"n {space} {channels}" if _is_channels_last(op) else f"n {channels} {space}"


def fused_conv_axes(op: Op) -> str:
    x, y = _image_axes(op, "_"), _image_axes(op, "~m")
    if op.op_type == "QLinearConv":
        return f"{x}, *, *, m _..., *, *, *, *, m -> {y}"
    return f"{x}, m _..., m, {y} -> {y}"


def _pool_axes(op: Op) -> str:
    space = "_..." if "Global" in op.op_type else "~s..."
    return f"{_image_axes(op, 'c', space)} -> {_image_axes(op, 'c', space)}"


@contrib("FusedConv", traits=Trait.CHANNELS_FIRST, axes=fused_conv_axes, macs=macs.convolution)
def fused_conv(
    op: Op, x: TensorShape, w: TensorShape, b: Operand = None, z: Operand = None, *, group: int = 1
) -> TensorShape:
    one_type(op, FLOATS, "x w b z")
    y = _outwards(op, conv(op, _inwards(op, x), w, b, group=group))
    op.require_shape(z, y.dims, "summand")
    return y


nhwc_fused_conv = contrib(
    "NhwcFusedConv", traits=Trait.CHANNELS_LAST, axes=fused_conv_axes, macs=macs.convolution
)(fused_conv)


@contrib("NhwcConv", traits=Trait.CHANNELS_LAST, axes=fused_conv_axes, macs=macs.convolution)
def nhwc_conv(
    op: Op, x: TensorShape, w: TensorShape, b: Operand = None, *, group: int = 1
) -> TensorShape:
    return fused_conv(op, x, channels_first(w), b, group=group)


@contrib(
    "QLinearConv",
    traits=Trait.CHANNELS_FIRST,
    axes=fused_conv_axes,
    macs=partial(macs.convolution, weight=3),
)
def quantized_conv(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero: TensorShape,
    w: TensorShape,
    w_scale: TensorShape,
    w_zero: TensorShape,
    y_scale: TensorShape,
    y_zero: TensorShape,
    b: Operand = None,
    *,
    group: int = 1,
) -> TensorShape:
    one_type(op, BYTES, "x x_zero y_zero")
    one_type(op, BYTES, "w w_zero")
    one_type(op, FLOAT, "x_scale w_scale y_scale")
    one_type(op, INT32, "b")
    operands = (x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, b)
    return _outwards(op, qlinear_conv(op, _inwards(op, x), *operands, group=group))


@contrib(
    "ConvTransposeWithDynamicPads", axes="n _ ~s... -> n _ ~s...", macs=macs.transposed_convolution
)
def conv_transpose_with_pads(
    op: Op, x: TensorShape, w: TensorShape, pads: TensorShape, b: Operand = None, *, group: int = 1
) -> TensorShape:
    one_type(op, FLOATS, "x w b")
    one_type(op, INT64, "pads")
    y = conv_transpose(op, x, w, b, group=group)
    op.require_shape(pads, (2 * (y.rank - 2),), "input 'pads'")
    amounts = op.ints("pads") or [op.fresh() for _ in range(2 * (y.rank - 2))]
    if op.attribute("auto_pad", "NOTSET") != "NOTSET":
        return y
    sizes = [size - a - b for size, a, b in zip(y[2:], amounts, amounts[y.rank - 2 :])]
    for size in sizes:
        op.require(ge(size, 1), "an output larger than its padding, but that leaves {}", size)
    return y.with_dims(*y[:2], *sizes)


@contrib("NhwcMaxPool", traits=Trait.CHANNELS_LAST, axes=_pool_axes)
def nhwc_max_pool(
    op: Op, x: TensorShape, *, kernel_shape: Sequence[int], ceil_mode: int = 0
) -> TensorShape:
    one_type(op, BYTES, "x")
    return _outwards(op, pool(op, _inwards(op, x), kernel_shape=kernel_shape, ceil_mode=ceil_mode))


@contrib("MaxpoolWithMask")
def masked_max_pool(
    op: Op, x: TensorShape, mask: TensorShape, *, kernel_shape: Sequence[int]
) -> TensorShape:
    one_type(op, FLOAT, "x")
    one_type(op, INT32, "mask")
    y = pool(op, x, kernel_shape=kernel_shape)
    op.require_shape(mask, (None, None, *x[2:]), "mask")
    return y


@contrib("QLinearAveragePool", traits=Trait.CHANNELS_FIRST, axes=_pool_axes)
def quantized_pool(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: TensorShape,
    y_scale: TensorShape,
    y_zero_point: Operand = None,
    *,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
) -> TensorShape:
    requantized(op, x, x_scale, x_zero_point, y_scale, y_zero_point)
    require_shapes(op, (), "x_scale x_zero_point y_scale y_zero_point")
    return nhwc_max_pool(op, x, kernel_shape=kernel_shape, ceil_mode=ceil_mode)


@contrib("QLinearGlobalAveragePool", traits=Trait.CHANNELS_FIRST, axes=_pool_axes)
def quantized_global_pool(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: TensorShape,
    y_scale: TensorShape,
    y_zero_point: TensorShape,
) -> TensorShape:
    requantized(op, x, x_scale, x_zero_point, y_scale, y_zero_point)
    return _outwards(op, global_pool(op, _inwards(op, x)))


@contrib("GridSample", traits=Trait.CHANNELS_FIRST, axes="n c _ _, n h w _ -> n c h w")
def early_grid_sample(
    op: Op,
    x: TensorShape,
    grid: TensorShape,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
) -> TensorShape:
    one_type(op, FLOATS, "x grid")
    return grid_sample(op, x, grid, mode=mode, padding_mode=padding_mode)


@contrib("CropAndResize", axes="n@2 c _ _, r _, r, # -> r c _ _")
def crop_and_resize(
    op: Op, x: TensorShape, rois: TensorShape, batch_indices: TensorShape, crop_size: TensorShape
) -> TensorShape:
    one_type(op, FLOATS, "x rois")
    one_type(op, INT32, "batch_indices crop_size")
    x, (count,) = op.ranked(x, 4), op.ranked(batch_indices, 1, "batch_indices")
    op.require_shape(rois, (count, 4), "input 'rois'")
    op.require_shape(crop_size, (2,), "crop_size")
    sizes = op.ints("crop_size") or (op.fresh(), op.fresh())
    require_sizes(op, sizes, "a crop")
    return x.with_dims(count, x[1], *sizes)


@rule(
    "Conv",
    domain=NHWC,
    traits=Trait.CHANNELS_LAST,
    axes="n ~s... _, m _..., m -> n ~s... ~m",
    macs=macs.convolution,
)
def internal_conv(
    op: Op, x: TensorShape, w: TensorShape, b: Operand = None, *, group: int = 1
) -> TensorShape:
    return channels_last(conv(op, channels_first(x), w, b, group=group))


@rule(
    "MaxPool",
    "AveragePool",
    domain=NHWC,
    traits=Trait.CHANNELS_LAST,
    axes="n ~s... c -> n ~s... c, ~n ~s... ~c",
)
def internal_pool(
    op: Op, x: TensorShape, *, kernel_shape: Sequence[int], ceil_mode: int = 0
) -> Outputs:
    y = channels_last(pool(op, channels_first(x), kernel_shape=kernel_shape, ceil_mode=ceil_mode))
    return y, y.with_dtype(DType.INT64)


@rule(
    "GlobalAveragePool",
    "GlobalMaxPool",
    domain=NHWC,
    traits=Trait.CHANNELS_LAST,
    axes="n _... c -> n _... c",
)
def internal_global_pool(op: Op, x: TensorShape) -> TensorShape:
    return channels_last(global_pool(op, channels_first(x)))
