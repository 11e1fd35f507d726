"""Writing a model with its weights, which are streamed and never loaded."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto

from shapeir.files import wire
from shapeir.files.atomic import is_stream, replacing
from shapeir.files.data_files import DataFiles, data_locations, refusal
from shapeir.files.model_file import ModelFile
from shapeir.files.names import is_same_file
from shapeir.files.tensors import tensors_in
from shapeir.files.termination import cleanup_on_termination
from shapeir.files.text import TextError, TextFormat, text_format_of

ALIGNMENT = 4096  # a runtime can map data into memory only from the start of a page

NewData = Mapping[str, Iterable[bytes]]
"""The content of new data files, each under its `data_name`."""


def restore_weights(file: ModelFile, proto: ModelProto) -> None:
    """Put the data that was left in `file` back into `proto`, in place."""
    if file.payloads:
        for tensor in tensors_in(proto):
            file.payloads.restore(tensor)


def write_model(
    file: ModelFile, proto: ModelProto, out: Path, new_data: NewData | None = None
) -> None:
    """Write `proto`, which is `file.proto` or an edited copy, with its external data beside it."""
    text_format, added = text_format_of(out), dict(new_data or {})
    if file.added_external and file.folder and not is_stream(out):
        proto, arrays = _with_added_outside(file, proto, out)
        added.update(arrays)
    chunks = [_as_text(file, proto, text_format, out)] if text_format else _binary(file, proto, out)
    # The copies are withdrawn unless the model follows them into place.
    with cleanup_on_termination(), ExitStack() as undo:
        with replacing(out) as stream:
            stream.writelines(chunks)
            if not is_stream(out):
                stream.flush()  # a full disk must show before another run relies on the data files
                _place_data(file, proto, out, added, undo)
            held = None if is_stream(out) else file.payloads
            left = held if held and held.let_go_of(out) else None
        undo.pop_all()
    if left:
        left.follow(b"" if text_format else proto.SerializeToString())


def data_name(out: Path, digest: str) -> str:
    """Return a name that follows from a file's content, and so cannot be that of other weights."""
    return f"{os.fsencode(out.stem).decode(errors='ignore')}.{digest[:16]}.data"


def _with_added_outside(
    file: ModelFile, proto: ModelProto, out: Path
) -> tuple[ModelProto, dict[str, list[bytes]]]:
    """Return a copy of `proto` with its added arrays in a new data file, its name and content."""
    copy = ModelProto()
    copy.CopyFrom(proto)
    tensors = [tensor for tensor in copy.graph.initializer if tensor.name in file.added_external]
    chunks, digest, end = list[bytes](), hashlib.sha256(), 0
    for tensor in tensors:
        padding, data = bytes(-end % ALIGNMENT), tensor.raw_data
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="offset", value=str(end + len(padding)))
        tensor.external_data.add(key="length", value=str(len(data)))
        chunks += padding, data
        digest.update(padding)
        digest.update(data)
        end += len(padding) + len(data)
    location = data_name(out, digest.hexdigest())
    for tensor in tensors:
        tensor.external_data.add(key="location", value=location)
    return copy, {location: chunks}


def _place_data(
    file: ModelFile, proto: ModelProto, out: Path, added: NewData, undo: ExitStack
) -> None:
    """Put the data files beside `out`: those of the original that it needs, and the `added`."""
    locations = {name: user for name, user in data_locations(proto).items() if name not in added}
    if any(is_same_file(out.parent / location, out) for location in locations):
        raise refusal(out, "the model's external data has that name; choose another")
    if file.folder is None:
        return
    with ExitStack() as drafts:
        files = DataFiles(out, drafts, undo)
        files.copy(file.folder, locations)
        for location, chunks in added.items():
            files.add(location, chunks)
        files.publish()


def _binary(file: ModelFile, proto: ModelProto, out: Path) -> Iterable[bytes]:
    with suppress(EncodeError, wire.WireError):
        data = proto.SerializeToString()
        size, chunks = file.payloads.splice(data) if file.payloads else (len(data), iter([data]))
        if size <= wire.MAX_BYTES:
            return chunks
    raise refusal(out, "the model is past protobuf's limit of 2 GiB, or its limit on nesting")


def _as_text(file: ModelFile, proto: ModelProto, text_format: TextFormat, out: Path) -> bytes:
    whole = ModelProto()
    whole.CopyFrom(proto)
    restore_weights(file, whole)
    try:
        return text_format.write(whole)
    except (TextError, wire.TooDeepError) as error:
        reason = f"{text_format.name} cannot hold this model; write a .onnx file"
        raise refusal(out, reason) from error
