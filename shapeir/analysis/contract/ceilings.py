"""What a limit on a sum, such as `past + sequence <= 128`, leaves to each of its dims."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    Symbol,
    bounds,
    evaluate,
    ge,
    le,
    symbol,
    symbols_in,
)
from shapeir.dims.conditions import Compare, Relation, conjuncts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve
from shapeir.dims.substitution import Substitution

_MAX_DIMS = 8


def ceilings(condition: Condition) -> Iterator[Condition]:
    """Yield what follows from `condition` and is about one dim, or is harder as any dim grows."""
    for part in conjuncts(condition):
        if not isinstance(part, Compare) or part.relation is Relation.NE:
            continue
        difference = part.difference
        if difference.origin is not Origin.INPUT:
            continue
        if len(difference.symbols) == 1:
            yield part
        elif is_rising(-difference):
            yield ge(difference, 0)
        elif part.relation is Relation.EQ and is_rising(difference):
            yield le(difference, 0)


def lowered(box: Mapping[str, IntegerSet], limits: Iterable[Condition]) -> dict[str, IntegerSet]:
    """Return the sizes of each dim that keep to some `ceilings` while the others are least."""
    found = dict(box)
    for limit in limits:
        dims = symbols_in(limit)
        least = {dim: box[dim.name].low if dim.name in box else int(dim.bounds[0]) for dim in dims}
        for dim in (dim for dim in dims if dim.name in box and not found[dim.name].is_empty):
            others = Substitution.of({other: least[other] for other in dims - {dim}})
            if (sizes := solve(others.condition(limit), dim, found[dim.name])) is not None:
                found[dim.name] = sizes
    return found


def narrowed(
    box: Mapping[str, IntegerSet], limits: Iterable[Condition], ties: Mapping[str, Dim]
) -> dict[str, IntegerSet]:
    """Like `lowered`, with each tied dim kept to what its formula can be. No dim is left empty."""
    found = {
        name: box[name] if left.is_empty else left for name, left in lowered(box, limits).items()
    }
    for name in ties.keys() & found.keys():
        ends = {other: symbol(other, sizes.low, sizes.high) for other, sizes in found.items()}
        low, high = bounds(evaluate(ties[name], ends))
        reached = found[name].between(int(max(low, 0)), None if high == inf else int(high))
        found[name] = found[name] if reached.is_empty else reached
    return found


def is_rising(formula: Dim) -> bool:
    """Return whether a limit on `formula` is among the `ceilings`."""
    if isinstance(formula, int) or len(formula.symbols) == 1:
        return True
    atoms = (atom for monomial, _ in formula.terms for atom in monomial)
    is_plain = len(formula.symbols) <= _MAX_DIMS and all(isinstance(a, Symbol) for a in atoms)
    return is_plain and all(factor > 0 for _, factor in formula.terms)
