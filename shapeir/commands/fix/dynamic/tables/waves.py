"""Sinusoids and rotary tables: each column is the sine or cosine of a multiple of the position."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from math import pi

import numpy as np

from shapeir.commands.fix.dynamic.tables.coincidences import (
    explain_start,
    is_near,
    is_round,
    starts_from_sizes,
)
from shapeir.commands.fix.dynamic.tables.formulas import Array, call, cast, scalar
from shapeir.commands.fix.dynamic.tables.ramps import positions
from shapeir.commands.fix.dynamic.tables.table import FLOAT32_STEP, Fit, Table, ambiguous
from shapeir.dims import Dim

_MIN_SERIES = 4
_MAX_START = 1 << 15
_SAMPLED_ROWS = 256


@dataclass(frozen=True)
class _Waves:
    """Column k is `amplitudes[k]` times the sine or cosine of `position * frequencies[k]`."""

    frequencies: Array
    amplitudes: Array
    is_cosine: Array

    def at(self, places: Array) -> Array:
        return np.asarray(self.amplitudes * np.sin(self.angles(places)))

    def angles(self, places: Array) -> Array:
        return np.asarray(places[:, None] * self.frequencies + self.is_cosine * (pi / 2))


def fit_waves(table: Table) -> Fit | None:
    if table.array.ndim != 2 or len(table.array) < 3 or not table.is_float or not table.is_finite:
        return None
    rough = _from_recurrence(table)
    if rough is None:
        return None
    amplitude, starts = _amplitude_and_starts(table, rough)
    for start in starts:
        places = start + np.arange(len(table.array))
        waves = _refined(table, places, rough, amplitude)
        if _fitting(table, places, waves).all():
            return _formula(table, _in_series(table, places, waves), start)
    return None


def _from_recurrence(table: Table) -> Array | None:
    """Return rough frequencies. Any sinusoid has x[i - 1] + x[i + 1] = 2 * cos(w) * x[i]."""
    inner, bend = table.numbers[1:-1], np.diff(table.numbers, 2, axis=0)
    ratio = -(inner * bend).sum(axis=0) / np.maximum((inner * inner).sum(axis=0), 1e-300)
    if np.abs(bend + ratio * inner).max() > 0.05 * np.abs(table.numbers).max():
        return None
    return np.asarray(2 * np.arcsin(np.sqrt(np.clip(ratio, 0, 4)) / 2))


def _amplitude_and_starts(table: Table, rough: Array) -> tuple[float, list[float]]:
    """Read both from the fastest column, which shows the most of its period."""
    column = int(rough.argmax())
    frequency = 1.0 if abs(rough[column] - 1) < 1e-3 else rough[column]
    values = table.numbers[:16, column]
    angles = frequency * np.arange(len(values))
    basis = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    sine, cosine = np.linalg.lstsq(basis, values, rcond=None)[0]
    amplitude = float(np.hypot(sine, cosine))
    if abs(amplitude - 1) < max(1e-4, 4 * table.rounding):
        amplitude = 1.0
    elif np.isclose(np.abs(table.numbers).max(), amplitude, rtol=1e-5):
        amplitude = float(np.abs(table.numbers).max())
    usual = [0.0, *(start.at(table) for start in starts_from_sizes(table, table.dims[0]))]
    phase = np.arctan2(cosine, sine)

    def misfit(starts: Array) -> Array:
        return np.asarray(np.abs(np.sin(2 * (starts * frequency - phase))))

    others = np.flatnonzero(misfit(np.arange(_MAX_START)) < max(2e-5, table.rounding))[:4]
    starts = np.array([*dict.fromkeys([*usual, 0.5, 1.0, 2.0, *others])])
    return amplitude, starts[misfit(starts) < 0.05].tolist()


def _refined(table: Table, places: Array, rough: Array, amplitude: float) -> _Waves:
    """Return the best wave for each column, by Gauss-Newton steps from two first guesses."""
    rows = np.unique(np.geomspace(1, len(places), _SAMPLED_ROWS).round().astype(int)) - 1
    places, values = places[rows], table.numbers[rows] / amplitude
    far = int(np.abs(places).argmax())
    tried, errors = [], []
    for sign, is_cosine in ((1, False), (1, True), (-1, False), (-1, True)):
        last = np.clip(sign * values[far], -1, 1)
        slow = np.abs((np.arccos(last) if is_cosine else np.arcsin(last)) / places[far])
        for guess in (slow, rough):
            frequencies = _descend(places, sign * values, guess, is_cosine)
            found = sign * np.sin(places[:, None] * frequencies + is_cosine * (pi / 2))
            tried.append(np.broadcast_arrays(frequencies, sign * amplitude, is_cosine))
            errors.append(np.square(found - values).sum(axis=0))
    best = np.nan_to_num(errors, nan=np.inf).argmin(axis=0)
    frequencies, amplitudes, kinds = np.array(tried)[best, :, np.arange(len(best))].T
    is_turned = (frequencies < 0) & (kinds == 0)
    return _Waves(np.abs(frequencies), np.where(is_turned, -amplitudes, amplitudes), kinds != 0)


def _descend(places: Array, values: Array, frequencies: Array, is_cosine: bool) -> Array:
    # The near rows come first, since a far one alone cannot tell one period from the next.
    for rows in (len(places) // 2 + 2, len(places), len(places), len(places)):
        angles = places[:rows, None] * frequencies + is_cosine * (pi / 2)
        slopes = places[:rows, None] * np.cos(angles)
        pull = (slopes * (values[:rows] - np.sin(angles))).sum(axis=0)
        frequencies = frequencies + pull / np.maximum(np.square(slopes).sum(axis=0), 1e-20)
    return frequencies


def _fitting(table: Table, places: Array, waves: _Waves) -> Array:
    """Return which columns the waves give. The angle was rounded before its sine was taken."""
    allowed = table.rounding + 2 * FLOAT32_STEP * np.abs(places[:, None] * waves.frequencies)
    errors = np.abs(waves.at(places) - table.numbers)
    return np.asarray((errors <= allowed * np.abs(waves.amplitudes)).all(axis=0))


def _in_series(table: Table, places: Array, waves: _Waves) -> _Waves:
    """Sharpen slow frequencies, which few rows hardly show, by the series of the fast ones."""
    logs, width = np.log(np.maximum(waves.frequencies, 1e-30)), len(waves.frequencies)
    top = 0.0 if abs(logs.max()) < 1e-3 else logs.max()
    slopes = places[:, None] * waves.frequencies * np.cos(waves.angles(places))
    precision = np.square(slopes).sum(axis=0)
    # Each frequency stands once or twice in a row, and the whole series may be repeated.
    for repeats, copies in product((1, 2), (1, 2, 4)):
        ranks = np.arange(width) // repeats % max(width // repeats // copies, 1)
        ratio = (precision * ranks * (top - logs)).sum() / (precision * ranks * ranks).sum()
        series = _Waves(np.exp(top - ranks * ratio), waves.amplitudes, waves.is_cosine)
        if _fitting(table, places, series).all():
            return series
    return waves


def _divisor(table: Table, waves: _Waves) -> Dim:
    """Return the length by which the positions were divided, or 1."""
    fastest, old = waves.frequencies.max(), len(table.array)
    is_series = len(np.unique(np.log(waves.frequencies).round(2))) >= _MIN_SERIES
    if is_series and is_near(fastest * old, 2 * pi, table):
        return table.dims[0]  # in DETR, the fastest wave spans the image once
    # A Fourier basis also has frequencies that shrink with the length.
    is_fixed = fastest < 1 and is_round(1 / fastest)
    is_scaled = np.isclose(fastest * np.array([[old], [old - 1]]), [1, 2], rtol=1e-4).any()
    if abs(fastest - 1) > max(1e-5, table.rounding) and (is_scaled or not is_fixed):
        raise ambiguous(f"is a sinusoid with a frequency of {fastest:g}")
    return 1


def _formula(table: Table, waves: _Waves, start: float) -> Fit:
    length, work, divisor = table.dims[0], table.work_type, _divisor(table, waves)
    octaves = np.log2(waves.frequencies * len(table.array))
    if np.ptp(octaves) > 0 and np.allclose(octaves, np.rint(octaves), atol=1e-4):
        raise ambiguous(f"has frequencies that are multiples of 1 / {len(table.array)}")
    amplitude = abs(waves.amplitudes[0])
    if np.isclose(amplitude**2 * len(table.array), [1, 2]).any():
        raise ambiguous(f"is a sinusoid with an amplitude of {amplitude:g}")
    places = positions(table, 0, explain_start(table, length, start))
    if divisor != 1:
        places = call("Div", places, cast(scalar(divisor), work))
    angles = call("Mul", places, (waves.frequencies * table.old(divisor)).astype(work))
    if not waves.is_cosine.any() or waves.is_cosine.all():
        found = call("Cos" if waves.is_cosine[0] else "Sin", angles)
    else:
        found = call("Where", waves.is_cosine, call("Cos", angles), call("Sin", angles))
    if (waves.amplitudes != 1).any():
        found = call("Mul", found, waves.amplitudes.astype(work))
    return Fit(cast(found, table.array.dtype, work), ("sinusoids",))
