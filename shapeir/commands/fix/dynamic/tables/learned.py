"""Tables that follow no formula. The copy takes their first rows, and fails past the end."""

from __future__ import annotations

import numpy as np

from shapeir.commands.fix.dynamic.tables.formulas import Array, Formula, prefix
from shapeir.commands.fix.dynamic.tables.table import Fit, Table
from shapeir.dims import Dim, Expr, symbols_of

_SMOOTH = 0.02
"""Third differences below this share of a column's range are those of a function, not of noise."""

_GROWTH = 1.25
_LONG = 32


def fit_learned(table: Table) -> Fit | None:
    """Cut a table over one length. A grid of two lengths is interpolated as often as it is cut."""
    lengths = table.dims[:-1]
    if len({*lengths}) > 1 or not is_one_run(lengths[0]) or table.is_piece:
        return None
    if len(lengths) > 1 and table.array.shape[-1] > 1:
        return None  # a square grid, and no matrix that mixes tokens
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
        if not is_noise(rows, table.rounding) or len({row.tobytes() for row in rows}) < len(rows):
            return None
        formula = prefix(formula, axis, length, len(table.dims))
    return Fit(formula, (cut_text(table, lengths[0]),))


def cut_text(table: Table, *lengths: Dim) -> str:
    limits = dict.fromkeys(f"{length} is at most {table.old(length)}" for length in lengths)
    return f"a stored table, cut to the length ({' and '.join(limits)})"


def is_noise(rows: Array, rounding: float) -> bool:
    """Return whether rows look learned. A window or a basis has other rows at another length."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    if not np.isfinite(rows).all() or rows.size < 8 or _are_mixtures(rows, rounding):
        return False
    if len(np.unique(rows[:_LONG])) < min(rows.size // 2, 16):
        return False
    spread = np.ptp(rows, axis=0)
    for part in (rows, rows[1:]) if len(rows) > 4 else (rows,):
        is_mirrored = np.abs(np.abs(part) - np.abs(part[::-1])).max(axis=0) < 1e-4 * spread
        if is_mirrored.mean() > 0.25:
            return False
    if len(rows) < 4:
        return bool(rows.shape[1] >= 4)
    # Each difference nearly doubles noise. It shrinks a sum of sinusoids, as a projection makes.
    before = np.diff(rows, min(len(rows) - 3, 5), axis=0)
    if np.square(np.diff(before, axis=0)).mean() < _GROWTH**2 * np.square(before).mean():
        return False
    third = np.median(np.abs(np.diff(rows, 3, axis=0)), axis=0)
    if len(rows) < _LONG:
        return bool((third < _SMOOTH * spread).mean() < 0.25)
    # Training leaves a long table smooth, but with noise far above rounding.
    sixth = np.median(np.abs(np.diff(rows, 6, axis=0)), axis=0)
    is_noisy = (sixth > 3 * third) & (third > max(1e-4, 4 * rounding) * np.abs(rows).max(axis=0))
    return bool(is_noisy.mean() > 0.75)


def _are_mixtures(rows: Array, rounding: float) -> bool:
    """Return whether the first rows were mixed from fewer, as interpolation does."""
    corner = rows[: min(rows.shape[1] - 1, 2 * _LONG), : 8 * _LONG]
    if len(corner) < 3:
        return False
    smallest = np.linalg.svd(corner, compute_uv=False)[-1]
    return bool(smallest < rounding * np.sqrt(np.square(corner).mean() * corner.shape[1]))


def is_one_run(length: Dim) -> bool:
    """Return whether an axis is no flattened grid, and is not centred as 2 * seq - 1 is."""
    terms = length.terms if isinstance(length, Expr) else ()
    is_linear = all(len(atoms) == 1 and factor == 1 for atoms, factor in terms)
    return is_linear and len(terms) == len(symbols_of(length))
