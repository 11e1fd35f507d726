"""Operators that move, repeat, join or part elements."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from shapeir.dims import Dim, ceildiv, divisible, eq, ge, le, total
from shapeir.dims.expr import size as formula_size
from shapeir.findings.operators import DIM_MISMATCH, INVALID_OPERAND, INVALID_PERMUTATION
from shapeir.inference import (
    Axis,
    AxisMap,
    Columns,
    Contents,
    Element,
    Op,
    Span,
    Trait,
    Use,
    Value,
    Whole,
    folds,
    numbered,
    rule,
)
from shapeir.ops.elements import as_array, flat, rearranged, static_dims, stretched
from shapeir.ops.unpadded import unpadded
from shapeir.tensor import Permutation, TensorShape
from shapeir.tensor.containers import VARIES
from shapeir.wording import counted

_MOST_JOINED_SPANS = 8
_LARGEST_IN_FLOAT32 = 1 << 24
_LARGEST_START = 64
"""After a start of this size, later parts get no formula for theirs, to keep the work linear."""


def _permuted(op: Op, x: TensorShape, *, perm: Sequence[int] | None = None) -> AxisMap:
    axes = numbered(x.rank)
    return AxisMap([axes], [axes[::-1] if perm is None else [axes[index] for index in perm]])


@rule("Transpose", traits=Trait.COPIES, axes=_permuted)
def transpose(op: Op, x: TensorShape, *, perm: Sequence[int] | None = None) -> TensorShape:
    if perm is None:
        return x.with_dims(*x[::-1])
    if Permutation.fault(perm):
        op.give_up(INVALID_PERMUTATION)
    if not x.has_rank:
        x = op.ranked(x, len(perm))
    if len(perm) != x.rank:
        need = f"one entry of perm for each axis, but has {list(perm)} for {x}"
        op.fail(need, code=INVALID_PERMUTATION)
    return x.with_dims(*map(x.dims.__getitem__, perm))


@folds("Transpose")
def transposed(op: Op, x: Value, *, perm: Sequence[int] | None = None) -> Contents:
    return rearranged(x, op.result, lambda array: array.transpose(perm))


@rule("Expand", traits=Trait.COPIES | Trait.BROADCASTS, axes="..., # -> ...")
def expand(op: Op, x: TensorShape, shape: TensorShape) -> TensorShape:
    op.require_rank(shape, 0, 1, name="shape")
    target = op.ints("shape")
    if target is None:
        return TensorShape(None, x.dtype)
    require_sizes(op, target, "a shape")
    return x.with_dims(*op.broadcast(x, target))


@folds("Expand")
def expanded(op: Op, x: Value) -> Contents:
    if isinstance(x.contents, Columns):
        return x.contents if op.result[-1] == x.shape[-1] else None
    if (fed := unpadded(x)) and not fed.border:
        return fed
    if (elements := stretched(x, op.result)) is not None or (span := x.span) is None:
        return elements
    return span if op.result.elements() == x.shape.elements() else span.shuffled()


def require_sizes(op: Op, sizes: Sequence[Dim], what: str) -> None:
    for size in sizes:
        op.require(ge(size, 0), f"{what} with no negative size", size, code=INVALID_OPERAND)


def _tile_axes(op: Op, x: TensorShape) -> AxisMap:
    """To repeat an axis of size 1 is to broadcast it."""
    result = [
        Axis(index, Use.KEPT if old == 1 or op.proves(eq(old, new)) else Use.REPEATED)
        for index, (old, new) in enumerate(zip(x, op.result))
    ]
    return AxisMap([numbered(x.rank), Whole.SIZES], [result])


@rule("Tile", since=6, traits=Trait.COPIES, axes=_tile_axes)
def tile(op: Op, x: TensorShape, repeats: TensorShape) -> TensorShape:
    op.require_rank(repeats, 1, name="repeats")
    counts = op.ints("repeats")
    if counts is None:
        return x.with_dims(*(op.fresh() for _ in x))
    x = op.ranked(x, len(counts))
    require_sizes(op, counts, "repeats")
    return x.with_dims(*(dim * count for dim, count in zip(x, counts)))


@folds("Tile")
def tiled(op: Op, x: Value) -> Contents:
    counts = op.numbers("repeats")
    if counts is None:
        return x.span.shuffled() if x.span else None
    return rearranged(x, op.result, lambda array: np.tile(array, counts))


def _end_to_end(op: Op, parts: Sequence[TensorShape], axis: int) -> list[list[Axis]]:
    """Return the term of each part of a tensor that is cut along `axis`."""
    axis = op.axis(axis, parts[0])
    terms = [numbered(part.rank) for part in parts]
    start: Dim = 0
    for term, part in zip(terms, parts if len(parts) > 1 else ()):
        term[axis] = Axis(axis, Use.SHIFTED, start)
        is_lost = start is VARIES or formula_size(start) > _LARGEST_START
        start = VARIES if is_lost else start + part[axis]
    return terms


def _concat_axes(op: Op, *parts: TensorShape, axis: int = 1) -> AxisMap:
    return AxisMap(_end_to_end(op, parts, axis), [numbered(op.result.rank)])


@rule("Concat", traits=Trait.COPIES | Trait.ALONG_AXES, axes=_concat_axes)
def concat(op: Op, first: TensorShape, *others: TensorShape, axis: int = 1) -> TensorShape:
    shapes = [first, *others]
    rank = next((x.rank for x in shapes if x.has_rank), None)
    if rank is None:
        return first
    shapes = [op.ranked(x, rank) for x in shapes]
    axis = op.axis(axis, shapes[0])

    dims = list(shapes[0].dims)
    for index, column in enumerate(zip(*(x.dims for x in shapes))):
        if index == axis:
            dims[index] = total(column)
        elif column.count(column[0]) < len(column):
            dims[index] = _agreed(op, shapes, index, f"sizes on all axes but {axis}")
    return first.with_dims(*dims)


def _agreed(op: Op, parts: Sequence[TensorShape], axis: int, what: str) -> Dim:
    """Return the size that parts share on an axis. onnxruntime does not look at an empty one."""
    if op.is_exact and not all(map(op.is_filled, parts)):
        sizes = (x[axis] for x in parts if op.is_filled(x))
        return next(sizes, None) or op.unknown()
    filled = [x for x in parts if not x.is_empty] or parts[:1]
    size = reduce(lambda a, b: op.require_equal(a, b, what), (x[axis] for x in filled))
    if odd := next((x for x in parts if x.is_empty and eq(x[axis], size) is False), None):
        op.warn(f"needs equal {what} by the spec, but gets {size} and an empty input with {odd}")
    return size


@folds("Concat")
def concatenated(op: Op, *parts: Value, axis: int = 1) -> Contents:
    if (dims := static_dims(op.result)) is not None:
        if len(dims) == 1:
            pieces = [_elements_or_gaps(part) for part in parts]
            if all(piece is not None for piece in pieces):
                return tuple([element for piece in pieces for element in piece or ()])
        arrays = [array for array in map(as_array, parts) if array is not None]
        filled = [array for array in arrays if array.size]  # an empty part need not fit
        if len(arrays) == len(parts):
            elements = flat(np.concatenate(filled, axis)) if filled else ()
            return elements if len(elements) == op.result.elements() else None
    if len(parts) > _MOST_JOINED_SPANS:
        return None
    spans = [part.span for part in parts]
    is_last = op.result.rank > 1 and op.result.axis(axis) == op.result.rank - 1
    if is_last and all(part.shape[-1] == 1 for part in parts):
        return Columns(tuple(spans)) if any(spans) else None
    known = [s for s, part in zip(spans, parts) if s and op.proves(ge(part.shape.elements(), 1))]
    return reduce(Span.joined, known).shuffled() if len(known) == len(parts) else None


def _elements_or_gaps(part: Value) -> Sequence[Element] | None:
    count = part.shape[0]
    if (
        part.elements is None
        and isinstance(count, int)
        and (part.shape.dtype.is_float or not count)
    ):
        return [None] * count
    return part.elements


def _split_axes(op: Op, x: TensorShape, *, axis: int = 0) -> AxisMap:
    return AxisMap([numbered(x.rank), Whole.SIZES], _end_to_end(op, op.results, axis))


@rule("Split", traits=Trait.COPIES | Trait.ALONG_AXES, axes=_split_axes)
def split(
    op: Op,
    x: TensorShape,
    split: TensorShape | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
) -> list[TensorShape]:
    if op.opset >= 18 and op.has("split") == (num_outputs is not None):
        op.fail("either the input 'split' or the attribute 'num_outputs'", blame="num_outputs")
    axis = op.axis(axis, x)
    return [x.with_dim(axis, size) for size in _pieces(op, x[axis], num_outputs)]


def _pieces(op: Op, whole: Dim, num_outputs: int | None) -> Sequence[Dim]:
    count = op.output_count
    sizes = op.ints("split")
    if sizes is None and op.has("split"):
        return [op.fresh(high=whole) for _ in range(count)]
    # onnxruntime takes an empty list of sizes for none, unless it can see that at load.
    is_seen = (
        isinstance(whole, int) if op.opset < 13 else sizes == () and op.array("split") is not None
    )
    if sizes or (sizes is not None and is_seen):
        if len(sizes) != count:
            need = f"a size for each of {counted(count, 'output')}, but gets {len(sizes)}"
            op.fail(need, *sizes, code=INVALID_OPERAND)
        require_sizes(op, sizes, "a split")
        need = (
            f"split sizes that add up to the size of the axis, but they add up to {total(sizes)} "
            "and it has {}"
        )
        op.require(eq(total(sizes), whole), need, whole, *sizes, code=DIM_MISMATCH)
        return sizes
    if num_outputs is None:
        op.require(
            divisible(whole, count),
            f"the size of the split axis to be a multiple of {count}",
            whole,
        )
        return [whole // count] * count
    if num_outputs != count:
        need = f"'num_outputs' to equal its number of outputs, but it is {num_outputs} for {count}"
        op.fail(need, blame="num_outputs")
    if op.is_exact and not op.proves(le(whole, _LARGEST_IN_FLOAT32)):
        return [op.fresh(high=whole) for _ in range(count)]  # onnxruntime divides in float32
    size = ceildiv(whole, count)
    last = whole - size * (count - 1)
    op.require(ge(last, 0), f"an axis that is long enough to split into {count} parts", whole)
    return [size] * (count - 1) + [last]


@folds("Split")
def parted(op: Op, x: Value, *, axis: int = 0) -> list[Contents]:
    array = as_array(x)
    if array is None:
        return []
    ends = [*accumulate(shape[axis] for shape in op.results)]
    if not all(isinstance(end, int) for end in ends):
        return []
    return [flat(array.take(range(a, b), axis)) for a, b in pairwise((0, *ends))]  # type: ignore[arg-type]
