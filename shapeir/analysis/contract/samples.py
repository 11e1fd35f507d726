"""Sizes worth trying: small ones, those at the edges of a contract, and those just outside."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import cycle, islice
from math import inf

from shapeir.analysis.contract.search import example
from shapeir.analysis.contract.terms import Terms
from shapeir.dims import Origin, Symbol, symbol
from shapeir.dims.conditions import comparisons
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.tensor.containers import map_dims

MAX_EDGED_DIMS = 12
"""How many dims have their edges tried."""

_FAR = 1 << 24
"""A dim that works up to here is taken to have no upper edge."""

_STEPS = ((1, 2, 4, 6, 3, 5), (2, 16, 10, 7, 12, 8))
"""How far up its working sizes each dim goes, so that different dims get different sizes."""

_MAX_NAMED_VALUES = 4
_ROOM = 8


class Place(StrEnum):
    SMALL = "small"
    EDGE = "edge"
    OUTSIDE = "outside"
    GIVEN = "given"


@dataclass(frozen=True)
class Sample:
    place: Place
    sizes: Mapping[str, int]


def with_values_as_dims(terms: Terms, values: Collection[Symbol]) -> Terms:
    """Return terms in which some elements of small inputs are searched for as dims are."""
    twins = {value: symbol(value.name, *_ends(value)) for value in values}
    substitute = Substitution.of(twins)
    return replace(
        terms,
        outputs={name: map_dims(kind, substitute) for name, kind in terms.outputs.items()},
        domains={**terms.domains, **{twin: IntegerSet(*_ends(twin)) for twin in twins.values()}},
        clauses=[replace(c, condition=substitute.condition(c.condition)) for c in terms.clauses],
    )


def _ends(unknown: Symbol) -> tuple[int, int | None]:
    low, high = unknown.bounds
    return int(low), None if high == inf else int(high)


class Sampler:
    """Chooses sizes for all the dims of some terms, the same ones each time."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._part = {dim: part for part in terms.parts() for dim in part.domains}

    def inside(self) -> list[Sample]:
        """Return sizes that work, each once: the small ones first."""
        found = [Sample(Place.SMALL, sizes) for sizes in self._small]
        found += (Sample(Place.EDGE, sizes) for _, sizes in self._edges)
        return _distinct(found)

    def roomy(self) -> list[Sample]:
        """Return sizes well clear of the lower edges, if there are any others."""
        wishes = ({name: _ROOM * size for name, size in last.items()} for last in self._small[-1:])
        found = (example(self.terms, {}, near) for near in wishes)
        return [Sample(Place.SMALL, sizes) for sizes in found if sizes and sizes not in self._small]

    def outside(self) -> list[Sample]:
        """Return sizes that a clause refuses, each one step from sizes that work."""
        terms, found = self.terms, []
        typical = [(dim, self._small[-1]) for dim in self._dims if self._small]
        refused = set()
        for unknown, sizes in (*self._edges, *typical):
            for step in (1, -1):
                moved = terms.tied({**sizes, unknown.name: sizes[unknown.name] + step})
                clause = terms.broken_by(moved) if terms.within_domains(moved) else None
                if clause and not clause.is_given and (unknown, clause) not in refused:
                    refused.add((unknown, clause))
                    found.append(Sample(Place.OUTSIDE, moved))
        return _distinct(found)

    @cached_property
    def left_out(self) -> list[Symbol]:
        """The dims whose edges are not tried, though they have some."""
        rest = self._ranked[MAX_EDGED_DIMS:]
        return [dim for dim in rest if dim in self._part or self.terms.domains[dim].high]

    @cached_property
    def _ranked(self) -> list[Symbol]:
        return sorted(self.terms.domains, key=lambda dim: dim not in self._part)

    @property
    def _dims(self) -> list[Symbol]:
        return self._ranked[:MAX_EDGED_DIMS]

    @cached_property
    def _facts(self) -> Facts:
        facts = self.terms.facts()
        for clause in self.terms.clauses:
            if clause.origin is Origin.INPUT:
                facts.assume(clause.condition)
        return facts

    @cached_property
    def _small(self) -> list[dict[str, int]]:
        wishes = [
            {dim.name: self._above(dim, n) for dim, n in zip(self.terms.domains, cycle(steps))}
            for steps in ((0,), *_STEPS)
        ]
        found = (example(self.terms, {}, near) for near in wishes)
        return [sizes for sizes in found if sizes is not None]

    def _above(self, unknown: Symbol, steps: int) -> int:
        return max(islice(self._facts.values_of(unknown).ascending(1), steps + 1), default=0)

    @cached_property
    def _edges(self) -> list[tuple[Symbol, dict[str, int]]]:
        if not self._small:
            return []
        found = (
            (dim, example(self.terms, {dim.name: size}))
            for dim in self._dims
            for size in self._edges_of(dim)
        )
        return [(dim, sizes) for dim, sizes in found if sizes is not None]

    def _edges_of(self, unknown: Symbol) -> Iterator[int]:
        sizes = self._facts.values_of(unknown)
        if sizes.low >= 0:
            yield sizes.low
        else:
            yield from islice(self._named_values(unknown), _MAX_NAMED_VALUES)
        if (highest := self._highest(unknown, sizes)) is not None:
            yield highest

    def _named_values(self, unknown: Symbol) -> Iterator[int]:
        """Yield the numbers that clauses compare a value with, such as a sample rate."""
        clauses = self._part[unknown].clauses if unknown in self._part else ()
        found = (test.difference for c in clauses for test in comparisons(c.condition))
        simple = (sizes for sizes in found if [m for m, _ in sizes.terms] == [(unknown,)])
        return iter(dict.fromkeys(-line.constant // line.terms[0][1] for line in simple))

    def _highest(self, unknown: Symbol, sizes: IntegerSet) -> int | None:
        """Return a size that works while the next does not, whatever the other dims are."""
        part = self._part.get(unknown)
        if part is None or len(part.domains) == 1:
            return sizes.high

        def works(limit: int) -> bool:
            return example(part, {unknown.name: next(sizes.descending(limit))}) is not None

        low, high = self._small[0][unknown.name], _FAR if sizes.high is None else sizes.high
        if low >= high or works(high):
            return sizes.high
        while high - low > 1:
            middle = min((low + high) // 2, 2 * max(low, 1))
            low, high = (middle, high) if works(middle) else (low, middle)
        return next(sizes.descending(low))


def _distinct(samples: list[Sample]) -> list[Sample]:
    found: dict[object, Sample] = {}
    for sample in samples:
        found.setdefault(frozenset(sample.sizes.items()), sample)
    return [*found.values()]
