"""Looking for sizes that work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice

from shapeir.analysis.contract.propagation import around, propagate
from shapeir.analysis.contract.terms import Terms
from shapeir.dims import Condition, Symbol
from shapeir.dims.facts import Facts
from shapeir.dims.memoization import remembered
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution

_MAX_TRIES = 600
"""How many sizes are tried for one group of dims."""

_MAX_WORK = 6000
"""How many open conditions may be learnt, over all the tries for one group of dims."""

_FEW_DIMS = 8
"""For more dims than this, one quick pass is tried before the search."""

_MAX_DEPTH = 64
_NEIGHBOURS = 64


class GaveUpError(Exception):
    """No sizes were found, and none are ruled out."""


def complete(
    terms: Terms, fixed: Mapping[str, int], near: Mapping[str, int] | None = None
) -> dict[str, int] | None:
    """Return a size for every dim that keeps those `fixed` and works, or None if there is none.

    The sizes are the least of 1 or more, or else `near` the given ones. Raises `GaveUpError`.
    """
    if not terms.within_domains(fixed):
        return None
    near = near or {}

    def guess(name: str, domain: IntegerSet) -> int:
        return fixed[name] if name in fixed else next(around(domain, near.get(name, 1)))

    sizes = {dim.name: guess(dim.name, domain) for dim, domain in terms.domains.items()}
    substitute, first_guess = Substitution.of(fixed), Substitution.of(dict(sizes))
    for part in terms.parts():
        if all(first_guess.condition(clause.condition) is True for clause in part.clauses):
            continue
        conditions = [substitute.condition(clause.condition) for clause in part.clauses]
        free = [dim for dim in part.domains if dim.name not in fixed]
        found = None
        if len(free) > _FEW_DIMS:
            found = propagate(
                conditions, {unknown: part.domains[unknown] for unknown in free}, near
            )
        if found is None:
            found = _Search(part, near).extend(conditions, free)
        if found is None:
            return None
        sizes.update(found)
    return sizes


def example(
    terms: Terms, fixed: Mapping[str, int], near: Mapping[str, int] | None = None
) -> dict[str, int] | None:
    """Like `complete`, but None also where the search gives up."""
    try:
        return complete(terms, fixed, near)
    except GaveUpError:
        return None


def nearest(terms: Terms, sizes: Mapping[str, int], name: str) -> list[int]:
    """Return the sizes of one dim, next below and next above its own, that work with the rest."""
    unknown = terms.symbols[name]
    part = next((candidate for candidate in terms.parts() if unknown in candidate.domains), None)
    others = {other: size for other, size in sizes.items() if other != name}
    substitute, facts = Substitution.of(others), terms.facts([unknown])
    clauses = part.clauses if part else ()
    if not all(facts.assume(substitute.condition(clause.condition)) for clause in clauses):
        return []
    possible = facts.values_of(unknown)

    def works(size: int) -> bool:
        return part is None or bool(example(part, {**others, name: size}))

    found: list[int] = []
    for run in (possible.descending(sizes[name] - 1), possible.ascending(sizes[name] + 1)):
        found += islice(filter(works, islice(run, _NEIGHBOURS)), 1)
    return found


@remembered
def _learnt(
    domains: tuple[tuple[Symbol, IntegerSet], ...], conditions: tuple[Condition, ...]
) -> Facts | None:
    """Return the facts of `conditions`, to be read only. Searches near other sizes share them."""
    facts = Terms({}, {}, dict(domains), ()).facts()
    return facts if all(map(facts.assume, conditions)) else None


class _Search:
    def __init__(self, terms: Terms, near: Mapping[str, int]) -> None:
        self.terms, self.near, self.tries = terms, near, _MAX_TRIES
        self.work = 0

    def extend(
        self, conditions: Sequence[Condition], free: Sequence[Symbol]
    ) -> dict[str, int] | None:
        open_ = [condition for condition in conditions if condition is not True]
        if self.work > _MAX_WORK:
            raise GaveUpError
        self.work += len(open_)
        facts = _learnt(tuple(self.terms.domains.items()), tuple(open_))
        if facts is None:
            return None
        if not free:
            return {}
        if len(free) > _MAX_DEPTH:
            return self._greedily(facts, open_, free)
        unknown = min(free, key=lambda s: (facts.simplify(s) is not s, s.name not in self.near))
        rest = [dim for dim in free if dim is not unknown]
        for size in around(facts.values_of(unknown), self.near.get(unknown.name, 1)):
            self.tries -= 1
            if self.tries < 0:
                raise GaveUpError
            substitute = Substitution.of({unknown: size})
            found = self.extend([*map(substitute.condition, open_)], rest)
            if found is not None:
                return {unknown.name: size, **found}
        return None

    def _greedily(
        self, facts: Facts, conditions: Sequence[Condition], free: Sequence[Symbol]
    ) -> dict[str, int]:
        """Try just one size for each of very many dims."""
        chosen = Substitution(
            lambda dim: next(around(facts.values_of(dim), self.near.get(dim.name, 1)))
        )
        sizes = {dim.name: chosen(facts.simplify(dim)) for dim in free}
        numbers = {name: size for name, size in sizes.items() if isinstance(size, int)}
        substitute = Substitution.of(numbers)
        if not all(substitute.condition(condition) is True for condition in conditions):
            raise GaveUpError
        return numbers
