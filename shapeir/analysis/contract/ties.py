"""Ties between dims in a contract: those that were given, and those that the model implies."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from shlex import quote

from shapeir.analysis.contract.samples import with_values_as_dims
from shapeir.analysis.contract.terms import Clause, Terms
from shapeir.analysis.shapes import Inference
from shapeir.dims import Condition, Dim, Origin, Symbol, all_of, any_of, eq, negate, symbols_of
from shapeir.dims.conditions import Compare, Relation, alternatives, conjuncts
from shapeir.dims.sets import IntegerSet


def tie_clauses(inference: Inference) -> Iterator[Clause]:
    """Yield the equation of each tie that was given."""
    for name, formula in inference.ties.items():
        if (holds := eq(inference.dims[name], formula)) is not True:
            yield Clause(holds, inference.holder(name).key, "the tie that was given", is_given=True)


def asked_dims(inference: Inference, terms: Terms) -> dict[Symbol, IntegerSet]:
    """Return the range that was given for each dim that is not tied."""
    names = inference.given.keys() - inference.ties.keys()
    return {dim: inference.given[name] for name, dim in terms.symbols.items() if name in names}


def asked_values(inference: Inference, terms: Terms) -> dict[Symbol, IntegerSet]:
    """Return the range that was given for each element of a small input that a node limits."""
    return {
        element: IntegerSet(int(low), int(high))
        for name, (low, high) in inference.sizes.value_ranges.items()
        for element in inference.input_elements.get(name, ())
        if any(element in clause.symbols for clause in terms.clauses)
    }


def searchable(inference: Inference, terms: Terms, asked: Collection[Symbol] = ()) -> Terms:
    """Return terms to judge ranges by: with no tied dims, and with small inputs' values as dims.

    They require nothing where the `asked` dims put a tied dim out of its range.
    """
    clauses = [
        Clause(premise, inference.holder(name).key, f"'{name}' within its range", is_given=True)
        for name, premise in inference.premises.items()
    ]
    inside = all_of(*(clause.condition for clause in clauses if clause.symbols.issubset(asked)))
    clauses += (clause for clause in terms.clauses if not clause.is_given)
    if inside is not True:
        clauses = [replace(c, condition=any_of(negate(inside), c.condition)) for c in clauses]
    used = frozenset().union(*(clause.symbols for clause in clauses))
    values = sorted((dim for dim in used if dim.origin is Origin.VALUE), key=lambda dim: dim.name)
    return with_values_as_dims(replace(terms, clauses=clauses), values)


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
    for options in map(alternatives, conjuncts(condition)):
        for option in options:
            for dim, formula in definitions(option):
                if _is_sum(formula) and {*options} <= {option, eq(dim, 1), eq(formula, 1)}:
                    yield dim, formula


def tie_advice(condition: Condition, given: Collection[str]) -> str | None:
    """Return how to tie a dim that must be at least, or just, what other `given` dims make."""
    if not isinstance(condition, Compare) or condition.relation is Relation.NE:
        return None
    if all(dim.name in given for dim in condition.difference.symbols):
        for dim, formula in definitions(eq(condition.difference, 0)):
            if _is_sum(formula) or isinstance(formula, Symbol):
                return f"if callers tie these dims, add --dim {quote(f'{dim.name}={formula}')}"
    return None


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
