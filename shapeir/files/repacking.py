"""Writing a piece of a model with only its own share of the external data."""

from pathlib import Path

from onnx import ModelProto

from shapeir.files.atomic import is_stream
from shapeir.files.data_files import refusal
from shapeir.files.model_file import ModelFile
from shapeir.files.packing import byte_count, data_chunks, has_data_outside, pack
from shapeir.files.tensors import tensors_in
from shapeir.files.writing import write_model

MAX_INLINE_BYTES = 32 << 20
"""Up to this much external data moves into the model, so that a small piece is one file."""


def write_piece(file: ModelFile, out: Path) -> None:
    """Write a model, and stream the external data that it refers to into a file of its own."""
    proto = ModelProto()
    proto.CopyFrom(file.proto)
    tensors = [tensor for tensor in tensors_in(proto) if has_data_outside(file, tensor)]
    if sum(map(byte_count, tensors)) <= MAX_INLINE_BYTES:
        for tensor in tensors:
            tensor.raw_data = b"".join(data_chunks(file, tensor))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
        write_model(file, proto, out)
        return
    if is_stream(out):
        raise refusal(out, "the weights need a data file beside it; give the name of a file")
    write_model(file, proto, out, pack(file, tensors, out))
