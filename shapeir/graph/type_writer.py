"""Turning types into ONNX's messages, or straight into their bytes."""

from __future__ import annotations

from collections.abc import Container
from functools import lru_cache

import onnx

from shapeir.dims import Dim, Origin, origin_of
from shapeir.dims.printing import format_size
from shapeir.files.wire import header
from shapeir.graph.declarations import stated_size
from shapeir.tensor import MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost

_INT64_MAX = (1 << 63) - 1


class TypeWriter:
    """Turns types into ONNX's. No formula is spelt like one of the `reserved` names."""

    def __init__(self, reserved: Container[str] = ()) -> None:
        self._reserved = reserved
        self._sizes: dict[Dim, int | str | None] = {VARIES: None}
        self._fields: dict[Dim, bytes] = {}

    def size(self, dim: Dim) -> int | str | None:
        """Return a number, a name or a formula, or None for a dim that is best left blank."""
        if isinstance(dim, int):
            return dim if 0 <= dim <= _INT64_MAX else None
        if dim not in self._sizes:
            says_nothing = origin_of(dim) is Origin.FAULT or VARIES in dim.symbols
            spelt = str(format_size(dim, self._reserved)).encode(errors="backslashreplace").decode()
            self._sizes[dim] = None if says_nothing else spelt
        return self._sizes[dim]

    def proto(self, kind: Type) -> onnx.TypeProto:
        proto = onnx.TypeProto()
        self.update(proto, kind)
        return proto

    def field(self, kind: Type | None) -> bytes:
        """Return the `type` field of a ValueInfoProto, or nothing if the dtype is not known."""
        if kind is None or not innermost(kind).dtype:
            return b""
        if not (isinstance(kind, TensorShape) and kind.has_rank):
            return onnx.ValueInfoProto(type=self.proto(kind)).SerializeToString()
        dims = b"".join([self._fields.get(dim) or self._dim_field(dim) for dim in kind.dims])
        return _start_of_type(kind.dtype, len(dims)) + dims

    def _dim_field(self, dim: Dim) -> bytes:
        field = self._fields[dim] = _size_field(self.size(dim))
        return field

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


def _size_field(size: int | str | None) -> bytes:
    """Return one `dim` field of a shape."""
    make = onnx.TensorShapeProto.Dimension
    dim = make(dim_value=size) if isinstance(size, int) else make(dim_param=size)
    data = dim.SerializeToString()
    return header(onnx.TensorShapeProto.DIM_FIELD_NUMBER, len(data)) + data


@lru_cache(maxsize=1 << 12)
def _start_of_type(dtype: int, shape_length: int) -> bytes:
    """Return all of a tensor's `type` field that comes before its dims."""
    start = onnx.TypeProto.Tensor(elem_type=dtype).SerializeToString()
    start += header(onnx.TypeProto.Tensor.SHAPE_FIELD_NUMBER, shape_length)
    for number in (onnx.TypeProto.TENSOR_TYPE_FIELD_NUMBER, onnx.ValueInfoProto.TYPE_FIELD_NUMBER):
        start = header(number, len(start) + shape_length) + start
    return start
