"""Streaming the data of some tensors into one new data file."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path

from onnx import TensorProto

from shapeir.errors import ShapeirError
from shapeir.files.external import ExternalDataError, MissingDataError, reference_of
from shapeir.files.model_file import ModelFile
from shapeir.files.streaming import external_chunks
from shapeir.tensor import DType

ALIGNMENT = 4096  # a runtime can map data into memory only from the start of a page

NewData = Mapping[str, Iterable[bytes]]
"""The content of new data files, each under its `data_name`."""


class DamagedWeightError(ShapeirError):
    """The external data of a tensor cannot be copied."""


def pack(file: ModelFile, tensors: Sequence[TensorProto], out: Path) -> NewData:
    """Point the tensors at a new data file beside `out`, and return that file."""
    originals = [*map(deepcopy, tensors)]
    digest, offset = hashlib.sha256(), 0
    for chunk in _packed(file, originals):
        digest.update(chunk)
    location = data_name(out, digest.hexdigest())
    for tensor in tensors:
        offset += -offset % ALIGNMENT
        tensor.ClearField("raw_data")
        tensor.ClearField("external_data")
        tensor.data_location = TensorProto.EXTERNAL
        reference = {"location": location, "offset": offset, "length": byte_count(tensor)}
        for key, value in reference.items():
            tensor.external_data.add(key=key, value=str(value))
        offset += byte_count(tensor)
    return {location: _packed(file, originals)}


def data_name(out: Path, digest: str) -> str:
    """Return a name that follows from a file's content, and so cannot be that of other weights."""
    return f"{os.fsencode(out.stem).decode(errors='ignore')}.{digest[:16]}.data"


def has_data_outside(file: ModelFile, tensor: TensorProto) -> bool:
    """Return whether there is data to take along. A graph is often fetched without its weights."""
    if conversion := file.conversion(tensor):
        return conversion.is_external
    if tensor.data_location != TensorProto.EXTERNAL or file.folder is None:
        return False
    try:
        file.folder.find(reference_of(tensor).location)
    except MissingDataError:
        return False
    except ExternalDataError as error:
        raise DamagedWeightError(f"the weight '{tensor.name}' {error}") from None
    fault = file.data_fault(tensor, math.prod(tensor.dims), tensor.data_type)
    if fault and fault.fatal:
        raise DamagedWeightError(f"the weight '{tensor.name}' {fault.message}")
    return True


def byte_count(tensor: TensorProto) -> int:
    return (math.prod(tensor.dims) * DType.of(tensor.data_type).bits + 7) // 8


def data_chunks(file: ModelFile, tensor: TensorProto) -> Iterable[bytes]:
    """Return the data of a tensor that is external, converted, or added by an edit."""
    if conversion := file.conversion(tensor):
        return conversion.chunks()
    if tensor.data_location == TensorProto.EXTERNAL:
        return external_chunks(file, tensor, byte_count(tensor))
    return [tensor.raw_data]


def _packed(file: ModelFile, tensors: Sequence[TensorProto]) -> Iterator[bytes]:
    end = 0
    for tensor in tensors:
        yield (padding := bytes(-end % ALIGNMENT))
        yield from data_chunks(file, tensor)
        end += len(padding) + byte_count(tensor)
