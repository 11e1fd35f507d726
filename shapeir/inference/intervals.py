"""The values that the elements of a tensor may have, and arithmetic on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from math import inf, isinf, isnan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

IS_EXACT = ContextVar("IS_EXACT", default=False)
"""While it is set, intervals get no room for errors, so that numbers give a number."""


class Interval(NamedTuple):
    """Bounds on the finite elements of a tensor, and which other elements it may have.

    An infinite `low` or `high` only says that no bound is known. Such elements are still taken to
    be finite, and too small to overflow. A real infinity is `minus_inf` or `plus_inf`. If `low` is
    above `high`, no element is finite.

    The operators follow IEEE 754, but leave the rounding to a dtype to the analysis.
    """

    low: float = -inf
    high: float = inf
    nan: bool = False
    minus_inf: bool = False
    plus_inf: bool = False

    @classmethod
    def of(cls, *numbers: float) -> Interval:
        """Return the least interval that holds the numbers, which may be inf or NaN."""
        finite = [number for number in numbers if -inf < number < inf]
        low, high = min(finite, default=inf), max(finite, default=-inf)
        return cls(low, high, any(map(isnan, numbers)), -inf in numbers, inf in numbers)

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> Interval:
        """Return the least interval that holds the elements of an array of real numbers."""
        if not array.size:
            return NOTHING
        if array.dtype.kind in "iub":
            return cls(int(array.min()), int(array.max()))
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float32)
        low, high = float(array.min()), float(array.max())
        if -inf < low <= high < inf:
            return cls(low, high)
        is_finite = np.isfinite(array)
        low = float(array.min(where=is_finite, initial=inf))
        high = float(array.max(where=is_finite, initial=-inf))
        return cls(low, high, *(bool(test(array).any()) for test in _NOT_FINITE))

    @property
    def has_finite(self) -> bool:
        return self.low <= self.high

    @property
    def may_be_inf(self) -> bool:
        return self.minus_inf or self.plus_inf

    @property
    def is_finite(self) -> bool:
        """Whether no element is inf or NaN."""
        return not (self.nan or self.minus_inf or self.plus_inf)

    @property
    def is_bounded(self) -> bool:
        """Whether both bounds on the finite elements are known."""
        return self.low > -inf and self.high < inf

    @property
    def least(self) -> float:
        """A lower bound on all elements but NaN, infinite ones included."""
        return -inf if self.minus_inf else self.low

    @property
    def most(self) -> float:
        """An upper bound on all elements but NaN, infinite ones included."""
        return inf if self.plus_inf else self.high

    @property
    def magnitude(self) -> float:
        """A bound on the absolute value of the finite elements."""
        return max(0, -self.low, self.high)

    @property
    def number(self) -> float | None:
        """The one finite value that all elements have, if there is one."""
        return self.low if self.low == self.high and self.is_finite else None

    @property
    def finite(self) -> Interval:
        """This interval without inf and NaN."""
        return Interval(self.low, self.high)

    def __contains__(self, number: Any) -> bool:
        if isnan(number):
            return self.nan
        if isinf(number):
            return self.plus_inf if number > 0 else self.minus_inf
        return bool(self.low <= number <= self.high)

    def __str__(self) -> str:
        ends = [
            "" if isinf(end) else f"{end:.6g}" if isinstance(end, float) else str(end)
            for end in (self.low, self.high)
        ]
        parts = [ends[0] if self.low == self.high else "..".join(ends)] if self.has_finite else []
        parts += [name for name, flag in zip(("NaN", "-inf", "inf"), self[2:]) if flag]
        return " or ".join(["any number" if part == ".." else part for part in parts]) or "nothing"

    def __or__(self, other: Interval) -> Interval:
        return Interval(
            min(self.low, other.low),
            max(self.high, other.high),
            self.nan or other.nan,
            self.minus_inf or other.minus_inf,
            self.plus_inf or other.plus_inf,
        )

    def within(self, low: float = -inf, high: float = inf) -> Interval:
        """Return this interval without the finite elements outside `low` to `high`."""
        low, high = max(self.low, low), min(self.high, high)
        return Interval(low, high, *self[2:]) if low <= high else Interval(inf, -inf, *self[2:])

    def or_nan(self, is_possible: bool = True) -> Interval:
        return self._replace(nan=True) if is_possible and not self.nan else self

    def widened(self, relative: float, absolute: float = 0) -> Interval:
        """Return this interval with room for an error. A `relative` one keeps each sign."""
        if not self.has_finite or IS_EXACT.get():
            return self
        low, high = self.low, self.high
        low -= absolute + (abs(low) * min(relative, 1 if low > 0 else inf) if low > -inf else 0)
        high += absolute + (abs(high) * min(relative, 1 if high < 0 else inf) if high < inf else 0)
        return _reached(low, high, self.is_bounded)._or_flags(*self[2:])

    def through(self, function: Callable[[Any], Any], *turns: float) -> Interval:
        """Return the image under a numpy function that is monotonic between its `turns`.

        At an end with no bound, the function must give its limit.
        """
        points = [self.low, self.high] if self.has_finite else []
        points += [turn for turn in turns if self.low < turn < self.high]
        infinite = [-inf] * self.minus_inf + [inf] * self.plus_inf
        with np.errstate(all="ignore"):
            images = function(np.array([*points, *infinite], np.float64)).tolist()
        found = Interval.of(*(y for x, y in zip(points, images) if not (isinf(x) and isinf(y))))
        found |= Interval.of(*images[len(points) :])
        reached = [y for y in images[: len(points)] if not isnan(y)]
        if reached and (min(reached) < max(reached) or not isinf(reached[0])):
            found |= Interval(min(reached), max(reached))
        return found.or_nan(self.nan)

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low, self.nan, self.plus_inf, self.minus_inf)

    def __abs__(self) -> Interval:
        if not self.has_finite:
            return Interval(inf, -inf, self.nan, False, self.may_be_inf)
        low = max(0, self.low, -self.high)
        return Interval(low, self.magnitude, self.nan, False, self.may_be_inf)

    def __add__(self, other: Interval | float) -> Interval:  # type: ignore[override]
        a, b = self, _interval(other)
        found = NOTHING
        if a.has_finite and b.has_finite:
            found = _reached(a.low + b.low, a.high + b.high, a.is_bounded and b.is_bounded)
        return found._or_flags(
            a.nan or b.nan or (a.plus_inf and b.minus_inf) or (a.minus_inf and b.plus_inf),
            (a.minus_inf and b.least < inf) or (b.minus_inf and a.least < inf),
            (a.plus_inf and b.most > -inf) or (b.plus_inf and a.most > -inf),
        )

    def __sub__(self, other: Interval | float) -> Interval:
        return self + -other

    def __mul__(self, other: Interval | float) -> Interval:  # type: ignore[override]
        a, b = self, _interval(other)
        found = NOTHING
        if a.has_finite and b.has_finite:
            corners = [x * y if x and y else 0 for x in a[:2] for y in b[:2]]
            found = _reached(min(corners), max(corners), a.is_bounded and b.is_bounded)
        for x, y in ((a, b), (b, a)):
            if not x.is_finite:
                found = found._or_flags(
                    x.nan or (x.may_be_inf and 0 in y),
                    (x.plus_inf and y.least < 0) or (x.minus_inf and y.most > 0),
                    (x.plus_inf and y.most > 0) or (x.minus_inf and y.least < 0),
                )
        return found

    def __truediv__(self, other: Interval | float) -> Interval:
        a, b = self, _interval(other)
        found = Interval(0, 0) if a.has_finite and b.may_be_inf else NOTHING
        for top, bottom in ((a, b), (-a, -b)):
            if bottom.high > 0:
                found |= _over_positive(top, max(bottom.low, 0), bottom.high)
        # The sign of a zero is not followed, so either infinity may come of it.
        by_zero = 0 in b and (a.least < 0 or a.most > 0)
        is_undefined = (0 in a and 0 in b) or (a.may_be_inf and b.may_be_inf)
        return found._or_flags(a.nan or b.nan or is_undefined, by_zero, by_zero)

    def squared(self) -> Interval:
        size = abs(self)
        return (size * size)._replace(nan=self.nan)

    def maximum(self, other: Interval | float) -> Interval:
        """Return the larger of two. Runtimes differ on NaN, so either operand may come of it."""
        a, b = self, _interval(other)
        floor_a, floor_b = (-inf if x.nan else x.least for x in (a, b))
        both = a.within(floor_b).finite | b.within(floor_a).finite
        minus_inf = (a.minus_inf and (b.minus_inf or b.nan)) or (b.minus_inf and a.nan)
        return both._or_flags(a.nan or b.nan, minus_inf, a.plus_inf or b.plus_inf)

    def minimum(self, other: Interval | float) -> Interval:
        return -(-self).maximum(-other)

    def _or_flags(self, nan: bool, minus_inf: bool, plus_inf: bool) -> Interval:
        if not (nan or minus_inf or plus_inf):
            return self
        return self | Interval(inf, -inf, nan, minus_inf, plus_inf)


UNBOUNDED = Interval()
NOTHING = Interval(inf, -inf)
ANYTHING = Interval(-inf, inf, nan=True, minus_inf=True, plus_inf=True)
_NOT_FINITE = (np.isnan, np.isneginf, np.isposinf)


def hull(intervals: Iterable[Interval | None]) -> Interval:
    """Return the least interval that holds all that are given."""
    found = NOTHING
    for interval in filter(None, intervals):
        found |= interval
    return found


def _interval(operand: Interval | float) -> Interval:
    return operand if isinstance(operand, Interval) else Interval.of(operand)


def _reached(low: float, high: float, from_bounded: bool) -> Interval:
    """Return computed bounds. An infinite one `from_bounded` operands is an overflow of float64."""
    if -inf < low and high < inf:
        return Interval(low, high)
    minus_inf = high == -inf or (from_bounded and low == -inf)
    plus_inf = low == inf or (from_bounded and high == inf)
    if high == -inf or low == inf:
        low, high = inf, -inf
    return Interval(low, high, False, minus_inf, plus_inf)


def _over_positive(a: Interval, least: float, most: float) -> Interval:
    """Return `a` over a divisor from `least` to `most` that is above 0."""
    if not a.has_finite:
        return a
    low = a.low / most if a.low >= 0 else a.low / least if least else -inf
    high = a.high / most if a.high <= 0 else a.high / least if least else inf
    return _reached(low, high, a.is_bounded)._or_flags(*a[2:])
