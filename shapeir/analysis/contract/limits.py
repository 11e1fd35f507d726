"""The worst that a formula gets within a contract, and the largest dim that keeps it in a limit."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from math import inf

from shapeir.analysis.contract.ceilings import ceilings, lowered
from shapeir.analysis.contract.contract import Contract
from shapeir.dims import Condition, Dim, Origin, Symbol, bounds, evaluate, le, symbol, symbols_of
from shapeir.dims.conditions import Compare, Relation
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.inference.control import closure
from shapeir.tensor import TensorShape

LARGEST_SIZE = (1 << 62) - 1

_MAX_SPLITS = 2000
_MAX_WORK = 400_000
"""Splits times the size of the formula, past which the search settles for a bound."""

_NEIGHBOURS = 64

_Box = dict[str, IntegerSet]


@dataclass(frozen=True)
class WorstCase:
    """The formula is at least `reached` at `sizes`, and nowhere more than `bound`."""

    sizes: Mapping[str, int]
    reached: int
    bound: float  # infinite if nothing limits it
    open_dims: tuple[str, ...] = ()  # those with no greatest size, which stand at their least


def worst_case(
    contract: Contract, formula: Dim, fixed: Mapping[str, int] | None = None
) -> WorstCase:
    """Find the greatest value of `formula` among the sizes that work, by branch and bound."""
    contract = contract.meant
    formula = evaluate(formula, contract.terms.ties)
    box = {name: contract.sizes_of(name) for name in _input_dims(formula)}
    ties, limits = contract.terms.ties, [*contract.ceilings]
    for name, size in (fixed or {}).items():
        if name in ties:
            limits += ceilings(le(ties[name], size))
        else:
            box[name] = IntegerSet(size, size)
    box = _within(box, limits) or box
    open_dims = tuple(name for name, sizes in box.items() if sizes.high is None)
    closed = box | {name: box[name].between(0, box[name].low) for name in open_dims}
    sizes, bound = _highest(contract, formula, closed, limits)
    reached = _span(formula, _point(sizes))[0] if contract.terms.admits(sizes) else 0
    bound = _span(formula, box)[1] if open_dims else bound
    return WorstCase(sizes, int(max(reached, 0)), bound, open_dims)


def _within(box: _Box, limits: Sequence[Condition]) -> _Box | None:
    """Return as much of a box as some limits on sums may allow, or None if they allow none."""
    found = lowered(box, limits)
    return None if any(sizes.is_empty for sizes in found.values()) else found


def _highest(
    contract: Contract, formula: Dim, whole: _Box, limits: Sequence[Condition]
) -> tuple[dict[str, int], float]:
    """Return the best sizes found, and a bound on the formula in the whole box."""
    best, record = {name: sizes.low for name, sizes in whole.items()}, -inf
    order, covers = count(), [formula, *_with_slack(formula, limits)]

    def bound(box: _Box) -> float:
        return min(_span(cover, box)[1] for cover in covers)

    boxes = [(-bound(whole), 0, whole)]
    for _ in range(min(_MAX_SPLITS, 1 + _MAX_WORK // getattr(formula, "size", 1))):
        if not boxes or -boxes[0][0] <= record:
            break
        box = heapq.heappop(boxes)[2]
        corner = {name: sizes.high or sizes.low for name, sizes in box.items()}
        value = _span(formula, _point(corner))[1]
        if (
            value > record
            and _within(_point(corner), limits) is not None
            and contract.terms.admits(corner)
        ):
            best, record = corner, value
        for half in filter(None, (_within(half, limits) for half in _halves(box))):
            heapq.heappush(boxes, (-bound(half), -next(order), half))
    if record == -inf:  # no size was seen to work, so nothing is known to be ruled out
        return best, _span(formula, whole)[1]
    return best, max(record, -boxes[0][0] if boxes else record)


def _with_slack(formula: Dim, limits: Sequence[Condition]) -> Iterator[Dim]:
    """Yield `formula` plus multiples of what a limit leaves, which are at least as large.

    Terms then cancel: under `a + b <= 9`, `4*a + 4*b` becomes 36, which no box's corner shows.
    """
    factors = {} if isinstance(formula, int) else dict(formula.terms)
    for limit in limits:
        if isinstance(limit, Compare) and limit.relation is Relation.GE:
            slack = limit.difference
            weights = {-(factors.get(atoms, 0) // factor) for atoms, factor in slack.terms}
            yield from (formula + weight * slack for weight in weights if weight > 0)


def _halves(box: _Box) -> Iterator[_Box]:
    wide = [name for name, sizes in box.items() if sizes.only is None]
    if wide:
        name = max(wide, key=lambda dim: (box[dim].high or 0) / (box[dim].low + 1))
        sizes = box[name]
        middle = (sizes.low + (sizes.high or 0)) // 2
        halves = (sizes.between(sizes.low, middle), sizes.between(middle + 1, sizes.high))
        yield from (box | {name: half} for half in halves if not half.is_empty)


def _input_dims(formula: Dim) -> list[str]:
    """Return the input dims in a formula, and those that bound its other symbols."""
    found = closure(symbols_of(formula), lambda unknown: symbols_of(unknown.at_most or 0))
    return sorted(unknown.name for unknown in found if unknown.origin is Origin.INPUT)


def _point(sizes: Mapping[str, int]) -> _Box:
    return {name: IntegerSet(size, size) for name, size in sizes.items()}


def _span(formula: Dim, box: _Box) -> tuple[float, float]:
    def narrowed(old: Symbol) -> Dim:
        if sizes := box.get(old.name):
            return sizes.low if sizes.only is not None else symbol(old.name, sizes.low, sizes.high)
        if old.at_most is None:
            return old
        return symbol(old.name, int(old.bounds[0]), narrow(old.at_most), old.origin)

    narrow = Substitution(narrowed)
    return bounds(narrow(formula))


def largest(
    contract: Contract, formula: Dim, limit: int, dim: str, sizes: IntegerSet
) -> int | None:
    """Return the largest of the `sizes` of `dim` that works, and keeps `formula` within `limit`.

    The other dims stand at their worst. The formula is taken never to fall as `dim` grows.
    """
    contract = contract.meant
    top = LARGEST_SIZE if sizes.high is None else sizes.high

    def fits(size: int) -> bool:
        return worst_case(contract, formula, {dim: size}).bound <= limit

    def working_near(size: int) -> int | None:
        below = islice(sizes.descending(size), _NEIGHBOURS)
        return next((candidate for candidate in below if _works(contract, dim, candidate)), None)

    top = _last(sizes, top, fits)
    found = working_near(top)
    if found is None:
        found = working_near(_last(sizes, top, lambda size: working_near(size) is not None))
    return found if found is not None and fits(found) else None


def _last(sizes: IntegerSet, top: int, holds: Callable[[int], bool]) -> int:
    """Return the last size up to `top` before the members of `sizes` for which `holds` fails."""

    def fails(size: int) -> bool:
        return not holds(next(sizes.descending(size)))

    reach = max(sizes.low, 1)
    while reach < top and not fails(reach):
        reach *= 2
    return sizes.low + bisect_left(range(sizes.low, min(reach, top) + 1), True, key=fails) - 1


def _works(contract: Contract, dim: str, size: int) -> bool:
    """Return whether the model takes that size, with the other dims as large as they get."""
    highs = {name: contract.sizes_of(name).high for name in contract.terms.symbols}
    given = {dim.name for dim, sizes in contract.terms.domains.items() if sizes.high is not None}
    ties = contract.terms.ties
    given -= {*ties, *(other.name for other in symbols_of(ties.get(dim, 0)))}
    fixed = {name: high for name, high in highs.items() if name in given and high is not None}
    if (sizes := contract.example({**fixed, dim: size})) is None:
        return False
    shapes = {
        name: [n for dim in kind if isinstance(n := evaluate(dim, sizes), int)]
        for name, kind in contract.terms.inputs.items()
        if isinstance(kind, TensorShape) and kind.has_rank
    }
    return contract.accepts(shapes)
