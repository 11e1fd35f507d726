"""Tables that are affine in the indices: position ids, grids, flat indices and differences."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from shapeir.commands.fix.dynamic.tables.coincidences import (
    Start,
    check_decay,
    divisor_of,
    explain_start,
    is_near,
    rival_sizes,
    starts_from_sizes,
    too_short,
)
from shapeir.commands.fix.dynamic.tables.formulas import (
    Array,
    Formula,
    along,
    call,
    cast,
    count,
    scalar,
)
from shapeir.commands.fix.dynamic.tables.table import Fit, Table, ambiguous
from shapeir.dims import Dim, product


def fit_ramp(table: Table) -> Fit | None:
    if (line := _line(table)) is None:
        return None
    first, steps = line
    if len(steps) == 1:
        formula = _along_one_axis(table, first, steps[0])
    else:
        formula = _along_several_axes(table, first, steps)
    return Fit(cast(formula, table.array.dtype, table.work_type), ("a ramp",))


def fit_curve(table: Table) -> Fit | None:
    """Fit 1 / (i + 1), which divides a running sum, and the decay `rate ** i`."""
    if len(table.dims) != 2 or len(table.array) < 4 or not table.is_float:
        return None
    if not table.is_finite or (table.numbers <= 0).any():
        return None
    length, work = table.dims[0], table.work_type
    indices = np.arange(len(table.array))[:, None]
    if table.is_close(1 / (indices + 1), table.numbers):
        formula = call("Reciprocal", positions(table, 0, explain_start(table, length, 1)))
        return Fit(cast(formula, table.array.dtype, work), ("the reciprocal of a ramp",))
    rates = np.log(table.numbers[-1] / table.numbers[0]) / indices[-1]
    if (table.numbers[0] == 1).all():
        start = explain_start(table, length, 0)
    elif (table.numbers[-1] == 1).all():
        start = Start(-length, 1)
    else:
        return None
    exponents = rates * (indices + start.at(table))
    if not table.is_close(np.exp(exponents), table.numbers * (1 + np.abs(exponents))):
        return None
    check_decay(rates, len(indices))
    formula = call("Exp", call("Mul", positions(table, 0, start), rates.astype(work)))
    return Fit(cast(formula, table.array.dtype, work), ("a decay",))


def positions(table: Table, axis: int, start: Start) -> Formula:
    """Return the positions along an axis, in the type in which the table is computed."""
    length, work = table.dims[axis], table.work_type
    if start.weight == 1 and start.rest % 1 == 0:
        found = cast(count(length, start.size + int(start.rest)), work)
    else:
        found = _plus(table, cast(count(length), work), np.array(start.rest))
        if start.size != 0:
            shift = _times(table, cast(scalar(start.size), work), np.array(start.weight))
            found = call("Add", found, shift)
    return along(found, axis, len(table.dims))


def _line(table: Table) -> tuple[Array, list[Array]] | None:
    """Return the first row, and the step of each column along each axis, if those fit."""
    numbers, lengths = table.numbers, table.array.shape[:-1]
    if not table.is_finite or table.array.dtype == bool:
        return None
    first = numbers[(0,) * len(lengths)]
    corners = [numbers[tuple(corner)] for corner in -np.eye(len(lengths), dtype=int)]
    steps = [(corner - first) / (length - 1) for corner, length in zip(corners, lengths)]
    steps = [np.where(is_near(step, np.rint(step), table), np.rint(step), step) for step in steps]
    indices: tuple[Array, ...] = np.indices(lengths, sparse=True)
    found = first + sum(index[..., None] * step for index, step in zip(indices, steps))
    if not table.is_close(found, np.abs(numbers).reshape(-1, len(first)).max(axis=0)):
        return None
    # Two points are always on a line, so they count only where they are those of a grid.
    is_grid = not table.peeled and not any((2 * part % 1).any() for part in (first, *steps))
    if 2 in lengths and not is_grid:
        raise too_short(table.dims[lengths.index(2)], 2)
    return first, steps


def _along_one_axis(table: Table, first: Array, step: Array) -> Formula:
    length, old = table.dims[0], len(table.array)
    if not table.is_float and abs(step[0]) > 1 and {*np.abs(step)} <= rival_sizes(table, length):
        raise ambiguous(f"has steps of {step[0]:g}")
    starts = first / step
    halves = np.rint(2 * starts) / 2
    is_even = np.abs(starts - halves) <= 2 * table.rounding * (1 + np.abs(starts))
    if not is_even.all() or np.ptp(halves) > 0 or (not table.is_float and halves[0] % 1):
        return _with_offsets(table, first, step)
    if not table.is_float and not table.is_piece and {*np.abs(step)} <= {old, old + 1}:
        raise ambiguous(f"has steps of {step[0]:g}")
    divisor = divisor_of(table, length, step, halves[0])
    start = explain_start(table, length, halves[0], is_scaled=divisor != 1)
    if not table.is_float and start.weight != 1:
        raise ambiguous(f"counts from {halves[0]:g}")
    if old == 2 and not table.is_piece and start.size == 0 and (start.rest > 1 or step.min() < 0):
        raise too_short(length, old)
    found = _times(table, positions(table, 0, start), step * table.old(divisor))
    return found if divisor == 1 else call("Div", found, cast(scalar(divisor), table.work_type))


def _with_offsets(table: Table, first: Array, step: Array) -> Formula:
    """Return a ramp whose columns start at different places, as frames and anchor boxes do."""
    length, old, starts = table.dims[0], len(table.array), first / step
    found = _times(table, positions(table, 0, Start()), step)
    if not table.is_float and (step == 1).all() and (first == old * np.arange(len(first))).all():
        return call("Add", found, _times(table, scalar(length), first / old))
    doubt = ambiguous(f"counts from {first[0]:g} in steps of {step[0]:g}")
    if divisor_of(table, length, step, None) != 1 or (step % 1).any():
        raise doubt
    rivals = [start.at(table) for start in starts_from_sizes(table, length)]
    is_from_size = np.isin([starts.min(), starts.max()], rivals).any() or not (first % old).any()
    if (is_from_size and not table.is_piece) or (step < 0).any():
        raise doubt
    return _plus(table, found, first)


def _along_several_axes(table: Table, first: Array, steps: list[Array]) -> Formula:
    lengths = table.dims[:-1]
    if len(steps) == 2 and is_near(steps[0], -steps[1], table).all():
        return _differences(table, first, steps[0])
    strides = _strides(table, steps)
    flat = replace(table, dims=(product(lengths), 1))
    if first.any() and (first % table.old(flat.dims[0]) == 0).all():
        raise ambiguous(f"counts from {first.max():g}")
    if (first < 0).any() or any((step % 1).any() or (step < 0).any() for step in steps):
        raise ambiguous(f"counts from {first[0]:g} along several axes")
    terms = []
    for axis, (step, stride) in enumerate(zip(steps, strides)):
        term = _times(table, positions(table, axis, Start()), step / table.old(stride))
        size = cast(scalar(stride), table.work_type)
        terms.append(term if stride == 1 else call("Mul", term, size))
    rivals = {table.old(size) for size in (*lengths, *table.pasts)}
    if {*first} <= rivals:
        raise ambiguous(f"counts from {first[0]:g}")
    return _plus(table, reduce(partial(call, "Add"), terms), first)


def _strides(table: Table, steps: list[Array]) -> list[Dim]:
    """Return the size in each step of a flat index, which is what the faster axes span."""
    order = sorted(range(len(steps)), key=lambda axis: steps[axis].max())
    strides: list[Dim] = [1] * len(steps)
    for fast, slow in pairwise(order):
        if (steps[slow] == steps[fast] * table.array.shape[fast]).all():
            strides[slow] = strides[fast] * table.dims[fast]
        elif (steps[slow] != steps[fast]).any():
            raise ambiguous(f"has steps of {steps[slow].max():g}")
    return strides


def _differences(table: Table, first: Array, step: Array) -> Formula:
    """Return a multiple of i - j, where both axes start together or end together."""
    rows, columns = table.dims[:2]
    shifts, past = first / step, columns - rows
    if divisor_of(table, columns, step, None) != 1:
        raise ambiguous(f"has steps of {step[0]:g}")
    rivals = [sign * (table.old(dim) - less) for dim in (rows, columns) for sign, less in _ENDS]
    if first.any() and is_near(shifts, table.old(past), table).all():
        start, first = Start(past), first * 0
    elif first.any() and (np.isin(shifts.round(3), rivals).any() or past != 0):
        raise ambiguous(f"counts from {first[0]:g}")
    elif past != 0 and table.old(past) == 0:
        raise ambiguous("has its diagonal in both corners")
    else:
        start = Start()
    found = call("Sub", positions(table, 0, start), positions(table, 1, Start()))
    return _plus(table, _times(table, found, step), first)


_ENDS = ((1, 0), (1, 1), (-1, 0), (-1, 1))


def _times(table: Table, formula: Formula, factors: Array) -> Formula:
    is_one = (factors == 1).all()
    return formula if is_one else call("Mul", formula, factors.astype(table.work_type))


def _plus(table: Table, formula: Formula, terms: Array) -> Formula:
    return call("Add", formula, terms.astype(table.work_type)) if terms.any() else formula
