"""Whether every combination of the given sizes works, for some size of the other dims."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from math import prod

import numpy as np

from shapeir.analysis.contract.search import GaveUpError, complete, example
from shapeir.analysis.contract.terms import Terms
from shapeir.analysis.contract.ties import definitions
from shapeir.analysis.shapes.ties import among
from shapeir.dims import Condition, Symbol, all_of, negate, symbols_in, symbols_of
from shapeir.dims.conditions import Junction, Relation
from shapeir.dims.expr import split
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import holds_at, solve
from shapeir.dims.substitution import Substitution

MAX_EVALUATED = 1 << 22
"""The most combinations at which formulas are evaluated."""

MAX_SEARCHED = 1 << 12
"""The most combinations for which sizes of the other dims are looked for."""

_SAMPLES = 128
_MAX_SOLVED = 32

Ranges = Mapping[Symbol, IntegerSet]


def counter_example(part: Terms, given: Ranges) -> dict[str, int] | None:
    """Return given sizes that cannot work, or None if all do. Raises `GaveUpError`."""
    free = frozenset(part.domains) - frozenset(given)
    conditions = _without_defined(part, given)
    for dim in (dim for dim, sizes in part.domains.items() if dim in free and sizes.high is None):
        if all(_holds_when_large(c, dim) for c in conditions if dim in symbols_in(c)):
            conditions = [c for c in conditions if dim not in symbols_in(c)]
    closed = [condition for condition in conditions if free.isdisjoint(symbols_in(condition))]
    undecided = False
    for condition in closed:
        try:
            if (found := _violation(condition, given)) is not None:
                return _lowest(given) | found
        except GaveUpError:
            undecided = True
    tied = [condition for condition in conditions if not free.isdisjoint(symbols_in(condition))]
    if tied and not _one_choice_serves(part, tied, given):
        for sizes in combinations(given, MAX_SEARCHED):
            if complete(part, sizes) is None:
                return sizes
    if undecided:
        raise GaveUpError
    return None


def combinations(given: Ranges, most: int, samples: int = _SAMPLES) -> Iterator[dict[str, int]]:
    """Yield every combination. If there are too many, yield a sample and raise `GaveUpError`."""
    names = [dim.name for dim in given]
    if members := _members(given, most):
        yield from (dict(zip(names, sizes)) for sizes in product(*members))
        return
    for sizes in islice(_sample(given), min(most, samples)):
        yield dict(zip(names, sizes))
    raise GaveUpError


def _without_defined(part: Terms, given: Ranges) -> list[Condition]:
    """Return the conditions with each free dim that an equation defines put in terms of others."""
    conditions = [clause.condition for clause in part.clauses]
    facts = part.facts(given)
    if not all(map(facts.assume, conditions)):
        return [False]
    defined = {dim: facts.simplify(dim) for dim in part.domains if dim not in given}
    defined = {dim: value for dim, value in defined.items() if value is not dim}
    substitute = Substitution.of(defined)
    in_domain = (among(value, part.domains[dim]) for dim, value in defined.items())
    found = [*map(substitute.condition, conditions), *in_domain]
    for index in range(min(len(found), _MAX_SOLVED)):
        solved = (pair for pair in definitions(found[index]) if pair[0] not in given)
        for dim, value in islice(solved, 1):
            substitute = Substitution.of({dim: value})
            found = [*map(substitute.condition, found), among(value, part.domains[dim])]
    return [member for member in found if member is not True]


def _holds_when_large(condition: Condition, dim: Symbol) -> bool:
    """Return whether a condition holds from some size of a dim on, whatever the others are."""
    if isinstance(condition, Junction):
        parts = (_holds_when_large(part, dim) for part in condition.parts)
        return all(parts) if condition.needs_all else any(parts)
    if isinstance(condition, bool) or condition.relation is not Relation.GE:
        return False
    factor, rest = split(condition.difference, dim)
    return isinstance(factor, int) and factor > 0 and dim not in symbols_of(rest)


def _violation(condition: Condition, given: Ranges) -> dict[str, int] | None:
    involved = {dim: given[dim] for dim in given if dim in symbols_in(condition)}
    if not involved:
        return None if condition else {}
    if len(involved) == 1:
        ((unknown, sizes),) = involved.items()
        if (failing := solve(negate(condition), unknown, sizes)) is not None:
            return None if failing.is_empty else {unknown.name: failing.low}
    if members := _members(involved, MAX_EVALUATED):
        grids = [grid.ravel() for grid in np.meshgrid(*members, indexing="ij")]
        holds = holds_at(condition, dict(zip(involved, grids)))
        first = int(np.argmin(holds))
        if holds[first]:
            return None
        return {dim.name: int(grid[first]) for dim, grid in zip(involved, grids)}
    samples = combinations(involved, MAX_SEARCHED)
    return next(sample for sample in samples if not Substitution.of(sample).condition(condition))


def _one_choice_serves(part: Terms, tied: Sequence[Condition], given: Ranges) -> bool:
    """Return whether the free dims have one size that works with all of the given ones."""
    highest = {dim.name: sizes.high or sizes.low for dim, sizes in given.items()}
    for corner in (highest, _lowest(given)):
        for start in (1, 0):
            sizes = example(part, corner, dict.fromkeys(part.symbols, start)) or {}
            substitute = Substitution.of({k: v for k, v in sizes.items() if k not in corner})
            with suppress(GaveUpError):
                if sizes and _violation(all_of(*map(substitute.condition, tied)), given) is None:
                    return True
    return False


def _lowest(given: Ranges) -> dict[str, int]:
    return {dim.name: sizes.low for dim, sizes in given.items()}


def _members(given: Ranges, most: int) -> list[range] | None:
    """Return the members of each range, if they make at most `most` combinations."""
    found = [range(s.low, s.high + 1, s.period) for s in given.values() if s.high is not None]
    counts = ((member.stop - 1 - member.start) // member.step + 1 for member in found)
    return found if len(found) == len(given) and prod(counts) <= most else None


def _sample(given: Ranges) -> Iterator[tuple[int, ...]]:
    """Yield the corners, and then combinations at random, the same ones each time."""
    ends = [
        (
            sizes.low,
            next(sizes.ascending(sizes.low + (1 << 20))) if sizes.high is None else sizes.high,
        )
        for sizes in given.values()
    ]
    yield from islice(product(*ends), _SAMPLES // 2)
    chance = random.Random(0)
    while True:
        yield tuple(
            chance.randrange(low, high + 1, s.period)
            for (low, high), s in zip(ends, given.values())
        )
