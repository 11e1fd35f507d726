"""Writing inferred types into a model."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from functools import cache, partial

import onnx

from shapeir.dims import Dim, Origin, Symbol, origin_of
from shapeir.dims.printing import format_size
from shapeir.files.wire import header
from shapeir.graph.declarations import stated_size
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import Body, Node
from shapeir.tensor import MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost

_INT64_MAX = (1 << 63) - 1


class TypeWriter:
    """Turns types into ONNX's. No formula is spelt like one of the `reserved` names."""

    def __init__(self, reserved: Container[str] = ()) -> None:
        self._reserved = reserved
        self._sizes: dict[Dim, int | str | None] = {VARIES: None}

    def size(self, dim: Dim) -> int | str | None:
        """Return a number, a name or a formula, or None for a dim that is best left blank."""
        if isinstance(dim, int):
            return dim if 0 <= dim <= _INT64_MAX else None
        if dim not in self._sizes:
            says_nothing = origin_of(dim) is Origin.FAULT or VARIES in dim.symbols
            text = str(format_size(dim, self._reserved)).encode(errors="backslashreplace").decode()
            self._sizes[dim] = None if says_nothing else text
        return self._sizes[dim]

    def proto(self, kind: Type) -> onnx.TypeProto:
        proto = onnx.TypeProto()
        self.update(proto, kind)
        return proto

    def update(self, proto: onnx.TypeProto, kind: Type) -> None:
        """Write what is known of `kind` over `proto`, and leave the rest of that as it is."""
        if isinstance(kind, SequenceType):
            self.update(proto.sequence_type.elem_type, kind.element)
        elif isinstance(kind, OptionalType):
            self.update(proto.optional_type.elem_type, kind.element)
        elif isinstance(kind, MapType):
            proto.map_type.key_type = kind.key
            self.update(proto.map_type.value_type, kind.value)
        elif kind.dtype or proto.WhichOneof("value") == "tensor_type":
            is_sparse = proto.HasField("sparse_tensor_type")
            tensor = proto.sparse_tensor_type if is_sparse else proto.tensor_type
            tensor.elem_type = kind.dtype or tensor.elem_type
            if kind.has_rank:
                self._update_dims(tensor.shape, kind)

    def _update_dims(self, proto: onnx.TensorShapeProto, shape: TensorShape) -> None:
        proto.SetInParent()
        if len(proto.dim) != shape.rank:
            del proto.dim[:]
            for _ in shape:
                proto.dim.add()
        for target, dim in zip(proto.dim, shape):
            size = self.size(dim)
            if isinstance(size, int):
                target.dim_value = size
            elif size is None:
                target.ClearField("value")
            elif not (origin_of(dim) is Origin.UNKNOWN and isinstance(stated_size(target), int)):
                target.dim_param = size


def reserved_names(graph: Graph) -> frozenset[str]:
    """Return the names of the input dims."""
    shapes = (shape for shape in map(innermost, graph.declared.values()) if shape.has_rank)
    return frozenset(dim.name for shape in shapes for dim in shape if isinstance(dim, Symbol))


def annotate(graph: Graph) -> None:
    """Write the shapes on the graph's nodes into its model, in place.

    Functions are left alone, since each call has shapes of its own.
    """
    writer = TypeWriter(reserved_names(graph))
    for node in graph.declared:
        if node.declared and node.shapes[0]:
            writer.update(node.declared.type, node.shapes[0])
    for body in graph.bodies:
        if isinstance(body.proto, onnx.GraphProto) and not body.in_function:
            _annotate_body(graph, body, body.proto, writer)


def _annotate_body(graph: Graph, body: Body, proto: onnx.GraphProto, writer: TypeWriter) -> None:
    for declared, tensor in zip(proto.output, body.outputs):
        writer.update(declared.type, graph.type_of(tensor))
    for node in body.inputs if body.owner else ():
        if node.declared and node.shapes and node.shapes[0]:
            writer.update(node.declared.type, node.shapes[0])
    kinds = _types_by_name(body.nodes, renamed=bool(body.names))
    known = {**kinds, **_types_by_name([*body.inputs, *body.initializers], bool(body.names))}
    for declared in proto.value_info:
        if kind := known.get(declared.name):
            writer.update(declared.type, kind)
            kinds.pop(declared.name, None)
    for declared in proto.output:
        kinds.pop(declared.name, None)
    proto.MergeFromString(b"".join(_entries(kinds, writer)))


def _types_by_name(nodes: list[Node], renamed: bool) -> dict[str | bytes, Type | None]:
    """Return the type of each output under the name that the file gives it."""
    if not renamed:
        return {
            name: kind for node in nodes for name, kind in zip(node.outputs, node.data["shapes"])
        }
    return {name: kind for node in nodes for name, kind in zip(_names_in_file(node), node.shapes)}


def _names_in_file(node: Node) -> list[str | bytes]:
    if node.is_operator:
        return [*node.proto.output]
    return [getattr(node.proto, "values", node.proto).name]


def _entries(kinds: Mapping[str | bytes, Type | None], writer: TypeWriter) -> Iterator[bytes]:
    """Yield `value_info` fields as bytes, which is many times faster than building messages."""
    name_header = cache(partial(header, onnx.ValueInfoProto.NAME_FIELD_NUMBER))
    entry_header = cache(partial(header, onnx.GraphProto.VALUE_INFO_FIELD_NUMBER))
    encoded: dict[int, bytes] = {}
    for name, kind in kinds.items():
        tail = encoded.get(id(kind))
        if tail is None:
            typed = onnx.ValueInfoProto()
            if kind and innermost(kind).dtype:
                writer.update(typed.type, kind)
            tail = encoded[id(kind)] = typed.SerializeToString()
        if tail:
            head = name.encode() if isinstance(name, str) else name
            entry = name_header(len(head)) + head + tail
            yield entry_header(len(entry)) + entry
