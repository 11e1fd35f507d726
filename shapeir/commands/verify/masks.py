"""Which inputs say what is padding, and where that padding is in the outputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.closeness import MASK_FILL
from shapeir.dims import Dim, Symbol, symbols_of
from shapeir.inference import Use
from shapeir.tensor import DType

_MARKS_TOKENS = re.compile("special|global|masked|loss|head", re.IGNORECASE)
"""A mask with such a name picks out some tokens, and says nothing of padding."""

_LENGTHS = re.compile("length|(?<![a-z])lens?(?![a-z])|seqlen", re.IGNORECASE)


class Marks(Enum):
    TOKENS = auto()  # 1 at a token, 0 at padding; or, to be added, 0 and a very low number
    PADDING = auto()  # True at padding, as in torch's `key_padding_mask`
    LENGTHS = auto()  # the number of tokens in each row


@dataclass(frozen=True)
class Mask:
    """An input that says which positions of each row are padding. Its axis 0 is the batch."""

    name: str
    marks: Marks
    batch: Dim
    dim: Dim  # the padded one
    along: tuple[str, int]  # an input and its axis that have `dim`

    def tokens(self, feeds: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Return False at padding, in the shape `[batch, dim]`."""
        values, (name, axis) = feeds[self.name], self.along
        if self.marks is Marks.LENGTHS:
            return np.asarray(np.arange(feeds[name].shape[axis]) < values[:, None])
        if values.dtype.kind == "f" and (values <= MASK_FILL).any():
            return np.asarray(values > MASK_FILL)
        return np.asarray(values == 0 if self.marks is Marks.PADDING else values != 0)


def find_masks(inference: Inference) -> Iterator[Mask]:
    """Yield the masks of shape `[batch, positions]`, and the lengths of shape `[batch]`."""
    shapes = {name: inference.axis_flow.dims(name) for name in inference.declared}
    for name, dims in shapes.items():
        dtype, lower = inference.value(name).shape.dtype, name.lower()
        if len(dims) == 2 and "mask" in lower and not _MARKS_TOKENS.search(name):
            is_inverted = "pad" in lower and (dtype is DType.BOOL or "key" in lower)
            if dims[0] != dims[1] or isinstance(dims[0], int):  # else it is queries by keys
                marks = Marks.PADDING if is_inverted else Marks.TOKENS
                yield Mask(name, marks, dims[0], dims[1], (name, 1))
        elif len(dims) == 1 and dtype.is_integer and _LENGTHS.search(name):
            dynamic = {
                dim: (other, axis)
                for other, sizes in shapes.items()
                for axis, dim in enumerate(sizes)
                if dims[0] in sizes and dim != dims[0] and isinstance(dim, Symbol)
            }
            if len(dynamic) == 1:
                yield Mask(name, Marks.LENGTHS, dims[0], *dynamic.popitem())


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
        places = [(name, flow.whole(name, 1)) for name in alike]
        seen = {*places}
        for tensor, factor in places:
            is_whole = factor == flow.whole(tensor, factor.axis)
            if is_whole and tensor in inference.graph.main.outputs:
                yield tensor, factor.axis
            for hop in flow.forward(tensor, factor):
                if hop.use is Use.KEPT and (hop.tensor, hop.factor) not in seen:
                    seen.add((hop.tensor, hop.factor))
                    places.append((hop.tensor, hop.factor))
