"""What can be wrong with a sparse tensor."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import NDArray
from onnx import SparseTensorProto

from shapeir.files.model_file import DataFault, ModelFile
from shapeir.files.streaming import UnreadableDataError, stream
from shapeir.tensor import DType
from shapeir.wording import counted

_INDEX_TYPES = (DType.INT8, DType.INT16, DType.INT32, DType.INT64)
_TOLERATED = "which the specification forbids; onnxruntime"


def sparse_fault(file: ModelFile, sparse: SparseTensorProto) -> DataFault | None:
    """Return the gravest fault of a sparse tensor's values and indices."""
    faults = [*_faults(file, sparse)]
    return next((fault for fault in faults if fault.fatal), faults[0] if faults else None)


def _faults(file: ModelFile, sparse: SparseTensorProto) -> Iterator[DataFault]:
    values, indices = sparse.values, sparse.indices
    if fault := file.data_fault(values, prod(values.dims), values.data_type):
        yield fault
    if len(values.dims) != 1:
        yield DataFault(f"has sparse values of rank {len(values.dims)}, but they need rank 1")
        return
    count, dtype = values.dims[0], DType.of(indices.data_type)
    shapes = [count], [count, len(sparse.dims)]
    if not sparse.HasField("indices"):
        # The specification lets a tensor without values leave its indices out.
        yield DataFault("is sparse and has no indices, which onnxruntime refuses", fatal=count != 0)
    elif indices.dims[:] not in shapes:
        yield DataFault(
            f"has sparse indices of shape {indices.dims[:]}, but needs {shapes[0]} or {shapes[1]} "
            f"for its {counted(count, 'value')}"
        )
    elif dtype not in _INDEX_TYPES:
        yield DataFault(f"has sparse indices of type {dtype}, but they must be int64")
    elif (fault := file.data_fault(indices, prod(indices.dims), dtype)) and fault.fatal:
        message = f"has a tensor of sparse indices that {fault.message}"
        yield DataFault(message, fault.external, remedy=fault.remedy)
    else:
        yield from _index_faults(file, sparse)
        if dtype is not DType.INT64:
            message = f"has sparse indices of type {dtype}, {_TOLERATED} takes them"
            yield DataFault(message, fatal=False)


def _index_faults(file: ModelFile, sparse: SparseTensorProto) -> Iterator[DataFault]:
    """Yield the first index that is out of order, and the first that is out of range."""
    dims, size = sparse.dims[:], prod(sparse.dims)
    if min(dims, default=0) < 0 or size >> 63:
        return
    is_flat = len(sparse.indices.dims) == 1
    limits = [size] if is_flat else dims
    last, is_ordered = -1, True
    for rows in _rows(file, sparse, len(limits)) if limits else ():
        shown = rows[:, 0] if is_flat else rows
        if (outside := ((rows < 0) | (rows >= limits)).any(axis=1)).any():
            index = shown[outside.argmax()].tolist()
            extent = counted(size, "element") if is_flat else f"dims {dims}"
            yield DataFault(f"has the sparse index {index}, which is outside its {extent}")
            return
        places = rows @ np.cumprod([1, *limits[:0:-1]], dtype=np.int64)[::-1]
        steps, last = np.diff(places, prepend=last), int(places[-1])
        if is_ordered and (steps <= 0).any():
            first, is_ordered = int((steps <= 0).argmax()), False
            problem = f"out of order, {_TOLERATED} takes any order"
            if steps[first] == 0:
                problem = f"twice, {_TOLERATED} keeps the later value"
            yield DataFault(f"has the sparse index {shown[first].tolist()} {problem}", fatal=False)


def _rows(file: ModelFile, sparse: SparseTensorProto, width: int) -> Iterator[NDArray[np.int64]]:
    """Yield the indices a chunk at a time, with `width` coordinates in each row."""
    rest = np.zeros(0, np.int64)
    try:
        for chunk in stream(file, sparse.indices):
            flat = np.concatenate([rest, chunk])
            whole, rest = np.split(flat, [flat.size - flat.size % width])
            if whole.size:
                yield whole.reshape(-1, width)
    except UnreadableDataError:  # external data of a model that came without its folder
        return
