"""Which inputs say what is padding."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.contract.indices import IndexFlow
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Symbol
from shapeir.graph import Node
from shapeir.inference import Use, Whole
from shapeir.inference.control import closure
from shapeir.tensor import DType

MASK_FILL = -1e4
"""Values from here down fill masked positions, and say nothing of the others."""

_MASK = re.compile("mask|valid|padding|att.*bias|(?<![a-z])pads?(?![a-z])", re.IGNORECASE)
_LENGTHS = re.compile("length|(?<![a-z])[a-z]?lens?(?![a-z])|seqlen", re.IGNORECASE)
_OF_TOKENS = re.compile("att|pad|seq|token|input|src|key", re.IGNORECASE)

_MARKS_TOKENS = re.compile("special|global|masked|loss|head|label|action|indices", re.IGNORECASE)
"""A mask with such a name picks out some tokens, and says nothing of padding."""

_COUNTS_ELSE = re.compile(
    "past|cache|max|pos|offset|start|index|step|total|seqlens_k|seg|doc|type|ids", re.IGNORECASE
)
"""Such an input may be used like a mask or like lengths, but is neither."""

_ADDED_FILL = -1e9
_ORDERS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})


class Marks(Enum):
    """The values complete "the mask is"."""

    TOKENS = "0 at padding"
    PADDING = "1 at padding"  # as torch's `key_padding_mask` is
    ADDED = "very low at padding"  # and 0 at a token
    LENGTHS = "the length of each row"


@dataclass(frozen=True)
class Mask:
    """An input that says which positions of each row are padding."""

    name: str
    marks: Marks
    batch: Dim
    dim: Dim  # the padded one
    along: tuple[str, int]  # an input and its axis that have `dim`
    has_queries: bool = False  # its last two axes say which query sees which key

    def tokens(self, feeds: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Return False at padding, in the shape `[batch, dim]`."""
        values, (name, axis) = feeds[self.name], self.along
        if self.marks is Marks.LENGTHS:
            return np.asarray(np.arange(feeds[name].shape[axis]) < values[:, None])
        if values.dtype.kind == "f" and (values <= MASK_FILL).any():
            return np.asarray(values > MASK_FILL)
        return np.asarray(values == 0 if self.marks is Marks.PADDING else values != 0)

    def marking(self, real: NDArray[np.bool_], like: NDArray[Any], is_causal: bool) -> NDArray[Any]:
        """Return the mask, typed and shaped `like` an array, for rows with those `real` tokens."""
        if self.marks is Marks.LENGTHS:
            return np.full_like(like, real.sum())
        keys = like.shape[self.along[1]]
        seen = real[-keys:].reshape(-1, *[1] * (like.ndim - 1 - self.along[1]))
        if self.has_queries:
            own = np.arange(keys - like.shape[-2], keys)[:, None]
            seen = seen & (np.arange(keys) <= own) if is_causal else seen
            seen = seen | (np.arange(keys) == own)  # a query that sees nothing gives NaN
        if self.marks is Marks.ADDED:
            values = np.where(seen, 0, MASK_FILL if like.itemsize < 4 else _ADDED_FILL)
        else:
            values = seen ^ (self.marks is Marks.PADDING)
        return np.array(np.broadcast_to(values, like.shape), like.dtype, order="C")


def find_masks(inference: Inference) -> Iterator[Mask]:
    """Yield the masks of shape `[batch, positions]`, and the lengths of shape `[batch]`."""
    for mask in all_masks(inference):
        rank = len(inference.axis_flow.dims(mask.name))
        if rank == (1 if mask.marks is Marks.LENGTHS else 2) and not mask.has_queries:
            yield mask


def all_masks(inference: Inference) -> Iterator[Mask]:
    """Yield the inputs that are masks or lengths, by their names, their shapes and their use."""
    for name in inference.declared:
        mask = as_mask(inference, name) if _is_meant_as_mask(inference, name) else None
        if mask and _is_of_sequence(inference, mask):
            yield mask


def _is_meant_as_mask(inference: Inference, name: str) -> bool:
    dims, dtype = inference.axis_flow.dims(name), inference.value(name).shape.dtype
    if _MARKS_TOKENS.search(name) or (not dims and not _LENGTHS.search(name)):
        return False
    if _are_lengths(inference, name):
        is_count = bool(_LENGTHS.search(name) or _limited(inference, name))
        return is_count and not _COUNTS_ELSE.search(name)
    if _MASK.search(name):
        return len(dims) > 1 or dtype is DType.BOOL or bool(_OF_TOKENS.search(name))
    return len(dims) > 1 and not _COUNTS_ELSE.search(name) and _fills(inference, name)


def as_mask(inference: Inference, name: str) -> Mask | None:
    """Return an input as a mask or as lengths, or None if its positions cannot be found."""
    dims = inference.axis_flow.dims(name)
    if _are_lengths(inference, name):
        along = _counted_axis(inference, name)
        if along is None:
            return None
        dim = inference.axis_flow.dims(along[0])[along[1]]
        return Mask(name, Marks.LENGTHS, dims[0] if dims else 1, dim, along)
    is_square = len(dims) == 2 and dims[0] == dims[1] != 1 and not _has_rows(inference, name)
    axes = [at for at, dim in enumerate(dims) if dim != 1 and (at or is_square or len(dims) == 1)]
    if not axes:
        return None
    has_queries = axes[-2:] == [len(dims) - 2, len(dims) - 1]
    batch = 1 if is_square else dims[0]
    return Mask(name, _marks(inference, name), batch, dims[axes[-1]], (name, axes[-1]), has_queries)


