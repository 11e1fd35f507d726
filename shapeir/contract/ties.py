"""The ties between dims that a model's own conditions imply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from shapeir.contract.terms import Clause
from shapeir.dims import Condition, Dim, Origin, Symbol, eq, symbols_of
from shapeir.dims.conditions import Compare, Junction, Relation


def implied_ties(clauses: Iterable[Clause]) -> dict[str, Dim]:
    """Return the dims that must be a sum of several others, unless a 1 happens to broadcast."""
    ties: dict[str, Dim] = {}
    used: set[Symbol] = set()
    for clause in clauses:
        if clause.origin is not Origin.INPUT or clause.is_given:
            continue
        for dim, formula in _sums(clause.condition):
            others = symbols_of(formula)
            if dim not in used and not any(other.name in ties for other in (dim, *others)):
                ties[dim.name] = formula
                used.update(others)
    return ties


def _sums(condition: Condition) -> Iterator[tuple[Symbol, Dim]]:
    if isinstance(condition, Junction) and condition.needs_all:
        for part in condition.parts:
            yield from _sums(part)
        return
    options = condition.parts if isinstance(condition, Junction) else (condition,)
    for option in options:
        for dim, formula in definitions(option):
            if _is_sum(formula):
                allowed = (option, eq(dim, 1), eq(formula, 1))
                if all(other in allowed for other in options):
                    yield dim, formula


def definitions(condition: Condition) -> Iterator[tuple[Symbol, Dim]]:
    """Yield each symbol that an equation can be solved for, with its formula."""
    if isinstance(condition, Compare) and condition.relation is Relation.EQ:
        for (atom, *others), factor in condition.difference.terms:
            if isinstance(atom, Symbol) and not others and abs(factor) == 1:
                formula = atom - factor * condition.difference
                if atom not in symbols_of(formula):
                    yield atom, formula


def _is_sum(formula: Dim) -> bool:
    if isinstance(formula, int) or len(formula.symbols) < 2:
        return False
    return formula.bounds[0] >= 0 and all(factor > 0 for _, factor in formula.terms)
