"""Takes a table apart until each part is of one kind, and puts the formulas together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from shapeir.commands.fix.dynamic.tables.coincidences import (
    explain_constant,
    rival_sizes,
    too_short,
)
from shapeir.commands.fix.dynamic.tables.diagonals import fit_diagonals
from shapeir.commands.fix.dynamic.tables.formulas import (
    Formula,
    call,
    cast,
    compute,
    count,
    expand,
    reshape,
    scalar,
    transpose,
)
from shapeir.commands.fix.dynamic.tables.layouts import orders_of_factors, orders_of_pieces
from shapeir.commands.fix.dynamic.tables.learned import fit_learned, is_one_run
from shapeir.commands.fix.dynamic.tables.ramps import fit_curve, fit_ramp
from shapeir.commands.fix.dynamic.tables.table import Fit, Table, TableError, ambiguous
from shapeir.commands.fix.dynamic.tables.waves import fit_waves
from shapeir.dims import Dim, ceildiv

_MIN_PEELED = 5
"""An axis must be this long to show that only its first or last slice is special."""

_MAX_PERIODS = 16
"""How many rows that equal the first are tried as the start of the second period."""


def fit(table: Table, is_whole: bool = True) -> Fit | None:
    """Return a formula with the dims of a table. Only a whole constant may be a learned one."""
    dynamic = table.dynamic_axes
    if not dynamic:
        return Fit(table.array, ())
    for axis in dynamic:
        if table.array.shape[axis] < 2:
            raise too_short(table.dims[axis], table.array.shape[axis])
    static = [axis for axis in range(len(table.dims)) if axis not in dynamic]
    widths = [table.array.shape[axis] for axis in static]
    array = table.array.transpose(*dynamic, *static)
    array = array.reshape(*array.shape[: len(dynamic)], prod(widths))
    columns = table.having(array, [*(table.dims[axis] for axis in dynamic), prod(widths)])
    if (found := _fit_columns(columns, is_whole)) is None:
        return None
    if len(widths) != 1:
        found = replace(found, formula=reshape(found.formula, [*[0] * len(dynamic), *widths]))
    return replace(found, formula=transpose(found.formula, np.argsort(dynamic + static).tolist()))


def _fit_columns(table: Table, is_whole: bool) -> Fit | None:
    """Fit together the columns that vary along the same axes, as the x and the y of a grid do."""
    axes, width = table.dynamic_axes, table.array.shape[-1]
    differs = (table.array != table.array.take([0], axis) for axis in axes)
    varies = np.array([item.reshape(-1, width).any(axis=0) for item in differs])
    if not varies.any() and not table.is_piece:
        length = explain_constant(table, table.numbers[(0,) * len(axes)])
        if length != 1:
            share = call("Reciprocal", cast(scalar(length), table.work_type))
            share = cast(share, table.array.dtype, table.work_type)
            return Fit(expand(share, table.dims), (f"1 / ({length})",))
    # Over few rows, the cosine of a slow frequency is the same number.
    if len(axes) == 1 and 0 < varies.sum() < width:
        is_peak = np.abs(table.numbers[0, ~varies[0]]) == np.abs(table.numbers).max()
        if is_peak.all() and (found := fit_waves(table)):
            return found
    patterns, groups = np.unique(varies, axis=1, return_inverse=True)
    parts = []
    for group, is_kept in enumerate(patterns.T):
        array = table.array[tuple(slice(None) if keep else 0 for keep in is_kept)]
        array = array[..., groups.ravel() == group]
        kept = [dim for dim, keep in zip(table.dims, is_kept) if keep]
        found = _fit_varying(table.having(array, [*kept, array.shape[-1]]), is_whole)
        if found is None:
            return None
        formula, own = found.formula, array.shape[-1]
        if kept and len(kept) < len(axes):
            sizes = [dim if keep else 1 for dim, keep in zip(table.dims, is_kept)]
            formula = reshape(formula, [*sizes, _width(table, formula)])
        if len(kept) < len(axes) or _width(table, formula) < own:
            formula = expand(formula, [*table.dims[:-1], own])
        parts.append(Fit(formula, found.kinds))
    found, order = _joined(parts, len(axes)), np.argsort(groups.ravel(), kind="stable")
    if (order == np.arange(width)).all():
        return found
    return replace(found, formula=call("Gather", found.formula, order.argsort(), axis=len(axes)))


def _width(table: Table, formula: Formula) -> int:
    """Return how many columns a formula gives, which may be 1 where all are equal."""
    return int(compute(formula, table.old_sizes).shape[-1])


def _fit_varying(table: Table, is_whole: bool) -> Fit | None:
    """Fit columns of which each varies along every dynamic axis."""
    if not table.dynamic_axes:
        is_one = (table.array == table.array[0]).all()
        return Fit(table.array[:1] if is_one else table.array, ("a uniform constant",))
    lengths = {*table.dims[:-1]}
    is_sequence = is_whole and not table.pasts and len(lengths) == 1 and is_one_run(*lengths)
    repetitions = (_fit_blocks, _fit_period) if is_sequence else ()
    for kind in (fit_ramp, fit_diagonals, fit_curve, *repetitions, fit_waves, _fit_masked):
        if found := kind(table):
            return found
    if found := _agreed(table, _layouts(table, is_whole)):
        return found
    if is_whole and (found := fit_learned(table)):
        return found
    return _agreed(table, _peeled(table, is_whole))


def _fit_masked(table: Table) -> Fit | None:
    """Fit a causal mask plus a bias for each key, as in the ALiBi of BLOOM and MPT."""
    array = table.array
    if array.ndim != 3 or not table.is_float or not np.isfinite(array[-1]).all():
        return None
    bias = array[-1]  # the last query sees every key
    mask = np.where(array == bias, 0, array[0, -1] - bias[-1]).astype(array.dtype)
    if not table.is_close((mask + bias).astype(np.float64), np.abs(table.numbers)):
        return None
    if not (masked := fit_diagonals(table.having(mask, table.dims))):
        return None
    if not (biased := fit(table.having(bias, table.dims[1:]), is_whole=False)):
        return None
    return Fit(call("Add", masked.formula, biased.formula), masked.kinds + biased.kinds)


def _fit_blocks(table: Table) -> Fit | None:
    """Fit a function of i // k, as the mask of a model that streams in chunks is."""
    array, axes = table.array, table.dynamic_axes
    block = int((array != array[0]).reshape(len(array), -1).any(axis=1).argmax())
    if block < 2 or min(array.shape[:-1]) < 3 * block:
        return None
    coarse = array[(slice(None, None, block),) * len(axes)]
    if not np.array_equal(
        coarse[np.ix_(*(np.arange(n) // block for n in array.shape[:-1]))], array
    ):
        return None
    if len(axes) == 1 and not len(array) % block and block > 2:
        raise ambiguous(f"repeats each number {block} times")
    dims = [*(ceildiv(table.dims[axis], block) for axis in axes), table.dims[-1]]
    if (found := fit(table.having(coarse, dims), is_whole=False)) is None:
        return None
    formula = found.formula
    for axis in axes:
        blocks = call("Div", count(table.dims[axis]), scalar(block))
        formula = call("Gather", formula, blocks, axis=axis)
    return Fit(formula, tuple(f"{kind} in blocks of {block}" for kind in found.kinds))


def _fit_period(table: Table) -> Fit | None:
    """Fit a function of i % k."""
    array = table.array
    if array.ndim != 2:
        return None
    for period in np.flatnonzero((array == array[0]).all(axis=1))[1:_MAX_PERIODS].tolist():
        if 3 * period <= len(array) and np.array_equal(array[period:], array[:-period]):
            if period > 2 and period in rival_sizes(table, table.dims[0]):
                raise ambiguous(f"repeats after {period} rows")
            rows = call("Mod", count(table.dims[0]), scalar(period))
            return Fit(call("Gather", array[:period], rows, axis=0), ("a repeated pattern",))
    return None


def _layouts(table: Table, is_whole: bool) -> Iterator[Callable[[], Fit | None]]:
    """Take apart the first axis that is a product or a sum. The others follow in each part."""
    for axis in table.dynamic_axes:
        factors = orders_of_factors(table, table.dims[axis])
        pieces = orders_of_pieces(table, table.dims[axis])
        yield from (partial(_fit_factors, table, axis, order, is_whole) for order in factors)
        yield from (partial(_fit_pieces, table, axis, order) for order in pieces)
        if factors or pieces:
            return


def _peeled(table: Table, is_whole: bool) -> Iterator[Callable[[], Fit | None]]:
    """Take off the first or the last slice: a class token, or the windows at an image's edge."""
    if table.is_piece and not table.peeled:
        return
    values = table.array.ravel()
    others = values[values != values[0]]
    is_mask = (others == others[0]).all() and table.array.size > len(table.array)
    for axis in table.dynamic_axes:
        length, old = table.dims[axis], table.array.shape[axis]
        is_plain = is_whole and len(table.dims) == 2 and old >= _MIN_PEELED
        if length not in table.peeled and (is_plain or (is_mask and old > 2)):
            rest = replace(table, peeled=(*table.peeled, length - 1))
            yield partial(_fit_pieces, rest, axis, (1, length - 1))
            yield partial(_fit_pieces, rest, axis, (length - 1, 1))
            return


def _agreed(table: Table, attempts: Iterator[Callable[[], Fit | None]]) -> Fit | None:
    """Return the formula that fits. If several do, they must be equal at another size too."""
    fits: list[Fit] = []
    doubts = []
    for attempt in attempts:
        try:
            fits += filter(None, [attempt()])
        except TableError as doubt:
            doubts.append(doubt)
    if doubts and not fits:
        raise doubts[0]
    if len(fits) > 1:
        sizes = {name: size * (2 + n % 2) for n, (name, size) in enumerate(table.old_sizes.items())}
        first, *others = (compute(item.formula, sizes).astype(np.float64) for item in fits)
        if not all(np.allclose(first, other, atol=1e-5) for other in others):
            raise TableError("fits several formulas, which differ at other sizes")
    return fits[0] if fits else None


def _fit_factors(table: Table, axis: int, factors: Sequence[Dim], is_whole: bool) -> Fit | None:
    dims = [*table.dims[:axis], *factors, *table.dims[axis + 1 :]]
    # The rows and the columns of a grid may each have a learned table.
    is_grid = not any(isinstance(factor, int) for factor in factors)
    array = table.array.reshape([*map(table.old, dims)])
    found = fit(table.having(array, dims), is_whole and is_grid)
    return found and replace(found, formula=reshape(found.formula, table.dims))


def _fit_pieces(table: Table, axis: int, lengths: Sequence[Dim]) -> Fit | None:
    ends = np.cumsum([table.old(length) for length in lengths])
    parts = []
    for length, array in zip(lengths, np.split(table.array, ends[:-1], axis)):
        dims = (*table.dims[:axis], length, *table.dims[axis + 1 :])
        piece = replace(table, array=array, dims=dims, is_piece=True)
        # A piece of a fixed length is kept as it is, so it must hold nothing near the length.
        is_near_end = (piece.numbers > 1) & np.isin(ends[-1] - piece.numbers, (0, 1, 2))
        if isinstance(length, int) and is_near_end.any():
            return None
        if (found := fit(piece, is_whole=False)) is None:
            return None
        parts.append(found)
    return _joined(parts, axis)


def _joined(parts: Sequence[Fit], axis: int) -> Fit:
    if len(parts) == 1:
        return parts[0]
    kinds = dict.fromkeys(kind for part in parts for kind in part.kinds)
    return Fit(call("Concat", *(part.formula for part in parts), axis=axis), tuple(kinds))