def _has_rows(inference: Inference, name: str) -> bool:
    """Return whether a square mask is of a static batch that is as large as its rows are long."""
    dims = inference.axis_flow.dims
    others = (dims(other)[:2] for other in inference.declared if other != name)
    return isinstance(dims(name)[0], int) and dims(name) in others


def _are_lengths(inference: Inference, name: str) -> bool:
    dims = inference.axis_flow.dims(name)
    is_integer = inference.value(name).shape.dtype.is_integer
    return is_integer and all(dim == 1 for dim in dims[1:]) and "mask" not in name.lower()


def _is_of_sequence(inference: Inference, mask: Mask) -> bool:
    """Return whether a mask is of positions, and not of pixels or of features."""
    dims = inference.axis_flow.dims
    others = [name for name in inference.declared if name != mask.name]
    if mask.has_queries:
        return all(dims(name)[-2:] != dims(mask.name)[-2:] or _MASK.search(name) for name in others)
    if mask.marks is Marks.LENGTHS or isinstance(mask.dim, Symbol) or _OF_TOKENS.search(mask.name):
        return True
    alike = (name for name in others if mask.dim in dims(name))
    return any(len(dims(n)) > 2 or inference.value(n).shape.dtype.is_integer for n in alike)


def _marks(inference: Inference, name: str) -> Marks:
    dtype, lower = inference.value(name).shape.dtype, name.lower()
    is_inverted = "pad" in lower and (dtype is DType.BOOL or "key" in lower)
    by_name = Marks.PADDING if is_inverted else Marks.TOKENS
    return next(_marks_by_use(inference, name), by_name)


def _marks_by_use(inference: Inference, tensor: str, is_negated: bool = False) -> Iterator[Marks]:
    """Yield how a mask of floats or of bools is read, by each node that applies it to data."""
    dtype, dependence = inference.value(tensor).shape.dtype, inference.dependence
    for node, slot, route in IndexFlow(inference, tensor).uses:
        meets_data = len(dependence.inputs(node.outputs[0])) > 1
        if dtype.is_float and node.op_type == "Add" and meets_data and route.scale == 1:
            yield Marks.ADDED
        elif dtype is DType.BOOL and node.op_type == "Not":
            yield from _marks_by_use(inference, node.outputs[0], not is_negated)
        elif dtype is DType.BOOL and node.op_type == "Where" and meets_data and slot == 0:
            keeps, drops = map(dependence.is_from_data, node.inputs[1:])
            if keeps != drops:
                yield Marks.TOKENS if keeps != is_negated else Marks.PADDING


def _readers(inference: Inference, name: str) -> Iterator[tuple[Node, int]]:
    """Yield the nodes that read an input, or what is made from it alone, each with the slot."""

    def made(tensor: str) -> Iterator[str]:
        outputs = (out for use in inference.control.uses(tensor) for out in use.node.outputs)
        return (out for out in outputs if out and inference.dependence.depends_only_on(out, name))

    for tensor in closure([name], made):
        yield from ((use.node, use.slot) for use in inference.control.uses(tensor))


def _fills(inference: Inference, name: str) -> bool:
    """Return whether an input of integers or bools decides where scores get a very low number."""
    if inference.value(name).shape.dtype.is_float or any(IndexFlow(inference, name).lookups()):
        return False
    operands = (other for node, _ in _readers(inference, name) for other in node.inputs if other)
    constants = map(inference.graph.small_constant, operands)
    return any(c is not None and c.dtype.kind == "f" and (c <= MASK_FILL).any() for c in constants)


def stepped_axis(inference: Inference, node: Node, slot: int) -> int | None:
    """Return the axis of its first input that a node runs along, if `slot` is `sequence_lens`."""
    is_lengths = "sequence_lens" in inference.definitions.input_names(node)[slot : slot + 1]
    axes = inference.axes(node) if is_lengths else None
    if axes is None or isinstance(term := axes.input(0), Whole):
        return None
    return next((index for index, axis in enumerate(term) if axis.use is Use.MIXED), None)


def _limited(inference: Inference, name: str) -> list[Dim]:
    """Return the sizes of the axes whose positions are compared with an input, or end at it."""
    found: list[Dim] = []
    for node, slot, _ in IndexFlow(inference, name).uses:
        if (axis := stepped_axis(inference, node, slot)) is not None:
            found.append(inference.axis_flow.dims(node.inputs[0])[axis])
        elif node.op_type in _ORDERS and inference.dependence.is_from_sizes(node.inputs[1 - slot]):
            sizes = inference.axis_flow.dims(node.inputs[1 - slot])
            found += [dim for dim in sizes if dim != 1][-1:]
    return found


def _counted_axis(inference: Inference, name: str) -> tuple[str, int] | None:
    """Return the input and the axis whose real positions some lengths count."""
    dims = inference.axis_flow.dims
    batch = (*dims(name), 1)[0]
    axes = [
        (other, axis)
        for other in inference.declared
        for axis, dim in enumerate(dims(other))
        if other != name and batch in dims(other) and dim not in (batch, 1)
    ]
    limited = _limited(inference, name)
    dynamic = [(other, axis) for other, axis in axes if isinstance(dims(other)[axis], Symbol)]
    compared = [(other, axis) for other, axis in axes if dims(other)[axis] in limited]
    namesakes = [(other, axis) for other, axis in dynamic if name.startswith(other)]
    for found in (compared, dynamic, namesakes):
        sizes = {dims(other)[axis] for other, axis in found}
        if len(sizes) == 1 and len(found) == len(dict(found)):
            return found[0]
    return None
