"""Running a batch beside its rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import (
    IS_RANDOM,
    IS_SIZE,
    Agreement,
    Comparison,
    Mismatch,
    NotComparableError,
    holds_sizes,
)
from shapeir.commands.verify.properties.breaks import Break, find_break
from shapeir.commands.verify.properties.experiments import Parts
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.sampling import batch_trials
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.tolerance import Tolerance, output_dtypes
from shapeir.commands.verify.trials import Planner, Track, Trial, quietly
from shapeir.commands.verify.variations import ORDINARY, Variation
from shapeir.commands.verify.variety import Variety
from shapeir.dims import Origin, Symbol, origin_of
from shapeir.tensor import TensorShape
from shapeir.tensor.notation import format_dims
from shapeir.wording import counted


def compare_rows(
    inference: Inference,
    dim: str,
    run: Run,
    tolerance: Tolerance,
    *,
    tied: Sequence[str] = (),
    given: Sequence[Trial] = (),
    track: Track = quietly,
) -> Agreement:
    """Compare a batch along `dim` with its rows. `tied` names other dims that are the batch too.

    Those `given` trials that hold different rows take the place of made-up ones.
    """
    axes = _batch_axes(inference, (dim, *tied))

    def has_different_rows(trial: Trial) -> bool:
        alike = (trial.is_constant_along(name, axis) for name in axes for axis in axes[name])
        return trial.is_assumed and trial.sizes.get(dim, 0) > 1 and not all(alike)

    usable = [*filter(has_different_rows, given)]
    trials = usable or [*batch_trials(Planner(inference), dim, tied, 1)]
    comparison = row_comparison(inference, (dim, *tied), run, run, tolerance)
    return decided(
        comparison.on(Variety(inference, (*ORDINARY, Variation.REVERSED)), track(trials, "batch"))
    )


def where_rows_mix(inference: Inference, dims: Collection[str], mismatch: Mismatch) -> Break:
    """Return the node at which a batch along `dims` departs from its rows for good."""
    axes, feeds = _batch_axes(inference, dims), mismatch.feeds
    batched = [(name, axis) for name in feeds for axis in axes.get(name, ())]
    if not batched or mismatch.output is None:
        return Break(None)

    def select(whole: Seen, rows: Sequence[Seen]) -> Parts | None:
        if (places := whole.along(*batched[0])) is None:
            return None
        ours = [whole.where(*(p.index == row for p in places)) for row in range(len(rows))]
        if places and any(part.size != row.array.size for part, row in zip(ours, rows)):
            return None
        return np.concatenate(ours), np.concatenate([row.array.ravel() for row in rows])

    runs = [feeds, *_parts(feeds, axes, 1)]
    return find_break(inference, Places(inference), runs, select, mismatch.output)


def decided(agreement: Agreement) -> Agreement:
    """Return a comparison of rows, as undecided if they may mix in an output that was left out."""
    is_open = any(reason != IS_RANDOM for reason in agreement.left_out.values())
    return replace(agreement, compared=[], shaped=[]) if is_open else agreement


def row_comparison(
    inference: Inference,
    dims: Collection[str],
    run: Run,
    run_part: Run,
    tolerance: Tolerance,
    old_batch: int | None = None,
) -> Comparison:
    """Return the comparison of a batch along `dims` with its rows, which `run_part` runs.

    `old_batch` says that the model is a copy, of an original that runs so many rows at a time.
    """
    dtypes, step = output_dtypes(inference), old_batch or 1
    symbols, axes = _symbols(inference, dims), _batch_axes(inference, dims)

    def run_parts(feeds: Tensors) -> Tensors:
        parts = [run_part(part) for part in _parts(feeds, axes, step)]
        return {name: [part[name] for part in parts] for name in (parts[0] if parts else ())}

    def difference(name: str, whole: Any, parts: Sequence[Any]) -> str | None:
        if not all(isinstance(array, np.ndarray) for array in (whole, *parts)):
            raise NotComparableError("is not a tensor")
        differs = tolerance.allowing(dtypes.get(name, ())).difference
        joins = [*_on_own_axis(parts, whole.shape, step)]
        # Rows may share an axis with something else only if they did so in the original.
        joins += () if old_batch == 1 else _joined(parts, whole.shape)
        phrases = [differs(whole, joined) for joined in joins]
        if None in phrases:
            return None
        if all(part.shape == whole.shape for part in parts):  # it has no batch axis
            phrase = next(filter(None, (differs(whole, p) for p in parts)), None)
            if phrase and old_batch is None and holds_sizes(inference, name):
                raise NotComparableError(IS_SIZE)
            return phrase
        if old_batch == 1 and not phrases and whole.size == sum(part.size for part in parts):
            sizes = f"{format_dims(whole.shape)} for {counted(len(parts), 'row')}"
            return f"is {sizes}, so the rows have no axis of their own"
        kind = inference.value(name).shape
        has_batch_axis = kind.has_rank and not symbols.isdisjoint(kind)
        is_sized_by_data = not kind.has_rank or origin_of(*kind) > Origin.INPUT
        if is_sized_by_data and not (phrases and has_batch_axis):
            raise NotComparableError("has a size that the data decides")
        if phrases and not has_batch_axis:
            together = np.sort(np.concatenate([part.ravel() for part in parts]))
            if not differs(np.sort(whole, axis=None), together):
                raise NotComparableError("has its rows in an unknown order")
        return (
            phrases[0]
            if phrases
            else "has a shape that does not match the shapes of its rows run alone"
        )

    return Comparison(run, run_parts, difference, is_copy=old_batch is not None)


def _symbols(inference: Inference, dims: Collection[str]) -> set[Symbol]:
    return {size for name in dims if isinstance(size := inference.dims.get(name), Symbol)}


def _batch_axes(inference: Inference, dims: Collection[str]) -> dict[str, list[int]]:
    symbols = _symbols(inference, dims)
    return {
        name: [axis for axis, size in enumerate(kind) if size in symbols]
        for name in inference.declared
        if isinstance(kind := inference.input_type(name), TensorShape) and kind.has_rank
    }


def _parts(feeds: Tensors, axes: Mapping[str, Sequence[int]], step: int) -> Iterator[Tensors]:
    batched = [(name, axis) for name in feeds for axis in axes.get(name, ())]
    size = min((feeds[name].shape[axis] for name, axis in batched), default=0)
    for start in range(0, size, step):
        part = dict(feeds)
        for name, axis in batched:
            part[name] = part[name].take(range(start, start + step), axis)
        yield part


def _on_own_axis(
    parts: Sequence[NDArray[Any]], shape: tuple[int, ...], step: int
) -> Iterator[NDArray[Any]]:
    """Yield each way to join the parts along an axis of `shape` that has one place for each row."""
    for axis, size in enumerate(shape):
        wanted = (*shape[:axis], step, *shape[axis + 1 :])
        if size == step * len(parts) and all(_fits(part.shape, wanted, axis) for part in parts):
            yield np.concatenate([part.reshape(wanted) for part in parts], axis)


def _fits(part: tuple[int, ...], wanted: tuple[int, ...], axis: int) -> bool:
    """Return whether two shapes are alike, but for axes of 1 or for rows that are merged."""
    if wanted[axis] > 1 and len(part) == len(wanted) - 1:
        return prod(part) == prod(wanted)
    return [size for size in part if size != 1] == [size for size in wanted if size != 1]


def _joined(parts: Sequence[NDArray[Any]], shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
    """Yield each way to join the parts into `shape`. The batch may be any factor of an axis."""
    first, are_alike = parts[0].shape, len({part.shape for part in parts}) == 1
    for axis, size in enumerate(shape):
        before, after = shape[:axis], shape[axis + 1 :]
        fits = all(
            p.ndim == len(shape) and p.shape == (*before, p.shape[axis], *after) for p in parts
        )
        if not fits or sum(part.shape[axis] for part in parts) != size:
            continue
        yield np.concatenate(parts, axis)
        for outer in _factors(first[axis]) if are_alike else ():
            split = [part.reshape(*before, outer, first[axis] // outer, *after) for part in parts]
            yield np.stack(split, axis + 1).reshape(shape)


def _factors(number: int) -> list[int]:
    low = [factor for factor in range(1, isqrt(number) + 1) if number % factor == 0]
    return sorted({*low, *(number // factor for factor in low)} - {1})
