"""Pools, over windows, whole images and regions."""

from collections.abc import Sequence

from shapeir.dims import any_of, eq, ge
from shapeir.inference import Axis, AxisMap, Op, Trait, Use, rule
from shapeir.ops.ranges import selections, sums
from shapeir.ops.standard.rearranging import require_sizes
from shapeir.ops.windows import per_axis, pooled, windows_of
from shapeir.tensor import DType, TensorShape


@rule("LpPool", traits=Trait.CHANNELS_FIRST, axes="n c ~s... -> n c ~s...", ranges=sums.pool)
def pool(op: Op, x: TensorShape, *, kernel_shape: Sequence[int], ceil_mode: int = 0) -> TensorShape:
    """The other attributes are read from the node, so that variants of pools can call this."""
    x, kernel = _with_kernel(op, x, kernel_shape)
    _require_filled(op, x)
    windows = windows_of(op, kernel)
    if any(op.attribute("pads", ())) and not any(w.leading or w.trailing for w in windows):
        op.warn("has both 'auto_pad' and 'pads', and onnxruntime ignores the pads")
    if any(max(window.leading, window.trailing) >= size for window, size in zip(windows, kernel)):
        op.warn("has padding as large as its kernel, which onnxruntime refuses")
    sizes = (pooled(op, size, window, ceil_mode == 1) for size, window in zip(x[2:], windows))
    return x.with_dims(*x[:2], *sizes)


@rule("AveragePool", traits=Trait.CHANNELS_FIRST, axes="n c ~s... -> n c ~s...", ranges=sums.pool)
def average_pool(
    op: Op, x: TensorShape, *, kernel_shape: Sequence[int], ceil_mode: int = 0
) -> TensorShape:
    y = pool(op, x, kernel_shape=kernel_shape, ceil_mode=ceil_mode)
    if op.opset < 19:
        _require_padding(op, x, kernel_shape)
    return y


# The indices of MaxPool and MaxUnpool count through the whole tensor, batch included.
@rule(
    "MaxPool",
    traits=Trait.CHANNELS_FIRST,
    axes="n c ~s... -> n c ~s..., ~n ~c ~s...",
    ranges=sums.pool,
)
def max_pool(
    op: Op, x: TensorShape, *, kernel_shape: Sequence[int], ceil_mode: int = 0
) -> tuple[TensorShape, TensorShape]:
    y = pool(op, x, kernel_shape=kernel_shape, ceil_mode=ceil_mode)
    is_plain = op.output_count == 1 and not op.attribute("storage_order")
    if is_plain and max(op.attribute("dilations", ()), default=1) == 1:
        _require_padding(op, x, kernel_shape)
    return y, y.with_dtype(DType.INT64)


def _require_padding(op: Op, x: TensorShape, kernel: Sequence[int]) -> None:
    """Require that SAME padding is not negative, as a stride beyond the kernel can make it.

    Only onnxruntime's fast kernel for floats refuses that. Its general kernels crop the input.
    """
    if x.has_rank and x.dtype in (DType.FLOAT, DType.FLOAT16):
        for size, window, length in zip(x[2:], windows_of(op, kernel), kernel):
            if window.same and window.stride > length:
                fits = any_of(ge(window.covered(window.count(size)), size), eq(x[0], 0))
                need = "SAME padding that is not negative, but its last window ends before {}"
                op.require(fits, need, size, affects_dims=False)


@rule(
    "GlobalAveragePool",
    "GlobalMaxPool",
    "GlobalLpPool",
    traits=Trait.CHANNELS_FIRST,
    axes="n c _... -> n c _...",
    ranges=sums.pool,
)
def global_pool(op: Op, x: TensorShape) -> TensorShape:
    op.require_rank(x, at_least=3)
    _require_filled(op, x)
    return x.with_dims(*x[:2], *[1] * (x.rank - 2))


@rule(
    "MaxUnpool",
    traits=Trait.CHANNELS_FIRST | Trait.TAKES_SIZES,
    axes="~n@1 ~c ~s..., ~n ~c ~s..., # -> ~n ~c ~s...",
    ranges=selections.with_zeros,
)
def max_unpool(
    op: Op,
    x: TensorShape,
    indices: TensorShape,
    output_shape: TensorShape | None = None,
    *,
    kernel_shape: Sequence[int],
) -> TensorShape:
    x, kernel = _with_kernel(op, x, kernel_shape)
    op.require_shape(indices, x.dims, "input 'I' (the indices)")
    sizes = [window.covered(size) for size, window in zip(x[2:], windows_of(op, kernel))]
    if not output_shape:
        require_sizes(op, sizes, "an output")
        return x.with_dims(*x[:2], *sizes)
    op.require_shape(output_shape, [x.rank], "target shape")
    dims = op.ints("output_shape") or (*x[:2], *(op.fresh() for _ in kernel))
    require_sizes(op, dims, "an output")
    op.require_shape(x, [*dims[:2], *[None] * len(kernel)], "pooled input")
    return x.with_dims(*dims)


def _max_roi_pool_axes(op: Op) -> AxisMap:
    images, regions, channels = Axis("n", Use.INDEXED, by=1, column=0), Axis("r"), Axis("c")
    plane = [Axis(), Axis()]
    return AxisMap([[images, channels, *plane], [regions, Axis()]], [[regions, channels, *plane]])


@rule(
    "MaxRoiPool", traits=Trait.CHANNELS_FIRST, axes=_max_roi_pool_axes, ranges=selections.with_zeros
)
def max_roi_pool(op: Op, x: TensorShape, rois: TensorShape) -> TensorShape:
    x, rois = op.ranked(x, 4), op.ranked(rois, 2, "regions")
    op.require_shape(rois, [None, 5], "input 'rois'")
    return x.with_dims(rois[0], x[1], *per_axis(op, "pooled_shape", 2, 1))


@rule(
    "RoiAlign",
    traits=Trait.CHANNELS_FIRST,
    axes="n@2 c _ _, r _, r -> r c _ _",
    ranges=selections.resampled,
)
def roi_align(
    op: Op,
    x: TensorShape,
    rois: TensorShape,
    batch_indices: TensorShape,
    *,
    output_height: int,
    output_width: int,
    mode: str,
) -> TensorShape:
    op.require_choice("mode", mode.lower(), ("avg", "max"))
    op.require_at_least(1, output_height=output_height, output_width=output_width)
    x, rois = op.ranked(x, 4), op.ranked(rois, 2, "regions")
    op.require_shape(rois, [None, 4], "input 'rois'")
    indices = op.ranked(batch_indices, 1, "batch indices")
    count = op.require_equal(rois[0], indices[0], "numbers of regions and of batch indices")
    return x.with_dims(count, x[1], output_height, output_width)


def _with_kernel(
    op: Op, x: TensorShape, kernel_shape: Sequence[int]
) -> tuple[TensorShape, Sequence[int]]:
    kernel = per_axis(op, "kernel_shape", len(kernel_shape) or 1, 1)
    return op.ranked(x, len(kernel) + 2), kernel


def _require_filled(op: Op, x: TensorShape) -> None:
    for size in x[1:]:
        op.require(any_of(ge(size, 1), eq(x[0], 0)), "an image that is not empty", size)
