"""Building the graph of a model, and finding the faults in its structure."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from copy import copy
from dataclasses import replace

import onnx

from shapeir.collector import collection_paused
from shapeir.errors import UnreadableModelError
from shapeir.files import ModelFile, ModelSource, read_model
from shapeir.findings import Finding, Severity
from shapeir.findings.structure import (
    EXTERNAL_DATA,
    MISSING_OPSET,
    MISSING_TYPE,
    OUTER_OUTPUT,
    RECURSIVE_FUNCTION,
    TENSOR_DATA,
    UNDEFINED_TENSOR,
)
from shapeir.graph import naming, ordering
from shapeir.graph.attributes import text
from shapeir.graph.data_faults import data_finding
from shapeir.graph.declarations import input_types, lacks_element_type
from shapeir.graph.functions import MAX_NESTING, Functions, callee, instantiate, opsets_of
from shapeir.graph.graph import Graph
from shapeir.graph.indexing import Index, read_nodes
from shapeir.graph.nodes import INITIALIZER, INPUT, OUTPUT, Body, Node, Operation, Shapes
from shapeir.tensor import DType, TensorShape

_WITH_SUBGRAPHS = frozenset({"If", "Loop", "Scan", "SequenceMap"})
FIRST_IR_WITH_DEFAULTS = 4  # before it, every initializer had to be listed as an input


def load(model: ModelSource) -> Graph:
    """Return the graph of a model, given as a path or a ModelProto. Weights are not read."""
    return build(read_model(model))


def build(file: ModelFile, graph: Graph | None = None) -> Graph:
    """Return the graph of `file`: a new one, or `graph` with all that it held replaced."""
    graph = Graph() if graph is None else graph
    graph.built_by = build
    with collection_paused():
        Builder(graph, file).build()
    return graph


class Builder:
    def __init__(self, graph: Graph, file: ModelFile) -> None:
        self.graph, self.model = graph, file.proto
        self.functions = Functions(self.model)
        self.shapes: dict[tuple[int, ...], tuple[TensorShape]] = {}
        self.operations: dict[Hashable, dict[Hashable, Operation]] = {}
        self.known_shapes: dict[Node, Shapes] = {}  # of the inputs and initializers
        self._is_sorted = False  # whether it is known that there is nothing to put in order
        graph.file, graph.findings, graph.broken, graph.unimported = file, [], set(), {}
        graph.by_key, graph.by_type, graph.producers, graph.stored = {}, {}, {}, {}

    def build(self) -> None:
        graph = self.graph
        graph.main = Body(self.model.graph, opsets_of(self.model.opset_import))
        if not graph.main.opsets:
            message = "the model imports no opset"
            finding = MISSING_OPSET.at(None, message, severity=Severity.ERROR, facts={"opset": ""})
            graph.findings.append(finding)
        graph.bodies = self.expand(graph.main)
        self._declare_inputs(graph.main)
        graph.outputs = [*map(self._output, self.model.graph.output, graph.main.outputs)]
        graph.findings += self._untyped()
        graph.reset_tables()
        graph.publish_shapes(self.known_shapes | dict.fromkeys(graph.outputs, ()))
        graph.findings = [*map(self._unless_unread, graph.findings)]

    def _unless_unread(self, finding: Finding) -> Finding:
        """onnxruntime drops an initializer that nothing reads before it looks at its data."""
        if finding.code not in (TENSOR_DATA.name, EXTERNAL_DATA.name) or finding.node is None:
            return finding
        is_read = self.graph.readers(self.graph.node(finding.node).outputs[0])
        return finding if is_read else replace(finding, severity=Severity.WARNING)

    def expand(self, root: Body) -> list[Body]:
        """Fill `root` and every body inside it, and return them all."""
        bodies = [(root, 0)]
        for body, depth in bodies:
            if depth > MAX_NESTING:
                raise UnreadableModelError(
                    f"its subgraphs and functions nest deeper than the limit of {MAX_NESTING}"
                )
            bodies += [(inner, depth + 1) for inner in self._fill(body)]
        for body, _ in reversed(bodies):
            if not self._is_sorted:
                self._order(body)
        return [body for body, _ in bodies]

    def _fill(self, body: Body) -> Iterator[Body]:
        """Read the nodes of `body`, and yield the bodies that they own, still empty."""
        proto = body.proto
        if isinstance(proto, onnx.GraphProto):
            self._read_sources(body, proto)
        index = read_nodes(body, self.operations.setdefault(tuple(body.opsets.items()), {}))
        owners = self._classify(body, index)
        self._name(body, index)
        names = [out if isinstance(out, str | bytes) else out.name for out in proto.output]
        body.outputs = [naming.resolve(body, text(name)) for name in names]
        for node in body.initializers:
            self._describe_initializer(node)
        for node in owners:
            node.bodies = self._bodies_of(node)
            self._is_sorted &= not node.bodies
            yield from node.bodies.values()

    def _name(self, body: Body, index: Index) -> None:
        """Take the file's names as they stand where they will do, which they nearly always will."""
        graph = self.graph
        if body.owner or not index.has_plain_tensors:
            naming.name_uniquely(graph, body)
            return
        graph.producers, self._is_sorted = index.producers, index.is_sorted
        if index.has_plain_keys:
            graph.by_key = index.by_key
        else:
            graph.by_key = {node.key: node for node in (*body.inputs, *body.initializers)}
            naming.key_nodes(graph, body)

    def _read_sources(self, body: Body, proto: onnx.GraphProto) -> None:
        tensors = [*proto.initializer, *(sparse.values for sparse in proto.sparse_initializer)]
        body.initializers = [_source(tensor, body, INITIALIZER) for tensor in tensors]
        for node, sparse in zip(reversed(body.initializers), reversed(proto.sparse_initializer)):
            node.proto = sparse
        defaults = {node.outputs[0]: node for node in body.initializers}
        for value in proto.input:
            node = defaults.get(value.name) or _source(value, body, INPUT)
            if node.op_type == INPUT:
                body.inputs.append(node)
            if node.op_type == INPUT or self.model.ir_version >= FIRST_IR_WITH_DEFAULTS:
                node.declared = value

    def _classify(self, body: Body, index: Index) -> list[Node]:
        """Add the operators to the graph's index by type, and return those that may own a body."""
        graph = self.graph
        for op_type, nodes in index.by_type.items():
            name = text(op_type)
            graph.by_type.setdefault(name, []).extend(nodes)
            if name != op_type:
                for node in nodes:
                    node.op_type = name
        for node in index.foreign if "" in body.opsets else body.nodes:
            if node.opset is None:
                graph.unimported.setdefault(node.domain, node)
        if self.functions.by_id:
            return body.nodes
        if not index.foreign and _WITH_SUBGRAPHS.isdisjoint(index.by_type):
            return []
        return [node for node in body.nodes if node.domain or node.op_type in _WITH_SUBGRAPHS]

    def _bodies_of(self, node: Node) -> dict[str, Body]:
        called = callee(node.proto)
        if called in self.functions.recursive:
            cycle = " calls ".join(text(name) for _, name, _ in self.functions.recursive[called])
            message = f"{node.op_type} never ends, as {cycle}"
            self.graph.findings.append(RECURSIVE_FUNCTION.at(node.key, message))
            self.graph.broken.add(node)
            return {}
        if called in self.functions.by_id:
            return {"": _function_body(self.functions.by_id[called], node)}
        graphs = (value for value in node.proto.attribute if value.type == value.GRAPH)
        return {text(value.name) or "?": Body(value.g, node.body.opsets, node) for value in graphs}

    def _order(self, body: Body) -> None:
        """Sort `body` if it must be, and tell its owner what it captures."""
        producers = self.graph.producers
        captured: dict[str, None] = {}
        unsorted: Node | None = None
        for name, reader in ordering.foreign_reads(body).items():
            source = producers.get(name)
            if source is None or not _visible(source, body):
                self._undefined(name, reader, reader.op_type)
            elif source.body is body:
                unsorted = unsorted or reader
            else:
                captured[name] = None
        if unsorted:
            self.graph.findings += ordering.sort(body, producers, unsorted)
        if body.owner is None:
            return
        for name in body.outputs:
            if name not in producers:
                self._undefined(name, body.owner, f"an output of {body.owner.op_type}")
            elif producers[name].body is not body:
                captured[name] = None
                self._returned_from_outside(name, body, body.owner)
        body.owner.captures = [*dict.fromkeys((*body.owner.captures, *captured))]

    def _returned_from_outside(self, name: str, body: Body, owner: Node) -> None:
        role = next((role for role, inner in owner.bodies.items() if inner is body), "")
        subject = f"the {role} of {owner.op_type}" if role else f"the function {owner.op_type}"
        shown = text(name).rpartition(naming.SEPARATOR)[2]
        message = f"{subject} returns '{shown}' from outside, with no node in between"
        advice = "return it through an Identity node"
        self.graph.findings.append(OUTER_OUTPUT.at(owner.key, message, help=advice))

    def _undefined(self, name: str, reader: Node, subject: str) -> None:
        name = text(name).rpartition(naming.SEPARATOR)[2]
        message = f"{subject} reads '{name}', which nothing defines"
        self.graph.findings.append(UNDEFINED_TENSOR.at(reader.key, message))

    def _describe_initializer(self, node: Node) -> None:
        proto = node.proto
        tensor = proto if isinstance(proto, onnx.TensorProto) else proto.values
        key = (tensor.data_type, *proto.dims[:])
        if key not in self.shapes:
            self.shapes[key] = (TensorShape.unchecked(key[1:], DType.of(key[0])),)
        self.known_shapes[node] = (shape,) = self.shapes[key]
        self.graph.stored[node] = shape
        if finding := data_finding(self.graph.file, proto, node):
            self.graph.findings.append(finding)

    def _declare_inputs(self, body: Body) -> None:
        nodes = [node for node in (*body.inputs, *body.initializers) if node.declared]
        kinds = input_types([node.declared for node in nodes if node.declared])
        self.graph.declared = dict(zip(nodes, kinds))
        for node, kind in self.graph.declared.items():
            self.known_shapes[node] = (kind,)

    def _untyped(self) -> Iterator[Finding]:
        """Yield a finding for each declaration of a tensor that lacks its element type."""
        graph = self.graph
        for node in graph.inputs:
            if not node.proto.type.WhichOneof("value"):
                yield MISSING_TYPE.at(node.key, f"input '{node.outputs[0]}' has no type")
        for body in graph.bodies:
            proto = body.proto
            if not isinstance(proto, onnx.GraphProto):
                continue
            values = (*proto.input, *proto.value_info, *proto.output)
            suspects = (value for value in values if not value.type.tensor_type.elem_type)
            names = (text(value.name) for value in suspects if lacks_element_type(value.type))
            for name in dict.fromkeys(names):
                if source := graph.producers.get(naming.resolve(body, name)):
                    message = f"'{name}' is declared without an element type"
                    yield MISSING_TYPE.at(source.key, message)

    def _output(self, declared: onnx.ValueInfoProto, tensor: str) -> Node:
        graph = self.graph
        key = naming.free(f"{OUTPUT}:{tensor}", graph.by_key)
        node = Node(key, graph.main, OUTPUT, [tensor], [])
        node.proto = node.declared = declared
        graph.by_key[node.key] = node
        if tensor not in graph.producers or graph.producers[tensor].body is not graph.main:
            self._undefined(tensor, node, "a graph output")
        return node


def detached_body(graph: Graph, function: onnx.FunctionProto, call: Node) -> Body:
    """Return the body of `function` for one call, without making it part of `graph`."""
    scratch = Graph()
    builder = Builder(scratch, graph.file)
    scratch.producers = {
        name: graph.producers[name] for name in call.inputs if name in graph.producers
    }
    return builder.expand(_function_body(function, copy(call)))[0]


def _function_body(function: onnx.FunctionProto, call: Node) -> Body:
    """Return an empty body of `function` that reads the inputs of `call`."""
    opsets = {**call.body.opsets, **opsets_of(function.opset_import)}
    arguments = (*call.inputs, *[""] * len(function.input))
    names = dict(zip(map(text, function.input), arguments))
    return Body(instantiate(function, call.proto), opsets, call, names=names)


def _source(proto: onnx.TensorProto | onnx.ValueInfoProto, body: Body, kind: str) -> Node:
    name = proto.name
    node = Node(f"{kind}:{name}", body, kind, [], [name])
    node.proto = proto
    return node


def _visible(source: Node, body: Body | None) -> bool:
    while body and body is not source.body:
        body = body.owner.body if body.owner else None
    return body is not None
