"""Convolutions, and operators that undo their windows."""

from collections.abc import Sequence
from functools import partial

from shapeir.dims import Dim, divisible, eq, ge, le, minimum, product
from shapeir.findings.operators import DIM_MISMATCH, INVALID_OPERAND
from shapeir.inference import Op, Trait, rule
from shapeir.ops import macs
from shapeir.ops.ranges import sums
from shapeir.ops.standard.quantization import require_scale
from shapeir.ops.windows import Window, convolved, per_axis, windows_of
from shapeir.tensor import TensorShape


def _channel_tokens(op: Op) -> tuple[str, str]:
    """Return the tokens of the input and output channels. With groups, their positions matter."""
    return ("c", "m") if op.attribute("group", 1) == 1 else ("_", "~m")


def _per_filter(scale: TensorShape | None) -> str:
    return "m" if scale and scale.rank == 1 and scale[0] != 1 else "*"


def conv_axes(op: Op) -> str:
    c, m = _channel_tokens(op)
    return f"n {c} ~s..., m {c} _..., m -> n {m} ~s..."


@rule(
    "Conv",
    traits=Trait.CHANNELS_FIRST,
    axes=conv_axes,
    ranges=sums.convolution,
    macs=macs.convolution,
)
def conv(
    op: Op, x: TensorShape, w: TensorShape, b: TensorShape | None = None, *, group: int = 1
) -> TensorShape:
    """The other attributes are read from the node, so that variants of Conv can call this."""
    op.require_at_least(1, group=group)
    x, w = _operands(op, x, w)
    need = "as many input channels as its weights expect, but gets {} instead of {}"
    op.require(
        eq(x[1], w[1] * group), need, x[1], w[1] * group, code=DIM_MISMATCH, affects_dims=False
    )
    _require_groups(op, w[0], group, "filters")
    op.require_shape(b, [w[0]], "bias")
    windows = _windows(op, w)
    if any(window.same and window.dilation > 1 for window in windows):
        op.warn("has both a dilation and SAME padding, which onnxruntime refuses")
    return x.with_dims(x[0], w[0], *convolved(op, x[2:], windows))


def _conv_integer_axes(op: Op, *operands: TensorShape | None) -> str:
    c, m = _channel_tokens(op)
    zero_point = _per_filter(operands[3] if len(operands) > 3 else None)
    return f"n {c} ~s..., m {c} _..., *, {zero_point} -> n {m} ~s..."


@rule(
    "ConvInteger",
    traits=Trait.CHANNELS_FIRST,
    axes=_conv_integer_axes,
    ranges=sums.convolution_integer,
    macs=macs.convolution,
)
def conv_integer(
    op: Op,
    x: TensorShape,
    w: TensorShape,
    x_zero_point: TensorShape | None = None,
    w_zero_point: TensorShape | None = None,
    *,
    group: int = 1,
) -> TensorShape:
    y = conv(op, x, w, group=group)
    require_scale(op, x_zero_point, "input 'x_zero_point'")
    require_scale(op, w_zero_point, "input 'w_zero_point'", y[1])
    return y


def _qlinear_conv_axes(op: Op, *operands: TensorShape | None) -> str:
    c, m = _channel_tokens(op)
    scale, zero_point = map(_per_filter, operands[4:6])
    return f"n {c} ~s..., *, *, m {c} _..., {scale}, {zero_point}, *, *, m -> n {m} ~s..."


@rule(
    "QLinearConv",
    traits=Trait.CHANNELS_FIRST,
    axes=_qlinear_conv_axes,
    macs=partial(macs.convolution, weight=3),
)
def qlinear_conv(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: TensorShape,
    w: TensorShape,
    w_scale: TensorShape,
    w_zero_point: TensorShape,
    y_scale: TensorShape,
    y_zero_point: TensorShape,
    b: TensorShape | None = None,
    *,
    group: int = 1,
) -> TensorShape:
    y = conv(op, x, w, b, group=group)
    require_scale(op, x_scale, "input 'x_scale'")
    require_scale(op, x_zero_point, "input 'x_zero_point'")
    require_scale(op, w_scale, "input 'w_scale'", y[1])
    require_scale(op, w_zero_point, "input 'w_zero_point'", y[1])
    require_scale(op, y_scale, "input 'y_scale'")
    require_scale(op, y_zero_point, "input 'y_zero_point'")
    return y.with_dtype(y_zero_point.dtype)


def _deform_conv_axes(op: Op) -> str:
    _, m = _channel_tokens(op)
    return f"n _ ~s..., m _..., n _ ~s..., m, n _ ~s... -> n {m} ~s..."


