"""spconv's layers, on a bounded grid. Both dialects are exported from it."""

from collections.abc import Sequence
from functools import reduce
from math import gcd, prod

from shapeir.plugin import Dim, Op, TensorShape, minimum
from shapeir_passes.sparse.codes import SPARSE_GRID
from shapeir_passes.sparse.coordinates import Coordinates, CoordinateSet, refuse
from shapeir_passes.sparse.keys import Axes, CoordinateKey, Kernel, spelt


def per_axis(op: Op, name: str, values: Sequence[int] | None, rank: int, least: int) -> Axes:
    """Return an attribute with a number for each axis. `least` is also its default."""
    if values is None:
        return (least,) * rank
    axes = values if isinstance(values, tuple) else ()
    if len(axes) != rank or not all(isinstance(number, int) and number >= least for number in axes):
        shown = list(axes) or type(values).__name__
        op.fail(f"'{name}' to be {rank} integers of {least} or more, but it is {shown}", blame=name)
    return axes


def kernel_of(op: Op, name: str, size: Sequence[int], is_submanifold: bool) -> Kernel:
    """Return the geometry in a node's attributes, of which `name` is the kernel's size."""
    rank = len(size) or 3
    size = per_axis(op, name, size, rank, 1)
    dilation = per_axis(op, "dilation", op.attribute("dilation"), rank, 1)
    stride = per_axis(op, "stride", op.attribute("stride"), rank, 1)
    padding = per_axis(op, "padding", op.attribute("padding"), rank, 0)
    if not is_submanifold:
        return Kernel(size, stride, dilation, padding=padding)
    if not all(width % 2 for width in size):
        op.fail(f"an odd '{name}', as it is submanifold, but it is {spelt(size)}", blame=name)
    return Kernel(size, (1,) * rank, dilation)  # stride and padding are ignored


def output_channels(op: Op, x: TensorShape, weight: TensorShape, bias: TensorShape | None) -> Dim:
    """Require features that fit weights of [Cout, *kernel, Cin], and return Cout."""
    op.require_equal(x[1], weight[-1], "channels in its input and its weights")
    op.require_shape(bias, (weight[0],), "bias")
    return weight[0]


def require_grid(op: Op, points: CoordinateSet, name: str) -> None:
    """Hold a set's grid against the attribute `name`, or learn it from that."""
    if not op.has(name):
        return
    stated = per_axis(op, name, op.attribute(name), len(points.key.stride), 1)
    if points.grid in (None, stated):
        points.grid = stated
        return
    assert points.grid
    is_own = points.maker is op.node
    source = "its kernel, stride and padding give" if is_own else "the layers before it give"
    refuse(op, SPARSE_GRID, f"has the {name} {spelt(stated)}, but {source} {spelt(points.grid)}")
    points.grid = None  # either may be the wrong one, so the next layer is believed


def regular(
    op: Op, source: CoordinateSet, kernel: Kernel, batch: int | None, cap: int
) -> CoordinateSet:
    """Return the coordinates after a regular layer: every cell whose window holds a point."""
    axes = [*zip(kernel.size, kernel.stride, kernel.dilation, kernel.padding)]
    grid = source.grid and tuple(
        (extent + 2 * p - d * (k - 1) - 1) // s + 1
        for extent, (k, s, d, p) in zip(source.grid, axes)
    )
    windows_per_point = prod(-(-k // (s // gcd(s, d))) for k, s, d, _ in axes)
    stride = tuple(a * b for a, b in zip(source.key.stride, kernel.stride))
    return _made(op, source, stride, grid, (source.rows * windows_per_point, cap), batch)


def transposed(
    op: Op, source: CoordinateSet, kernel: Kernel, extra_name: str, batch: int | None, cap: int
) -> CoordinateSet:
    """Return the coordinates after a transposed layer. spconv leaves dilation out of its grid."""
    extra = per_axis(op, extra_name, op.attribute(extra_name), len(kernel.size), 0)
    axes = zip(source.grid or (), kernel.size, kernel.stride, kernel.padding, extra)
    grid = tuple((extent - 1) * s - 2 * p + k + more for extent, k, s, p, more in axes) or None
    stride = tuple(max(a // b, 1) for a, b in zip(source.key.stride, kernel.stride))
    return _made(op, source, stride, grid, (source.rows * kernel.volume, cap), batch)


def _made(
    op: Op,
    source: CoordinateSet,
    stride: Axes,
    grid: Axes | None,
    limits: tuple[Dim, ...],
    batch: int | None,
) -> CoordinateSet:
    if source.grid and grid and min(grid) < 1:
        left = spelt(tuple(max(extent, 0) for extent in grid))
        phrase = f"collapses the grid {spelt(source.grid)} to {left}"
        refuse(op, SPARSE_GRID, phrase, help="pad that axis, or give it a smaller kernel")
        grid = None
    if grid and batch:
        limits += (batch * prod(grid),)
    rows = op.fresh(0, reduce(minimum, limits))
    key = CoordinateKey(stride, op.node.key)
    return op.notes(Coordinates).add(CoordinateSet(key, rows, op.node, grid, source.root))
