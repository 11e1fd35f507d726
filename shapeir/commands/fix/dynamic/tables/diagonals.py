"""Tables that are a function of j - i: causal and banded masks, distances and relative biases."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeir.commands.fix.dynamic.tables.coincidences import (
    check_decay,
    divisor_of,
    may_be_from_size,
)
from shapeir.commands.fix.dynamic.tables.formulas import (
    Array,
    Formula,
    along,
    call,
    cast,
    clip,
    count,
    prefix,
    reshape,
    scalar,
)
from shapeir.commands.fix.dynamic.tables.learned import cut_text, is_noise
from shapeir.commands.fix.dynamic.tables.table import Fit, Table, TableError, ambiguous
from shapeir.dims import Dim, symbols_of

_MIN_HALVED = 8
_TINY = 1e-20
_AT_ONCE = -1e4
"""A rate of decay that gives 0 after one step."""


@dataclass(frozen=True)
class _Line:
    """The longest run of diagonals, from one corner on, that lie on a line."""

    length: int
    step: Array
    """What each column gains with each diagonal towards the corner."""


def fit_diagonals(table: Table) -> Fit | None:
    array = table.array
    if array.ndim != 3 or min(array.shape[:2]) < 2 or max(array.shape[:2]) < 3:
        return None
    if not table.having(array[1:, 1:], ()).is_close(table.numbers[:-1, :-1], 0):
        return None
    diagonals = np.concatenate([array[:0:-1, 0], array[0]])  # from the lower left corner on
    numbers = diagonals.astype(np.float64)
    left, right = _line(table, numbers), _line(table, numbers[::-1])
    low, high = sorted((left.length - 1, len(numbers) - right.length))
    shift = _shift(table, low, high)
    centre = len(array) - 1 + table.old(shift)
    goes_on = _goes_on(table, numbers, left, right, centre)
    is_circular = shift == 0 and np.array_equal(numbers[:centre], numbers[centre + 1 :])
    if is_circular and (not goes_on or left.step.any() or high - low > 2):
        raise ambiguous("wraps around at its end")
    if not goes_on:
        return _decay(table, numbers, shift, centre) or _cut(table, diagonals, shift, centre)
    for line in (left, right):
        if divisor_of(table, table.dims[1], line.step, None) != 1:
            raise ambiguous(f"has steps of {np.abs(line.step).max():g}")
    _check_middle(table, numbers[low : high + 1], max(centre - low, high - centre))

    index = _distances(table, shift + low - centre)
    nearest = clip(index, 0, high - low)
    if not left.step.any() and not right.step.any():
        formula = call("Gather", diagonals[low : high + 1], nearest, axis=0)
        kind = "a triangular mask" if high - low == 1 else "a banded matrix"
        return Fit(formula, (kind,))
    work = table.work_type
    gain = _gain(table, call("Sub", index, nearest), left.step, right.step)
    base = call("Gather", diagonals[low : high + 1].astype(work), nearest, axis=0)
    return Fit(cast(call("Add", base, gain), array.dtype, work), ("a matrix of distances",))


def _distances(table: Table, shift: Dim) -> Formula:
    """Return j - i - shift."""
    return call("Sub", count(table.dims[1]), along(count(table.dims[0], shift), 0, 2))


def _gain(table: Table, distances: Formula, left: Array, right: Array) -> Formula:
    """Return the size of each distance, times the steps of its side."""
    side = cast(call("Less", scalar(0), distances), np.dtype(np.int64), np.dtype(bool))
    steps = call("Gather", np.stack([-left, right]).astype(table.work_type), side, axis=0)
    return call("Mul", reshape(cast(distances, table.work_type), [0, 0, 1]), steps)


def _decay(table: Table, numbers: Array, shift: Dim, centre: int) -> Fit | None:
    """Fit diagonals that start at 1 and shrink by a factor, or are 0, on each side."""
    rates = []
    for side in (numbers[centre::-1], numbers[centre:]):
        distances = np.arange(len(side))[:, None]
        far = np.maximum((side > _TINY).sum(axis=0) - 1, 1)
        rate = np.maximum(np.log(side[far, np.arange(len(far))]) / far, _AT_ONCE)
        allowed = table.rounding * (1 + distances) * side + _TINY
        if len(side) < 3 or not (np.abs(np.exp(rate * distances) - side) <= allowed).all():
            return None
        rates.append(rate)
    if not table.is_float or (np.max(rates) <= _AT_ONCE):
        return None
    check_decay(np.extract(np.array(rates) > _AT_ONCE, rates), table.array.shape[1])
    formula = call("Exp", _gain(table, _distances(table, shift), *rates))
    return Fit(cast(formula, table.array.dtype, table.work_type), ("a decay with the distance",))


def _line(table: Table, numbers: Array) -> _Line:
    flat = _Line(_leading((numbers == numbers[0]).all(axis=1)), np.zeros(numbers.shape[1]))
    if len(numbers) < 3 or table.array.dtype == bool:
        return flat
    largest = np.maximum(np.abs(numbers[:-2]), np.abs(numbers[2:]))
    is_straight = np.abs(np.diff(numbers, 2, axis=0)) <= table.rounding * largest
    length = 2 + _leading(np.asarray((is_straight & np.isfinite(largest)).all(axis=1)))
    if length < 3 or length <= flat.length:
        return flat
    step = (numbers[0] - numbers[length - 1]) / (length - 1)
    found = numbers[0] - step * np.arange(length)[:, None]
    run = table.having(numbers[:length].astype(table.array.dtype), ())
    return _Line(length, step) if run.is_close(found, np.abs(run.numbers).max(axis=0)) else flat


def _leading(is_true: Array) -> int:
    return len(is_true) if is_true.all() else int(is_true.argmin())


def _shift(table: Table, low: int, high: int) -> Dim:
    """Return j - i on the main diagonal, which starts in the first corner or ends in the last."""
    rows, columns = table.dims[:2]
    past = columns - rows
    if past == 0:
        return 0
    first, last = len(table.array) - 1, table.array.shape[1] - 1
    found = [shift for shift, centre in ((0, first), (past, last)) if centre in (low, high)]
    is_cache = not symbols_of(past) & symbols_of(rows) and table.old(past) > 0
    if is_cache and (found != [0] or high - low > 1):
        return past
    if len(found) != 1 or abs(first - last) < 2:
        raise TableError("has a diagonal that may start in its first corner or end in its last")
    return found[0]


def _goes_on(table: Table, numbers: Array, left: _Line, right: _Line, centre: int) -> bool:
    """Return whether the diagonals are a few lines, of which the outer ones go on."""
    low, high = left.length - 1, len(numbers) - right.length
    if high - low == 1 and centre in (low, high) and not (left.step.any() or right.step.any()):
        return True  # a triangle, however small
    middle = numbers[low + 1 : high]
    if min(left.length, right.length) < 2:
        return False
    if (middle == middle[:1]).all():
        return True
    if not low <= centre <= high:
        return False
    halves = (numbers[low : centre + 1], numbers[centre : high + 1])
    if not all(len(half) < 3 or _line(table, half).length == len(half) for half in halves):
        return False
    # Buckets of distance start as clipped distances do. Their first run is short.
    ends = ((left, centre - low), (right, high - centre))
    is_plain = max(map(len, halves)) > 2 or not (middle % 1).any()
    return is_plain and all(2 * line.length > distance for line, distance in ends)


def _check_middle(table: Table, numbers: Array, reach: int) -> None:
    """Refuse a mask that holds the length, or whose band is half of it."""
    values, old = np.unique(numbers), table.array.shape[1]
    is_mask = len(values) <= 2
    if is_mask and old >= _MIN_HALVED and reach in (old // 2 + 1, (old + 1) // 2):
        raise ambiguous(f"has a band that ends at {reach}")
    # A clipped distance passes many integers, and those show nothing.
    values = values if is_mask else values[np.abs(values) < 1]
    is_size = may_be_from_size(table, values) if table.is_float else np.abs(values) == old
    if is_size.any():
        raise ambiguous(f"holds {values[is_size][0]:g}")


def _cut(table: Table, diagonals: Array, shift: Dim, centre: int) -> Fit:
    """Return the stored diagonals, for sizes up to the old ones."""
    (rows, columns), old = table.dims[:2], len(table.array)
    numbers = diagonals.astype(np.float64)
    distinct = numbers[np.r_[True, (numbers[1:] != numbers[:-1]).any(axis=1)]]
    is_discrete = not table.is_float or len(np.unique(numbers)) <= 2
    if not is_discrete and not is_noise(distinct, table.rounding):
        raise TableError("is a function of the distance, which may also depend on the size")

    starts = call("Add", prefix(np.arange(old), 0, rows, 1), scalar(shift - centre))
    index = call("Sub", prefix(np.arange(table.old(columns)), 0, columns, 1), along(starts, 0, 2))
    return Fit(call("Gather", diagonals, index, axis=0), (cut_text(table, rows, columns),))
