"""How far an output is from its reference, in figures that add up over runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from math import inf, isfinite, nan, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.masks import MASK_FILL

_BLOCK = 1 << 16
"""So many elements are widened to float64 at a time."""

_SCORES = re.compile("logit|score|prob|pred|class", re.IGNORECASE)
_FEATURES = re.compile("embed|hidden|pool|feat|state|box", re.IGNORECASE)


@dataclass(frozen=True)
class _Sums:
    """Sums over the compared elements, of the reference's values unless the name says otherwise."""

    count: int = 0
    values: float = 0.0
    squares: float = 0.0
    own_squares: float = 0.0
    products: float = 0.0
    errors: float = 0.0
    squared_errors: float = 0.0
    unequal: int = 0
    choices: int = 0
    same_choices: int = 0

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Figures:
    """The errors of one output. Padding does not count."""

    largest_error: float = 0.0  # inf if NaN or inf stands beside something else
    place: tuple[int, ...] | None = None  # of the largest error, if there is any
    sizes: Mapping[str, int] = field(default_factory=dict)  # of the run that had it
    sums: _Sums = field(default=_Sums(), repr=False)

    @property
    def mean_error(self) -> float:
        if self.largest_error == inf:
            return inf
        return self.sums.errors / max(self.sums.count, 1)

    @property
    def cosine(self) -> float:
        """The cosine similarity. Zeros are like zeros, and unlike all else."""
        lengths = sqrt(self.sums.squares) * sqrt(self.sums.own_squares)
        if self.largest_error == inf or (self.sums.unequal and not isfinite(lengths)):
            return nan
        if not self.sums.unequal or not lengths:
            return float(not self.sums.unequal)
        return max(-1.0, min(1.0, self.sums.products / lengths))

    @property
    def top_choice(self) -> float | None:
        """The share of rows whose highest score is at the same place. None if not scores."""
        return self.sums.same_choices / self.sums.choices if self.sums.choices else None

    def __add__(self, other: Figures) -> Figures:
        worst = other if other.largest_error > self.largest_error else self
        return replace(worst, sums=self.sums + other.sums)


def measure(
    name: str,
    actual: NDArray[Any],
    expected: NDArray[Any],
    kept: NDArray[np.bool_],
    sizes: Mapping[str, int],
) -> Figures:
    """Return the figures of two arrays of one shape, where `kept` broadcasts to True."""
    figures = Figures(sums=_choices(name, actual, expected, kept))
    with np.errstate(all="ignore"):
        for start, own, other, counts in _blocks(actual, expected, kept):
            ours, theirs, errors = own.astype(float), other.astype(float), _distances(own, other)
            are_alike = (own == other) | (np.isnan(ours) & np.isnan(theirs))
            errors = np.where(are_alike | ~counts, 0, np.where(np.isnan(errors), inf, errors))
            at = int(errors.argmax())
            place = tuple(map(int, np.unravel_index(start + at, actual.shape)))
            is_fill = are_alike & (theirs <= MASK_FILL)
            counts = counts & np.isfinite(ours) & np.isfinite(theirs) & ~is_fill
            sums = _sums(ours[counts], theirs[counts], errors[counts])
            figures += Figures(float(errors[at]), place, sizes, sums)
    return figures


def _blocks(
    actual: NDArray[Any], expected: NDArray[Any], kept: NDArray[np.bool_]
) -> Iterator[tuple[int, NDArray[Any], NDArray[Any], NDArray[np.bool_]]]:
    ours, theirs = actual.ravel(), expected.ravel()
    counts = np.broadcast_to(kept, actual.shape).ravel()
    for start in range(0, ours.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        yield start, ours[block], theirs[block], counts[block]


def _distances(ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[np.float64]:
    """Integers are subtracted first, as float64 does not tell large ones apart."""
    if {ours.dtype.kind, theirs.dtype.kind} <= {*"iu"}:
        first, second = ours.astype(np.uint64), theirs.astype(np.uint64)
        return np.where(ours > theirs, first - second, second - first).astype(float)
    return np.asarray(abs(np.subtract(ours, theirs, dtype=float)))


def _sums(ours: NDArray[Any], theirs: NDArray[Any], errors: NDArray[Any]) -> _Sums:
    return _Sums(
        count=ours.size,
        values=float(theirs.sum()),
        squares=float(theirs @ theirs),
        own_squares=float(ours @ ours),
        products=float(ours @ theirs),
        errors=float(errors.sum()),
        squared_errors=float(errors @ errors),
        unequal=int(np.count_nonzero(errors)),
    )


def _choices(
    name: str, actual: NDArray[Any], expected: NDArray[Any], kept: NDArray[np.bool_]
) -> _Sums:
    axis = _class_axis(name, expected)
    if axis is None:
        return _Sums()
    ours, theirs = (np.where(kept, a, -inf) if not kept.all() else a for a in (actual, expected))
    chosen = np.take_along_axis(theirs, ours.argmax(axis, keepdims=True), axis)
    are_same = chosen == theirs.max(axis, keepdims=True)  # any of equal scores is right
    are_same &= ~np.isnan(ours).any(axis, keepdims=True)
    are_same |= (np.isnan(ours) & np.isnan(theirs)).any(axis, keepdims=True)
    rows = np.broadcast_to(kept, expected.shape).any(axis, keepdims=True)
    return _Sums(choices=int(rows.sum()), same_choices=int((are_same & rows).sum()))


def _class_axis(name: str, expected: NDArray[Any]) -> int | None:
    """Return the axis to choose along, if an output looks like scores."""
    axis = 1 if expected.ndim == 4 else -1  # one class for each pixel
    if expected.dtype.kind != "f" or expected.ndim < 2 or not expected.size:
        return None
    if expected.shape[axis] < 2 or _FEATURES.search(name):
        return None
    if _SCORES.search(name) or expected.ndim == 2:
        return axis
    are_shares = expected.min() >= 0 and np.allclose(expected.sum(axis, float), 1, atol=0.01)
    return axis if are_shares else None
