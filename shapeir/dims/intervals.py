"""Arithmetic on closed intervals of integers. Only an infinite end is a float."""

from math import inf
from typing import TypeAlias

Interval: TypeAlias = tuple[float, float]


def product(a: Interval, b: Interval) -> Interval:
    if a[0] > 0 and b[0] > 0:
        return a[0] * b[0], a[1] * b[1]
    if (factor := a[0]) == a[1] and factor:
        return (factor * b[0], factor * b[1]) if factor > 0 else (factor * b[1], factor * b[0])
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def quotient(a: Interval, b: Interval) -> Interval:
    """Bound `a // b`, which is 0 where `b` is 0."""
    if b[0] >= 1:
        return _floor(a[0], b[1] if a[0] >= 0 else b[0]), _floor(a[1], b[0] if a[1] >= 0 else b[1])
    reach = max(abs(a[0]), abs(a[1]))
    return (0 if a[0] >= 0 and b[0] >= 0 else -reach), reach


def _floor(a: float, b: float) -> float:
    if abs(a) == inf:
        return a
    return -(a < 0) if b == inf else a // b


def minimum(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def maximum(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def broadcast(a: Interval, b: Interval) -> Interval:
    return maximum(a, b) if a[0] >= 1 and b[0] >= 1 else hull(a, b)
