"""Operators that move the pixels of an image."""

from collections.abc import Sequence

from shapeir.dims import divisible, eq
from shapeir.findings.operators import INVALID_OPERAND
from shapeir.inference import AxisMap, Op, Trait, Whole, rule
from shapeir.ops.alignment import mixing
from shapeir.ops.ranges import selections
from shapeir.ops.standard.rearranging import require_sizes
from shapeir.tensor import TensorShape

_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}


@rule("DepthToSpace", traits=Trait.COPIES | Trait.CHANNELS_FIRST, axes="n ~c ~h ~w -> n ~c ~h ~w")
def depth_to_space(op: Op, x: TensorShape, *, blocksize: int, mode: str = "DCR") -> TensorShape:
    batch, channels, height, width = _blocked(op, x, blocksize, mode)
    area = blocksize * blocksize
    op.require(divisible(channels, area), f"channels that are a multiple of {area}", channels)
    return x.with_dims(batch, channels // area, height * blocksize, width * blocksize)


@rule("SpaceToDepth", traits=Trait.COPIES | Trait.CHANNELS_FIRST, axes="n ~c ~h ~w -> n ~c ~h ~w")
def space_to_depth(op: Op, x: TensorShape, *, blocksize: int, mode: str = "DCR") -> TensorShape:
    batch, channels, *sizes = _blocked(op, x, blocksize, mode)
    for size in sizes:
        op.require(
            divisible(size, blocksize),
            f"a height and width that are multiples of {blocksize}",
            size,
        )
    area = blocksize * blocksize
    return x.with_dims(batch, channels * area, *(size // blocksize for size in sizes))


def _blocked(op: Op, x: TensorShape, blocksize: int, mode: str) -> TensorShape:
    op.require_choice("mode", mode, ("DCR", "CRD"))
    op.require_at_least(1, blocksize=blocksize)
    return op.ranked(x, 4)


@rule(
    "GridSample",
    traits=Trait.CHANNELS_FIRST,
    axes="n c _..., n s... _ -> n c s...",
    ranges=selections.resampled,
)
def grid_sample(
    op: Op, x: TensorShape, grid: TensorShape, *, mode: str, padding_mode: str
) -> TensorShape:
    prefix = "" if op.opset >= 20 else "bi"
    op.require_choice("mode", mode, (f"{prefix}linear", "nearest", f"{prefix}cubic"))
    op.require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    op.require_rank(x, at_least=3)
    rank = x.rank if x.has_rank else max(grid.rank, 3)
    if rank != 4 and op.opset < 20:
        op.warn(f"gets an input of rank {rank}, which the spec allows only from opset 20")
    x, grid = op.ranked(x, rank), op.ranked(grid, rank, "grid")
    op.require_shape(grid, [*[None] * (rank - 1), rank - 2], "grid")
    return x.with_dims(op.require_equal(x[0], grid[0], "batch sizes"), x[1], *grid[1:-1])


@rule("AffineGrid", traits=Trait.TAKES_SIZES, axes="n _ _, # -> n _...")
def affine_grid(op: Op, theta: TensorShape, size: TensorShape) -> TensorShape:
    op.require_rank(size, 1, name="size")
    dims = op.ints("size")
    if dims is None:
        return TensorShape(None, theta.dtype)
    if len(dims) not in (4, 5):
        op.fail(f"a size of 4 or 5 numbers, but gets {len(dims)}", code=INVALID_OPERAND)
    batch, _, *image = dims
    require_sizes(op, image, "an image")
    theta = op.ranked(theta, 3, "matrices")
    op.require_shape(theta, [None, len(image), len(image) + 1], "input 'theta'")
    return theta.with_dims(op.require_equal(theta[0], batch, "batch sizes"), *image, len(image))


def _center_crop_pad_axes(op: Op, x: TensorShape) -> AxisMap:
    changed = (axis for axis in range(x.rank) if not op.proves(eq(x[axis], op.result[axis])))
    return mixing(x, changed, Whole.SIZES)


@rule(
    "CenterCropPad",
    traits=Trait.COPIES | Trait.TAKES_SIZES,
    axes=_center_crop_pad_axes,
    ranges=selections.with_zeros,
)
def center_crop_pad(
    op: Op, x: TensorShape, shape: TensorShape, *, axes: Sequence[int] | None = None
) -> TensorShape:
    chosen = range(x.rank) if axes is None else op.axes(axes, x)
    op.require_shape(shape, [len(chosen)], "target shape")
    sizes = op.ints("shape") or [op.fresh() for _ in chosen]
    require_sizes(op, sizes, "a target")
    changed = dict(zip(chosen, sizes))
    return x.with_dims(*(changed.get(axis, dim) for axis, dim in enumerate(x)))


@rule("ImageDecoder", axes="_ -> _ _ _")
def image_decoder(op: Op, stream: TensorShape, *, pixel_format: str) -> TensorShape:
    op.require_choice("pixel_format", pixel_format, _CHANNELS)
    op.require_rank(stream, 1)
    return stream.with_dims(op.fresh(), op.fresh(), _CHANNELS[pixel_format])
