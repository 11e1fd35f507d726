"""Writing inferred types into a model."""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import cache, partial
from itertools import chain, compress

import onnx

from shapeir.dims import Dim, Origin, Symbol, origin_of
from shapeir.dims.printing import format_size
from shapeir.files.wire import header
from shapeir.graph.declarations import Names, stated_size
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
        self._dim, self._start = cache(self._dim_field), cache(_start_of_type)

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

    def field(self, kind: Type) -> bytes:
        """Return the `type` field of a ValueInfoProto, or nothing if the dtype is not known."""
        if not innermost(kind).dtype:
            return b""
        if not (isinstance(kind, TensorShape) and kind.has_rank):
            return onnx.ValueInfoProto(type=self.proto(kind)).SerializeToString()
        return self._start(kind.dtype, len(dims := b"".join(map(self._dim, kind.dims)))) + dims

    def _dim_field(self, dim: Dim) -> bytes:
        shape = onnx.TensorShapeProto()
        self._update_dims(shape, TensorShape([dim]))
        return shape.SerializeToString()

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


def annotate(graph: Graph, pinned: bool = False) -> None:
    """Write the shapes on the graph's nodes into its model, in place.

    Functions are left alone, since each call has shapes of its own. `pinned` says that the
    inputs are more static than the file declared them.
    """
    writer = TypeWriter(reserved_names(graph))
    for node in graph.declared:
        if node.declared and node.shapes[0]:
            writer.update(node.declared.type, node.shapes[0])
    for body in graph.bodies:
        if isinstance(body.proto, onnx.GraphProto) and not body.in_function:
            _annotate_body(graph, body, body.proto, writer)
    if "If" in graph.by_type:
        _keep_loadable(graph, writer, pinned)


def _keep_loadable(graph: Graph, writer: TypeWriter, pinned: bool) -> None:
    """Keep the shapes from each branch that a runtime would refuse to load once it knew them."""
    from shapeir.graph import branches

    captured: dict[str, str] = {}
    names = Names(graph.producers)
    for body, tensors in branches.hazards(graph, writer.proto):
        if pinned:  # the inputs' own shapes cannot be withheld
            branches.shield(graph, body, tensors, names)
        else:
            captured.update(tensors)
    withheld = branches.sources(graph, captured)
    for body in graph.bodies if withheld else ():
        if isinstance(body.proto, onnx.GraphProto) and not body.in_function:
            pairs = (pair for node in body.nodes for pair in zip(node.outputs, node.proto.output))
            hidden = {name for tensor, name in pairs if tensor in withheld}
            for declared in (*body.proto.value_info, *body.proto.output):
                if declared.name in hidden and declared.type.HasField("tensor_type"):
                    _blank(declared.type.tensor_type.shape)


def _blank(shape: onnx.TensorShapeProto) -> None:
    for dim in shape.dim:
        dim.ClearField("dim_value")


def _annotate_body(graph: Graph, body: Body, proto: onnx.GraphProto, writer: TypeWriter) -> None:
    for declared, tensor in zip(proto.output, body.outputs):
        writer.update(declared.type, graph.type_of(tensor))
    for node in body.inputs if body.owner else ():
        if node.declared and node.shapes and node.shapes[0]:
            writer.update(node.declared.type, node.shapes[0])
    kinds = _types_by_name(body.nodes, renamed=bool(body.names))
    sources = [*body.inputs, *body.initializers] if proto.value_info else []
    known = _types_by_name(sources, renamed=bool(body.names))
    for declared in proto.value_info:
        if kind := kinds.pop(declared.name, None) or known.get(declared.name):
            known[declared.name] = kind
            writer.update(declared.type, kind)
    for declared in proto.output:
        kinds.pop(declared.name, None)
    proto.MergeFromString(_entries(kinds, writer))


def _types_by_name(nodes: list[Node], renamed: bool) -> dict[str | bytes, Type | None]:
    """Return the type of each output under the name that the file gives it."""
    shapes = [node.data["shapes"] for node in nodes]
    if renamed or () in shapes:
        return {name: kind for n in nodes for name, kind in zip(_names_in_file(n), n.shapes)}
    names = chain.from_iterable([node.outputs for node in nodes])
    return dict(zip(names, chain.from_iterable(shapes)))


def _names_in_file(node: Node) -> list[str | bytes]:
    if node.is_operator:
        return [*node.proto.output]
    return [getattr(node.proto, "values", node.proto).name]


def _entries(kinds: Mapping[str | bytes, Type | None], writer: TypeWriter) -> bytes:
    """Return `value_info` fields as bytes, which is many times faster than building messages."""
    identities = [*map(id, kinds.values())]
    distinct = dict(zip(identities, kinds.values()))
    encoded = {key: writer.field(kind) if kind else b"" for key, kind in distinct.items()}
    tails = [*map(encoded.__getitem__, identities)]
    names = [name.encode() if isinstance(name, str) else name for name in compress(kinds, tails)]
    tails = [*filter(None, tails)]
    starts = [*map(cache(partial(header, onnx.ValueInfoProto.NAME_FIELD_NUMBER)), map(len, names))]
    entries = [*map(b"".join, zip(starts, names, tails))]
    start = cache(partial(header, onnx.GraphProto.VALUE_INFO_FIELD_NUMBER))
    return b"".join(chain.from_iterable(zip(map(start, map(len, entries)), entries)))


def _start_of_type(dtype: int, shape_length: int) -> bytes:
    """Return all of a tensor's `type` field that comes before its dims."""
    start = onnx.TypeProto.Tensor(elem_type=dtype).SerializeToString()
    start += header(onnx.TypeProto.Tensor.SHAPE_FIELD_NUMBER, shape_length)
    for number in (onnx.TypeProto.TENSOR_TYPE_FIELD_NUMBER, onnx.ValueInfoProto.TYPE_FIELD_NUMBER):
        start = header(number, len(start) + shape_length) + start
    return start
