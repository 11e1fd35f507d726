"""Writing inferred types into a model."""

from __future__ import annotations

from functools import lru_cache
from itertools import chain
from operator import attrgetter

import onnx

from shapeir.dims import Symbol
from shapeir.files.wire import header
from shapeir.graph.attributes import text
from shapeir.graph.declarations import stated_size
from shapeir.graph.graph import Graph
from shapeir.graph.naming import resolve
from shapeir.graph.nodes import Body
from shapeir.graph.type_writer import TypeWriter
from shapeir.tensor import Type
from shapeir.tensor.containers import innermost


def reserved_names(graph: Graph) -> frozenset[str]:
    """Return the names of the input dims."""
    shapes = (shape for shape in map(innermost, graph.declared.values()) if shape.has_rank)
    return frozenset(dim.name for shape in shapes for dim in shape if isinstance(dim, Symbol))


def annotate(graph: Graph, pinned: bool = False, adds: bool = True) -> None:
    """Write the shapes on the graph's nodes into its model, in place.

    Functions are left alone, since each call has shapes of its own. `pinned` says that the
    inputs are more static than the file declared them. Unless it `adds`, a tensor that has no
    annotation gets none.
    """
    writer = TypeWriter(reserved_names(graph))
    for node in graph.declared:
        if node.declared and node.shapes[0]:
            _annotate_input(node.declared.type, node.shapes[0], writer)
    _annotate_bodies(graph, writer, adds)
    if "If" in graph.by_type:
        _keep_loadable(graph, writer, pinned, adds)


def _annotate_input(proto: onnx.TypeProto, kind: Type, writer: TypeWriter) -> None:
    """Write an input's type. A dim that is not pinned keeps its name, even if it is tied."""
    stated = [stated_size(dim) for dim in proto.tensor_type.shape.dim]
    writer.update(proto, kind)
    for dim, name in zip(proto.tensor_type.shape.dim, stated):
        if isinstance(name, str) and name.isprintable() and dim.dim_param:  # else it is no UTF-8
            dim.dim_param = name


def _keep_loadable(graph: Graph, writer: TypeWriter, pinned: bool, adds: bool) -> None:
    """Keep the shapes from each branch that a runtime would refuse to load once it knew them."""
    from shapeir.graph import branches

    hazards = [*branches.hazards(graph, writer.proto)]
    if not hazards:
        return
    if pinned:  # the inputs' own shapes cannot be withheld
        branches.shield(graph, hazards)
        _annotate_bodies(graph, writer, adds)  # the edit has dropped the annotations after it
        return
    withheld = branches.upstream(graph, [tensor for _, tensors in hazards for tensor in tensors])
    for body, proto in graph.graph_protos():
        for declared in (*proto.value_info, *proto.output):
            if resolve(body, text(declared.name)) in withheld:
                for dim in declared.type.tensor_type.shape.dim:
                    dim.ClearField("dim_value")


def _annotate_bodies(graph: Graph, writer: TypeWriter, adds: bool) -> None:
    for body, proto in graph.graph_protos():
        listed = _update_body(graph, body, proto, writer)
        if adds:
            proto.MergeFromString(_entries(body, listed, writer))
            _blank_normalized(graph, proto, listed)


def _blank_normalized(graph: Graph, proto: onnx.GraphProto, listed: set[str | bytes]) -> None:
    """Leave the first size of each L2 Normalizer's output open, unless the model declared it.

    Once onnxruntime knows that the shape is the input's, it works in place and loses the signs.
    """
    nodes = graph.operators("Normalizer", domain="ai.onnx.ml")
    names = {name for node in nodes if node.attribute("norm") == "L2" for name in node.proto.output}
    for declared in proto.value_info if names else ():
        if declared.name in names and declared.name not in listed:
            for dim in declared.type.tensor_type.shape.dim[:1]:
                dim.ClearField("value")


def _update_body(
    graph: Graph, body: Body, proto: onnx.GraphProto, writer: TypeWriter
) -> set[str | bytes]:
    """Write over the annotations that a body has, and return their names."""
    for declared, tensor in zip(proto.output, body.outputs):
        writer.update(declared.type, graph.type_of(tensor))
    if body.owner:
        for node in body.inputs:
            if node.declared and node.shapes and node.shapes[0]:
                writer.update(node.declared.type, node.shapes[0])
    listed: set[str | bytes] = {declared.name for declared in proto.output}
    for declared in proto.value_info:
        listed.add(declared.name)
        tensor = resolve(body, text(declared.name))
        if tensor in graph.producers and graph.producers[tensor].body is body:
            writer.update(declared.type, graph.type_of(tensor))
    return listed


def _entries(body: Body, listed: set[str | bytes], writer: TypeWriter) -> bytes:
    """Return a `value_info` field for each output that is not `listed` yet.

    Writing bytes is many times faster than building messages.
    """
    nodes = [node for node in body.nodes if len(node.shapes) == len(node.outputs)]
    outputs = map(attrgetter("proto.output" if body.names else "outputs"), nodes)
    kinds = chain.from_iterable(map(attrgetter("shapes"), nodes))
    encoded: dict[int, bytes] = {}
    entries = bytearray()
    for name, kind in zip(chain.from_iterable(outputs), kinds):
        tail = encoded.get(id(kind))
        if tail is None:
            tail = encoded[id(kind)] = writer.field(kind)
        if tail and name not in listed:
            head = name.encode() if isinstance(name, str) else name
            entries += _start_of_entry(len(head), len(tail))
            entries += head
            entries += tail
    return bytes(entries)


@lru_cache(maxsize=1 << 13)
def _start_of_entry(name_length: int, type_length: int) -> bytes:
    """Return all of a `value_info` field that comes before its name."""
    start = header(onnx.ValueInfoProto.NAME_FIELD_NUMBER, name_length)
    length = len(start) + name_length + type_length
    return header(onnx.GraphProto.VALUE_INFO_FIELD_NUMBER, length) + start
