"""A model as it was read, and the data of its tensors."""

import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, SparseTensorProto, TensorProto, helper, numpy_helper

from shapeir.errors import ShapeirError
from shapeir.files import wire
from shapeir.files.external import DataFolder, ExternalDataError, PointerDataError, reference_of
from shapeir.files.payloads import MARKER_BYTES, RAW_DATA, Payloads
from shapeir.tensor import DType
from shapeir.wording import counted

MAX_CONSTANT_BYTES = 1 << 20

_EXTERNAL = TensorProto.EXTERNAL
_STRING = DType.STRING
_INSTALLED = frozenset(helper.get_all_tensor_dtypes())


@dataclass(frozen=True, slots=True)
class DataFault:
    """What is wrong with a tensor's data."""

    message: str
    """A phrase that continues "initializer 'w' ..."."""
    external: bool = False
    fatal: bool = True
    """Whether the data is unusable. onnxruntime then refuses the model if a node reads it."""
    remedy: str | None = None
    """What to do, if a whole data file is at fault. It is the same for each tensor there."""


class Conversion(NamedTuple):
    """The data of a tensor that is made from another's, a chunk at a time, whenever it is read."""

    arrays: Callable[[], Iterator[NDArray[Any]]]
    size: int  # in bytes
    is_external: bool

    def chunks(self) -> Iterator[bytes]:
        return (numpy_helper.from_array(array).raw_data for array in self.arrays())


class _Storage(NamedTuple):
    bits: int
    field: str
    """The typed field that holds the data when `raw_data` does not."""
    entry_bits: int
    """How many bits of data one entry of that field holds."""


