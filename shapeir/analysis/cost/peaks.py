"""Finding the few moments that can hold the peak, among levels that are formulas."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from random import Random

from shapeir.analysis.cost.timeline import Timeline
from shapeir.dims import Dim, product, total

_MAX_PEAKS = 32
"""Past this many formulas that may win, the lesser ones give way to one bound on them all."""

_MAX_COMPARED = 512
"""How many levels are compared with one another."""

_MAX_MONOMIALS = 512
"""With more kinds of term than this, levels are not even written out."""

_MAX_WORK = 40_000
"""How many terms may be written out or subtracted, in all, to compare levels."""

_PROOF_WORK = 20
"""What one comparison counts for, apart from its terms."""

_Vector = dict[int, int]
"""A level, as the coefficient of each monomial that it has."""

_Level = tuple[_Vector, int]
"""A vector, and the first moment that has it."""


@dataclass(frozen=True)
class PeakLevel:
    level: Dim
    moment: int
    is_reached: bool = True  # if not, the level is only a bound


def peak_levels(timeline: Timeline, proves_le: Callable[[Dim, Dim], bool]) -> list[PeakLevel]:
    """Return levels whose greatest is the peak, first the one that wins at large sizes."""
    basis = _Basis(timeline)
    if len(basis.monomials) > _MAX_MONOMIALS:
        return [_envelope(timeline, basis)]
    levels = _distinct_levels(timeline, basis)
    front, rest = _undominated(sorted(levels, key=lambda pair: basis.weigh(pair[0]), reverse=True))
    winners: list[PeakLevel] = []
    work = 0
    for vector, moment in _corners(front, len(basis.monomials)):
        if len(winners) == _MAX_PEAKS and work > _MAX_WORK:
            rest.append((vector, moment))
            continue
        level = basis.formula(vector)
        for winner in winners if work <= _MAX_WORK else ():
            work += _PROOF_WORK + 2 * len(vector)
            if proves_le(level, winner.level):
                break
        else:
            if len(winners) < _MAX_PEAKS:
                winners.append(PeakLevel(level, moment))
            else:
                rest.append((vector, moment))
    if rest:
        bound = basis.formula(_greatest([vector for vector, _ in rest]))
        winners.append(PeakLevel(bound, rest[0][1], is_reached=len(rest) == 1))
    return winners


class _Basis:
    """Writes sizes as sums of monomials that are never negative."""

    def __init__(self, timeline: Timeline) -> None:
        self.monomials: dict[tuple[Dim, ...], int] = {(): 0}
        self._weights = [1]  # each one's value where every dim is large
        self._products: list[Dim] = [1]
        sizes = dict.fromkeys(size.padded for changes in timeline for size, _ in changes)
        self.terms = {size: [*self._split(size)] for size in sizes}

    def _split(self, size: Dim) -> Iterator[tuple[int, int]]:
        if isinstance(size, int):
            yield 0, size
        elif any(atom.bounds[0] < 0 for monomial, _ in size.terms for atom in monomial):
            yield self._index((size,), size.probes[-1]), 1  # as a whole, a size is not negative
        else:
            yield 0, size.constant
            for monomial, factor in size.terms:
                yield self._index(monomial, prod(atom.probes[-1] for atom in monomial)), factor

    def _index(self, monomial: tuple[Dim, ...], weight: int) -> int:
        if monomial not in self.monomials:
            self.monomials[monomial] = len(self._weights)
            self._weights.append(weight)
            self._products.append(product(monomial))
        return self.monomials[monomial]

    def weight(self, index: int) -> int:
        return self._weights[index]

    def weigh(self, vector: _Vector) -> tuple[int, int]:
        """Return a key by which a level sorts above all those that it dominates."""
        return _dot(vector, self._weights), sum(vector.values())

    def formula(self, vector: _Vector) -> Dim:
        return total(self._products[index] * factor for index, factor in vector.items() if factor)


def _dot(vector: _Vector, weights: Sequence[int]) -> int:
    return sum([factor * weights[index] for index, factor in vector.items()])


def _distinct_levels(timeline: Timeline, basis: _Basis) -> Iterable[_Level]:
    """Return each level with the first moment that has it."""
    level: _Vector = {}
    found: dict[frozenset[tuple[int, int]], _Level] = {}
    for moment, changes in enumerate(timeline):
        for size, sign in changes:
            for index, step in basis.terms[size.padded]:
                if factor := level.pop(index, 0) + sign * step:
                    level[index] = factor
        if (key := frozenset(level.items())) not in found:
            found[key] = (dict(level), moment)
    return found.values()


def _undominated(falling: Sequence[_Level]) -> tuple[list[_Level], list[_Level]]:
    """Return the levels that no other exceeds in every term, and those too many to compare."""
    front: list[_Level] = []
    holders: dict[int, list[_Vector]] = {}  # the vectors of the front that have each monomial
    for count, (vector, moment) in enumerate(falling):
        if len(front) == _MAX_COMPARED:
            return front, [*falling[count:]]
        needed = [holders.get(index, []) for index, factor in vector.items() if factor > 0]
        rivals = min(needed, key=len) if needed else [other for other, _ in front]
        if not any(_is_below(vector, other) for other in rivals):
            front.append((vector, moment))
            for index in vector:
                holders.setdefault(index, []).append(vector)
    return front, []


def _is_below(vector: _Vector, other: _Vector) -> bool:
    return all(factor <= other.get(index, 0) for index, factor in vector.items()) and all(
        other[index] > 0 for index in other.keys() - vector.keys()
    )


def _corners(front: Sequence[_Level], monomials: int) -> Iterator[_Level]:
    """Drop each level that lies midway between two others, as those of a stack of layers do."""
    random = Random(0)  # a linear hash finds the candidates, which are then compared in full
    weights = [random.getrandbits(48) for _ in range(monomials)]
    hashes = [_dot(vector, weights) for vector, _ in front]
    present = {key: vector for key, (vector, _) in zip(hashes, front)}
    for place, (key, (vector, moment)) in enumerate(zip(hashes, front)):
        ends = (end for end in present if 2 * key - end in present and end != key)
        pairs = ((present[end], present[2 * key - end]) for end in ends)
        if place == 0 or not any(_is_midway(vector, *pair) for pair in pairs):
            yield vector, moment


def _is_midway(vector: _Vector, a: _Vector, b: _Vector) -> bool:
    indices = {*vector, *a, *b}
    return all(2 * vector.get(index, 0) == a.get(index, 0) + b.get(index, 0) for index in indices)


def _greatest(vectors: Sequence[_Vector]) -> _Vector:
    """Return each coefficient at its greatest, where a monomial that is absent counts as 0."""
    factors: dict[int, list[int]] = {}
    for vector in vectors:
        for index, factor in vector.items():
            factors.setdefault(index, []).append(factor)
    return {
        index: max(found) if len(found) == len(vectors) else max(0, *found)
        for index, found in factors.items()
    }


def _envelope(timeline: Timeline, basis: _Basis) -> PeakLevel:
    """Return the sum of every term at its own greatest."""
    level, highest = [0] * len(basis.monomials), [0] * len(basis.monomials)
    weight, top, top_moment = 0, -1, 0
    for moment, changes in enumerate(timeline):
        terms = [(i, sign * n) for size, sign in changes for i, n in basis.terms[size.padded]]
        for index, step in terms:
            level[index] += step
            weight += step * basis.weight(index)
        for index, _ in terms:
            highest[index] = max(highest[index], level[index])
        if weight > top:
            top, top_moment = weight, moment
    bound = dict(enumerate(highest))
    return PeakLevel(basis.formula(bound), top_moment, basis.weigh(bound)[0] == top)
