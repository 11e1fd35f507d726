"""Writing a piece of a model with only its own share of the external data."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnx import ModelProto, TensorProto

from shapeir.errors import ShapeirError
from shapeir.files.atomic import is_stream
from shapeir.files.data_files import refusal
from shapeir.files.external import ExternalDataError, MissingDataError, reference_of
from shapeir.files.model_file import ModelFile
from shapeir.files.streaming import external_chunks
from shapeir.files.tensors import tensors_in
from shapeir.files.writing import ALIGNMENT, data_name, write_model
from shapeir.tensor import DType

MAX_INLINE_BYTES = 32 << 20
"""Up to this much external data moves into the model, so that a small piece is one file."""


class DamagedWeightError(ShapeirError):
    """The external data of a tensor cannot be copied."""


def write_piece(file: ModelFile, out: Path) -> None:
    """Write a model, and stream the external data that it refers to into a file of its own."""
    proto = ModelProto()
    proto.CopyFrom(file.proto)
    tensors = [tensor for tensor in tensors_in(proto) if _has_data_outside(file, tensor)]
    if sum(map(_byte_count, tensors)) <= MAX_INLINE_BYTES:
        for tensor in tensors:
            tensor.raw_data = b"".join(external_chunks(file, tensor, _byte_count(tensor)))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
        write_model(file, proto, out)
        return
    if is_stream(out):
        raise refusal(out, "the weights need a data file beside it; give the name of a file")
    originals = [TensorProto.FromString(tensor.SerializeToString()) for tensor in tensors]
    digest, offset = hashlib.sha256(), 0
    for chunk in _packed(file, originals):
        digest.update(chunk)
    location = data_name(out, digest.hexdigest())
    for tensor in tensors:
        offset += -offset % ALIGNMENT
        tensor.ClearField("external_data")
        reference = {"location": location, "offset": offset, "length": _byte_count(tensor)}
        for key, value in reference.items():
            tensor.external_data.add(key=key, value=str(value))
        offset += _byte_count(tensor)
    write_model(file, proto, out, {location: _packed(file, originals)})


def _has_data_outside(file: ModelFile, tensor: TensorProto) -> bool:
    """Return whether there is data to take along. A graph is often fetched without its weights."""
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


def _byte_count(tensor: TensorProto) -> int:
    return (math.prod(tensor.dims) * DType.of(tensor.data_type).bits + 7) // 8


def _packed(file: ModelFile, tensors: Sequence[TensorProto]) -> Iterator[bytes]:
    end = 0
    for tensor in tensors:
        yield (padding := bytes(-end % ALIGNMENT))
        yield from external_chunks(file, tensor, _byte_count(tensor))
        end += len(padding) + _byte_count(tensor)
