"""Tables that follow no formula. The copy takes their first rows, and fails past the end."""

from __future__ import annotations

import numpy as np

from shapeir.commands.fix.dynamic.tables.formulas import Array, Formula, call, count
from shapeir.commands.fix.dynamic.tables.table import Fit, Table
from shapeir.dims import Dim, Expr, symbols_of

_SMOOTH = 0.02
"""Third differences below this share of a column's range are those of a function, not of noise."""


def fit_learned(table: Table) -> Fit | None:
    """Cut a table over one length. A grid of two lengths is interpolated as often as it is cut."""
    lengths = table.dims[:-1]
    if len({*lengths}) > 1 or not _is_one_run(lengths[0]) or table.is_piece:
        return None
    if any(
        past != lengths[0] and not symbols_of(past) <= symbols_of(lengths[0])
        for past in table.pasts
    ):
        return None  # the rows may be those after the past
    if table.array.dtype.kind == "b" or table.array.dtype in (np.int32, np.int64):
        return None
    formula: Formula = table.array
    for axis, length in enumerate(lengths):
        rows = np.moveaxis(table.numbers, axis, 0).reshape(len(table.array), -1)
        if not is_noise(rows) or len({row.tobytes() for row in rows}) < len(rows):
            return None
        # Gather fails past the end, where Slice would stop there and the result might broadcast.
        formula = call("Gather", formula, count(length), axis=axis)
    return Fit(formula, (cut_text(table, lengths[0]),))


def cut_text(table: Table, *lengths: Dim) -> str:
    limits = dict.fromkeys(f"{length} is at most {table.old(length)}" for length in lengths)
    return f"a stored table, cut to the length ({' and '.join(limits)})"


def is_noise(rows: Array) -> bool:
    """Return whether rows look learned. A window or a basis has other rows at another length."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    if not np.isfinite(rows).all() or rows.size < 8:
        return False
    spread = np.ptp(rows, axis=0)
    for part in (rows, rows[1:]) if len(rows) > 4 else (rows,):
        is_mirrored = np.abs(np.abs(part) - np.abs(part[::-1])).max(axis=0) < 1e-4 * spread
        if is_mirrored.mean() > 0.25:
            return False
    if len(rows) < 4:
        return rows.shape[1] >= 4
    is_smooth = np.median(np.abs(np.diff(rows, 3, axis=0)), axis=0) < _SMOOTH * spread
    return bool(is_smooth.mean() < 0.25) or _has_noise_floor(rows)


def _has_noise_floor(rows: Array) -> bool:
    """Return whether small noise lies on smooth columns, as it does after training."""
    if len(rows) < 32:
        return False
    third, sixth = (np.median(np.abs(np.diff(rows, order, axis=0)), axis=0) for order in (3, 6))
    is_noisy = (sixth > 4 * third) & (third > 1e-4 * np.abs(rows).max(axis=0))
    return bool(is_noisy.mean() > 0.9)


def _is_one_run(length: Dim) -> bool:
    """Return whether an axis is no flattened grid, and is not centred as 2 * seq - 1 is."""
    terms = length.terms if isinstance(length, Expr) else ()
    is_linear = all(len(atoms) == 1 and factor == 1 for atoms, factor in terms)
    return is_linear and len(terms) == len(symbols_of(length))
