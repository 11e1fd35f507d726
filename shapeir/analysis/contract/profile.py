"""The least, a middle and the greatest working sizes of a contract."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from shlex import quote

from shapeir.analysis.contract import search
from shapeir.analysis.contract.contract import Contract
from shapeir.analysis.contract.terms import Clause, Terms, format_sizes
from shapeir.dims import Condition, Symbol, evaluate, ge, le, symbols_in
from shapeir.dims.conditions import Compare, Relation
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.tensor import TensorShape
from shapeir.wording import listed

_NO_REAL_LIMIT = (1 << 31) - 1
"""A limit this high is that of an integer type, and no engine can be built for it."""

_Point = dict[str, int]


@dataclass(frozen=True)
class Profile:
    """Three sizes for each dim. Each of the three works, and no dim falls from one to the next."""

    points: Sequence[Mapping[str, int]]
    reach: Mapping[str, IntegerSet]  # the sizes of each dim that no other dim defines


def profile_of(contract: Contract) -> Profile:
    """Return the profile of a contract that is not empty. Raises OptionError if there is none."""
    meant = contract.meant
    terms, solution = meant.writer.meant.terms, meant.writer.meant.solution
    sizes = meant.sizes_by(solution.facts)
    tied = {dim.name for dim in solution.defined} | terms.ties.keys()
    free = {name: own for name, own in sizes.items() if name not in tied}
    _require_limits(free)
    limits = [*meant.ceilings, *(clause.condition for clause in solution.remaining)]

    def with_tied(point: _Point) -> _Point:
        # The search may choose a tied dim first, so it needs a goal for those too.
        found = {dim.name: evaluate(solution.definition(dim), point) for dim in solution.defined}
        return terms.tied(point | {name: n for name, n in found.items() if isinstance(n, int)})

    least = _between(terms, with_tied({name: own.low for name, own in free.items()}), {}, {})
    greatest = _between(terms, with_tied(_highest(free, least, limits)), least, {})
    halfway = {name: (least[name] + greatest[name]) // 2 for name in free}
    halfway = {name: next(free[name].descending(n), n) for name, n in halfway.items()}
    middle = _between(terms, with_tied(halfway), least, greatest)
    points = [{**meant.inference.pinned, **point} for point in (least, middle, greatest)]
    for point in points:
        if not contract.accepts(shapes_at(contract, point)):
            raise OptionError(f"the model fails at {format_sizes(point)}: give other ranges")
    return Profile(points, free)


def shapes_at(contract: Contract, sizes: Mapping[str, int]) -> dict[str, list[int]]:
    """Return the shape of each input that declares a dynamic axis and has no default."""
    return {
        name: [sizes[dim.name] if isinstance(dim, Symbol) else int(str(dim)) for dim in kind]
        for name, kind in contract.inference.declared.items()
        if isinstance(kind, TensorShape) and kind.has_rank and not kind.is_static
        if name not in contract.terms.optional
    }


def _require_limits(free: Mapping[str, IntegerSet]) -> None:
    endless = {n: own for n, own in free.items() if own.high is None or own.high >= _NO_REAL_LIMIT}
    if endless:
        name, own = next(iter(endless.items()))
        step = f":{own.period}" if own.period > 1 else ""
        flag = quote(f"{name}={own.low}..{own.low + 15 * own.period}{step}")
        raise OptionError(
            f"no limit is known for {listed([*endless])}, and a profile needs one: "
            f"give a range for each, as in --dim {flag}"
        )


def _highest(free: Mapping[str, IntegerSet], least: _Point, limits: Sequence[Condition]) -> _Point:
    """Return the top of each dim, but let those that share a limit grow in step until it is met."""
    top = {name: own.high or 0 for name, own in free.items()}
    at_top = Substitution.of(top)
    broken = [
        limit
        for limit in limits
        if isinstance(limit, Compare) and limit.relation is Relation.GE
        if at_top.condition(limit) is False
    ]
    growing = {dim.name for limit in broken for dim in symbols_in(limit)}
    # Each round takes one more dim as far as the others let it go.
    point = {name: least[name] if name in growing else size for name, size in top.items()}
    for names in (growing, *({name} for name in sorted(growing))):
        point = _grown(point, {name: top[name] for name in names}, free, broken)
    return point


def _grown(
    start: _Point, goal: _Point, free: Mapping[str, IntegerSet], limits: Sequence[Condition]
) -> _Point:
    """Return the last point on the way from `start` to `goal` that keeps to `limits`."""
    steps = max([1, *(goal[name] - start[name] for name in goal)])

    def at(step: int) -> _Point:
        moved = {name: start[name] + (goal[name] - start[name]) * step // steps for name in goal}
        return start | {name: next(free[name].descending(n), n) for name, n in moved.items()}

    def fails(step: int) -> bool:
        return any(Substitution.of(at(step)).condition(limit) is False for limit in limits)

    return at(max(0, bisect_left(range(steps + 1), True, key=fails) - 1))


def _between(terms: Terms, near: _Point, lows: _Point, highs: _Point) -> _Point:
    """Return working sizes near some, with no dim below `lows` or above `highs`."""
    ends = (
        *(ge(terms.symbols[name], size) for name, size in lows.items()),
        *(le(terms.symbols[name], size) for name, size in highs.items()),
    )
    added = (Clause(end, "", "") for end in ends if end is not True)
    found = search.example(replace(terms, clauses=[*terms.clauses, *added]), {}, near)
    if found is None:
        raise OptionError(f"no working sizes were found near {format_sizes(near)}: pin more dims")
    return found
