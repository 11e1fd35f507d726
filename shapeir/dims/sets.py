"""Sets of integers that repeat with a period, up to a few exceptions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, islice, pairwise
from math import gcd, lcm

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class IntegerSet:
    """The integers from `low` to `high` whose remainder by `period` is among `residues`.

    That verdict is reversed for the `exceptions`. Both ends are members, unless the set is empty.
    """

    low: int
    high: int | None = None
    period: int = 1
    residues: frozenset[int] = frozenset({0})
    exceptions: frozenset[int] = frozenset()

    @classmethod
    def stepping(cls, low: int, high: int | None, step: int = 1) -> IntegerSet:
        """Return `low`, `low + step` and so on, up to `high`."""
        return cls(low, None, step, frozenset({low % step})).between(low, high)

    @classmethod
    def from_sample(cls, points: Points, members: Mask, period: int, endless: bool) -> IntegerSet:
        """Return the set that `members` marks among consecutive `points`.

        If it is `endless`, the last `period` points repeat for ever.
        """
        if not members.any():
            return EMPTY
        found = points[members]
        endless = endless and bool(members[-period:].any())
        span = slice(int(found[0] - points[0]), None if endless else int(found[-1] - points[0]) + 1)
        high = None if endless else int(found[-1])
        periods = [period] if endless else [max(1, int(np.gcd.reduce(found - found[0]))), period]
        options = []
        for period in periods:
            tail = slice(-period, None) if endless else slice(max(0, span.stop - period), span.stop)
            pattern = np.zeros(period, bool)
            pattern[points[tail] % period] = members[tail]
            pattern = _shortest(pattern)
            odd = points[span][pattern[points[span] % len(pattern)] != members[span]]
            residues = frozenset(np.flatnonzero(pattern).tolist())
            options.append(
                cls(int(found[0]), high, len(pattern), residues, frozenset(odd.tolist()))
            )
        return min(options, key=lambda option: len(option.exceptions) + len(option.residues))

    def __contains__(self, value: int) -> bool:
        if value < self.low or (self.high is not None and value > self.high):
            return False
        return (value % self.period in self.residues) != (value in self.exceptions)

    def __iter__(self) -> Iterator[int]:
        return self.ascending(self.low)

    @property
    def is_empty(self) -> bool:
        return self.high is not None and self.high < self.low

    @property
    def only(self) -> int | None:
        """The member of a set that has just one."""
        return self.low if self.low == self.high else None

    @property
    def regular_from(self) -> int:
        """The point from which there are no exceptions."""
        return max(self.exceptions, default=self.low - 1) + 1

    @cached_property
    def stride(self) -> int:
        """The greatest number that divides every gap between members."""
        if self.period == 1:
            return 1
        offsets = (
            value - self.low for value in (*self.residues, *self.exceptions) if value in self
        )
        return gcd(self.period, *offsets, *(residue - self.low for residue in self.residues))

    @cached_property
    def stretch(self) -> tuple[int, int] | None:
        """The first and last remainder of the members, if they keep to half of each period.

        The stretch may wrap around: 31..32, 63..64, ... has the remainders 31 to 0.
        """
        if self.period == 1 or not self.residues:
            return None
        extra = (value % self.period for value in self.exceptions if value in self)
        found = sorted(self.residues.union(extra))
        last, first = max(pairwise([*found, found[0] + self.period]), key=lambda p: p[1] - p[0])
        return (first % self.period, last) if 2 * (first - last) > self.period else None

    def difference(self, other: IntegerSet, most: int) -> IntegerSet | None:
        """Return the members that `other` lacks, or None if that takes over `most` trials."""
        period = lcm(self.period, other.period)
        stop = max(self.regular_from, other.regular_from, (other.high or 0) + 1) + period
        endless = self.high is None or self.high >= stop
        stop = stop if self.high is None else min(stop, self.high + 1)
        if stop - self.low > most or stop >> 62:
            return None
        points = np.arange(self.low, stop, dtype=np.int64)
        within = (points >= other.low) & (points <= (stop if other.high is None else other.high))
        members = self.mask(points) & ~(within & other.mask(points))
        return self.from_sample(points, members, period, endless).between(self.low, self.high)

    def ascending(self, start: int) -> Iterator[int]:
        """Yield the members from `start` upwards."""
        start = max(start, self.low)
        start += (self.low - start) % self.stride
        if self.high is None:
            return filter(self.__contains__, count(start, self.stride))
        return filter(self.__contains__, range(start, self.high + 1, self.stride))

    def descending(self, start: int) -> Iterator[int]:
        """Yield the members from `start` downwards."""
        start = start if self.high is None else min(start, self.high)
        start -= (start - self.low) % self.stride
        return filter(self.__contains__, range(start, self.low - 1, -self.stride))

    def nearest(self, value: int) -> list[int]:
        """Return the members next below and next above `value`, where there are any."""
        return [*chain(islice(self.descending(value - 1), 1), islice(self.ascending(value + 1), 1))]

    def between(self, low: int, high: int | None) -> IntegerSet:
        """Return the members from `low` to `high`."""
        first = next(self.ascending(low), None)
        last = self.high if high is None else next(self.descending(high), None)
        if first is None or (high is not None and (last is None or last < first)):
            return EMPTY
        if (first, last) == (self.low, self.high):
            return self
        if first == last:
            return IntegerSet(first, first)
        kept = (n for n in self.exceptions if first <= n and (last is None or n <= last))
        return replace(self, low=first, high=last, exceptions=frozenset(kept))

    def without(self, value: int) -> IntegerSet:
        """Return the members other than `value`."""
        if value not in self:
            return self
        if value == self.low:
            return self.between(value + 1, None)
        if value == self.high:
            return self.between(self.low, value - 1)
        return replace(self, exceptions=self.exceptions ^ {value})

    def mask(self, points: Points) -> Mask:
        """Return which of `points`, all between the two ends, are members."""
        if self.period == 1 and not self.exceptions:
            return np.ones(len(points), bool)
        regular = np.isin(points % self.period, [*self.residues])
        return np.logical_xor(regular, np.isin(points, [*self.exceptions]))


EMPTY = IntegerSet(1, 0)


def _shortest(pattern: Mask) -> Mask:
    """Return the shortest pattern that `pattern` is a repetition of."""
    data = pattern.tobytes()
    return pattern[: (data + data).find(data, 1)]
