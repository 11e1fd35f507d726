"""Slice and Pad, which move the ends of axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeir.dims import (
    Dim,
    Origin,
    all_of,
    any_of,
    ceildiv,
    clamp,
    eq,
    ge,
    le,
    lt,
    maximum,
    minimum,
    ne,
    origin_of,
    select,
)
from shapeir.findings.operators import INVALID_OPERAND
from shapeir.inference import (
    Axis,
    AxisMap,
    Contents,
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
from shapeir.inference.exactness import fits_double
from shapeir.ops.elements import as_array, flat, static_dims
from shapeir.ops.ranges import selections
from shapeir.ops.unpadded import bordered, unpadded
from shapeir.tensor import TensorShape

_INT32_MAX, _INT64_MAX = (1 << 31) - 1, (1 << 63) - 1
_OPEN = 10**9
"""An end at least this far out means "to the end" of an axis whose size is not a number."""


@dataclass(frozen=True)
class _AxisSlice:
    axis: int
    start: Dim
    end: Dim
    step: Dim


def _slice_axes(op: Op, x: TensorShape) -> AxisMap | None:
    if (cuts := _cuts(op, x)) is None:
        return None
    source, result = numbered(x.rank), numbered(x.rank)
    starts = steps = Whole.SIZES
    for cut in cuts:
        axis, size = cut.axis, x[cut.axis]
        taken = _taken(op, size, replace(cut, end=0))  # the end only decides the size
        if cut.step == 1 and op.proves(eq(op.result[axis], size)):
            continue
        if not op.is_counter(cut.start):
            source[axis], result[axis] = Axis(None, Use.INDEXED, by=1), Axis()
            starts = Whole.DATA
            steps = steps if op.is_counter(cut.step) else Whole.DATA
        elif taken and op.is_counter(cut.step):
            result[axis] = Axis(axis, Use.SHIFTED, op.simplify(taken[0]), cut.step)
        else:
            result[axis] = Axis(axis, Use.MIXED)
            starts = steps = Whole.DATA
    return AxisMap([source, starts, Whole.SIZES, Whole.SIZES, steps], [result])


@rule("Slice", traits=Trait.COPIES | Trait.ALONG_AXES, axes=_slice_axes)
def slice_(
    op: Op,
    x: TensorShape,
    starts: TensorShape | None = None,
    ends: TensorShape | None = None,
    axes: TensorShape | None = None,
    steps: TensorShape | None = None,
) -> TensorShape:
    for name, operand in {"starts": starts, "ends": ends, "axes": axes, "steps": steps}.items():
        op.require_rank(operand, 1, name=name)
    cuts = _cuts(op, x)
    if cuts is None:
        return x.with_dims(*(op.fresh(high=dim) for dim in x))
    dims = list(x.dims)
    for cut in cuts:
        if cut.step == 0:
            op.fail("steps other than 0", code=INVALID_OPERAND)
        op.require(ne(cut.step, 0), "steps other than 0", cut.step, code=INVALID_OPERAND)
        if isinstance(cut.step, int) and cut.step < 0 and cut.end in (_INT32_MAX, _INT64_MAX):
            op.warn(
                "has a negative step and the largest integer as its end: onnxruntime goes on to "
                "the start of the axis, but by the spec the result is empty"
            )
        taken = _taken(op, dims[cut.axis], cut)
        if op.is_exact and not fits_double(taken[1] if taken else dims[cut.axis]):
            dims[cut.axis] = op.fresh()  # onnxruntime counts in doubles
        else:
            dims[cut.axis] = op.fresh(high=dims[cut.axis]) if taken is None else taken[1]
    return x.with_dims(*dims)


def _cuts(op: Op, x: TensorShape) -> list[_AxisSlice] | None:
    starts, ends = op.ints("starts"), op.ints("ends")
    if starts is None or ends is None:
        return None
    axes = op.numbers("axes") if op.has("axes") else range(len(starts))
    steps = op.ints("steps") if op.has("steps") else [1] * len(starts)
    if axes is None or steps is None:
        return None
    if not len(starts) == len(ends) == len(axes) == len(steps):
        op.fail("as many ends, axes and steps as starts", code=INVALID_OPERAND)
    return [*map(_AxisSlice, op.axes(axes, x), starts, ends, steps)]


def _taken(op: Op, size: Dim, cut: _AxisSlice) -> tuple[Dim, Dim] | None:
    """Return the first index and the count, or None if data decides them in too many ways."""
    start, end = _position(op, cut.start, size), _position(op, cut.end, size)
    if start is None or end is None:
        return None
    if op.proves(ge(cut.step, 1)):
        end = size if cut.end == _INT32_MAX else end  # onnxruntime reads it as "to the end"
        end = op.simplify(minimum(end, size))
        length = op.simplify(minimum(end - start, end))
        return maximum(start, 0), ceildiv(op.simplify(maximum(length, 0)), cut.step)
    if not op.proves(lt(cut.step, 0)):
        return None
    start = clamp(start, 0, size - 1)
    end = -1 if cut.end in (_INT32_MAX, _INT64_MAX) else maximum(end, -1)
    return start, ceildiv(maximum(start - end, 0), -cut.step)


def _position(op: Op, index: Dim, size: Dim) -> Dim | None:
    """Return an index counted from the front, which may still lie outside the axis."""
    far = _INT64_MAX if op.is_exact else _OPEN
    if isinstance(index, int) and abs(index) >= far and not isinstance(size, int):
        return size if index > 0 else -1
    if op.proves(ge(index, 0)):
        return index
    if op.proves(lt(index, 0)):
        return index + size
    is_free = origin_of(index) is not Origin.INPUT and not op.proves(le(index, 0))
    return None if is_free else select(lt(index, 0), index + size, index)


@folds("Slice")
def sliced(op: Op, x: Value) -> Contents:
    cuts = None if x.contents is None else _cuts(op, x.shape)
    if cuts is None:
        return None
    taken = [_taken(op, x.shape[cut.axis], cut) for cut in cuts]
    picks = [*_picks(cuts, taken)]
    if x.elements is not None and len(picks) == len(cuts):
        if x.shape.rank == len(picks) == 1:
            return tuple(map(x.elements.__getitem__, picks[0][1]))
        if (array := as_array(x)) is not None:
            for axis, indices in picks:
                array = array.take(indices, axis)
            return flat(array)
    if (fed := unpadded(x)) and not fed.border:
        keeps_last = (
            part and cut.step == 1 and op.proves(eq(part[0] + part[1], x.shape[cut.axis]))
            for cut, part in zip(cuts, taken)
        )
        return fed if fed.is_uniform or all(keeps_last) else None
    span = x.span
    if span and op.result == x.shape:
        return span.shuffled()
    if span and span.low == span.high:
        return span
    if not (span and span.step and len(cuts) == 1 and taken[0]):
        return span.sampled() if span else None
    (first, count), step = taken[0], cuts[0].step
    if x.shape[cuts[0].axis] != x.shape.elements() or not isinstance(step, int):
        return span.sampled()
    start = op.simplify(span.low + first * span.step)
    last = op.simplify(start + (count - 1) * step * span.step)
    exact = Span(start, last, step=step * span.step) if step > 0 else Span(last, start)
    return exact if exact.is_small else span.sampled()


def _picks(
    cuts: Sequence[_AxisSlice], taken: Sequence[tuple[Dim, Dim] | None]
) -> Iterator[tuple[int, range]]:
    for cut, found in zip(cuts, taken):
        first, count = found or (None, None)
        if isinstance(first, int) and isinstance(count, int) and isinstance(cut.step, int):
            yield cut.axis, range(first, first + count * cut.step, cut.step)


def _pad_axes(op: Op, x: TensorShape, *, mode: str = "constant") -> AxisMap | None:
    amounts = op.ints("pads")
    given = op.numbers("axes") if op.has("axes") else range(x.rank)
    if amounts is None or given is None:
        return None
    source, pads = numbered(x.rank), Whole.SIZES
    for axis, before, after in zip(op.axes(given, x), amounts, amounts[len(given) :]):
        if op.proves(all_of(eq(before, 0), eq(after, 0))):
            continue
        if mode == "constant" and op.is_counter(before):
            source[axis] = Axis(axis, Use.SHIFTED, before)
        else:
            source[axis] = Axis(axis, Use.MIXED)
            pads = pads if op.is_counter(before) else Whole.DATA
    return AxisMap([source, pads, Whole.DATA, Whole.SIZES], [numbered(x.rank)])


@rule("Pad", since=2, traits=Trait.COPIES, axes=_pad_axes, ranges=selections.padded)
def pad(
    op: Op,
    x: TensorShape,
    pads: TensorShape | None = None,
    constant_value: TensorShape | None = None,
    axes: TensorShape | None = None,
    *,
    mode: str,
) -> TensorShape:
    op.require_choice("mode", mode, ("constant", "reflect", "edge", "wrap"))
    op.require_single(constant_value, "value")
    amounts = op.ints("pads")
    if amounts is not None and not axes:
        x = x if x.has_rank else op.ranked(x, len(amounts) // 2)
    given = op.numbers("axes") if axes else range(x.rank)
    if amounts is None or given is None:
        return x.with_dims(*(op.fresh() for _ in x))
    if len(amounts) != 2 * len(given):
        need = f"two pads for each of {len(given)} axes, but gets {len(amounts)}"
        op.fail(need, code=INVALID_OPERAND)
    if mode == "wrap":
        for size in x:
            op.require(ge(size, 1), "an input that is not empty for wrap padding", size)
    dims = list(x.dims)
    for axis, before, after in zip(op.axes(given, x), amounts, amounts[len(given) :]):
        if before != 0 or after != 0:
            dims[axis] = _padded(op, x, axis, before, after, mode)
    return x.with_dims(*dims)


def _padded(op: Op, x: TensorShape, axis: int, before: Dim, after: Dim, mode: str) -> Dim:
    size = x[axis]
    padded = size + before + after
    op.require(ge(padded, 0), "negative pads no larger than the axis", size)
    if mode != "constant":
        kept = size + minimum(before, 0) + minimum(after, 0)
        room = all_of(ge(kept, 1), mode != "reflect" or all_of(lt(before, kept), lt(after, kept)))
        stays_empty = all_of(eq(x.elements(), 0), any_of(ge(size, 1), eq(padded, 0)))
        op.require(
            any_of(room, stays_empty), f"an axis that is long enough for {mode} padding", size
        )
    return padded


@folds("Pad")
def padded_elements(op: Op, x: Value, *, mode: str) -> Contents:
    array, amounts = as_array(x), op.numbers("pads")
    fill = op.value("constant_value")
    if unpadded(x) and mode == "constant" and not op.has("axes") and (pads := op.value("pads")):
        fills = fill.integers if fill else (0,)
        return bordered(op, x, pads.integers, fills[0]) if pads.integers and fills else None
    dims = static_dims(op.result)
    if array is None or not amounts or min(amounts) < 0 or dims is None:
        return None
    if mode != "constant" or op.has("axes") or x.integers is None or (fill and not fill.integers):
        return None
    result = np.full(dims, fill.integers[0] if fill and fill.integers else 0, object)
    inside = tuple(slice(before, before + size) for before, size in zip(amounts, array.shape))
    result[inside] = array
    return flat(result)