def _storage(dtype: DType) -> _Storage:
    # Each type that an older onnx does not know has 8 bits or fewer, and those are in int32_data.
    field = helper.tensor_dtype_to_field(dtype) if dtype in _INSTALLED else "int32_data"
    if dtype == _STRING:
        return _Storage(64, field, 64)  # A pointer each, whatever the text.
    if dtype in (DType.COMPLEX64, DType.COMPLEX128):
        return _Storage(dtype.bits, field, dtype.bits // 2)
    return _Storage(dtype.bits, field, 8 if dtype.bits in (2, 4) else dtype.bits)


def _has_arrays(dtype: int) -> bool:
    """Before 1.19, onnx gives wrong values for the types that numpy lacks, such as bfloat16."""
    found = helper.tensor_dtype_to_np_dtype(dtype)
    return not found.names and helper.np_dtype_to_tensor_dtype(found) == dtype


ARRAY_DTYPES = frozenset(filter(_has_arrays, _INSTALLED))
"""The element types that the installed onnx can turn into arrays."""

_STORAGE = {int(dtype): _storage(dtype) for dtype in DType if dtype is not DType.UNDEFINED}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ModelFile:
    """A model, and where it came from. Its large tensors may hold markers in place of data."""

    proto: ModelProto
    path: Path | None = None
    payloads: Payloads | None = None
    folder: DataFolder | None = None
    is_copy: bool = False
    """Whether `proto` is a copy of the caller's ModelProto, which edits may therefore change."""
    added_external: frozenset[str] = frozenset()
    """The large initializers that edits have added to a model whose weights are external."""
    conversions: Mapping[bytes, Conversion] = dataclasses.field(default_factory=dict)
    """By the marker that a tensor has as its `raw_data`."""

    def conversion(self, tensor: TensorProto) -> Conversion | None:
        return self.conversions.get(tensor.raw_data) if self.conversions else None

    def array(
        self, tensor: TensorProto, max_bytes: int | None = MAX_CONSTANT_BYTES
    ) -> NDArray[Any] | None:
        """Return a tensor's value, or None if it is over the limit, damaged or out of reach."""
        dims, dtype = tensor.dims[:], tensor.data_type
        size = math.prod(dims)
        if dtype not in _STORAGE or dtype not in ARRAY_DTYPES or min(dims, default=0) < 0:
            return None
        byte_count = (size * _STORAGE[dtype].bits + 7) // 8
        if max_bytes is not None and byte_count > max_bytes:
            return None
        if (fault := self.data_fault(tensor, size, dtype)) and fault.fatal:
            return None
        try:
            return self._read(tensor, byte_count)
        except (OSError, TypeError, ValueError, ShapeirError):
            return None

    def dense_array(self, sparse: SparseTensorProto) -> NDArray[Any] | None:
        """Return a sparse tensor with its zeros filled in, or None if it is damaged."""
        values, indices = self.array(sparse.values, None), self.array(sparse.indices, None)
        if values is None or indices is None or indices.dtype.kind != "i" or (indices < 0).any():
            return None
        try:
            dense = np.zeros(sparse.dims[:], values.dtype)
            if values.dtype == object:
                dense.fill("")
            # An index is a position in the flat tensor, or a row of coordinates.
            flat = np.ravel_multi_index((*indices.T,), dense.shape) if indices.ndim > 1 else indices
            dense.reshape(-1)[flat] = values.reshape(flat.shape)
        except (IndexError, ValueError):
            return None
        return dense

    def splice(self, model: bytes) -> wire.Pieces:
        """Return a serialised model with the data of its tensors in place of their markers."""
        if not (self.payloads or self.conversions):
            return [model]

        def unmarked(tensor: wire.Field) -> wire.Pieces | None:
            for data in wire.fields(model, tensor.body, tensor.end, MARKER_BYTES):
                if data.number == RAW_DATA and (field := self._field(model[data.body : data.end])):
                    return [model[tensor.body : data.start], *field, model[data.end : tensor.end]]
            return None

        needle = self.payloads.key if self.payloads and not self.conversions else b""
        return wire.Splicer(model, unmarked, MARKER_BYTES, needle).model() or [model]

    def _field(self, marker: bytes) -> wire.Pieces | None:
        """Return the field of data that a marker stands for, or None if it is no marker."""
        if found := self.conversions.get(marker):
            return [wire.header(RAW_DATA, found.size), wire.Deferred(found.size, found.chunks())]
        if self.payloads and (payload := self.payloads.find(marker)):
            return [self.payloads.field(payload)]
        return None

    def data_field(self, tensor: TensorProto) -> str:
        """Return the name of the field that holds a tensor's data in the file."""
        if tensor.data_location == _EXTERNAL:
            return "external_data"
        if not tensor.HasField("raw_data") and tensor.data_type in _STORAGE:
            return _STORAGE[tensor.data_type].field
        payload = None if self.payloads is None else self.payloads.find(tensor.raw_data)
        return payload.field if payload else "raw_data"

    def data_fault(self, tensor: TensorProto, size: int, dtype: int) -> DataFault | None:
        """Return why a tensor's data is not `size` elements of `dtype`, if it is not."""
        if (storage := _STORAGE.get(dtype)) is None or self.conversion(tensor):
            return None
        bits = size * storage.bits
        if tensor.data_location == _EXTERNAL:
            return self._external_fault(tensor, (bits + 7) // 8)
        if tensor.HasField("raw_data"):
            raw = tensor.raw_data
            payload = None if self.payloads is None else self.payloads.find(raw)
            field, held = (payload.field, payload.entries) if payload else ("raw_data", len(raw))
        else:
            field, held = storage.field, len(getattr(tensor, storage.field))
        if field == "raw_data":
            if dtype == _STRING:
                return DataFault("holds strings as raw data, which has no form for them")
            needed, unit = (bits + 7) // 8, "byte"
        else:
            held = held if field == storage.field else 0
            needed, unit = -(-bits // storage.entry_bits), "value"
        if held != needed:
            return DataFault(f"holds {counted(held, unit)}, but its dims and type need {needed:,}")
        if field == "raw_data" and getattr(tensor, storage.field):
            return DataFault(
                f"has both raw_data and {storage.field}, which is ignored", fatal=False
            )
        return None

    def _external_fault(self, tensor: TensorProto, needed: int) -> DataFault | None:
        if self.folder is None:
            return None
        try:
            location, offset, length, odd_key = reference_of(tensor)
        except ExternalDataError as error:
            return DataFault(str(error), external=True)
        try:
            available = self.folder.find(location).size
        except PointerDataError as error:
            remedy = f"fetch '{location}' with 'git lfs pull'"
            return DataFault(str(error), external=True, remedy=remedy)
        except ExternalDataError as error:
            remedy = f"'{location}' must be a readable file in the model's folder"
            return DataFault(str(error), external=True, remedy=remedy)
        if length and length != needed:
            message = f"has {counted(length, 'byte')} of external data, but needs {needed:,}"
        elif offset + needed > available:
            message = (
                f"needs {counted(offset + needed, 'byte')} of '{location}', "
                f"which has only {available:,}"
            )
            remedy = f"'{location}' is cut short, or belongs to another export: copy it again"
            return DataFault(message, external=True, remedy=remedy)
        elif odd_key is not None:
            message = f"has the external data key {odd_key!r}, which onnxruntime refuses"
            return DataFault(message, external=True, fatal=False)
        else:
            return None
        return DataFault(message, external=True)

    def _read(self, tensor: TensorProto, byte_count: int) -> NDArray[Any] | None:
        """Read a tensor's data from its message, from the model's file or from a data file."""
        if conversion := self.conversion(tensor):
            return from_bytes(tensor, b"".join(conversion.chunks()))
        if tensor.data_location == _EXTERNAL:
            if self.folder is None:
                return None
            location, offset, *_ = reference_of(tensor)
            with self.folder.find(location).path.open("rb") as stream:
                stream.seek(offset)
                return from_bytes(tensor, stream.read(byte_count))
        if self.payloads is None or not self.payloads.find(tensor.raw_data):
            return numpy_helper.to_array(tensor)
        whole = TensorProto()
        whole.CopyFrom(tensor)
        self.payloads.restore(whole)
        return numpy_helper.to_array(whole)


def from_bytes(tensor: TensorProto, data: bytes) -> NDArray[Any]:
    """Decode raw data. Where numpy can, it does so with no copy and no limit of 2 GiB."""
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
    if sys.byteorder == "little" and dtype.itemsize * 8 == _STORAGE[tensor.data_type].bits:
        return np.frombuffer(data, dtype).reshape(tensor.dims[:])
    whole = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
    return numpy_helper.to_array(whole)
