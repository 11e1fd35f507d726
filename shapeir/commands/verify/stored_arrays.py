"""Arrays and weights as `Stored` values, and back."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from shapeir.commands.verify.storage import StorageError, Stored, store, store_pickled
from shapeir.files.external import reference_of
from shapeir.files.model_file import from_bytes
from shapeir.graph import Graph
from shapeir.graph.tensors import stored_value
from shapeir.tensor import DType


def store_value(path: Path, value: Any) -> Stored:
    """Add an array, or anything else that a model can be fed, to the end of a file."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in "OUS":
        return store_pickled(path, value)
    return store(path, *as_raw_data(np.asarray(value)), value.shape)


def as_raw_data(array: NDArray[Any]) -> tuple[Any, int]:
    """Return the bytes of an array of numbers as ONNX lays them out, and its type."""
    dtype = int(helper.np_dtype_to_tensor_dtype(array.dtype))
    if DType.of(dtype).bits < 8 * array.itemsize and dtype != DType.BOOL:
        return numpy_helper.from_array(array).raw_data, dtype
    return np.ravel(array).view(np.uint8), dtype


def store_weight(path: Path, graph: Graph, tensor: str) -> Stored:
    """Return where the model's own files hold a constant as raw data, or else copy it."""
    proto, file = stored_value(graph.producers[tensor]), graph.file
    if isinstance(proto, TensorProto):
        dtype, shape = DType.of(proto.data_type), (*proto.dims,)
        size = (int(np.prod(shape)) * dtype.bits + 7) // 8
        if proto.data_location == proto.EXTERNAL and file.folder:
            location, offset, *_ = reference_of(proto)
            data_file = file.folder.find(location).path.absolute()
            return Stored(data_file, offset, size, int(dtype), shape)
        if file.payloads and (place := file.payloads.place_of(proto.raw_data)):
            return Stored(*place, size, int(dtype), shape)
    if (array := graph.constant(tensor)) is None:
        raise StorageError(f"the data of '{tensor}' cannot be read")
    return store_value(path, array)


def value_of(stored: Stored) -> Any:
    if not stored.is_numeric:
        return stored.unpickled()
    return from_bytes(TensorProto(dims=stored.shape, data_type=stored.dtype), stored.read())