@rule("DeformConv", traits=Trait.CHANNELS_FIRST, axes=_deform_conv_axes, macs=macs.convolution)
def deform_conv(
    op: Op,
    x: TensorShape,
    w: TensorShape,
    offset: TensorShape,
    b: TensorShape | None = None,
    mask: TensorShape | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
) -> TensorShape:
    op.require_at_least(1, offset_group=offset_group)
    x, w = _operands(op, x, w)
    y = conv(op, x, w, b, group=group)
    _require_groups(op, x[1], offset_group, "channels")
    taps = offset_group * product(w[2:])
    op.require_shape(offset, [y[0], taps * (x.rank - 2), *y[2:]], "input 'offset'")
    op.require_shape(mask, [y[0], taps, *y[2:]], "mask")
    return y


def _conv_transpose_axes(op: Op) -> str:
    c, m = _channel_tokens(op)
    return f"n {c} ~s..., {c} m _..., m -> n {m} ~s..."


@rule(
    "ConvTranspose",
    traits=Trait.CHANNELS_FIRST,
    axes=_conv_transpose_axes,
    ranges=sums.convolution,
    macs=macs.transposed_convolution,
)
def conv_transpose(
    op: Op, x: TensorShape, w: TensorShape, b: TensorShape | None = None, *, group: int = 1
) -> TensorShape:
    op.require_at_least(1, group=group)
    x, w = _operands(op, x, w)
    need = "as many input channels as its weights expect, but gets {} instead of {}"
    op.require(eq(x[1], w[0]), need, x[1], w[0], code=DIM_MISMATCH, affects_dims=False)
    _require_groups(op, w[0], group, "channels")
    op.require_shape(b, [w[1] * group], "bias")
    windows = _windows(op, w)
    extras = per_axis(op, "output_padding", len(windows), 0)
    if any(extra >= max(window.stride, window.dilation) for window, extra in zip(windows, extras)):
        need = f"an 'output_padding' below its strides or dilations, but it is {list(extras)}"
        op.fail(need, blame="output_padding")
    sizes = [_spread(*axis) for axis in zip(x[2:], windows, extras)]
    if op.has("output_shape"):
        sizes = [*per_axis(op, "output_shape", len(windows), 1)]
        for size, window, extra, wanted in zip(x[2:], windows, extras, sizes):
            most = (size - 1) * window.stride + window.extent + max(window.stride - 1, extra)
            need = "an 'output_shape' that its input can fill, but asks for {} from {}"
            op.require(le(wanted, most), need, wanted, size, affects_dims=False)
    for size in sizes:
        op.require(ge(size, 1), "an output larger than its padding, but that leaves {}", size)
    return x.with_dims(x[0], w[1] * group, *sizes)


def _spread(size: Dim, window: Window, extra: int) -> Dim:
    covered = window.covered(size) + extra
    return minimum(covered, size * window.stride) if window.same else covered


@rule("Col2Im", axes="n ~c _, #, * -> n ~c _...")
def col2im(
    op: Op, x: TensorShape, image_shape: TensorShape, block_shape: TensorShape
) -> TensorShape:
    x = op.ranked(x, 3)
    op.require_rank(image_shape, 1, name="image shape")
    op.require_shape(block_shape, image_shape.dims, "block shape")
    image, block = op.ints("image_shape"), op.ints("block_shape")
    if image is None or block is None or len(image) != len(block):
        return TensorShape(None, x.dtype)
    for size in (*image, *block):
        if not op.require(ge(size, 1), "sizes of 1 or more", size, code=INVALID_OPERAND):
            return x.with_dims(*x[:2], *image)
    blocks = product(convolved(op, image, windows_of(op, block)))
    op.require_equal(x[2], blocks, "numbers of columns and of blocks")
    need = "rows in whole blocks, but {} is not a multiple of {}"
    op.require(divisible(x[1], product(block)), need, x[1], product(block))
    return x.with_dims(x[0], x[1] // product(block), *image)


def _operands(op: Op, x: TensorShape, w: TensorShape) -> tuple[TensorShape, TensorShape]:
    """Return the input and the weights at the rank that they share."""
    op.require_rank(x, at_least=3)
    op.require_rank(w, at_least=3, name="weights")
    rank = w.rank if w.has_rank else x.rank
    return op.ranked(x, rank), op.ranked(w, rank, "weights")


def _require_groups(op: Op, count: Dim, group: int, what: str) -> None:
    need = f"{what} that divide into {group} groups"
    op.require(divisible(count, group), need, count, affects_dims=False)


def _windows(op: Op, w: TensorShape) -> list[Window]:
    if op.has("pads") and (op.attribute("auto_pad") or "NOTSET") != "NOTSET":
        op.fail("'pads' or 'auto_pad', but has both", blame=("pads", "auto_pad"))
    kernel: Sequence[Dim] = w[2:]
    if op.has("kernel_shape"):
        stated = per_axis(op, "kernel_shape", len(kernel), 1)
        what = "kernel sizes in 'kernel_shape' and the weights"
        kernel = [op.require_equal(a, b, what) for a, b in zip(stated, kernel)]
    return windows_of(op, kernel)
