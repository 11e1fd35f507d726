"""Making a reproducer out of some nodes: at given sizes, or with the tensors of a run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper

from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference
from shapeir.commands.extract.pieces import loadable
from shapeir.dims import symbols_of
from shapeir.dims.sets import IntegerSet
from shapeir.files import ModelFile
from shapeir.graph import Graph, Node
from shapeir.graph.attributes import text
from shapeir.graph.cutting import cut
from shapeir.graph.loading import FIRST_IR_WITH_DEFAULTS
from shapeir.inference.values import UNKNOWN
from shapeir.tensor import DType, TensorShape, Type

if TYPE_CHECKING:
    from shapeir.commands.verify.recording import Observed, Recording

_MOST_KEPT_ELEMENTS = 256
"""Where no run is needed, a larger weight becomes an input, unless its values matter."""

_EXAMPLE_UNITS = (1, 32)  # the sides of an image must often be multiples of 32


@dataclass(frozen=True)
class Draft:
    model: ModelFile
    feeds: Mapping[str, Any] = field(default_factory=dict)
    reference: ModelFile | None = None


def at_sizes(analyses: Analyses, failing: Mapping[str, int], open_dim: str | None) -> Inference:
    """Return the model at the `failing` sizes, and at the least of the other given ones."""
    inference = analyses.inference
    sizes = inference.sizes
    numbers = {name: given.low for name, given in inference.given.items()} | dict(failing)
    free = inference.dims.keys() - sizes.ties.keys() - {open_dim}
    dims = {name: IntegerSet(n, n) for name, n in numbers.items() if name in free}
    values = {
        name: tuple(failing[element.name] for element in elements)
        for name, elements in inference.input_elements.items()
        if elements and all(element.name in failing for element in elements)
    }
    if not (sizes or dims or values):
        return inference
    pinned = replace(
        sizes,
        shapes=sizes.unpinned().shapes,
        dims=dims,
        values={**sizes.values, **values},
        value_ranges={k: ends for k, ends in sizes.value_ranges.items() if k not in values},
    )
    return analyses.at(pinned).inference


def at_example_sizes(
    analyses: Analyses, failing: Mapping[str, int], nodes: Iterable[Node]
) -> Inference | None:
    """Return the model with numbers for the open dims that `nodes` read too, if no more fails.

    A computed shape is then a constant, so a piece needs none of the nodes that compute it.
    """
    given = at_sizes(analyses, failing, None)
    shapes = (given.value(name).shape for node in nodes for name in node.reads)
    read = symbols_of(*(dim for shape in shapes if shape.has_rank for dim in shape))
    names = [name for name, dim in given.dims.items() if dim in read]
    for unit in _EXAMPLE_UNITS if names else ():
        example = {name: unit * number for number, name in enumerate(names, 2)}
        found = at_sizes(analyses, example | dict(failing), None)
        if {fault.node for fault in found.errors} <= {fault.node for fault in given.errors}:
            return found
    return None


def without_run(inference: Inference, nodes: Collection[Node]) -> Draft:
    """Return the piece that has `nodes`. Each input whose elements are known becomes a constant."""
    graph = inference.graph
    starts = [
        tensor
        for tensor in _read_from_outside(graph, nodes)
        if (shape := graph.stored.get(graph.producers[tensor])) is None
        or prod(size for size in shape if isinstance(size, int)) > _MOST_KEPT_ELEMENTS
    ]
    ends = _ends(graph, nodes)
    # What the file declares of an output stays as it is, since that may be the fault.
    claimed = {*graph.main.outputs, *(text(v.name) for v in graph.file.proto.graph.value_info)}
    claimed &= {*ends} - {*starts}

    def type_of(tensor: str) -> Type:
        return UNKNOWN if tensor in claimed else inference.value(tensor).type

    file = cut(graph, starts, ends, type_of)
    piece = file.proto.graph
    for index in reversed(range(len(starts))):
        if constant := _as_constant(inference, starts[index]):
            piece.initializer.append(constant)
            if file.proto.ir_version >= FIRST_IR_WITH_DEFAULTS:
                del piece.input[index]
    return Draft(file)


class RecordedRun:
    """A model on some feeds. It runs only once an inner tensor is asked for."""

    def __init__(self, inference: Inference, feeds: Mapping[str, Any]) -> None:
        self.inference, self.feeds = inference, feeds

    @cached_property
    def _recording(self) -> Recording:
        from shapeir.commands.verify.recording import record

        return record(self.inference, self.feeds)

    @cached_property
    def entries(self) -> Mapping[str, Observed]:
        return {entry.tensor: entry for entry in self._recording if not entry.trips}

    def value(self, tensor: str) -> Any:
        """Return what a tensor held, or None if the run did not show that."""
        if tensor in self.feeds:
            return self.feeds[tensor]
        return self._recording.array(self.entries[tensor]) if tensor in self.entries else None

    def draft(
        self, nodes: Collection[Node], ends: Sequence[str] | None = None, is_static: bool = True
    ) -> Draft | None:
        """Return the piece that has `nodes`, with its feeds, unless some of those are not known."""
        graph = self.inference.graph
        read = _read_from_outside(graph, nodes)
        starts = [name for name in read if name in self.feeds or not graph.tensor(name).is_constant]
        ends = _ends(graph, nodes) if ends is None else ends
        feeds = {name: self.value(name) for name in starts}
        if not ends or not all(isinstance(array, np.ndarray) for array in feeds.values()):
            return None
        return Draft(self.cut(feeds, ends, is_static), feeds)

    def cut(
        self, feeds: Mapping[str, Any], ends: Sequence[str], is_static: bool = True
    ) -> ModelFile:
        """Return the piece from the tensors of `feeds` to `ends`."""

        def type_of(tensor: str) -> Type:
            value = self.inference.value(tensor)
            if tensor not in feeds or (value.shape.has_rank and not is_static):
                return value.type
            array = feeds[tensor]
            dtype = value.shape.dtype or DType.of(helper.np_dtype_to_tensor_dtype(array.dtype))
            return TensorShape(array.shape, dtype)

        return loadable(cut(self.inference.graph, [*feeds], ends, type_of), self.inference.rules)

    def close(self) -> None:
        if "_recording" in vars(self):
            self._recording.close()


def _read_from_outside(graph: Graph, nodes: Collection[Node]) -> list[str]:
    inside = {*nodes}
    read = dict.fromkeys(name for node in nodes for name in (*node.inputs, *node.captures) if name)
    sources = ((name, graph.producers.get(name)) for name in read)
    return [name for name, source in sources if source and source not in inside]


def _ends(graph: Graph, nodes: Collection[Node]) -> list[str]:
    """Return the original outputs among the results of `nodes`, and those of the last nodes."""
    read = {name for node in nodes if node.is_operator for name in node.reads}
    made = [name for node in nodes for name in node.outputs or node.inputs if name]
    last = (node for node in nodes if read.isdisjoint(filter(None, node.outputs)))
    ends = {*graph.main.outputs, *(name for node in last for name in node.outputs)}
    return [name for name in made if name in ends]


def _as_constant(inference: Inference, tensor: str) -> onnx.TensorProto | None:
    value = inference.value(tensor)
    shape, elements = value.shape, value.elements
    if elements is None or not shape.has_rank or not tensor.isprintable():
        return None
    numbers = [element for element in elements if isinstance(element, int | float)]
    dims = [size for size in shape if isinstance(size, int)]
    if len(numbers) < len(elements) or len(dims) < shape.rank:
        return None
    return helper.make_tensor(tensor, shape.dtype, dims, numbers)
