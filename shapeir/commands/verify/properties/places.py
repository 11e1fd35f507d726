"""Where a tensor has the rows or the positions of the inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.dims import symbols_of


@dataclass(frozen=True)
class Along:
    """An axis that runs along an axis of an input, alone or merged with others."""

    axis: int
    # The input's index at each element, in a shape that broadcasts to the tensor's. An axis that
    # is longer, like `past + sequence`, ends with the input, so it starts below 0.
    index: NDArray[np.int64]


class Places:
    """Follows the axes of one model's inputs."""

    def __init__(self, inference: Inference) -> None:
        self._dims = inference.axis_flow.dims

    def along(self, seen: Seen, name: str, axis: int) -> list[Along] | None:
        dim, size = self._dims(name)[axis], seen.feeds[name].shape[axis]
        dims, index = self._dims(seen.tensor), np.indices(seen.array.shape, sparse=True)
        if isinstance(dim, int) or len(dims) != seen.array.ndim:
            return None
        axes = [at for at, other in enumerate(dims) if symbols_of(dim) & symbols_of(other)]
        if any(symbols_of(dim) & symbols_of(dims[at] - dim) for at in axes):
            return None
        return [Along(at, index[at] + size - seen.array.shape[at]) for at in axes]


@dataclass(frozen=True)
class Seen:
    """One tensor in one run."""

    tensor: str
    array: NDArray[Any]
    feeds: Mapping[str, Any]  # of that run
    places: Places
    is_output: bool = False  # it decides whether the property holds, not only where it breaks

    def along(self, name: str, axis: int) -> list[Along] | None:
        """Return each axis that follows an axis of the input `name`, or None if that is unknown.

        A pooled tensor has none for the positions, and attention scores have two.
        """
        return self.places.along(self, name, axis)

    def where(self, *conditions: NDArray[np.bool_]) -> NDArray[Any]:
        """Return, flat and in order, the elements at which all the conditions hold."""
        kept = np.ones(self.array.shape, np.bool_)
        for condition in conditions:
            kept &= condition
        return self.array[kept]
