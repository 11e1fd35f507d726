"""Choosing the sizes at which a model, a formula or a condition is tried."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import chain, cycle, islice
from math import inf

from shapeir.analysis.contract.search import GaveUpError, complete, example
from shapeir.analysis.contract.terms import Clause, Terms
from shapeir.dims import Condition, Origin, Symbol, negate, symbol, symbols_in
from shapeir.dims.conditions import comparisons
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.tensor import Type
from shapeir.tensor.containers import innermost, map_dims

MAX_EDGED_DIMS = 12
"""How many dims have their edges tried."""

_FAR = 1 << 24
"""A dim that works up to here is taken to have no upper edge."""

_STEPS = ((1, 2, 4, 6, 3, 5), (2, 16, 10, 7, 12, 8))
"""How far up its working sizes each dim goes, so that different dims get different sizes."""

_UNEVEN = ((2, 5), (3, 7), (5, 64), (7, 250), (67, 31))
"""Sizes of one dim, each with a size from which the other dims count up."""

_LARGE = (1 << 6, 1 << 10, 1 << 16, _FAR)
_TYPICAL_LENGTH, _TYPICAL_SIDE, _IMAGE_RANK = 128, 224, 4
_MAX_NAMED_VALUES = _MAX_RAISED_ALONE = 4
_ROOM = 8
_STRIDE = 4
_ALL_AT_ONCE = 37


class SampleKind(StrEnum):
    SMALL = "small"
    EDGE = "edge"
    OUTSIDE = "outside"
    GIVEN = "given"


@dataclass(frozen=True)
class Sample:
    kind: SampleKind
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


def typical(inputs: Iterable[Type]) -> dict[str, int]:
    """Return sizes that look like real ones: a batch of 1, an image or a sentence."""
    sizes: dict[str, int] = {}
    for shape in map(innermost, inputs):
        for axis, dim in enumerate(shape if shape.has_rank else ()):
            if isinstance(dim, Symbol):
                size = _TYPICAL_SIDE if shape.rank >= _IMAGE_RANK else _TYPICAL_LENGTH
                sizes.setdefault(dim.name, 1 if axis == 0 and shape.rank > 1 else size)
    return sizes


def uneven(names: Collection[str], apart: str) -> Iterator[dict[str, int]]:
    """Yield sizes in which no two dims are equal, and one lies far `apart`. They need not work."""
    for own, start in _UNEVEN:
        yield {**{name: start + 2 * index for index, name in enumerate(names)}, apart: own}


class Sampler:
    """Chooses sizes for all the dims of some terms, the same ones each time."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def near(
        self, wish: Mapping[str, int], fixed: Mapping[str, int] | None = None
    ) -> dict[str, int] | None:
        """Return working sizes that keep those `fixed`, and are as close to a wish as may be."""
        return example(self.terms, fixed or {}, wish)

    @cached_property
    def small(self) -> list[dict[str, int]]:
        """Up to three small sets of sizes that work, the least first."""
        wishes = [
            {dim.name: self._above(dim, n) for dim, n in zip(self.terms.domains, cycle(steps))}
            for steps in ((0,), *_STEPS)
        ]
        return [*self._near_each(wishes)]

    def completions(self, fixed: Mapping[str, int]) -> Iterator[dict[str, int]]:
        """Yield likely sizes that work with those `fixed`, each once."""
        likely = (max(fixed.values()), 1, _TYPICAL_SIDE)
        return self._near_each((dict.fromkeys(self.terms.symbols, n) for n in likely), fixed)

    def inside(self) -> list[Sample]:
        """Return sizes that work, each once: the small ones first."""
        found = [Sample(SampleKind.SMALL, sizes) for sizes in self.small]
        found += (Sample(SampleKind.EDGE, sizes) for _, sizes in self._edges)
        return _distinct(found)

    def roomy(self) -> list[Sample]:
        """Return sizes well clear of the lower edges, if there are any others."""
        wishes = ({name: _ROOM * size for name, size in last.items()} for last in self.small[-1:])
        found = (sizes for sizes in self._near_each(wishes) if sizes not in self.small)
        return [Sample(SampleKind.SMALL, sizes) for sizes in found]

    def climbing(
        self,
        base: Mapping[str, int],
        names: Sequence[str],
        top: int,
        is_too_large: Callable[[Mapping[str, int]], object],
    ) -> Iterator[dict[str, int]]:
        """Yield sizes in which one dim at a time climbs to `top`, or as far as it may."""
        wishes = [{**base, **dict.fromkeys(names[1:], _ALL_AT_ONCE)}]
        for name in names[:MAX_EDGED_DIMS]:
            size = top
            while size > 1 and is_too_large(self.terms.tied({**base, name: size})):
                size = size * 3 // 4
            ladder = (size // _STRIDE**power for power in reversed(range(size.bit_length())))
            wishes += ({**base, name: rung} for rung in ladder if rung > base[name])
        return self._near_each(wishes)

    def breaking(self, condition: Condition) -> dict[str, int] | None:
        """Return working sizes at which a condition is false, or None if there are none.

        Raises `GaveUpError`.
        """
        terms, opposite = self.terms, Clause(negate(condition), "", "")
        try:
            return complete(replace(terms, clauses=[*terms.clauses, opposite]), {})
        except GaveUpError:  # the search starts at small sizes, so try some far from those
            names = sorted(unknown.name for unknown in symbols_in(condition))
            groups = (names, *([name] for name in names[:_MAX_RAISED_ALONE]))
            far = self._near_each(dict.fromkeys(group, n) for n in _LARGE for group in groups)
            for sizes in chain((sample.sizes for sample in self.inside()), far):
                if Substitution.of(sizes).condition(condition) is False and terms.admits(sizes):
                    return dict(sizes)
            raise

    def outside(self) -> list[Sample]:
        """Return sizes that a clause refuses, each one step from sizes that work."""
        terms, found = self.terms, []
        typical = [(dim, self.small[-1]) for dim in self._dims if self.small]
        refused = set()
        for unknown, sizes in (*self._edges, *typical):
            for step in (1, -1):
                moved = terms.tied({**sizes, unknown.name: sizes[unknown.name] + step})
                clause = terms.broken_by(moved) if terms.within_domains(moved) else None
                if clause and not clause.is_given and (unknown, clause) not in refused:
                    refused.add((unknown, clause))
                    found.append(Sample(SampleKind.OUTSIDE, moved))
        return _distinct(found)

    @cached_property
    def left_out(self) -> list[Symbol]:
        """The dims whose edges are not tried, though they have some."""
        rest = self._ranked[MAX_EDGED_DIMS:]
        return [dim for dim in rest if dim in self._part or self.terms.domains[dim].high]

    def _near_each(
        self, wishes: Iterable[Mapping[str, int]], fixed: Mapping[str, int] | None = None
    ) -> Iterator[dict[str, int]]:
        found = []
        for wish in wishes:
            if (sizes := self.near(wish, fixed)) is not None and sizes not in found:
                found.append(sizes)
                yield sizes

    @cached_property
    def _part(self) -> Mapping[Symbol, Terms]:
        return {dim: part for part in self.terms.parts() for dim in part.domains}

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

    def _above(self, unknown: Symbol, steps: int) -> int:
        return max(islice(self._facts.values_of(unknown).ascending(1), steps + 1), default=0)

    @cached_property
    def _edges(self) -> list[tuple[Symbol, dict[str, int]]]:
        if not self.small:
            return []
        found = (
            (dim, self.near({}, {dim.name: size}))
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

        low, high = self.small[0][unknown.name], _FAR if sizes.high is None else sizes.high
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
