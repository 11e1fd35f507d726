"""Operators on channels in blocks, which onnxruntime's optimiser writes for one processor."""

from collections.abc import Sequence

from shapeir.dims import any_of, divisible, eq, round_up
from shapeir.inference import Op, Trait, rule
from shapeir.ops import macs
from shapeir.ops.microsoft.images import fused_conv, fused_conv_axes
from shapeir.ops.microsoft.operands import FLOAT, Operand, one_type
from shapeir.ops.ranges import selections
from shapeir.ops.standard.pooling import global_pool, pool
from shapeir.ops.windows import channels_first, channels_last, per_axis
from shapeir.tensor import TensorShape

_DOMAIN = "com.microsoft.nchwc"
_NARROW, _WIDE = 8, 16  # the channels in a block: AVX has the first, AVX-512 and ARM the second
_BATCH_ONLY = "n ~c ~h ~w -> n ~c ~h ~w"
"""In memory the blocks interleave the channels with the pixels, so only the batch is kept."""


def _image(op: Op, x: TensorShape) -> TensorShape:
    one_type(op, FLOAT, "x")
    return op.ranked(x, 4)


def _blocked(op: Op, x: TensorShape) -> TensorShape:
    x = _image(op, x)
    op.require(divisible(x[1], _NARROW), "channels in whole blocks", x[1], affects_dims=False)
    return x


def _reorder_axes(op: Op, *, channels_last: int = 0) -> str:
    blocked = "n ~c ~h ~w"
    plain = "n ~h ~w ~c" if channels_last else blocked
    return f"{plain} -> {blocked}" if op.op_type == "ReorderInput" else f"{blocked} -> {plain}"


@rule(
    "ReorderInput",
    domain=_DOMAIN,
    traits=Trait.COPIES,
    axes=_reorder_axes,
    ranges=selections.with_zeros,
)
def reorder_input(op: Op, x: TensorShape, *, channels_last: int = 0) -> TensorShape:
    """The processor decides how far channels are padded, and the next weights show it."""
    x = channels_first(_image(op, x)) if channels_last else _image(op, x)
    op.require(divisible(x[1], 4), "channels that are a multiple of 4", x[1])
    narrow, wide = round_up(x[1], _NARROW), round_up(x[1], _WIDE)
    return x.with_dim(1, wide if narrow == wide else op.unknown())


@rule("ReorderOutput", domain=_DOMAIN, traits=Trait.COPIES, axes=_reorder_axes)
def reorder_output(op: Op, x: TensorShape, *, channels: int = 0) -> TensorShape:
    op.require_at_least(1, channels=channels)
    x = _image(op, x)
    fits = any_of(*(eq(x[1], round_up(channels, block)) for block in (_NARROW, _WIDE)))
    op.require(fits, f"{channels} channels padded to a whole block", x[1], affects_dims=False)
    y = x.with_dim(1, channels)
    return channels_last(y) if op.attribute("channels_last") else y


@rule(
    "Conv", domain=_DOMAIN, traits=Trait.CHANNELS_FIRST, axes=fused_conv_axes, macs=macs.convolution
)
def blocked_conv(
    op: Op, x: TensorShape, w: TensorShape, b: Operand = None, z: Operand = None, *, group: int = 1
) -> TensorShape:
    return _blocked(op, fused_conv(op, _image(op, x), w, b, z, group=group))


@rule("MaxPool", "AveragePool", domain=_DOMAIN, traits=Trait.CHANNELS_FIRST, axes=_BATCH_ONLY)
def blocked_pool(
    op: Op, x: TensorShape, *, kernel_shape: Sequence[int], ceil_mode: int = 0
) -> TensorShape:
    return pool(op, _blocked(op, x), kernel_shape=kernel_shape, ceil_mode=ceil_mode)


@rule(
    "GlobalMaxPool",
    "GlobalAveragePool",
    domain=_DOMAIN,
    traits=Trait.CHANNELS_FIRST,
    axes="n ~c _ _ -> n ~c _ _",
)
def blocked_global_pool(op: Op, x: TensorShape) -> TensorShape:
    return global_pool(op, _blocked(op, x))


@rule("Upsample", domain=_DOMAIN, axes=_BATCH_ONLY)
def blocked_upsample(op: Op, x: TensorShape, *, scales: Sequence[int]) -> TensorShape:
    if per_axis(op, "scales", 4, 1)[:2] != (1, 1):
        need = f"'scales' of 1 for the batch and the channels, but it is {list(scales)}"
        op.fail(need, blame="scales")
    return x.with_dims(*(size * scale for size, scale in zip(_blocked(op, x), scales)))
