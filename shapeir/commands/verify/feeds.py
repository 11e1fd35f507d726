"""Made-up inputs that are valid: indices inside their tables, masks of ones, lengths that match."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.axes import indexed_axes
from shapeir.analysis.contract.indices import IndexFlow, Lookup
from shapeir.analysis.masks import stepped_axis
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.real_inputs import numpy_dtype
from shapeir.commands.verify.trials import axis_key
from shapeir.dims import Dim, Symbol
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.graph import Node
from shapeir.inference.values import Unpadded
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, Type

_MAX_SETTINGS = 16
"""A float input of up to this many elements is taken for scales, and is all ones."""

_SEQUENCE_LENGTH = 2
_OPEN_SIZE = 3
_LARGEST = (1 << 63) - 2
_LARGEST_FLOAT = 65504.0  # of float16
_WORDS = np.array(["shape", "of", "a", "tensor"], object)

_TAKE_LENGTHS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Range"})


def indexes_by_data(inference: Inference, node: Node) -> bool:
    """Return whether a node takes indices that no contract can vouch for."""
    slots = {axis.by for _, _, axis in indexed_axes(inference.axes(node))}
    indices = (inference.value(name) for slot, name in enumerate(node.inputs) if slot in slots)
    spans = [value.span for value in indices if value.shape.dtype.is_integer]
    return any(not (span and span.attained) for span in spans)


class Feeder:
    """Makes the feeds of one model, by what the nodes that read each input do with it."""

    def __init__(self, inference: Inference) -> None:
        self._inference, self._graph = inference, inference.graph
        kinds = {name: inference.value(name).type for name in inference.declared}
        defaults = {node.outputs[0]: shape for node, shape in self._graph.stored.items()}
        # An input with a default is fed only where the default may not have the sizes asked for.
        self._types = {name: kind for name, kind in kinds.items() if defaults.get(name) != kind}
        self._flow = cache(lambda name: IndexFlow(inference, name))
        self._lookups = cache(lambda name: [*self._flow(name).lookups()])
        self._sizes: Mapping[str, int] = {}
        self._random = np.random.default_rng(0)

    def feeds(self, sizes: Mapping[str, int], real: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `real` inputs, and made-up ones at `sizes` for the rest."""
        self._sizes, self._random = sizes, np.random.default_rng(0)
        given = self._inference.sizes.values
        types = {**self._types, **{name: self._inference.value(name).type for name in given}}
        made = {name: self._value(name, kind) for name, kind in types.items() if name not in real}
        return {**made, **real}

    def in_place_of_defaults(self) -> dict[str, NDArray[Any]]:
        """Return values for the small inputs that have a default, and are otherwise not fed."""
        made, fed = {}, {*self._types, *self._inference.sizes.values}
        for name in self._inference.declared:
            kind = self._inference.value(name).shape
            if (
                name not in fed
                and kind.is_static
                and (kind.dtype.is_float or kind.dtype.is_integer)
            ):
                shape = [self._number(dim, 1) for dim in kind]
                if np.prod(shape) <= _MAX_SETTINGS:
                    made[name] = np.resize([3, 2], shape).astype(numpy_dtype(kind.dtype))
        return made

    def indices(self, name: str, sizes: Mapping[str, int], from_end: bool = False) -> range | None:
        """Return the values of an input that stay inside all its tables, if it indexes any."""
        self._sizes = sizes
        lookups = self._lookups(name) if name in self._types else ()
        inside = [self._inside(lookup, from_end) for lookup in lookups]
        if not inside:
            return None
        return range(max(values.start for values in inside), min(values.stop for values in inside))

    def compared_with(self, name: str) -> Iterator[int]:
        """Yield the numbers that an input is tested for, as ids are for the id of padding."""
        for node, slot, _ in self._flow(name).uses if name in self._types else ():
            if node.op_type == "Equal" and len(node.inputs) == 2:
                span = self._inference.value(node.inputs[1 - slot]).span
                if span and span.low == span.high and isinstance(span.low, int):
                    yield span.low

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
                f"input '{name}' declares no {'rank' if kind.dtype else 'dtype'}, so shapeir "
                "cannot generate it: give it with --shape or --inputs"
            )
        usual = [self._number(dim, _OPEN_SIZE) for dim in kind] if kind.has_rank else [1]
        shape = tuple(self._sizes.get(axis_key(name, at), size) for at, size in enumerate(usual))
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
        if ends := self._inference.sizes.value_ranges.get(name):
            if kind.dtype is DType.BOOL:
                return int(ends[1])
            low, high = (
                max(ends[0], min(-_LARGEST_FLOAT, ends[1])),
                min(ends[1], max(_LARGEST_FLOAT, ends[0])),
            )
            return np.asarray(low + (high - low) * self._random.random(shape))
        is_setting = kind.is_static and np.prod(shape) <= _MAX_SETTINGS
        if kind.dtype is DType.BOOL or is_setting or "mask" in name.lower():
            return 1
        return self._random.random(shape, np.float32)

    def _integers(self, name: str, kind: TensorShape, shape: tuple[int, ...]) -> NDArray[Any] | int:
        uses = [(node, slot) for node, slot, _ in self._flow(name).uses]
        fed = self._inference.value(name).contents
        if isinstance(fed, Unpadded) and isinstance(fed.last, int):
            return fed.last
        padding = {*self.compared_with(name)} if isinstance(fed, Unpadded) else set()
        low, high = map(int, self._inference.sizes.value_ranges.get(name, kind.dtype.limits))
        # A write is safest at position 0.
        inside = [
            self._inside(replace(lookup, size=1) if lookup.is_write else lookup)
            for lookup in self._lookups(name)
        ]
        if inside:
            first = min(max(low, *(values.start for values in inside)), high)
            last = max(min(high, *(values.stop - 1 for values in inside)), first)
            ids = self._random.integers(first, min(last, _LARGEST) + 1, shape)
            token = next((n for n in range(first, last + 1) if n not in padding), first)
            return np.where(np.isin(ids, [*padding]), token, ids)
        is_compared = any(node.op_type in _TAKE_LENGTHS for node, _ in uses)
        if steps := next(filter(None, starmap(self._steps, uses)), None):
            return min(max(steps, low), high)
        if len(shape) <= 1 and (is_compared or "len" in name.lower()):
            return min(max(self._padded_length(name, kind), low), high)
        start = min(max(1, low), high)
        choices = chain(range(start, high + 1), range(start, low - 1, -1))
        return next((number for number in choices if number not in padding), start)

    def _inside(self, lookup: Lookup, from_end: bool = False) -> range:
        """Return the values that stay inside a table, as indices from 0 or as negative ones."""
        size = max(1, self._number(lookup.size, 1))
        low, high = lookup.route.values(-size, -1) if from_end else lookup.route.values(0, size - 1)
        return range(self._number(low, 0), self._number(high, 0) + 1)

    def _steps(self, node: Node, slot: int) -> int | None:
        """Return the size of the axis that a node runs along, if `slot` is its `sequence_lens`."""
        if (axis := stepped_axis(self._inference, node, slot)) is None:
            return None
        return self._number(self._inference.value(node.inputs[0]).shape[axis], 1)

    def _padded_length(self, name: str, lengths: TensorShape) -> int:
        """Return the size of the first dynamic axis after the batch, in an input of that batch."""
        for other, kind in self._types.items():
            if other != name and isinstance(kind, TensorShape) and kind.has_rank and kind.rank > 1:
                dynamic = [dim for dim in kind[1:] if isinstance(dim, Symbol)]
                if lengths.rank == 0 or self._number(kind[0], 0) == self._number(lengths[0], 0):
                    return self._number(dynamic[0] if dynamic else kind[1], 1)
        return 1

    def _number(self, dim: Dim | None, default: int) -> int:
        size = None if dim is None else Substitution.of(self._sizes)(dim)
        return size if isinstance(size, int) else default
