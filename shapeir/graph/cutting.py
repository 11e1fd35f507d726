"""Cutting the piece between some tensors out of a model. The graph stays as it is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import onnx

from shapeir.files import ModelFile
from shapeir.graph.annotation import reserved_names
from shapeir.graph.attributes import text
from shapeir.graph.editing.applying import set_names
from shapeir.graph.functions import callee, id_of, nested_nodes
from shapeir.graph.graph import Graph
from shapeir.graph.naming import free
from shapeir.graph.nodes import Node
from shapeir.graph.type_writer import TypeWriter
from shapeir.tensor import Type

_KEPT_FIELDS = ("ir_version", "opset_import", "producer_name", "producer_version", "metadata_props")


def needed_nodes(graph: Graph, inputs: Collection[str], outputs: Iterable[str]) -> set[Node]:
    """Return the operators, inputs and initializers that make `outputs`, if `inputs` are given."""
    found: set[Node] = set()
    pending = [*outputs]
    while pending:
        tensor = pending.pop()
        node = None if tensor in inputs else graph.producers.get(tensor)
        if node and node.body is graph.main and node not in found:
            found.add(node)
            pending += (*node.inputs, *node.captures)
    return found


def cut(
    graph: Graph,
    inputs: Sequence[str],
    outputs: Sequence[str],
    type_of: Callable[[str], Type] | None = None,
) -> ModelFile:
    """Return a model that computes `outputs` from `inputs`, all of them tensors of the main graph.

    The original inputs that it still needs come after `inputs`. Its ends get their types from
    `type_of`, or else from the graph. No weight is read: the piece refers to the original's files.
    """
    source, given = graph.file.proto, dict.fromkeys(inputs)
    needed = needed_nodes(graph, given, outputs)
    fields = {field.name: value for field, value in source.ListFields()}
    model = onnx.ModelProto(**{name: fields[name] for name in _KEPT_FIELDS if name in fields})
    piece = model.graph
    piece.name = "piece"
    for node in filter(needed.__contains__, graph.main.nodes):
        piece.node.append(node.proto)
        for slot, tensor in enumerate(node.outputs):
            if tensor in given:  # the node is there for another of its outputs
                piece.node[-1].output[slot] = free(f"{tensor}_unused", graph.producers)
    for node in filter(needed.__contains__, graph.main.initializers):
        is_dense = isinstance(node.proto, onnx.TensorProto)
        (piece.initializer if is_dense else piece.sparse_initializer).append(node.proto)
    model.functions.extend(_called(source, piece.node))

    made = {tensor for node in needed for tensor in node.outputs} - given.keys()
    ends = {*given, *outputs}
    declared = {text(value.name): value for value in source.graph.value_info}
    piece.value_info.extend(v for name, v in declared.items() if name in made and name not in ends)
    fed = {text(value.name): value for value in source.graph.input}
    declared |= {text(value.name): value for value in source.graph.output} | fed
    writer, type_of = TypeWriter(reserved_names(graph)), type_of or graph.type_of
    still_fed = [name for name in fed if name in made]
    for values, tensors in ((piece.input, (*given, *still_fed)), (piece.output, outputs)):
        for tensor in dict.fromkeys(tensors):
            value = values.add()
            value.CopyFrom(declared.get(tensor) or _named(graph, tensor))
            writer.update(value.type, type_of(tensor))
    return replace(graph.file, proto=model, is_copy=True)


def _named(graph: Graph, tensor: str) -> onnx.ValueInfoProto:
    """Return a declaration with the file's own name for a tensor, which may not be UTF-8."""
    node, name = graph.producers.get(tensor), tensor
    if node and node.is_operator:
        name = node.proto.output[node.outputs.index(tensor)]
    value = onnx.ValueInfoProto()
    set_names(value, "name", [name])
    return value


def _called(source: onnx.ModelProto, nodes: Iterable[onnx.NodeProto]) -> list[onnx.FunctionProto]:
    """Return the functions that some nodes call, directly or not, in the model's order."""
    functions = {id_of(f): f for f in source.functions}
    unused = dict(functions)
    pending = [nodes] if functions else []
    while pending:
        for node in nested_nodes(pending.pop()):
            if function := unused.pop(callee(node), None):
                pending.append(function.node)
    return [function for name, function in functions.items() if name not in unused]
