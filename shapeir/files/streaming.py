"""Reading the elements of a tensor a chunk at a time, so that its size costs no memory."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from shapeir.errors import ShapeirError
from shapeir.files import wire
from shapeir.files.external import reference_of
from shapeir.files.model_file import ARRAY_DTYPES, ModelFile, from_bytes
from shapeir.files.payloads import CHUNK_BYTES
from shapeir.tensor import DType
from shapeir.wording import system_reason

_VARINT_FIELDS = ("int32_data", "int64_data", "uint64_data")
_VARINT_BYTES = CHUNK_BYTES // 8  # one byte may stand for a number of eight
_CONTINUED = bytes(range(0x80, 0x100))


class UnreadableDataError(ShapeirError):
    """A tensor's data cannot be had. The message continues "initializer 'w' ..."."""


def stream(file: ModelFile, tensor: TensorProto) -> Iterator[NDArray[Any]]:
    """Yield the elements of a tensor of real numbers of 8 bits or more, as flat arrays in order."""
    dtype, size = DType.of(tensor.data_type), math.prod(tensor.dims[:])
    if tensor.data_type not in ARRAY_DTYPES:
        raise UnreadableDataError(f"is {dtype}, which the installed onnx cannot read")
    if min(tensor.dims[:], default=0) < 0:
        raise UnreadableDataError("has a negative dim")
    if (fault := file.data_fault(tensor, size, dtype)) and fault.fatal:
        raise UnreadableDataError(fault.message)
    try:
        yield from _arrays(file, tensor, dtype, size * dtype.bits // 8)
    except OSError as error:
        raise UnreadableDataError(f"cannot be read: {system_reason(error)}") from None


def _arrays(
    file: ModelFile, tensor: TensorProto, dtype: DType, byte_count: int
) -> Iterator[NDArray[Any]]:
    if conversion := file.conversion(tensor):
        yield from conversion.arrays()
    elif tensor.data_location == TensorProto.EXTERNAL:
        yield from _fixed_width(external_chunks(file, tensor, byte_count), dtype)
    elif file.payloads is not None and (payload := file.payloads.find(tensor.raw_data)):
        if payload.field in _VARINT_FIELDS:
            chunks = file.payloads.content(payload, _VARINT_BYTES)
            yield from _varints(chunks, dtype, payload.field)
        else:
            yield from _fixed_width(file.payloads.content(payload), dtype)
    else:  # it is in memory already
        flat, step = numpy_helper.to_array(tensor).ravel(), CHUNK_BYTES * 8 // dtype.bits
        yield from (flat[start : start + step] for start in range(0, flat.size, step))


def external_chunks(file: ModelFile, tensor: TensorProto, byte_count: int) -> Iterator[bytes]:
    if file.folder is None:
        raise UnreadableDataError("has external data, but the model came without its folder")
    location, offset, *_ = reference_of(tensor)
    with file.folder.find(location).path.open("rb") as source:
        source.seek(offset)
        for start in range(0, byte_count, CHUNK_BYTES):
            wanted = min(CHUNK_BYTES, byte_count - start)
            if len(chunk := source.read(wanted)) < wanted:
                raise UnreadableDataError(f"has its data in '{location}', which is cut short")
            yield chunk


def _fixed_width(chunks: Iterable[bytes], dtype: DType) -> Iterator[NDArray[Any]]:
    for chunk in chunks:
        yield from_bytes(TensorProto(dims=[len(chunk) * 8 // dtype.bits], data_type=dtype), chunk)


def _varints(chunks: Iterable[bytes], dtype: DType, field: str) -> Iterator[NDArray[Any]]:
    """Let protobuf decode each chunk, up to the end of its last whole number."""
    number, rest = TensorProto.DESCRIPTOR.fields_by_name[field].number, b""
    for chunk in chunks:
        data = rest + chunk
        whole = data.rstrip(_CONTINUED)
        rest = data[len(whole) :]
        part = TensorProto(data_type=dtype)
        part.MergeFromString(wire.header(number, len(whole)) + whole)
        part.dims.append(len(getattr(part, field)))
        yield numpy_helper.to_array(part)
