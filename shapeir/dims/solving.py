"""Exact answers about one symbol, by trying a prefix and one period of its values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd, lcm
from typing import Any

import numpy as np

from shapeir.dims.conditions import Compare, Condition, Junction, Relation, comparisons
from shapeir.dims.expr import Apply, Dim, Expr, Function, Symbol
from shapeir.dims.memoization import remembered
from shapeir.dims.sets import EMPTY, IntegerSet, Mask, Points
from shapeir.dims.substitution import Substitution
from shapeir.dims.symbols import symbol

MAX_POINTS = 1 << 18
"""The most values of a symbol that one question may try."""

_LARGEST = 1 << 40  # keeps the arithmetic inside int64


@remembered
def solve(condition: Condition, unknown: Symbol, within: IntegerSet) -> IntegerSet | None:
    """Return the members of `within` at which a condition on one symbol holds.

    That is `within` itself if it holds at all of them, and None if it cannot be worked out.
    """
    if isinstance(condition, bool):
        return within if condition else EMPTY
    if isinstance(condition, Compare) and (simple := _solve_linear(condition, unknown, within)):
        return simple
    trend = _trend(condition, unknown)
    if trend is None and within.high is None:
        return None
    period = lcm(trend.period if trend else 1, within.period)
    stop = max(trend.start, within.regular_from) + period if trend else _LARGEST
    endless = within.high is None or within.high >= stop
    points = _points(within.low, stop if within.high is None else min(stop, within.high + 1))
    if points is None:
        return None
    possible = within.mask(points)
    members = possible & holds_at(condition, {unknown: points})
    if np.array_equal(members, possible):
        return within
    return IntegerSet.from_sample(points, members, period, endless).between(within.low, within.high)


def _solve_linear(condition: Compare, unknown: Symbol, within: IntegerSet) -> IntegerSet | None:
    (monomial, factor), *others = condition.difference.terms
    if others or monomial != (unknown,):
        return None
    root = -condition.difference.constant * factor  # comparisons are reduced, so factor is 1 or -1
    if condition.relation is Relation.NE:
        return within.without(root)
    if condition.relation is Relation.EQ:
        return within.between(root, root)
    return within.between(root, None) if factor > 0 else within.between(within.low, root)


@remembered
def fit_staircase(expr: Expr, unknown: Symbol, within: IntegerSet) -> Dim | None:
    """Return `rise*((unknown + shift)//run) + base` if that equals `expr` all over `within`."""
    trend = _Trends().of(expr)
    if trend is None or within.period > 1 or within.exceptions:
        return None
    points = _points(within.low, max(trend.start, within.low) + 2 * trend.period + 1)
    if points is None:
        return None
    values = _Vectors({unknown: points}).of(expr)
    steps = np.flatnonzero(np.diff(values))
    if len(steps) < 2:
        return None if len(steps) else int(values[0])
    run, rise = int(steps[1] - steps[0]), int(values[steps[0] + 1] - values[0])
    shift = -int(points[steps[0] + 1]) % run
    base = int(values[0]) - rise * ((within.low + shift) // run)
    if max(abs(rise), abs(base)) >= _LARGEST:
        return None
    fits = np.array_equal(values, rise * ((points + shift) // run) + base)
    keeps_pace = rise * trend.period == trend.rise * run and trend.period % run == 0
    return rise * ((unknown + shift) // run) + base if fits and keeps_pace else None


def _points(start: int, stop: int) -> Points | None:
    small = stop - start <= MAX_POINTS and max(-start, stop) < _LARGEST
    return np.arange(start, stop, dtype=np.int64) if small else None


def holds_at(condition: Condition, points: Mapping[Symbol, Points]) -> Mask:
    """Return where `condition` holds, given an array of values for each of its symbols."""
    return np.asarray(_Vectors(points).holds(condition))


_VECTOR: dict[Function, Callable[..., Any]] = {
    Function.FLOORDIV: lambda a, b: np.where(b == 0, 0, a // np.where(b == 0, 1, b)),
    Function.MIN: np.minimum,
    Function.MAX: np.maximum,
    Function.BROADCAST: lambda a, b: np.where(a == 1, b, np.where(b == 1, a, np.maximum(a, b))),
    Function.IF_ZERO: lambda test, a, b: np.where(test == 0, a, b),
    Function.IF_NONNEGATIVE: lambda test, a, b: np.where(test >= 0, a, b),
}
_RELATION = {Relation.EQ: np.equal, Relation.NE: np.not_equal, Relation.GE: np.greater_equal}


class _Vectors:
    """Evaluates formulas at many points at once."""

    def __init__(self, points: Mapping[Symbol, Points]) -> None:
        self.values: dict[Expr, Any] = dict(points.items())

    def holds(self, condition: Condition) -> Any:
        if isinstance(condition, Junction):
            join = np.logical_and if condition.needs_all else np.logical_or
            return reduce(join, map(self.holds, condition.parts))
        if isinstance(condition, Compare):
            return _RELATION[condition.relation](self.of(condition.difference), 0)
        return condition

    def of(self, dim: Dim) -> Any:
        if isinstance(dim, int):
            return dim if abs(dim) < _LARGEST else np.array(dim, object)
        if dim not in self.values:
            self.values[dim] = self._compute(dim)
        return self.values[dim]

    def _compute(self, expr: Expr) -> Any:
        if isinstance(expr, Apply):
            a, b = expr.arguments[-2:]
            if expr.function is Function.FLOORDIV and isinstance(b, int):
                return self.of(a) // self.of(b)
            return _VECTOR[expr.function](*map(self.of, expr.arguments))
        result = self.of(expr.constant)
        for monomial, coefficient in expr.terms:
            result = result + reduce(_times, map(self.of, monomial), self.of(coefficient))
        return result


def _times(a: Any, b: Any) -> Any:
    """Multiply, in Python's integers where int64 might overflow."""
    reach = _magnitude(a) * _magnitude(b)
    return a * b if reach < _LARGEST << 12 else np.asarray(a, object) * np.asarray(b, object)


