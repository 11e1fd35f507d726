"""Where the padding is in the outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.axes import Factor
from shapeir.analysis.masks import Mask, find_masks
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, symbols_of
from shapeir.inference import Use
from shapeir.inference.control import closure


def spans(inference: Inference, mask: Mask) -> set[Dim]:
    """Return the lengths of a cache and the new tokens together, for a mask with its own dim."""
    dims = inference.axis_flow.dims
    if any(mask.dim in dims(name) for name in inference.declared if name != mask.name):
        return set()
    in_outputs = {dim for name in inference.graph.main.outputs for dim in dims(name)}
    sums = (dim for dim in in_outputs if len(parts := symbols_of(dim)) == 2 and dim == sum(parts))
    return {dim for dim in sums if not symbols_of(dim) <= in_outputs}


class Padding:
    """Finds the padding in the outputs of one model."""

    def __init__(self, inference: Inference) -> None:
        self._inference, self._dims = inference, inference.axis_flow.dims
        self._axes = {mask: {*self._padded_axes(mask)} for mask in find_masks(inference)}

    def kept(
        self, output: str, shape: tuple[int, ...], feeds: Mapping[str, Any]
    ) -> NDArray[np.bool_]:
        """Return False at the padding of an output, in a shape that broadcasts to its `shape`."""
        kept, dims = np.ones((), np.bool_), self._dims(output)
        for mask, places in self._axes.items():
            if len(dims) != len(shape) or not feeds.keys() >= {mask.name, mask.along[0]}:
                continue
            tokens = mask.tokens(feeds)
            axes = [(axis, is_tail) for name, axis, is_tail in places if name == output]
            others = (at for at in range(len(dims)) if all(at != axis for axis, _ in axes))
            batch = next((at for at in others if dims[at] == mask.batch), None)
            if batch is None or shape[batch] != len(tokens) or not tokens.any():
                continue
            index = np.indices(shape, sparse=True)
            for axis, is_tail in axes:
                start = tokens.shape[1] - shape[axis]
                if start == 0 or (start > 0 and is_tail):
                    kept = kept & tokens[index[batch], start + index[axis]]
        return kept

    def _padded_axes(self, mask: Mask) -> Iterator[tuple[str, int, bool]]:
        """Yield outputs with an axis, and whether that has only the last positions of the mask."""
        outputs = self._inference.graph.main.outputs
        if isinstance(mask.dim, int):
            yield from ((name, axis, False) for name, axis in self._followed(mask))
            return
        found = [(name, at, dim) for name in outputs for at, dim in enumerate(self._dims(name))]
        whole = {mask.dim, *spans(self._inference, mask)}
        new = symbols_of(*whole - {mask.dim})
        yield from ((name, at, dim in new) for name, at, dim in found if dim in whole | new)

    def _followed(self, mask: Mask) -> Iterator[tuple[str, int]]:
        """Follow the positions of a static mask, since an equal size elsewhere says nothing."""
        inference, flow = self._inference, self._inference.axis_flow
        alike = (n for n in inference.declared if self._dims(n)[:2] == (mask.batch, mask.dim))

        def onward(place: tuple[str, Factor]) -> list[tuple[str, Factor]]:
            return [(hop.tensor, hop.factor) for hop in flow.forward(*place) if hop.use is Use.KEPT]

        for tensor, factor in closure([(name, flow.whole(name, 1)) for name in alike], onward):
            is_whole = factor == flow.whole(tensor, factor.axis)
            if is_whole and tensor in inference.graph.main.outputs:
                yield tensor, factor.axis
