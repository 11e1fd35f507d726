"""Finding the few moments that can hold the peak, among levels that are formulas."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from operator import le, mul

from shapeir.plugin import Dim, product, total
from shapeir_passes.costs.timeline import Timeline

_MAX_PEAKS = 32
"""Past this many formulas that may win, the lesser ones give way to one bound on them all."""

_MAX_COMPARED = 512
"""How many levels are compared with one another."""

_MAX_MONOMIALS = 512
"""With more kinds of term than this, levels are not even written out."""

_Vector = tuple[int, ...]
"""A level, as the coefficient of each monomial."""


@dataclass(frozen=True)
class Summit:
    level: Dim
    moment: int
    is_reached: bool = True  # if not, the level is only a bound


def summits(timeline: Timeline, proves_le: Callable[[Dim, Dim], bool]) -> list[Summit]:
    """Return levels whose greatest is the peak, first the one that wins at large sizes."""
    basis = _Basis(timeline)
    if len(basis.monomials) > _MAX_MONOMIALS:
        return [_envelope(timeline, basis)]
    moments = _distinct_levels(timeline, basis)
    front, rest = _undominated(sorted(moments, key=basis.weigh, reverse=True))
    winners: list[Summit] = []
    for vector in _corners(front):
        level = basis.formula(vector)
        if any(proves_le(level, each.level) for each in winners):
            continue
        if len(winners) < _MAX_PEAKS:
            winners.append(Summit(level, moments[vector]))
        else:
            rest.append(vector)
    if rest:
        bound = basis.formula([*map(max, zip(*rest))])
        winners.append(Summit(bound, moments[rest[0]], is_reached=len(rest) == 1))
    return winners


class _Basis:
    """Writes sizes as sums of monomials that are never negative."""

    def __init__(self, timeline: Timeline) -> None:
        self.monomials: dict[tuple[Dim, ...], int] = {(): 0}
        self._weights = [1]  # each one's value where every dim is large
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
        return self.monomials[monomial]

    def weight(self, index: int) -> int:
        return self._weights[index]

    def weigh(self, vector: Sequence[int]) -> tuple[int, int]:
        """Return a key by which a level sorts above all those that it dominates."""
        return sum(map(mul, vector, self._weights)), sum(vector)

    def formula(self, vector: Sequence[int]) -> Dim:
        return total(product(m) * factor for m, factor in zip(self.monomials, vector) if factor)


def _distinct_levels(timeline: Timeline, basis: _Basis) -> dict[_Vector, int]:
    """Return each level with the first moment that has it."""
    level, found = [0] * len(basis.monomials), dict[_Vector, int]()
    for moment, changes in enumerate(timeline):
        for size, sign in changes:
            for index, factor in basis.terms[size.padded]:
                level[index] += sign * factor
        found.setdefault(tuple(level), moment)
    return found


def _undominated(falling: Sequence[_Vector]) -> tuple[list[_Vector], list[_Vector]]:
    """Return the levels that no other exceeds in every term, and those too many to compare."""
    front: list[_Vector] = []
    for count, vector in enumerate(falling):
        if len(front) == _MAX_COMPARED:
            return front, [*falling[count:]]
        if not any(all(map(le, vector, other)) for other in front):
            front.append(vector)
    return front, []


def _corners(front: Sequence[_Vector]) -> Iterator[_Vector]:
    """Drop each level that lies midway between two others, as those of a stack of layers do."""
    present = set(front)
    for vector in front:
        mirrored = (tuple(2 * a - b for a, b in zip(vector, other)) for other in front)
        if vector is front[0] or not any(each != vector and each in present for each in mirrored):
            yield vector


def _envelope(timeline: Timeline, basis: _Basis) -> Summit:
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
    return Summit(basis.formula(highest), top_moment, basis.weigh(highest)[0] == top)
