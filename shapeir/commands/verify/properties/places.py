"""Where a tensor has the rows or the positions of the inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.axes import Factor
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Origin, Symbol, origin_of, symbols_of
from shapeir.dims.substitution import Substitution
from shapeir.inference import Use

_MOST_PLACES = 4
"""An axis that a loop shifts has a new place in every trip."""


@dataclass(frozen=True)
class Along:
    """An axis that runs along an axis of an input, alone or merged with others."""

    axis: int
    # The input's index at each element, in a shape that broadcasts to the tensor's. An axis that
    # is longer, like `past + sequence`, ends with the input, so it starts below 0.
    index: NDArray[np.int64]


class _Place(NamedTuple):
    factor: Factor
    start: Dim = 0  # where the input's first index lies, on an axis that was joined or cut


class Places:
    """Follows the axes of one model's inputs."""

    def __init__(self, inference: Inference) -> None:
        self._flow, self._inputs = inference.axis_flow, inference.declared
        self._followed = cache(self._follow)

    def along(self, seen: Seen, name: str, axis: int) -> list[Along] | None:
        dims, shape = self._flow.dims(seen.tensor), seen.array.shape
        if len(dims) != len(shape) or axis >= len(self._flow.dims(name)):
            return None
        dim, size = self._flow.dims(name)[axis], seen.feeds[name].shape[axis]
        places = self._followed(name, axis).get(seen.tensor, ())
        if isinstance(dim, int):  # an equal size elsewhere says nothing
            axes = sorted({place.factor.axis for place in places})
        else:
            axes = [at for at, other in enumerate(dims) if symbols_of(dim) & symbols_of(other)]
        if not axes:
            return [] if origin_of(*dims) <= Origin.INPUT else None
        found: list[Along] = []
        for at in axes:
            here = [place for place in places if at in place.factor.axes]
            is_whole = not isinstance(dim, int) and not symbols_of(dim) & symbols_of(dims[at] - dim)
            if is_whole:
                starts = {place.start for place in here if place.factor.size == dims[at]}
                start = starts.pop() if len(starts) == 1 and dims[at] != dim else None
                first = start if isinstance(start, int) else shape[at] - size
                found.append(Along(at, np.asarray(np.indices(shape, sparse=True)[at] - first)))
            elif len(here) != 1 or (index := self._index(seen, here[0], dim)) is None:
                return None
            elif at == here[0].factor.axis:
                found.append(Along(at, index))
        return found

    def _index(self, seen: Seen, place: _Place, dim: Dim) -> NDArray[np.int64] | None:
        """Return the input's index at each element of axes that hold it as one of their factors."""
        factor, shape = place.factor, seen.array.shape
        sizes = {
            symbol.name: length
            for name, array in seen.feeds.items()
            for symbol, length in zip(self._flow.dims(name), getattr(array, "shape", ()))
            if isinstance(symbol, Symbol)
        }
        outer, held, start = map(Substitution.of(sizes), (factor.outer, factor.size, place.start))
        if not (isinstance(outer, int) and isinstance(held, int) and isinstance(start, int)):
            return None
        total = prod(shape[at] for at in factor.axes)
        is_plain = not symbols_of(dim) & symbols_of(factor.size - dim, factor.outer)
        if not (is_plain and total and outer * held) or total % (outer * held):
            return None
        index = np.arange(total) // (total // (outer * held)) % held - start
        spread = [n if at in factor.axes else 1 for at, n in enumerate(shape)]
        return np.asarray(index.reshape(spread))

    def _follow(self, name: str, axis: int) -> Mapping[str, Sequence[_Place]]:
        """Return the places of an axis in each tensor. Those of a dim start in every input."""
        flow, dim = self._flow, self._flow.dims(name)[axis]
        twins = (
            (other, at)
            for other in self._inputs
            for at, size in enumerate(flow.dims(other))
            if size == dim
            and (
                not isinstance(dim, int)
                or flow.dims(other)[: at + 1] == flow.dims(name)[: axis + 1]
            )
        )
        queue = [(other, _Place(flow.whole(other, at))) for other, at in twins]
        found: dict[str, list[_Place]] = defaultdict(list)
        for tensor, place in queue:
            if place in found[tensor] or len(found[tensor]) >= _MOST_PLACES:
                continue
            found[tensor].append(place)
            for hop in flow.forward(tensor, place.factor):
                start = place.start
                if hop.link and hop.use is Use.SHIFTED and hop.link.step == 1:
                    is_whole = place.factor == flow.whole(tensor, place.factor.axis)
                    if not is_whole:
                        continue
                    start -= hop.link.start
                elif hop.factor.size != place.factor.size or hop.use is Use.INDEXED:
                    continue
                queue.append((hop.tensor, _Place(hop.factor, start)))
        return found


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
