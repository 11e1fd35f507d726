"""How much noise quantisation may add to an output, and what no noise explains."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf, isclose, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.figures import Figures
from shapeir.commands.verify.outputs import output_names, upstream_of_outputs
from shapeir.tensor import DType

_ACTIVATION, _WEIGHT = 0.01, 0.002
"""The variance that one tensor in 8 bits may add to an output, as a share of the output's own.

These are 20 dB and 27 dB: an activation has outliers, which leave few steps for its other values.
Roundings are independent, so their variances add up.
"""

_FEWER_BITS = 10
"""Four bits may add this many times more. They come with a scale for each small block."""

_MOST = 0.5
"""Past this share, an output is more noise than signal. One that is stuck at its mean has 1."""

_ONE_BIT = 0.25
"""Against its source, a conversion must keep one bit of an output, however many tensors it rounds.

That is 6 dB: the error is half of the output's spread. The cosine is then at least 0.866.
"""

_LEAST_SPREAD = 0.15
"""An output that varies by less than this share of its size is taken to vary by this much."""

_FEW = 8
"""Fewer values than this say little of how an output varies."""

_CHANNEL, _FAR_OFF = 32, 8
"""A channel of this many values stands out if its error is this many times the usual one."""

_TWO_STEPS = 2 / 255


def expected_noise(inference: Inference) -> dict[str, float]:
    """Return the variance that quantisation may add to each output, as a share of its own.

    An output that no quantised tensor reaches is left out.
    """
    shares, found = _shares(inference), {}
    for output, tensors in upstream_of_outputs(inference).items() if shares else ():
        if total := sum(shares.get(name, 0) for name in tensors):
            found[output] = total
        elif any("Quantize" in inference.graph.producers[name].op_type for name in tensors):
            found[output] = _ACTIVATION  # in a form that has no share, such as 16 bits
    return found


def _shares(inference: Inference) -> dict[str, float]:
    """Return each quantised tensor, with the variance that it may add."""
    graph, dependence, shares = inference.graph, inference.dependence, {}
    for tensor, node in graph.producers.items():
        kind = inference.value(tensor).shape
        if not (tensor and kind.dtype and 1 < (kind.dtype.bits or 0) <= 8 and kind.has_rank):
            continue
        if kind.dtype is DType.BOOL or not (readers := graph.readers(tensor)):
            continue
        if any(inference.value(name).shape.dtype.is_float for name in node.inputs if name):
            is_rounded = kind.rank > 0
        else:  # a weight, but not a stored mask
            data = graph.constant(tensor) if kind.rank > 1 and not node.inputs else None
            is_rounded = data is not None and bool(data.size) and abs(float(data.max())) > 1
        if is_rounded:
            # A kernel that takes a weight as it is stored rounds its other input too.
            is_weight = all(dependence.is_constant(reader.outputs[0]) for reader in readers)
            share = _WEIGHT if is_weight else _ACTIVATION
            shares[tensor] = share * (_FEWER_BITS if kind.dtype.bits < 8 else 1)
            if any(reader.attribute("bits", 8) < 8 for reader in readers):  # packed into bytes
                shares[tensor] += _WEIGHT * _FEWER_BITS
    return shares


def allowed_noise(inference: Inference, other: Inference | None) -> dict[str, float]:
    """Return the noise that may lie between each output and a reference, which may be `other`."""
    if other and is_same_quantisation(inference, other):
        return {}
    found = expected_noise(inference)
    if other:
        theirs = expected_noise(other)
        for name, twin in output_names(inference, other).items():
            if twin in theirs:
                found[name] = max(found.get(name, 0), theirs[twin])
    return {name: min(noise, _ONE_BIT) for name, noise in found.items()}


def is_same_quantisation(inference: Inference, other: Inference) -> bool:
    """Return whether two models round equally often, so that neither is a conversion."""
    noise = sum(_shares(inference).values())
    return noise > 0 and isclose(noise, sum(_shares(other).values()))


def noise_limit(noise: float) -> float:
    """Return the `noise_ratio` that an expected noise allows."""
    return sqrt(min(noise, _MOST))


def noise_ratio(figures: Figures) -> float:
    """Return the root mean square of the errors, over the standard deviation of the reference."""
    sums = figures.sums
    if not sums.squared_errors:
        return 0.0
    mean = sums.values / sums.count if sums.count >= _FEW else 0
    variation = sums.squares - mean * sums.values
    variation = max(variation, _LEAST_SPREAD**2 * sums.squares)
    return sqrt(sums.squared_errors / variation) if variation else inf


def lost_channel(actual: NDArray[Any], expected: NDArray[Any], axes: Iterable[int]) -> str | None:
    """Describe a slice along one of `axes` that is wrong as a whole, if there is one.

    Its error is as large as its values. And either the others are far better, as when a bias is
    clipped, or it held scores and is now constant, as when they share a scale with pixels.
    """
    for axis in axes:
        size = expected.shape[axis]
        if size < 2 or expected.size < size * _CHANNEL:
            continue
        others = tuple(other for other in range(expected.ndim) if other != axis)
        with np.errstate(all="ignore"):
            error = np.square(np.subtract(actual, expected, dtype=np.float32)).mean(others)
            signal = np.square(expected, dtype=np.float32).mean(others)
        usual = np.quantile(error, 0.5, method="lower")
        stands_out = (error > _FAR_OFF**2 * usual) & (error > _ACTIVATION * signal.mean())
        low, high = expected.min(others), expected.max(others)
        are_scores = (low > 0) & (high > _TWO_STEPS) & (high <= 1) & (signal.max() > 255)
        is_constant = actual.min(others) == actual.max(others)
        lost = (error > _MOST * signal) & (stands_out | (are_scores & is_constant))
        if lost.any():
            at = int(lost.argmax())
            return (
                f"is lost at index {at} of axis {axis}: its values there have a size of "
                f"{sqrt(signal[at]):.3g}, and are off by {sqrt(error[at]):.3g}"
            )
    return None
