"""Finding the twin of each tensor in a run of another graph, which may share no name with ours.

Values come first. Where they find no twin, as after a fault, the same operator on twin inputs is.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import NamedTuple, TypeAlias
from zlib import crc32

import numpy as np

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import (
    Array,
    equal_in_a_range,
    is_quantised,
    is_varied,
    long_axes,
    relative_error,
    sketch,
    sketch_errors,
    standardised,
    transpositions,
)
from shapeir.commands.verify.recording import Observed
from shapeir.inference import Trait

_RELATED = 0.7
"""Beyond this error, values do not show that two tensors are twins. Unrelated ones have 1.4."""

_EXACT = 1e-6
_CONFIRMED = 3  # how many candidates are compared in full
_MOST_ORIGINS = 8

Contents: TypeAlias = tuple[int, int]
"""A size and a checksum. A tensor shares them with its reshaped copies."""


@dataclass(frozen=True)
class Pair:
    """A tensor of the model and its twin."""

    ours: Observed
    theirs: Observed
    error: float  # see `relative_error`
    is_borrowed: bool = False  # it proves nothing, as when the twin is that of another tensor
    is_telling: bool = True  # it has too many different values to agree by chance
    is_transposed: bool = False  # the error is that with its axes in another order
    shared: Sequence[Observed] = ()  # the operands whose twins the node of `theirs` reads


class _Match(NamedTuple):
    theirs: Observed
    error: float
    is_transposed: bool = False


def pair_by_values(ours: Dataflow, theirs: Dataflow) -> Mapping[Observed, Pair]:
    """Return the pairs by our entry. The ends of the two runs are always a pair."""
    return _Pairing(ours, theirs).pairs()


class _Index:
    """The sketches of a run, to find the tensors that are near a given one."""

    def __init__(self, run: Dataflow) -> None:
        self._read = run.recording.array
        self.sketches: dict[Observed, Array] = {}
        self.contents: dict[Observed, Contents] = {}
        first: dict[Contents, Observed] = {}
        for entry in run.computed:
            array = np.ascontiguousarray(self._read(entry)).ravel()
            self.sketches[entry] = sketch(array)
            self.contents[entry] = array.size, crc32(array.view(np.uint8).data)
            first.setdefault(self.contents[entry], entry)
        self._first = first
        self._by_size: dict[int, list[Observed]] = defaultdict(list)
        for (size, _), entry in first.items():
            self._by_size[size].append(entry)
        self._tables = {
            size: np.stack([self.sketches[entry] for entry in entries])
            for size, entries in self._by_size.items()
        }

    def nearest(self, array: Array) -> _Match | None:
        """Return the tensor with the most similar values, in any order of the axes."""
        flat = np.ascontiguousarray(array).ravel()
        if equal := self._first.get((flat.size, crc32(flat.view(np.uint8).data))):
            return _Match(equal, self.error(array, equal))
        if array.size not in self._tables:
            return None
        found = self._nearest([array], _RELATED)
        if not found or found.error > 10 * _EXACT:
            turned = self._nearest([*transpositions(array)], found.error / 2 if found else _RELATED)
            found = turned._replace(is_transposed=True) if turned else found
        return found or self._partly_equal(array)

    def error(self, array: Array, entry: Observed) -> float:
        return relative_error(array, self._read(entry))

    def _partly_equal(self, array: Array) -> _Match | None:
        rows = equal_in_a_range(sketch(array), self._tables[array.size])
        twins = (self._by_size[array.size][row] for row in rows)
        return next((_Match(twin, self.error(array, twin)) for twin in twins), None)

    def _nearest(self, views: Sequence[Array], limit: float) -> _Match | None:
        if not views:
            return None
        entries, table = self._by_size[views[0].size], self._tables[views[0].size]
        samples = np.stack([*map(sketch, views)])
        if is_quantised(views[0].dtype) and is_varied(samples[0]):
            samples, table = standardised(samples), standardised(table)
        estimates = sketch_errors(samples, table)
        bound = min(2 * estimates.min() + _EXACT, 1.3 * limit)
        places = np.argsort(estimates, axis=None, kind="stable")[:_CONFIRMED]
        matches = [
            _Match(entries[column], self.error(views[row], entries[column]))
            for row, column in zip(*np.unravel_index(places, estimates.shape))
            if estimates[row, column] <= bound
        ]
        return min((m for m in matches if m.error < limit), key=lambda m: m.error, default=None)


class _Pairing:
    def __init__(self, ours: Dataflow, theirs: Dataflow) -> None:
        self._ours, self._theirs, self._index = ours, theirs, _Index(theirs)
        self._contents = contents = self._index.contents
        self._named = {(entry.tensor, entry.trips): entry for entry in theirs.computed}
        self._readers: dict[tuple[Contents, str | None], list[Observed]] = defaultdict(list)
        for entry in theirs.computed:
            for operand in theirs.operands(entry):
                self._readers[contents[operand], theirs.operator(entry)].append(entry)
        self._nearest: dict[Observed, _Match] = {}
        self._least: dict[Contents, float] = defaultdict(lambda: inf)  # of any of our tensors
        for entry in ours.computed:
            if match := self._index.nearest(ours.recording.array(entry)):
                self._nearest[entry], key = match, contents[match.theirs]
                if not match.is_transposed and not is_quantised(entry.dtype):
                    self._least[key] = min(self._least[key], match.error)
        self._pairs: dict[Observed, Pair] = {}
        # The twin of each tensor or, if it has none, the twins of what it was made from.
        self._origins: dict[Observed, Sequence[Contents]] = {}

    def pairs(self) -> Mapping[Observed, Pair]:
        for entry in self._ours.computed:
            operands = self._ours.operands(entry)
            origins = [*dict.fromkeys(key for read in operands for key in self._origins[read])]
            if pair := self._pair(entry, origins):
                self._pairs[entry] = replace(pair, shared=self._shared(operands, pair.theirs))
                origins = [self._contents[pair.theirs], *(origins if pair.is_borrowed else ())]
            self._origins[entry] = origins[:_MOST_ORIGINS]
        self._pair_backwards()
        return self._pairs

    def _pair_backwards(self) -> None:
        """Where two nodes of one operator each have one operand without a twin, pair those."""
        ours, pairs = self._ours, self._pairs
        own = {entry for entry, pair in pairs.items() if not pair.is_borrowed}
        claims = Counter(pairs[entry].theirs for entry in own)
        taken = {self._contents[pairs[entry].theirs] for entry in own}
        for entry in (entry for entry in reversed(ours.computed) if entry in own):
            operand, twin = self._operands_apart(pairs[entry], taken)
            if not operand or not twin or operand.shape != twin.shape:
                continue
            # Only a tensor that shares its twin with another may have been given the wrong one.
            if operand in own and (claims[pairs[operand].theirs] == 1 or not pairs[entry].error):
                continue
            array = ours.recording.array(operand)
            pair = self._paired(
                operand, _Match(twin, self._index.error(array, twin)), sketch(array)
            )
            if not pair.is_borrowed:
                pairs[operand] = replace(pair, shared=self._shared(ours.operands(operand), twin))
                own.add(operand)
                taken.add(self._contents[twin])

    def _operands_apart(
        self, pair: Pair, taken: Container[Contents]
    ) -> tuple[Observed, Observed] | tuple[None, None]:
        ours, theirs = self._ours, self._theirs
        twin = theirs.origin(pair.theirs)
        if (inner := ours.origin(pair.ours)) != pair.ours:
            return inner, twin
        left = [o for o in ours.operands(pair.ours) if o not in pair.shared]
        right = [o for o in theirs.operands(twin) if self._contents[o] not in taken]
        if len(left) == len(right) == 1 and ours.operator(pair.ours) == theirs.operator(twin):
            return left[0], theirs.origin(right[0])
        return None, None

    def _paired(
        self, entry: Observed, match: _Match, sample: Array, is_borrowed: bool = False
    ) -> Pair:
        is_telling = is_varied(sample)
        is_borrowed |= self._proves_nothing(entry, match, is_telling)
        return Pair(entry, match.theirs, match.error, is_borrowed, is_telling, match.is_transposed)

    def _pair(self, entry: Observed, origins: Sequence[Contents]) -> Pair | None:
        array, nearest = self._ours.recording.array(entry), self._nearest.get(entry)
        sample = sketch(array)
        paired = partial(self._paired, entry, sample=sample)
        if [entry] == self._ours.ends and len(self._theirs.ends) == 1:
            twin = self._theirs.ends[0]
            is_alike = twin.shape == entry.shape
            return paired(_Match(twin, self._index.error(array, twin) if is_alike else inf))
        counterpart = self._counterpart(entry, array, sample, origins)
        if not nearest:
            return paired(counterpart) if counterpart else None
        is_borrowed = self._is_taken(nearest) or self._repeats(entry, nearest)
        if counterpart:
            is_alike = long_axes(counterpart.theirs.shape) == long_axes(entry.shape)
            is_doubtful = (
                is_borrowed or not is_varied(sample) or (nearest.is_transposed and is_alike)
            )
            if is_doubtful or counterpart.error <= 2 * nearest.error + _EXACT:
                return paired(counterpart)
        return paired(nearest, is_borrowed=is_borrowed)

    def _shared(self, operands: Sequence[Observed], twin: Observed) -> list[Observed]:
        """Return the operands whose twins the node of `twin` reads: as often, and in that shape."""
        ours = {o: (self._origins[o][0], long_axes(o.shape)) for o in operands if o in self._pairs}
        theirs = [(self._contents[o], long_axes(o.shape)) for o in self._theirs.operands(twin)]
        extra = Counter(ours.values()) - Counter(theirs)
        return [operand for operand, key in ours.items() if key not in extra]

    def _proves_nothing(self, entry: Observed, match: _Match, is_telling: bool) -> bool:
        ours = self._ours
        if entry in ours.ends:
            return False
        if match.is_transposed and Trait.COPIES in ours.traits(entry):
            return True  # a wrong permutation matches so too
        if is_quantised(entry.dtype) and match.theirs.dtype.kind == "f":
            # Some scale fits any few levels, and any multiple of a tensor that was only quantised.
            return not is_telling or not any(is_quantised(o.dtype) for o in ours.operands(entry))
        # Shapes can be spelled in many ways, as with -1.
        is_shape = entry.dtype.kind == "i" and len(entry.shape) <= 1
        return is_shape and match.error > 0 and not ours.is_from_data(entry)

    def _is_taken(self, match: _Match) -> bool:
        """Return whether another of our tensors is much closer to the twin."""
        return match.error > 2 * self._least[self._contents[match.theirs]] + _EXACT

    def _has_doubles(self, twin: Observed, entry: Observed) -> bool:
        """Return whether others may well equal a tensor: it is all zeros, say, or divided by 1."""
        theirs, contents = self._theirs, self._contents
        computes = Trait.ELEMENTWISE in theirs.traits(twin) and bool(theirs.weights(twin))
        pairs = filter(None, map(self._pairs.get, self._ours.operands(entry)))
        is_unchanged = any(contents[p.theirs] == contents[twin] for p in pairs if not p.is_borrowed)
        return (computes and is_unchanged) or not is_varied(self._index.sketches[twin])

    def _repeats(self, entry: Observed, match: _Match) -> bool:
        """Return whether a tensor only has the twin of its own input, as after adding zeros."""
        earlier = filter(None, map(self._nearest.get, self._ours.operands(entry)))
        return any(
            m.theirs == match.theirs
            and m.error <= 2 * match.error
            and (match.is_transposed or not m.is_transposed)
            for m in earlier
        )

    def _counterpart(
        self, entry: Observed, array: Array, sample: Array, origins: Sequence[Contents]
    ) -> _Match | None:
        """Return the closest of the tensors that the reference makes in the same way."""
        candidates = [*dict.fromkeys(self._candidates(entry, origins))]
        nearest = self._nearest.get(entry)
        if nearest and not nearest.is_transposed and not self._is_taken(nearest):
            key = self._contents[nearest.theirs]
            if twin := next((twin for twin in candidates if self._contents[twin] == key), None):
                return _Match(twin, nearest.error)
        sketches = self._index.sketches
        if sized := [twin for twin in candidates if self._contents[twin][0] == array.size]:
            table = np.stack([sketches[twin] for twin in sized])
            order = np.argsort(sketch_errors(sample[None], table)[0], kind="stable")
            candidates = [sized[place] for place in order]
        elif nearest:
            return None
        matches = (_Match(twin, self._index.error(array, twin)) for twin in candidates[:_CONFIRMED])
        free = (
            match
            for match in matches
            if not self._is_taken(match) or (sized and self._has_doubles(match.theirs, entry))
        )
        return min(free, key=lambda match: match.error, default=None)

    def _candidates(self, entry: Observed, origins: Sequence[Contents]) -> Iterator[Observed]:
        operator, named = self._ours.operator(entry), self._named.get((entry.tensor, entry.trips))
        if named and self._theirs.operator(named) == operator:
            yield named
        for key in origins:
            yield from self._readers.get((key, operator), ())
