"""Running a batch beside its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.contract.samples import Place
from shapeir.analysis.contract.search import example
from shapeir.analysis.shapes import Inference
from shapeir.dims import Origin, origin_of
from shapeir.tensor import TensorShape
from shapeir.verification.agreement import IS_RANDOM, Agreement, NotComparableError, compare
from shapeir.verification.sessions import Run, Tensors
from shapeir.verification.tolerance import Tolerance
from shapeir.verification.trials import Planner, Track, Trial, quietly

_ROOM = 7
"""The other dims are at least this large in one trial, so that rows can differ in their padding."""


def compare_rows(
    inference: Inference,
    dim: str,
    run: Run,
    tolerance: Tolerance,
    *,
    reference: Run | None = None,
    step: int = 1,
    tied: Sequence[str] = (),
    given: Sequence[Trial] = (),
    track: Track = quietly,
) -> Agreement:
    """Compare a batch along `dim` with its parts of `step` rows each.

    The parts are run by `reference`, such as an original with a static batch of `step`, or else by
    the model itself. Those `given` trials that hold several parts take the place of made-up ones.
    `tied` names other dims that are the batch too.
    """
    planner, run_part = Planner(inference), reference or run
    tolerance = tolerance.following(inference)
    symbols = {size for size in planner.terms.domains if size.name in (dim, *tied)}
    axes = {
        name: [axis for axis, size in enumerate(kind) if size in symbols]
        for name, kind in planner.terms.inputs.items()
        if isinstance(kind, TensorShape) and kind.has_rank
    }

    def run_parts(feeds: Tensors) -> Tensors:
        parts = [run_part(part) for part in _parts(feeds, axes, step)]
        return {name: [part[name] for part in parts] for name in (parts[0] if parts else ())}

    def difference(name: str, whole: Any, parts: Sequence[Any]) -> str | None:
        if not all(isinstance(array, np.ndarray) for array in (whole, *parts)):
            raise NotComparableError("is not a tensor")
        phrases = [tolerance.difference(whole, joined) for joined in _joined(parts, whole.shape)]
        if None in phrases:
            return None
        if all(part.shape == whole.shape for part in parts):  # it has no batch axis
            return next(filter(None, (tolerance.difference(whole, p) for p in parts)), None)
        kind = inference.value(name).shape
        has_batch_axis = kind.has_rank and not symbols.isdisjoint(kind)
        is_sized_by_data = not kind.has_rank or origin_of(*kind) > Origin.INPUT
        if is_sized_by_data and not (phrases and has_batch_axis):
            raise NotComparableError("has a size that the data decides")
        if phrases and not has_batch_axis:
            together = np.sort(np.concatenate([part.ravel() for part in parts]))
            if not tolerance.difference(np.sort(whole, axis=None), together):
                raise NotComparableError("has its rows in an unknown order")
        return (
            phrases[0]
            if phrases
            else "has a shape that does not match the shapes of its rows run alone"
        )

    usable = [t for t in given if t.sizes.get(dim, 0) > step and t.sizes[dim] % step == 0]
    trials = usable or [*_trials(planner, dim, tied, step)]
    agreement = compare(inference, run, run_parts, track(trials, "batch"), difference)
    # One output that could not be compared may be the one in which rows mix.
    is_open = any(reason != IS_RANDOM for reason in agreement.left_out.values())
    return replace(agreement, compared=()) if is_open else agreement


def _trials(planner: Planner, dim: str, tied: Sequence[str], step: int) -> Iterator[Trial]:
    small = [s.sizes for s in planner.sampler.inside() if s.place is Place.SMALL]
    if not small or dim not in planner.terms.symbols:
        return
    roomy = {name: max(size, _ROOM) for name, size in small[-1].items()}
    for parts, near in ((2, small[len(small) // 2]), (3, roomy)):
        sizes = example(planner.terms, {}, {**near, **dict.fromkeys((dim, *tied), parts * step)})
        if not sizes or sizes[dim] <= step or sizes[dim] % step:
            continue
        are_equal = all(sizes.get(name, sizes[dim]) == sizes[dim] for name in tied)
        if are_equal and not planner.excess(sizes, is_least=parts == 2):
            yield Trial(Place.SMALL, sizes)


def _parts(feeds: Tensors, axes: Mapping[str, Sequence[int]], step: int) -> Iterator[Tensors]:
    batched = [(name, axis) for name in feeds for axis in axes.get(name, ())]
    size = min((feeds[name].shape[axis] for name, axis in batched), default=0)
    for start in range(0, size, step):
        part = dict(feeds)
        for name, axis in batched:
            part[name] = part[name].take(range(start, start + step), axis)
        yield part


def _joined(parts: Sequence[NDArray[Any]], shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
    """Yield each way to join the parts into `shape`. The batch may be any factor of an axis."""
    first, are_alike = parts[0].shape, len({part.shape for part in parts}) == 1
    for axis, size in enumerate(shape):
        before, after = shape[:axis], shape[axis + 1 :]
        if are_alike and first == (*before, *after) and size == len(parts):  # a 1 was squeezed
            yield np.stack(parts, axis)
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
