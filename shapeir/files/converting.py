"""Giving tensors another element type. Weights are converted only as they are read or written."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from numpy.typing import NDArray
from onnx import ModelProto, TensorProto

from shapeir.files.model_file import Conversion, ModelFile
from shapeir.files.packing import byte_count
from shapeir.files.payloads import MARKER_BYTES
from shapeir.files.streaming import stream
from shapeir.tensor import DType

Convert: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]
"""Gives some elements of a tensor in the new type."""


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
        target = TensorProto(dims=source.dims, data_type=dtype)
        conversion = Conversion(
            lambda: map(convert, stream(file, source)), byte_count(target), is_external
        )
        if earlier or is_external or (file.payloads and file.payloads.find(source.raw_data)):
            data = self._markers.setdefault(source.SerializeToString(), os.urandom(MARKER_BYTES))
            self._conversions[data] = conversion
        else:
            data = b"".join(conversion.chunks())
        target.raw_data = data
        return target

    def file_of(self, proto: ModelProto) -> ModelFile:
        """Return the file of a model that holds the converted tensors."""
        return replace(self._file, proto=proto, is_copy=True, conversions=self._conversions)
