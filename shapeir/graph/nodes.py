"""Nodes, and the bodies that hold them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import onnx

from shapeir.graph.attributes import attribute_value
from shapeir.tensor import Type

INPUT, INITIALIZER, OUTPUT = "input", "initializer", "output"
"""The `op_type` of each node that is no operator."""

Shapes = tuple[Type | None, ...]
"""The type of each output of a node, or None for an omitted one."""

_NO_BODIES: Mapping[str, Body] = MappingProxyType({})


class Operation:
    """An operator with its attributes, opset and number of outputs.

    Nodes that differ only in their names and tensors share one, so it serves as a cache key.
    """

    def __init__(self, example: onnx.NodeProto) -> None:
        self.example, self.op_type = example, example.op_type
        self._attributes: dict[str, Any] = {}
        self.bindings: dict[Hashable, Any] = {}  # to rules, which all sweeps of the graph share

    def attribute(self, name: str) -> Any:
        if name not in self._attributes:
            found = (value for value in self.example.attribute[:] if value.name == name)
            self._attributes[name] = next(map(attribute_value, found), None)
        return self._attributes[name]


class Node:
    """An operator, a graph input, an initializer or a graph output.

    Tensor names are unique across the whole model. An omitted input or output is `""`.
    """

    __slots__ = (
        *("key", "body", "op_type", "domain", "inputs", "outputs", "operation", "shapes"),
        *("bodies", "captures", "declared", "_position", "_proto", "__weakref__"),
    )

    def __init__(
        self,
        key: str,
        body: Body,
        op_type: str,
        inputs: list[str],
        outputs: list[str],
        operation: Operation | None = None,
        position: int = 0,
    ) -> None:
        self.key = key
        self.body = body
        self.op_type = op_type
        self.inputs = inputs
        self.outputs = outputs
        self.operation = operation  # only an operator has one
        self._position = position  # of an operator, among its body's in the file
        self.shapes: Shapes = ()  # set by `Graph.publish_shapes`
        self.domain = ""
        self.bodies = _NO_BODIES  # by attribute; a function's is under ""
        self.captures: Sequence[str] = ()  # what its bodies read from outside
        self.declared: onnx.ValueInfoProto | None = None  # of an input, its default, or an output
        self._proto: Any = None

    @property
    def proto(self) -> Any:
        """Its message. Most operators' are never needed again, and holding them all is slow."""
        if self._proto is None:
            self._proto = self.body.proto.node[self._position]
        return self._proto

    @proto.setter
    def proto(self, message: Any) -> None:
        self._proto = message

    @property
    def operator(self) -> str:
        """Its type, after its domain and a dot unless it is a standard one."""
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type

    @property
    def is_operator(self) -> bool:
        return self.operation is not None

    @property
    def is_function_call(self) -> bool:
        """Whether it calls one of the model's own functions, whose body is `bodies[""]`."""
        return "" in self.bodies

    @property
    def reads(self) -> Sequence[str]:
        """Its inputs, followed by the tensors that its bodies capture or return."""
        if not self.bodies:
            return self.inputs
        returned = [tensor for body in self.bodies.values() for tensor in body.outputs]
        return [*self.inputs, *dict.fromkeys((*self.captures, *returned))]

    @property
    def opset(self) -> int | None:
        """The version of its domain that the model or the function imports."""
        return self.body.opsets.get(self.domain)

    @property
    def owner(self) -> Node | None:
        """The If, Loop, Scan or function call that it runs inside."""
        return self.body.owner

    @property
    def owners(self) -> Iterator[Node]:
        """The nodes that it runs inside, the nearest first."""
        owner = self.owner
        while owner:
            yield owner
            owner = owner.owner

    @property
    def outermost(self) -> Node:
        """The node of the main graph that it is, or that it runs inside."""
        return self.owner.outermost if self.owner else self

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes that the node spells out, as Python values."""
        found = self.proto.attribute if self.is_operator else ()
        return {value.name: attribute_value(value) for value in found}

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return one attribute, or `default` if the node does not spell it out."""
        found = self.operation.attribute(name) if self.operation else None
        return default if found is None else found

    def __repr__(self) -> str:
        return f"<{self.op_type} {self.key!r}>"


@dataclass(eq=False, repr=False)
class Body:
    """The main graph, a subgraph, or a function as one call sees it."""

    proto: onnx.GraphProto | onnx.FunctionProto
    opsets: Mapping[str, int]
    owner: Node | None = None
    inputs: list[Node] = field(default_factory=list)  # a function reads its caller's tensors
    initializers: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # the operators, in an order that can run
    outputs: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # from the file's to the unique ones

    @property
    def in_function(self) -> bool:
        """Whether the file holds it once for all calls, each of which has its own shapes."""
        is_function = isinstance(self.proto, onnx.FunctionProto)
        return is_function or (self.owner is not None and self.owner.body.in_function)

    def walk(self) -> Iterator[Node]:
        """Yield its operators and those of the bodies inside it, in an order that can run."""
        for node in self.nodes:
            for inner in node.bodies.values():
                yield from inner.walk()
            yield node
