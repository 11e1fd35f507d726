"""The networkx graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import networkx as nx
import onnx
from numpy.typing import NDArray

from shapeir.files import ModelFile
from shapeir.findings import Finding
from shapeir.graph.nodes import Body, Node
from shapeir.graph.tensors import Tensor, Use, stored_value
from shapeir.tensor import DType, TensorShape, Type

if TYPE_CHECKING:
    _Base = nx.MultiDiGraph[str]
else:
    _Base = nx.MultiDiGraph

_UNKNOWN = TensorShape(None, DType.UNDEFINED)
_VIEWS = ("adj", "succ", "pred", "edges", "in_edges", "out_edges", "degree", "in_degree")
_CACHED = (*_VIEWS, "out_degree", "nodes", "_readers")


class _Table:
    """One of networkx's tables of nodes or edges, which is filled in when it is first read."""

    def __init__(self, table: str, fill: str) -> None:
        self.table, self.fill = table, fill

    def __get__(self, graph: Graph, owner: type | None = None) -> Any:
        if self.table not in vars(graph):
            getattr(graph, self.fill)()
        return vars(graph)[self.table]

    def __set__(self, graph: Graph, table: Any) -> None:
        vars(graph)[self.table] = table
        for view in _CACHED:
            vars(graph).pop(view, None)


class _Attributes(dict[str, Any]):
    """A node's attributes as networkx shows them. Setting `shapes` sets the node's own."""

    def __init__(self, node: Node) -> None:
        super().__init__(op_type=node.op_type, shapes=node.shapes)
        self._node = node

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if name == "shapes" and "_node" in vars(self):  # a copy is filled before it has a node
            self._node.shapes = value


class Graph(_Base):
    """A model. Each node has the attributes `op_type` and `shapes`, and each edge has `tensor`.

    An edge's key is the input slot that it feeds. What a subgraph or a function captures and what
    it returns take the slots after those of the inputs.
    """

    file: ModelFile
    main: Body
    bodies: list[Body]  # an owner's before those it owns
    outputs: list[Node]
    declared: dict[Node, Type]  # the type of each input, those with a default included
    stored: dict[Node, TensorShape]  # the shape of each initializer's data
    producers: dict[str, Node]
    findings: list[Finding]  # the faults of structure that loading found
    broken: set[Node]  # those that a finding says cannot be followed
    unimported: dict[str, Node]  # the first node of each domain that has no opset
    by_key: dict[str, Node]
    by_type: dict[str, list[Node]]
    notes: Mapping[type, Any] = MappingProxyType({})  # from `Op.notes`, once shapes are inferred

    _node = _Table("_attributes", "_describe")
    _adj = _succ = _Table("_successors", "_connect")
    _pred = _Table("_predecessors", "_connect")

    def __len__(self) -> int:
        return len(vars(self).get("_attributes") or vars(self).get("by_key", ()))

    def node(self, key: str) -> Node:
        """Return the node with that key."""
        return self.by_key[key]

    def operators(self, *op_types: str, domain: str | None = None) -> list[Node]:
        """Return the operators of the given types, or all, with those in subgraphs and functions.

        All of them come in an order that can run. Given types come type by type.
        """
        if op_types:
            found = [node for op_type in op_types for node in self.by_type.get(op_type, ())]
        else:
            found = list(_walk(self.main))
        return found if domain is None else [node for node in found if node.domain == domain]

    @property
    def inputs(self) -> list[Node]:
        """The inputs that a caller must feed."""
        return self.main.inputs

    def tensor(self, name: str) -> Tensor:
        """Return the tensor with that name. Raise KeyError if nothing defines it."""
        if name not in self.producers:
            raise KeyError(name)
        return Tensor(self, name)

    def uses(self, tensor: str) -> Sequence[Use]:
        """Return each node and slot that reads a tensor."""
        return [
            Use(node, slot)
            for node in dict.fromkeys(self.readers(tensor))
            for slot, name in enumerate(node.reads)
            if name == tensor
        ]

    def readers(self, tensor: str) -> Sequence[Node]:
        """Return the nodes that read a tensor, once for each slot. A graph output is one too."""
        return self._readers.get(tensor, ())

    def type_of(self, tensor: str) -> Type:
        """Return what is known of a tensor's type."""
        node = self.producers.get(tensor)
        found = node.shapes[node.outputs.index(tensor)] if node and node.shapes else None
        return found or _UNKNOWN

    def shape(self, tensor: str) -> TensorShape:
        """Return a tensor's shape, which has no rank if it is unknown or is no tensor."""
        kind = self.type_of(tensor)
        return kind if isinstance(kind, TensorShape) else _UNKNOWN

    def constant(self, tensor: str) -> NDArray[Any] | None:
        """Read an initializer or a Constant of any size. Return None for any other tensor."""
        value = stored_value(self.producers.get(tensor))
        if isinstance(value, onnx.SparseTensorProto):
            return self.file.dense_array(value)
        return self.file.array(value, None) if isinstance(value, onnx.TensorProto) else value

    def small_constant(self, tensor: str) -> NDArray[Any] | None:
        """Read a dense constant of up to 1 MiB. Return None for weights, which cost too much."""
        value = stored_value(self.producers.get(tensor))
        if isinstance(value, onnx.TensorProto):
            return self.file.array(value)
        return None if isinstance(value, onnx.SparseTensorProto) else value

    def storage(self, tensor: str) -> str | None:
        """Return the field that holds an initializer's data, such as `raw_data`, and else None."""
        node = self.producers.get(tensor)
        if node is None or node not in self.stored:
            return None
        return self.file.data_field(getattr(node.proto, "values", node.proto))

    def publish(self) -> None:
        """Show the nodes in `by_key` to networkx, in place of any that it had."""
        for name in ("_attributes", "_successors", "_predecessors", *_CACHED):
            vars(self).pop(name, None)

    def refresh(self) -> None:
        """Show networkx the shapes that have been set on the nodes since it first asked."""
        for key, attributes in vars(self).get("_attributes", {}).items():
            if key in self.by_key:
                attributes["shapes"] = self.by_key[key].shapes

    def release(self) -> None:
        """Break the graph's reference cycles, so that it is freed at once. It is useless after."""
        for body in self.bodies:
            vars(body).clear()
        vars(self).clear()

    @cached_property
    def _readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = {}
        for node in self.by_key.values():
            for tensor in filter(None, node.reads):
                readers.setdefault(tensor, []).append(node)
        return readers

    def _describe(self) -> None:
        vars(self)["_attributes"] = {key: _Attributes(node) for key, node in self.by_key.items()}

    def _connect(self) -> None:
        successors: dict[str, Any] = {key: {} for key in self.by_key}
        predecessors: dict[str, Any] = {key: {} for key in self.by_key}
        for key, node in self.by_key.items():
            for slot, tensor in enumerate(node.reads):
                if source := self.producers.get(tensor):
                    slots = successors[source.key].setdefault(key, {})
                    slots[slot] = {"tensor": tensor}
                    predecessors[key][source.key] = slots
        vars(self).update(_successors=successors, _predecessors=predecessors)


def _walk(body: Body) -> Iterable[Node]:
    for node in body.nodes:
        for inner in node.bodies.values():
            yield from _walk(inner)
        yield node
