"""Pairs of runs that differ in some positions of a sequence, and must agree in the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeir.analysis.axes import Factor
from shapeir.analysis.masks import Marks, Mask
from shapeir.commands.verify.properties.experiments import Experiment, Parts
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.properties.timelines import Flags, Timeline, name_of, on_axis
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Trial
from shapeir.dims import evaluate, symbols_of
from shapeir.inference import Use
from shapeir.inference.control import closure
from shapeir.tensor import DType


def with_other_values(
    line: Timeline, trial: Trial, kept: Flags, how: str, is_padding: bool = True
) -> list[Experiment]:
    """Return the tests that what is `kept` does not depend on the values of the rest.

    A maximum over the sequence changes only if it lay in the rest. In one of the two it does,
    if at most half is kept.
    """
    feeds = line.feeds(trial, kept | (not is_padding))

    def parts(first: Seen, others: Sequence[Seen]) -> Parts | None:
        at = _elements(line, trial, first, kept, is_padding, spare=1)
        if at is None or first.array.shape != others[0].array.shape:
            return None
        return first.where(*at), others[0].where(*at)

    def experiment(first: Tensors) -> Experiment:
        return Experiment(trial, first, lambda run: run(line.changed(first, kept)), parts, how)

    return [experiment(feeds), experiment(line.turned(feeds, kept))]


def without_padding(line: Timeline, trial: Trial, real: Flags, how: str) -> Experiment | None:
    """Return the test that a row gives the same alone, if the model runs at that length."""
    past = line.extent(trial)[0]
    extent = int(real[:past].sum()), int(real[past:].sum())
    if (short := line.trial(extent[1], extent[0], trial.sizes)) is None:
        return None
    if line.extent(short) != extent:
        return None
    feeds, alone = line.feeds(trial, real), line.feeds(short, real[real])
    for name in feeds.keys() - {*dict(line.axes), *(mask.name for mask in line.own_masks)}:
        if line.own_dims.isdisjoint(line.dims(name)):  # an index must pick a real token
            feeds[name] = alone[name] = trial.real.get(name, alone[name])
    cut = dict(feeds)
    for name, axis, flags in line.data(feeds, real):
        alone[name] = cut[name] = cut[name].compress(flags, axis)

    def parts(first: Seen, others: Sequence[Seen]) -> Parts | None:
        here = _elements(line, trial, first, real)
        there = _elements(line, short, others[0], real[real])
        if here is None or there is None:
            return None
        padded, plain = first.where(*here), others[0].where(*there)
        return (padded, plain) if padded.shape == plain.shape else None

    return Experiment(trial, feeds, lambda run: run(alone), parts, how)


def with_working_marks(line: Timeline, is_padding: bool) -> Timeline:
    """Return a sequence with the marks under which the model ignores padding, or later positions.

    A mask of bools or of floats is written in several ways, and its name need not say in which.
    """
    for mask in line.own_masks:
        others = _other_marks(mask, line.subject.inference.value(mask.name).shape.dtype)
        for marks in (mask.marks, *others) if others and (is_padding or mask.has_queries) else ():
            masks = [replace(m, marks=marks) if m is mask else m for m in line.masks]
            if _ignores_the_end(other := replace(line, masks=masks), is_padding):
                return other
    return line


def _other_marks(mask: Mask, dtype: DType) -> list[Marks]:
    """A mask of integers is 1 at a token, unless it is named after the padding."""
    if mask.marks is Marks.LENGTHS or (dtype.is_integer and "pad" not in mask.name.lower()):
        return []
    possible = [Marks.TOKENS, Marks.PADDING, *[Marks.ADDED] * dtype.is_float]
    return [marks for marks in possible if marks is not mask.marks]


def _ignores_the_end(line: Timeline, is_padding: bool) -> bool:
    """Return whether the first half of a sequence depends on itself, and not on the second."""
    inference, run = line.subject.inference, line.subject.run
    tolerance, places = Tolerance().following(inference), Places(inference)
    if not (trials := line.trials([12])):
        return False
    past, length = line.extent(trials[0])
    kept = np.arange(past + length) < past + length // 2
    test = with_other_values(line, trials[0], kept, "", is_padding)[0]
    try:
        usual = run(test.feeds)
        end, start = (run(line.changed(test.feeds, flags)) for flags in (kept, ~kept))
    except RunError:
        return False

    def differs(name: str, other: object) -> bool:
        if not isinstance(other, np.ndarray):
            return False
        first, second = (Seen(name, a, test.feeds, places, True) for a in (usual[name], other))
        parts = test.parts(first, [second])
        return parts is not None and tolerance.difference(*parts) is not None

    return any(map(differs, start, start.values())) and not any(map(differs, end, end.values()))


def _elements(
    line: Timeline, trial: Trial, seen: Seen, kept: Flags, is_padding: bool = True, spare: int = 0
) -> list[Flags] | None:
    """Return the conditions for the elements of a tensor that are at `kept` positions.

    `spare` leaves out the last frames of a subsampled axis, as these may lie across the border.
    """
    conditions: dict[int, Flags] = {}
    for source, start in line.sources(trial):
        if (found := seen.along(*source)) is None:
            return _frames(line, trial, seen, kept, spare)
        for along in found:
            at = start + along.index
            inside = kept[np.clip(at, 0, len(kept) - 1)] & (at < len(kept))
            conditions.setdefault(along.axis, np.where(at < 0, kept[0], inside))
    if conditions or not seen.is_output:
        return [*conditions.values()]
    if isinstance(line.dim, int) and (frames := _static_frames(line, seen, kept)) is not None:
        return frames
    # A generator's state or last token is right only with padding on the left.
    is_comparable = is_padding and (kept[-1] or not line.caches)
    is_lost = isinstance(line.dim, int) and (
        line.dim in seen.array.shape or sum(size > 1 for size in seen.array.shape[1:]) > 1
    )
    return [] if is_comparable and not is_lost else None


def _frames(
    line: Timeline, trial: Trial, seen: Seen, kept: Flags, spare: int
) -> list[Flags] | None:
    """Return the frames that the `kept` start of a sequence gives, on each subsampled axis."""
    past, length = line.extent(trial)
    dims, count = line.dims(seen.tensor), int(kept[past:].sum())
    if past or not kept[:count].all() or len(dims) != seen.array.ndim:
        return None
    own = {name_of(dim): count for dim in symbols_of(*line.own_dims)}
    conditions = []
    for axis, (dim, size) in enumerate(zip(dims, seen.array.shape)):
        frames = evaluate(dim, {**trial.sizes, **own})
        if frames is None:
            return None
        if not line.own_dims.isdisjoint(symbols_of(dim)):
            if size > length:  # it may be merged with another axis
                return None
            conditions.append(on_axis(axis, np.arange(size) < frames - spare, seen.array))
    return conditions or None


def _static_frames(line: Timeline, seen: Seen, kept: Flags) -> list[Flags] | None:
    """Return early frames of an output of a static model, if it has the positions subsampled."""
    flow = line.subject.inference.axis_flow

    def onward(place: tuple[str, Factor]) -> list[tuple[str, Factor]]:
        hops = (hop for hop in flow.forward(*place) if hop.use is not Use.INDEXED)
        return [(hop.tensor, flow.whole(hop.tensor, hop.factor.axis)) for hop in hops]

    places = closure([(line.lead[0], flow.whole(*line.lead))], onward)
    axes = {factor.axis for name, factor in places if name == seen.tensor and factor.size != 1}
    share = kept.mean() / 2 if kept[0] else 0  # how far a frame reaches is not known
    sizes = ((axis, seen.array.shape[axis]) for axis in axes)
    return [on_axis(at, np.arange(n) < int(n * share), seen.array) for at, n in sizes] or None
