"""How far apart two tensors are: exactly, and cheaply from a few of their elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, permutations
from math import inf, sqrt
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_SAMPLES = 64
_VARIED = 8
_CHUNK = 1 << 16
_MOST_ORDERS = 120
_MASKED = -9e3
"""Masks hold -10,000, the lowest float or -inf, and mean the same by each."""

_LEAST_SPREAD = 0.2
"""The spread of nearly equal values counts as this share of their magnitude."""

_SMALL = 6
"""Errors on each element's own scale are noisier, so they count this many times less."""


def relative_error(actual: Array, expected: Array) -> float:
    """Return the root mean square of the differences, as a share of the spread of `expected`.

    Elements are taken in their order, whatever the shapes. Large ones must not hide the others:
    those that both tensors mask, or in which both hold the same NaN or inf, are left out, and
    small ones, such as scores beside pixels, are measured on their own scale.
    """
    if actual.size != expected.size:
        return inf
    actual, expected = actual.ravel(), expected.ravel()
    if np.array_equal(actual, expected):
        return 0.0
    if is_quantised(actual.dtype) and expected.dtype.kind == "f":
        actual = _dequantised(actual, expected)
    elif is_quantised(expected.dtype) and actual.dtype.kind == "f":
        actual, expected = _dequantised(expected, actual), actual
    sample = np.abs(sketch(expected))
    sample = np.sort(sample[sample > 0])
    small = sample[len(sample) // 4] if len(sample) else inf
    count, total, squares, errors, own_errors = 0, 0.0, 0.0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for start in range(0, actual.size, _CHUNK):
            ours, theirs = (_real(array[start : start + _CHUNK]) for array in (actual, expected))
            if not (theirs.min() > _MASKED and theirs.max() < inf):
                ours, theirs = _unmasked(ours, theirs)
            differences = ours - theirs
            count += theirs.size
            total += theirs.sum()
            squares += _squares(theirs)
            errors += _squares(differences)
            own_errors += _squares(differences / (np.abs(theirs) + small))
    if errors == 0:
        return 0.0
    if not errors < inf:
        return inf
    spread = max(squares - total * total / count, _LEAST_SPREAD**2 * squares)
    of_small = min(sqrt(own_errors / count), 1) / _SMALL
    return max(sqrt(errors / spread), of_small) if spread > 0 else 1.0


def is_quantised(dtype: np.dtype[Any]) -> bool:
    """Return whether integers may stand for real numbers, by a scale and a zero point."""
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _dequantised(levels: Array, real: Array) -> Array:
    """Return `levels` at the scale and the zero point that bring them closest to `real`."""
    usable = (real > _MASKED) & (real < inf)
    step = 1 + usable.sum() // _CHUNK
    ours, theirs = (_real(array[usable][::step]) for array in (levels, real))
    if not ours.size:
        return real
    centred = ours - ours.mean()
    scale = max(np.einsum("i,i", centred, theirs), 0) / max(_squares(centred), 1)
    fitted = (levels.astype(np.float32) - float(ours.mean())) * float(scale) + float(theirs.mean())
    return np.where(usable, fitted, real)


def _squares(values: Array) -> float:
    return float(np.einsum("i,i", values, values))


def _unmasked(ours: Array, theirs: Array) -> tuple[Array, Array]:
    same = ~np.isfinite(theirs) & ((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)))
    low = (ours <= _MASKED) & (theirs <= _MASKED)
    # Values that run on from the low ones to the others are only large.
    is_mask = not np.any((theirs > _MASKED) & (theirs < _MASKED / 4))
    kept = ~(same | (low & is_mask))
    return ours[kept], theirs[kept]


def _real(array: Array) -> Array:
    return (array.real + array.imag if array.dtype.kind == "c" else array).astype(np.float64)


def sketch(array: Array) -> Array:
    """Return the elements at some places, which are the same in all tensors of one size."""
    with np.errstate(all="ignore"):
        values = _real(array.flat[_places(array.size)])
    return np.nan_to_num(np.where(values <= _MASKED, -1.0, values), nan=1.0, posinf=1.0)


def sketch_errors(ours: Array, theirs: Array) -> Array:
    """Estimate the `relative_error` of each row of `ours` from each row of `theirs`."""
    with np.errstate(all="ignore"):
        squares = np.square(theirs).sum(1)
        spread = np.maximum(theirs.var(1) * theirs.shape[1], _LEAST_SPREAD**2 * squares)
        errors = np.square(ours).sum(1)[:, None] + squares - 2 * np.einsum("ik,jk", ours, theirs)
        found: Array = np.sqrt(np.maximum(errors, 0) / np.maximum(spread, 1e-300))
    return np.nan_to_num(found, nan=inf, posinf=inf)


def standardised(table: Array) -> Array:
    """Return sketches with a mean of 0 and a spread of 1."""
    with np.errstate(all="ignore"):
        centred = table - table.mean(1, keepdims=True)
        scaled: Array = np.nan_to_num(centred / centred.std(1, keepdims=True))
    return scaled


def is_varied(sample: Array) -> bool:
    """Return whether a sketch has too many different values to equal another by chance."""
    return len(np.unique(sample)) >= _VARIED


def equal_in_a_range(sample: Array, table: Array) -> Array:
    """Return which sketches equal `sample` in one range of its values, as its Relu would."""
    order = np.argsort(sample)
    equal = np.isclose(table[:, order], sample[order], rtol=1e-4, atol=0)
    borders = np.diff(equal, prepend=False, append=False).sum(1)
    rows = np.flatnonzero((borders == 2) & (equal.mean(1) >= 1 / 4))
    return np.array([row for row in rows if is_varied(sample[order][equal[row]])], int)


def transpositions(array: Array) -> Iterator[Array]:
    """Yield views of an array with its axes in other orders."""
    array = array.squeeze()
    return map(array.transpose, islice(permutations(range(array.ndim)), 1, _MOST_ORDERS))


def long_axes(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


@lru_cache(maxsize=256)
def _places(size: int) -> Array:
    if size <= _SAMPLES:
        return np.arange(size)
    return np.random.default_rng(size).integers(size, size=_SAMPLES)
