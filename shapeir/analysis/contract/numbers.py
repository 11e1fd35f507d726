"""A contract as numbers, by which a server can refuse a request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapeir.analysis.contract.contract import Contract
from shapeir.analysis.contract.solution import Solution
from shapeir.dims import Condition, Dim, Origin, Symbol
from shapeir.dims.conditions import Compare, Relation
from shapeir.dims.sets import IntegerSet
from shapeir.tensor import TensorShape, Type


@dataclass(frozen=True)
class Sum:
    """A constant plus each named dim times its factor."""

    factors: Mapping[str, int]
    constant: int


@dataclass(frozen=True)
class Tie:
    """The size that other dims give to one."""

    equals: Sum
    is_required: bool  # if not, other sizes run too, as when a 1 broadcasts


@dataclass(frozen=True)
class Numbers:
    """Limits that every working size keeps to. If they are complete, nothing else is needed."""

    inputs: Mapping[str, Sequence[int | str] | None]  # None without a rank, or if it is no tensor
    sizes: Mapping[str, IntegerSet]
    ties: Mapping[str, Tie]
    sums: Sequence[tuple[Sum, Relation]]  # each is compared with 0
    is_complete: bool


def numbers_of(contract: Contract) -> Numbers | None:
    """Return the limits of a contract, or None if no size works."""
    if contract.is_empty:
        return None
    exact, inference = contract.writer.exact.solution, contract.inference
    inputs = {name: _axes(kind) for name, kind in inference.declared.items()}
    pinned = {name: IntegerSet(n, n) for name, n in inference.dims.items() if isinstance(n, int)}
    known = {**pinned, **contract.sizes_by(exact.facts)}
    required, meant = _definitions(exact), _definitions(contract.writer.meant.solution)
    ties = {name: Tie(found, False) for name, found in meant.items() if found}
    ties |= {name: Tie(found, True) for name, found in required.items() if found}
    sums = [_compared(clause.condition) for clause in exact.remaining]
    is_complete = (
        not contract.is_partial
        and all((*required.values(), *sums))
        and None not in inputs.values()
        and all(clause.origin is Origin.INPUT for clause in contract.terms.clauses)
    )
    sizes = {name: known[name] for name in inference.dims}
    return Numbers(inputs, sizes, ties, [*filter(None, sums)], is_complete)


def _axes(kind: Type) -> list[int | str] | None:
    if not isinstance(kind, TensorShape) or not kind.has_rank:
        return None
    return [dim.name if isinstance(dim, Symbol) else int(str(dim)) for dim in kind]


def _definitions(solution: Solution) -> dict[str, Sum | None]:
    return {dim.name: _sum(solution.definition(dim)) for dim in solution.defined}


def _compared(condition: Condition) -> tuple[Sum, Relation] | None:
    if isinstance(condition, Compare) and (found := _sum(condition.difference)):
        return found, condition.relation
    return None


def _sum(formula: Dim) -> Sum | None:
    """Return a formula as a sum, or None if it has a product, a division or the like."""
    if isinstance(formula, int):
        return Sum({}, formula)
    factors = {}
    for (atom, *others), factor in formula.terms:
        if others or not isinstance(atom, Symbol):
            return None
        factors[atom.name] = factor
    return Sum(factors, formula.constant)
