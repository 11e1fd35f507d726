"""Made-up inputs that differ from row to row, so that a comparison can tell the rows apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.verification.feeds import Feeder
from shapeir.verification.sessions import Tensors
from shapeir.verification.trials import Trial


def feeds_to_compare(inference: Inference, feeder: Feeder, trial: Trial) -> Iterator[Tensors]:
    """Yield the usual feeds of a trial, and then some with padding and with negative numbers.

    Inputs that the user gave, and those whose values decide sizes, stay as they are.
    """
    usual = feeder.feeds(trial.sizes, trial.real)
    yield usual
    sized = (
        name
        for name, elements in inference.input_elements.items()
        if any(element.name in trial.sizes for element in elements)
    )
    fixed = {*trial.real, *inference.sizes.values, *sized}
    random = np.random.default_rng(1)
    varied = {
        name: _varied(name, array, random).astype(array.dtype)
        for name, array in usual.items()
        if name not in fixed and isinstance(array, np.ndarray) and array.ndim and array.size
    }
    if varied:
        yield {**usual, **varied}


def _varied(name: str, array: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    shape, kind = array.shape, array.dtype.kind
    is_uniform = bool((array == array.flat[0]).all())
    rows = np.arange(shape[0]).reshape(-1, *[1] * (array.ndim - 1))
    if kind == "O":
        return random.choice(array.ravel(), shape)
    if kind == "b" or (is_uniform and "mask" in name.lower()):
        # Each row keeps its first position, as a row with nothing in it is no ordinary input.
        kept = np.maximum(1, shape[-1] * (shape[0] - rows) // (shape[0] + 1))
        return np.broadcast_to(np.arange(shape[-1]) < kept if shape[1:] else rows % 2 == 0, shape)
    if kind not in "iu":
        if is_uniform and array.ndim == 1:  # scales, which must stay positive
            return random.uniform(1, 2, shape)
        return np.asarray(random.standard_normal(shape, np.float32) * (1 + rows % 3 / 2))
    if not is_uniform or not array.flat[0]:  # indices, which the feeder has kept in their tables
        return array
    if array.ndim == 1:  # lengths: the first stays whole
        return np.asarray(array - rows % array[0] if array[0] > 1 else 1 + rows % 3)
    return random.integers(0, 128 if array.itemsize == 1 else 4, shape)
