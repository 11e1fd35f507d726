"""Which elements of two arrays differ by more than rounding.

Rounding errors follow the size of the numbers that were summed, so a value that is near 0 by chance
may be as far off as its neighbours. A value that is small by nature, such as a score beside pixel
coordinates, may not. The scale of an element is the typical magnitude of the array, or less where
the array shows that the element is of the second kind.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.masks import MASK_FILL

Floats: TypeAlias = NDArray[np.float64]

_LEAST_SCALE = 0.01
"""An output that should be 0 holds only rounding errors, and these must not set the scale."""

_HEADROOM = 4
"""Small values may be sums of terms that are this many times the largest of them."""

_CHANCE = 1000
"""Two values may both be this many times smaller than usual by chance. More values cannot."""

_COARSE, _RARE, _OUTLIER = 1e-2, 0.005, 8
"""With a coarse precision, a rare element of the full scale may be this many times further off.

The errors of float16 have a long tail. In MiniLM, one element in 1,000 is up to 4.3 times off.
"""

_WORST_ROW, _WORST_ELEMENT = 4, 0.5
"""In noise, a row may have this many times the usual error, and an element this share of itself."""

_NEARLY_EXACT = 0.01
"""An error below this share of the usual allowance is at most in the last bits of the type."""


def differing(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float | None, precision: float
) -> NDArray[np.bool_]:
    """Return where two arrays of one shape differ by more than `atol + rtol * abs(expected)`.

    Without `atol`, that is `precision` times the scale of each element. NaN agrees with NaN.
    """
    if np.array_equal(actual, expected):
        return np.zeros(actual.shape, np.bool_)
    with np.errstate(all="ignore"):
        ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
        are_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        excess = np.where(are_same, 0, abs(ours - theirs) - rtol * abs(theirs))  # NaN beside inf
        allowed = precision * _scales(ours, theirs, precision) if atol is None else np.array(atol)
        wrong = np.asarray(~(excess <= allowed))
        if atol is None and precision >= _COARSE and wrong.mean() <= _RARE:
            is_outlier = (allowed == allowed.max()) & (excess <= _OUTLIER * allowed)
            wrong &= ~is_outlier
    return wrong


def is_rounding_noise(actual: NDArray[Any], expected: NDArray[Any], precision: float) -> bool:
    """Return whether the errors are within a coarse `precision` in their root mean square.

    That is what rounding bounds: a deep model gathers its errors in some rows and elements.
    A value that is small by nature is still held to its own scale.
    """
    if precision < _COARSE:
        return False
    with np.errstate(all="ignore"):
        ours, theirs = (np.atleast_1d(array).astype(np.float64) for array in (actual, expected))
        scales = _scales(ours, theirs, precision)
        are_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        shares = np.where(are_same, 0, abs(ours - theirs) / (scales + abs(theirs)))
        limits = np.where(scales == scales.max(), _WORST_ELEMENT, precision)
        rows = np.square(shares / precision).mean(axis=-1)
    return bool((shares <= limits).all() and rows.mean() <= 1 and rows.max() <= _WORST_ROW**2)


def _scales(actual: Floats, expected: Floats, precision: float) -> Floats:
    """Return the scale of each element, in a shape that broadcasts to that of the arrays."""
    counts = np.isfinite(actual) & np.isfinite(expected) & (expected > MASK_FILL)
    actual, expected = np.where(counts, actual, 0), np.where(counts, expected, 0)
    magnitudes = abs(expected[expected != 0])
    typical = float(np.median(magnitudes)) if magnitudes.size else 0.0
    if typical <= _LEAST_SCALE:
        return np.asarray(_LEAST_SCALE)
    values = np.where(abs(actual) > abs(expected), actual, expected)

    # Rounding does not spare the large values. If only small ones are off, they set the scale.
    nearly_exact = _NEARLY_EXACT * typical
    inexact = values[abs(actual - expected) > precision * nearly_exact]
    scales = np.asarray(min(typical, _HEADROOM * abs(inexact).max(initial=nearly_exact)))

    for axis, size in enumerate(values.shape):
        if 1 < size < values.size:
            slices = np.moveaxis(values, axis, 0).reshape(size, -1)
            shape = [size if other == axis else 1 for other in range(values.ndim)]
            scales = np.minimum(scales, _slice_scales(slices, typical, precision).reshape(shape))
    return np.asarray(np.maximum(scales, _LEAST_SCALE))


def _slice_scales(slices: Floats, typical: float, precision: float) -> Floats:
    """Return a scale for each row. It is below `typical` if the row is small and varies little."""
    lows, highs = slices.min(axis=1), slices.max(axis=1)
    # Where all rows are nearly constant, some lie near 0 by chance. Those vary as the others do.
    spreads = highs - lows + precision * typical / _CHANCE
    usual_spread = np.median(spreads)
    if usual_spread < precision * typical:
        return np.full(len(slices), typical)
    shares = np.maximum(np.maximum(highs, -lows) / typical, spreads / usual_spread)

    # A few different values, as in a channel that Relu all but silences, are weak evidence.
    doubtful = (shares * _HEADROOM < 1) & (lows < highs)
    steps = np.count_nonzero(np.diff(np.sort(slices[doubtful])), axis=1)
    headroom = np.full(len(slices), float(_HEADROOM))
    headroom[doubtful] = np.maximum(_HEADROOM, _CHANCE ** (1 / steps))
    return np.asarray(typical * np.minimum(1, headroom * shares))
