"""Tensors as objects, which the graph makes on request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from shapeir.graph.nodes import INITIALIZER, Node
from shapeir.tensor import Type

if TYPE_CHECKING:
    from shapeir.graph.graph import Graph


class TensorUse(NamedTuple):
    """A place where a tensor is read. The slot is a position in `node.reads`."""

    node: Node
    slot: int


@dataclass(frozen=True, slots=True)
class Tensor:
    """A named value of a graph. It holds nothing itself, so it stays true after an edit."""

    graph: Graph = field(repr=False)
    name: str

    @property
    def producer(self) -> Node:
        """The operator, input or initializer that defines it."""
        return self.graph.producers[self.name]

    @property
    def uses(self) -> Sequence[TensorUse]:
        """Each slot that reads it. A graph output is a use too."""
        return self.graph.uses(self.name)

    @property
    def type(self) -> Type:
        return self.graph.type_of(self.name)

    @property
    def is_constant(self) -> bool:
        """Whether the file holds its data, in an initializer or in a Constant node."""
        node = self.producer
        return node.op_type == INITIALIZER or (node.op_type == "Constant" and not node.domain)

    def data(self) -> NDArray[Any] | None:
        """Read a constant of any size. Return None if it is no constant or cannot be read.

        A sparse tensor is made dense. Nothing is cached: each call reads the data again.
        """
        return self.graph.constant(self.name)


def stored_value(node: Node | None) -> Any:
    """Return the message of an initializer or a Constant, an array of plain values, or None."""
    if node is None or node.op_type not in (INITIALIZER, "Constant") or node.domain:
        return None
    value = next(iter(node.attributes.values()), None) if node.is_operator else node.proto
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return value
    first = value[0] if isinstance(value, tuple) and value else value
    if isinstance(first, int | float | str):
        return np.array(value, np.float32 if isinstance(first, float) else None)
    return None
