"""The networkx graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import onnx
from numpy.typing import NDArray

from shapeir.files import ModelFile
from shapeir.findings import Finding
from shapeir.graph.attributes import text
from shapeir.graph.network import NetworkxGraph, require_model
from shapeir.graph.nodes import Body, Node, Shapes
from shapeir.graph.tensors import Tensor, TensorUse, stored_value
from shapeir.tensor import DType, Layout, TensorShape, Type

_UNKNOWN = TensorShape(None, DType.UNDEFINED)
_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class Graph(NetworkxGraph):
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
    findings: list[Finding]  # the faults of structure that loading found
    broken: set[Node]  # those that a finding says cannot be followed
    unimported: dict[str, Node]  # the first node of each domain that has no opset
    by_type: dict[str, list[Node]]
    notes: Mapping[type, Any] = _NOTHING  # from `Op.notes`, once shapes are inferred
    layouts: Mapping[str, Layout] = _NOTHING  # of the tensors that are not plain
    built_by: Callable[[ModelFile, Graph], object]  # which builds its copies too

    def node(self, key: str) -> Node:
        """Return the node with that key."""
        return self.by_key[key]

    def operators(self, *op_types: str, domain: str | None = None) -> list[Node]:
        """Return the operators of the given types, or all, with those in subgraphs and functions.

        All of them come in an order that can run. Given types come type by type.
        """
        require_model(self)
        if op_types:
            found = [node for op_type in op_types for node in self.by_type.get(op_type, ())]
        else:
            found = list(self.main.walk() if self.bodies[1:] else self.main.nodes)
        return found if domain is None else [node for node in found if node.domain == domain]

    @property
    def inputs(self) -> list[Node]:
        """The inputs that a caller must feed."""
        return self.main.inputs

    @property
    def metadata(self) -> dict[str, str]:
        """The model's `metadata_props`."""
        return {text(entry.key): text(entry.value) for entry in self.file.proto.metadata_props}

    @property
    def opsets(self) -> Mapping[str, int]:
        """The version of each domain that the model imports. The standard one is `""`."""
        return self.main.opsets

    def graph_protos(self) -> Iterator[tuple[Body, onnx.GraphProto]]:
        """Yield the main graph and the subgraphs outside functions, with their messages."""
        for body in self.bodies:
            if isinstance(body.proto, onnx.GraphProto) and not body.in_function:
                yield body, body.proto

    def tensor(self, name: str) -> Tensor:
        """Return the tensor with that name. Raise KeyError if nothing defines it."""
        if name not in self.producers:
            raise KeyError(name)
        return Tensor(self, name)

    def uses(self, tensor: str) -> Sequence[TensorUse]:
        """Return each node and slot that reads a tensor."""
        return [
            TensorUse(node, slot)
            for node in dict.fromkeys(self.readers(tensor))
            for slot in self._slots_of(node)[tensor]
        ]

    def _slots_of(self, node: Node) -> Mapping[str, Sequence[int]]:
        """Return where a node reads each tensor. That is kept, as a node may have thousands."""
        known: dict[Node, dict[str, list[int]]] = vars(self).setdefault("_slots", {})
        if node not in known:
            known[node] = {}
            for slot, name in enumerate(node.reads):
                known[node].setdefault(name, []).append(slot)
        return known[node]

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

    def publish_shapes(
        self, shapes: Mapping[Node, Shapes] = _NOTHING, layouts: Mapping[str, Layout] | None = None
    ) -> None:
        """Put shapes on the nodes. No other code does, so every reader sees the same ones.

        Nodes that are left out keep their shapes. `layouts` replaces the layouts given before.
        """
        for node, kinds in shapes.items():
            node.shapes = kinds
        if layouts is not None:
            for node in filter(None, {*map(self.producers.get, (*self.layouts, *layouts))}):
                node.shapes = _laid_out(node, layouts)
            self.layouts = layouts
        for node in self.outputs:
            if node not in shapes:
                node.shapes = (self.type_of(node.inputs[0]),)
        for key, attributes in vars(self).get("_attributes", {}).items():
            attributes["shapes"] = self.by_key[key].shapes

    def reset_tables(self) -> None:
        vars(self).pop("_readers", None)
        vars(self).pop("_slots", None)
        super().reset_tables()

    def copy(self, as_view: bool = False) -> Self:
        """Return a graph of a copy of the model, with the same shapes. Passes start afresh."""
        return super().copy(as_view) if as_view or not self.has_model else copy(self)

    def __getstate__(self) -> dict[str, Any]:
        """Return the model and what was put on its graph. Nodes are built again from the model."""
        if not self.has_model:
            edges = [*self.edges(keys=True, data=True)]
            return {"graph": self.graph, "nodes": dict(self.nodes), "edges": edges}
        return {
            "graph": self.graph,
            "file": self.file,
            "built_by": self.built_by,
            "shapes": {key: node.shapes for key, node in self.by_key.items()},
            "layouts": dict(self.layouts),
            "labels": self._labels(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        NetworkxGraph.__init__(self)
        self.graph.update(state["graph"])
        if "file" not in state:
            self.add_nodes_from(state["nodes"].items())
            self.add_edges_from(state["edges"])
            return
        state["built_by"](state["file"], self)
        self._is_copy, self.layouts, shapes = True, state["layouts"], state["shapes"]
        self.publish_shapes({node: shapes.get(key, ()) for key, node in self.by_key.items()})
        self._add_labels(state["labels"])

    def __copy__(self) -> Self:
        state, twin = self.__getstate__(), type(self)()
        if self.has_model:
            state["file"] = deepcopy(self.file)
        twin.__setstate__(state)
        if "passes" in twin.graph:  # their results refer to the nodes of this graph
            twin.graph["passes"] = copy(twin.graph["passes"])
        return twin

    def release(self) -> None:
        """Break the graph's reference cycles, so that it is freed at once. It is useless after."""
        for body in self.bodies:
            vars(body).clear()
        vars(self).clear()

    @cached_property
    def _readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.by_key.values():
            for tensor in node.reads if node.bodies else node.inputs:
                readers[tensor].append(node)
        readers.pop("", None)
        return readers


def _laid_out(node: Node, layouts: Mapping[str, Layout]) -> Shapes:
    return tuple(
        kind.with_layout(layouts.get(name, Layout.NDARRAY))
        if isinstance(kind, TensorShape)
        else kind
        for name, kind in zip(node.outputs, node.shapes)
    )
