"""Made-up inputs that are valid: indices inside their tables, masks of ones, lengths that match."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Symbol
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.graph import Node
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.verification.real_inputs import numpy_dtype

_MAX_FOLLOWED = 256
_MAX_SETTINGS = 16
"""A float input of up to this many elements is taken for scales, and is all ones."""

_SEQUENCE_LENGTH = 2
_OPEN_SIZE = 3
_WORDS = np.array(["shape", "of", "a", "tensor"], object)

_KEEP_ELEMENTS = frozenset({
    "Cast", "Clip", "Concat", "Expand", "Flatten", "Gather", "Identity", "ReduceMax", "Reshape",
    "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where",
})  # fmt: skip
_COMPARISONS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})

_TABLES: Mapping[tuple[str, int], tuple[int, str | None, int]] = {
    ("Gather", 1): (0, "axis", 0),
    ("GatherElements", 1): (0, "axis", 0),
    ("GatherBlockQuantized", 1): (0, "gather_axis", 0),
    ("Scatter", 1): (0, "axis", 0),
    ("ScatterElements", 1): (0, "axis", 0),
    ("EmbedLayerNormalization", 0): (2, None, 0),
    ("EmbedLayerNormalization", 1): (4, None, 0),
    ("EmbedLayerNormalization", 8): (3, None, 0),
    ("RotaryEmbedding", 1): (2, None, 0),
    ("RotaryEmbedding", 3): (1, None, 0),
}
"""For an operator's slot of indices: the slot of the table, and its axis or that's attribute."""

_FIRST_ONLY = frozenset({
    ("GatherND", 1), ("ScatterND", 1), ("RoiAlign", 2), ("MaxUnpool", 1), ("TensorScatter", 2),
    ("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 1), ("ArrayFeatureExtractor", 1),
})  # fmt: skip
"""The slots of indices for which 0 is the safe choice."""

_STEP_COUNTS = {("LSTM", 4), ("GRU", 4), ("RNN", 4), ("DynamicQuantizeLSTM", 4)}


def indexes_by_data(inference: Inference, node: Node) -> bool:
    """Return whether a node takes indices that no contract can vouch for."""
    slots = (slot for op_type, slot in (*_TABLES, *_FIRST_ONLY) if op_type == node.op_type)
    indices = (inference.value(name) for slot in slots for name in node.inputs[slot : slot + 1])
    spans = [each.span for each in indices if each.shape.dtype.is_integer]
    return any(not (span and span.attained) for span in spans)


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
        if elements and all(each.name in self._sizes for each in elements):
            return np.reshape([self._sizes[each.name] for each in elements], shape)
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
        if rows := [each for node, slot in uses if (each := self._rows(node, slot)) is not None]:
            return self._random.integers(0, max(1, min(*rows, kind.dtype.limits[1])), shape)
        for node, slot in uses:
            if (node.op_type, slot) in _STEP_COUNTS:
                return self._axis(node.inputs[0], node.attribute("layout", 0))
            if (node.op_type, slot) == ("ReverseSequence", 1):
                return self._axis(node.inputs[0], node.attribute("time_axis", 0))
        is_compared = any(
            node.op_type in _COMPARISONS or node.op_type == "Range" for node, _ in uses
        )
        if len(shape) <= 1 and (is_compared or "len" in name.lower()):
            return self._padded_length(name, kind)
        return 1

    def _rows(self, node: Node, slot: int) -> int | None:
        """Return how many rows the table has that a slot indexes, if it does."""
        if (node.op_type, slot) in _FIRST_ONLY:
            return 1
        if (node.op_type, slot) not in _TABLES:
            return None
        table, attribute, axis = _TABLES[node.op_type, slot]
        return self._axis(node.inputs[table], node.attribute(attribute or "", axis))

    def _padded_length(self, name: str, lengths: TensorShape) -> int:
        """Return the size of the first dynamic axis after the batch, in an input of that batch."""
        for other, kind in self._types.items():
            if other != name and isinstance(kind, TensorShape) and kind.has_rank and kind.rank > 1:
                dynamic = [dim for dim in kind[1:] if isinstance(dim, Symbol)]
                if lengths.rank == 0 or self._number(kind[0], 0) == self._number(lengths[0], 0):
                    return self._number(dynamic[0] if dynamic else kind[1], 1)
        return 1

    def _axis(self, tensor: str, axis: int) -> int:
        shape = self._inference.value(tensor).shape
        is_known = shape.has_rank and -shape.rank <= axis < shape.rank
        return self._number(shape[axis], 1) if is_known else 1

    def _number(self, dim: Dim | None, default: int) -> int:
        size = None if dim is None else Substitution(self._size)(dim)
        return size if isinstance(size, int) else default

    def _size(self, unknown: Symbol) -> Dim:
        return self._sizes.get(unknown.name, unknown)

    def _follow(self, name: str) -> Iterator[tuple[Node, int]]:
        """Yield each slot that the elements of an input reach unchanged."""
        seen, waiting = {name}, deque([name])
        while waiting and len(seen) < _MAX_FOLLOWED:
            tensor = waiting.popleft()
            for node in self._graph.readers(tensor):
                for slot in (slot for slot, each in enumerate(node.inputs) if each == tensor):
                    yield node, slot
                    is_data = slot == 0 or node.op_type in ("Concat", "Where")
                    if is_data and node.op_type in _KEEP_ELEMENTS:
                        waiting += (each for each in node.outputs if each not in seen)
                        seen.update(node.outputs)
