"""The contents of constants. Only those that could be sizes, indices or scales are read."""

import struct
from math import prod
from typing import Any, cast

import numpy as np
import onnx
from numpy.typing import NDArray

from shapeir.files import ModelFile
from shapeir.inference.values import MAX_ELEMENTS, MAX_FLOATS, Contents, Span
from shapeir.tensor import DType, TensorShape

_MOST_READ = {
    DType.INT64: np.inf,  # as much as the file hands over
    DType.INT32: np.inf,
    DType.BOOL: MAX_ELEMENTS,
    **dict.fromkeys((DType.FLOAT, DType.DOUBLE, DType.FLOAT16), MAX_FLOATS),
    **dict.fromkeys((DType.INT8, DType.UINT8, DType.INT16, DType.UINT16), MAX_FLOATS),
    **dict.fromkeys((DType.UINT32, DType.UINT64), MAX_FLOATS),
}
_PACKED = {
    DType.INT64: ("q", MAX_ELEMENTS),
    DType.INT32: ("i", MAX_ELEMENTS),
    DType.FLOAT: ("f", MAX_FLOATS),
    DType.DOUBLE: ("d", MAX_FLOATS),
    DType.INT8: ("b", MAX_FLOATS),
    DType.UINT8: ("B", MAX_FLOATS),
}


def is_followed(shape: TensorShape) -> bool:
    """Return whether the contents of a constant of this shape are read."""
    most = _MOST_READ.get(shape.dtype, -1)
    return most >= 0 and prod(cast("tuple[int, ...]", shape.dims)) <= most


def read_contents(file: ModelFile, tensor: onnx.TensorProto, shape: TensorShape) -> Contents:
    if not is_followed(shape):
        return None
    code, most = _PACKED.get(shape.dtype, ("", -1))
    count = prod(cast("tuple[int, ...]", shape.dims))
    is_inline = 0 < count <= most and file.data_field(tensor) == "raw_data"
    if is_inline and len(data := tensor.raw_data) == count * shape.dtype.bits // 8:
        return struct.unpack(f"<{count}{code}", data)
    array = file.array(tensor)
    return None if array is None else contents_of(array)


def contents_of(array: NDArray[Any]) -> Contents:
    flat = array.ravel()
    if flat.dtype.kind == "f":
        return tuple(flat.tolist()) if flat.size <= MAX_FLOATS else None
    if flat.size <= MAX_ELEMENTS:
        return tuple(map(int, flat.tolist()))
    low, high = int(flat.min()), int(flat.max())
    step = int(flat[1]) - int(flat[0])
    return Span(low, high, step=step if step > 0 and np.all(np.diff(flat) == step) else None)
