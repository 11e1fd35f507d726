"""Made-up inputs that are valid: indices inside their tables, masks of ones, lengths that match."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Symbol
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.graph import Node
from shapeir.inference import Axis, Trait, Use, Whole
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.verification.real_inputs import numpy_dtype

_MAX_FOLLOWED = 256
_MAX_SETTINGS = 16
"""A float input of up to this many elements is taken for scales, and is all ones."""

_SEQUENCE_LENGTH = 2
_OPEN_SIZE = 3
_WORDS = np.array(["shape", "of", "a", "tensor"], object)

_KEEP_RANGE = frozenset({"Cast", "Clip", "ReduceMax", "Where"})
"""These are no copies, but a valid index is still valid after them."""

_TAKE_LENGTHS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Range"})


def indexes_by_data(inference: Inference, node: Node) -> bool:
    """Return whether a node takes indices that no contract can vouch for."""
    slots = {axis.by for _, _, axis in _input_axes(inference, node)}
    indices = (inference.value(name) for slot, name in enumerate(node.inputs) if slot in slots)
    spans = [value.span for value in indices if value.shape.dtype.is_integer]
    return any(not (span and span.attained) for span in spans)


def _input_axes(inference: Inference, node: Node) -> Iterator[tuple[int, int, Axis]]:
    """Yield each declared axis of a node's inputs, after its slot and its position."""
    axes = inference.axes(node)
    for slot, term in enumerate(axes.inputs if axes else ()):
        for index, axis in enumerate(() if isinstance(term, Whole) else term):
            yield slot, index, axis


class Feeder:
    """Makes the feeds of one model, by what the nodes that read each input do with it."""

    def __init__(self, inference: Inference) -> None:
        self._inference, self._graph = inference, inference.graph
        kinds = {name: inference.value(name).type for name in inference.declared}
        defaults = {node.outputs[0]: shape for node, shape in self._graph.stored.items()}
        # An input with a default is fed only where the default may not have the sizes asked for.
        self._types = {name: kind for name, kind in kinds.items() if defaults.get(name) != kind}
        self._uses = cache(lambda name: [*self._follow(name)])
        self._sizes: Mapping[str, int] = {}
        self._random = np.random.default_rng(0)

    def feeds(self, sizes: Mapping[str, int], real: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `real` inputs, and made-up ones at `sizes` for the rest."""
        self._sizes, self._random = sizes, np.random.default_rng(0)
        given = self._inference.sizes.values
        types = {**self._types, **{name: self._inference.value(name).type for name in given}}
        made = {name: self._value(name, kind) for name, kind in types.items() if name not in real}
        return {**made, **real}

    def _value(self, name: str, kind: Type) -> Any:
        match kind:
            case OptionalType():
                return self._value(name, kind.element)
            case SequenceType():
                length = self._number(kind.length, _SEQUENCE_LENGTH)
                return [self._value("", kind.element) for _ in range(length)]
            case MapType():
                item = self._value("", kind.value)
                return {_WORDS[0] if kind.key is DType.STRING else 0: item.flat[0].item()}
        if not kind.dtype or (name in self._types and not kind.has_rank):
            raise OptionError(
                f"input '{name}' declares no {'rank' if kind.dtype else 'dtype'}, so none can be "
                "made up: give it with --shape or --inputs"
            )
        shape = tuple(self._number(dim, _OPEN_SIZE) for dim in kind) if kind.has_rank else (1,)
        dtype = numpy_dtype(kind.dtype)
        return np.array(np.broadcast_to(self._contents(name, kind, shape), shape), dtype, order="C")

    def _contents(self, name: str, kind: TensorShape, shape: tuple[int, ...]) -> NDArray[Any] | int:
        elements = self._inference.input_elements.get(name, ())
        if numbers := self._inference.sizes.values.get(name):
            return np.resize(numbers, shape)
        if elements and all(element.name in self._sizes for element in elements):
            return np.reshape([self._sizes[element.name] for element in elements], shape)
        if kind.dtype is DType.STRING:
            return np.resize(_WORDS, shape)
        if kind.dtype.is_integer:
            return self._integers(name, kind, shape)
        is_setting = kind.is_static and np.prod(shape) <= _MAX_SETTINGS
        if kind.dtype is DType.BOOL or is_setting or "mask" in name.lower():
            return 1
        return self._random.random(shape, np.float32)

    def _integers(self, name: str, kind: TensorShape, shape: tuple[int, ...]) -> NDArray[Any] | int:
        uses = self._uses(name)
        if rows := [count for node, slot in uses for count in self._rows(node, slot)]:
            return self._random.integers(0, max(1, min(*rows, kind.dtype.limits[1])), shape)
        if steps := next(filter(None, starmap(self._steps, uses)), None):
            return steps
        is_compared = any(node.op_type in _TAKE_LENGTHS for node, _ in uses)
        if len(shape) <= 1 and (is_compared or "len" in name.lower()):
            return self._padded_length(name, kind)
        return 1

    def _rows(self, node: Node, slot: int) -> Iterator[int]:
        """Yield the size of each axis that a slot indexes. A write is safest at position 0."""
        axes = self._inference.axes(node)
        for table, index, axis in _input_axes(self._inference, node):
            if axes and axis.by == slot:
                yield 1 if axes.targets(table, index) else self._axis(node.inputs[table], index)

    def _steps(self, node: Node, slot: int) -> int | None:
        """Return the size of the axis that a node runs along, if `slot` is its `sequence_lens`."""
        rule = self._inference.rules.rule(node.domain, node.op_type, node.opset or 1)
        if rule and "sequence_lens" in rule.parameters.inputs[slot : slot + 1]:
            for other, index, axis in _input_axes(self._inference, node):
                if other == 0 and axis.use is Use.MIXED:
                    return self._axis(node.inputs[0], index)
        return None

    def _padded_length(self, name: str, lengths: TensorShape) -> int:
        """Return the size of the first dynamic axis after the batch, in an input of that batch."""
        for other, kind in self._types.items():
            if other != name and isinstance(kind, TensorShape) and kind.has_rank and kind.rank > 1:
                dynamic = [dim for dim in kind[1:] if isinstance(dim, Symbol)]
                if lengths.rank == 0 or self._number(kind[0], 0) == self._number(lengths[0], 0):
                    return self._number(dynamic[0] if dynamic else kind[1], 1)
        return 1

    def _axis(self, tensor: str, axis: int) -> int:
        return self._number(self._inference.value(tensor).shape[axis], 1)

    def _number(self, dim: Dim | None, default: int) -> int:
        size = None if dim is None else Substitution(self._size)(dim)
        return size if isinstance(size, int) else default

    def _size(self, unknown: Symbol) -> Dim:
        return self._sizes.get(unknown.name, unknown)

    def _follow(self, name: str) -> Iterator[tuple[Node, int]]:
        """Yield each slot that the elements of an input reach unchanged."""
        seen, waiting = {name}, deque([name])
        while waiting and len(seen) < _MAX_FOLLOWED:
            for node, slot in self._graph.uses(waiting.popleft()):
                yield node, slot
                if self._hands_on(node, slot):
                    waiting += (output for output in node.outputs if output not in seen)
                    seen.update(node.outputs)

    def _hands_on(self, node: Node, slot: int) -> bool:
        if Trait.COPIES not in self._inference.traits(node):
            return node.op_type in _KEEP_RANGE and (slot == 0 or node.op_type == "Where")
        axes = self._inference.axes(node)
        return slot == 0 or any(link.input == slot for link in (axes.joined if axes else ()))