def _magnitude(values: Any) -> int:
    return abs(values) if isinstance(values, int) else int(max(values.max(), -values.min()))


@dataclass(frozen=True)
class _Trend:
    """From `start` on, a formula gains `rise` over each `period`.

    It also stays within `slack` of the line with that slope that is `base` at 0.
    """

    rise: int = 0
    period: int = 1
    slack: int = 0
    start: int = 0
    base: int = 0

    def settled(self) -> _Trend:
        """Return the trend of the formula's sign, which a slope fixes in the end."""
        if self.rise == 0:
            return _Trend(0, self.period, 1, self.start)
        behind = self.slack + 1 + (-self.base if self.rise > 0 else self.base)
        return _Trend(0, 1, 1, max(self.start, behind * self.period // abs(self.rise) + 1))


def _weighted(parts: Iterable[tuple[_Trend, int]]) -> _Trend:
    trends = list(parts)
    period = lcm(*(trend.period for trend, _ in trends))
    return _Trend(
        sum(weight * trend.rise * (period // trend.period) for trend, weight in trends),
        period,
        sum(abs(weight) * trend.slack for trend, weight in trends),
        max(trend.start for trend, _ in trends),
        sum(weight * trend.base for trend, weight in trends),
    )


def _trend(condition: Condition, unknown: Symbol) -> _Trend | None:
    """Return from where, and with which period, the truth of `condition` repeats."""
    trends = _Trends()
    found = [trends.of(test.difference) for test in comparisons(condition)]
    settled = _weighted((trend.settled(), 0) for trend in found if trend) if all(found) else None
    if settled and settled.start < MAX_POINTS // 2:
        return settled
    for start in (1 << 6, 1 << 10, 1 << 14, MAX_POINTS // 2):  # bounds may decide it sooner
        far = Substitution.of({unknown: symbol(unknown.name, start)})
        if isinstance(far.condition(condition), bool):
            return _Trend(start=start)
    return settled


class _Trends:
    def __init__(self) -> None:
        self.known: dict[Expr, _Trend | None] = {}

    def of(self, dim: Dim) -> _Trend | None:
        if isinstance(dim, int):
            return _Trend(base=dim)
        if isinstance(dim, Symbol):
            return _Trend(rise=1)
        if dim not in self.known:
            self.known[dim] = self._function(dim) if isinstance(dim, Apply) else self._sum(dim)
        return self.known[dim]

    def _sum(self, expr: Expr) -> _Trend | None:
        parts = [(_Trend(base=1), expr.constant)]
        for monomial, coefficient in expr.terms:
            if len(monomial) > 1 or not (trend := self.of(monomial[0])):
                return None
            parts.append((trend, coefficient))
        return _weighted(parts)

    def _function(self, atom: Apply) -> _Trend | None:
        trends = [trend for trend in map(self.of, atom.arguments) if trend]
        if len(trends) < len(atom.arguments):
            return None
        a, b = trends[-2:]
        if atom.function is Function.FLOORDIV:
            divisor = atom.arguments[1]
            if not isinstance(divisor, int):
                return None
            common = gcd(a.rise, divisor)
            period = a.period * divisor // common
            slack = a.slack // divisor + 2
            return _Trend(a.rise // common, period, slack, a.start, a.base // divisor)
        gap = _weighted([(a, 1), (b, -1)])
        test = trends[0] if atom.function >= Function.IF_ZERO else gap
        if atom.function is Function.BROADCAST and min(a.rise, b.rise) <= 0:
            return None
        if test.rise:
            takes_first = atom.function is not Function.IF_ZERO and (
                (test.rise > 0) != (atom.function is Function.MIN)
            )
            start = max(test.settled().start, a.settled().start, b.settled().start)
            return replace(a if takes_first else b, start=start)
        if gap.rise:
            return None
        if atom.function in (Function.MIN, Function.MAX) and gap.slack == 0:
            takes_first = (gap.base > 0) == (atom.function is Function.MAX)
            return replace(a if takes_first else b, start=gap.start)
        both = _weighted([(a, 1), (b, 0), (test, 0), (a.settled(), 0), (b.settled(), 0)])
        return replace(both, slack=max(a.slack, b.slack + abs(gap.base)))
