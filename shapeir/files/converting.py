"""Giving tensors another element type. Weights are converted only as they are read or written."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import NDArray
from onnx import ModelProto, TensorProto

from shapeir.files import wire
from shapeir.files.model_file import Conversion, ModelFile
from shapeir.files.packing import byte_count
from shapeir.files.streaming import stream
from shapeir.tensor import DType

Convert: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]
"""Gives some elements of a tensor in the new type."""

_MARKER_BYTES = 20  # as for a payload


class Converter:
    """Converts tensors of one file."""

    def __init__(self, file: ModelFile, dtype: DType, convert: Convert) -> None:
        self._file, self._dtype, self._convert = file, dtype, convert
        self._conversions = {**file.conversions}
        self._markers: dict[bytes, bytes] = {}  # by source, so that equal tensors stay equal

    def converted(self, source: TensorProto) -> TensorProto:
        """Return a tensor in the new type. `source` must not change afterwards."""
        file, dtype, convert = self._file, self._dtype, self._convert
        earlier = file.conversion(source)
        is_external = earlier.is_external if earlier else source.data_location == source.EXTERNAL
        conversion = Conversion(lambda: map(convert, stream(file, source)), is_external)
        if earlier or is_external or (file.payloads and file.payloads.find(source.raw_data)):
            data = self._markers.setdefault(source.SerializeToString(), os.urandom(_MARKER_BYTES))
            self._conversions[data] = conversion
        else:
            data = b"".join(conversion.chunks())
        return TensorProto(dims=source.dims, data_type=dtype, raw_data=data)

    def file_of(self, proto: ModelProto) -> ModelFile:
        """Return the file of a model that holds the converted tensors."""
        return replace(self._file, proto=proto, is_copy=True, conversions=self._conversions)


def splice(file: ModelFile, model: bytes) -> tuple[int, Iterator[bytes]]:
    """Return the size and the chunks of a serialised model with data in place of its markers."""
    if not file.conversions:
        return file.payloads.splice(model) if file.payloads else (len(model), iter([model]))
    splicer = wire.Splicer(model, partial(_with_data, file, model), _MARKER_BYTES)
    pieces = splicer.model() or [model]
    return sum(map(len, pieces)), _chunks(pieces)


def _with_data(file: ModelFile, model: bytes, field: wire.Field) -> wire.Pieces | None:
    tensor = TensorProto.FromString(model[field.body : field.end])
    if conversion := file.conversion(tensor):
        name, data = "raw_data", wire.Generated(byte_count(tensor), conversion.chunks())
    elif file.payloads and (payload := file.payloads.find(tensor.raw_data)):
        name = payload.field
        data = wire.Generated(len(payload.content), file.payloads.content(payload))
    else:
        return None
    tensor.ClearField("raw_data")
    number = TensorProto.DESCRIPTOR.fields_by_name[name].number
    return [tensor.SerializeToString(), wire.header(number, len(data)), data]


def _chunks(pieces: wire.Pieces) -> Iterator[bytes]:
    for piece in pieces:
        assert not isinstance(piece, wire.ByteRange)
        yield from piece.chunks if isinstance(piece, wire.Generated) else [piece]
