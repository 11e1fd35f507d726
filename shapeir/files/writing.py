"""Writing a model with its weights, which are streamed and never loaded."""

import errno
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto

from shapeir.errors import ShapeirError
from shapeir.files import wire
from shapeir.files.atomic import is_stream, replacing
from shapeir.files.external import DataFolder, ExternalDataError, MissingDataError, reference_of
from shapeir.files.model_file import ModelFile
from shapeir.files.names import is_same_file
from shapeir.files.payloads import CHUNK_BYTES
from shapeir.files.tensors import tensors_in
from shapeir.files.termination import cleanup_on_termination
from shapeir.files.text import TextError, TextFormat, text_format_of
from shapeir.wording import printable

_ALIGNMENT = 4096  # a runtime can map data into memory only from the start of a page


def restore_weights(file: ModelFile, proto: ModelProto) -> None:
    """Put the data that was left in `file` back into `proto`, in place."""
    if file.payloads:
        for tensor in tensors_in(proto):
            file.payloads.restore(tensor)


def write_model(file: ModelFile, proto: ModelProto, out: Path) -> None:
    """Write `proto`, which is `file.proto` or an edited copy, with its external data beside it."""
    text_format = text_format_of(out)
    added_location, added_data = "", list[bytes]()
    if file.added_external and file.folder and not is_stream(out):
        proto, added_location, added_data = _with_added_outside(file, proto, out)
    chunks = [_as_text(file, proto, text_format, out)] if text_format else _binary(file, proto, out)
    # The copies are withdrawn unless the model follows them into place.
    with cleanup_on_termination(), ExitStack() as undo:
        with replacing(out) as stream:
            copies = [] if is_stream(out) else [*_needed_copies(file, proto, out, added_location)]
            stream.writelines(chunks)
            for source, target in copies:
                _copy(source, target, undo)
            if added_data:
                _write_added(added_data, out.parent / added_location, undo)
            held = None if is_stream(out) else file.payloads
            left = held if held and held.let_go_of(out) else None
        undo.pop_all()
    if left:
        left.follow(b"" if text_format else proto.SerializeToString())


def _with_added_outside(
    file: ModelFile, proto: ModelProto, out: Path
) -> tuple[ModelProto, str, list[bytes]]:
    """Return a copy of `proto` with its added arrays in a new data file, its name and content."""
    copy = ModelProto()
    copy.CopyFrom(proto)
    tensors = [tensor for tensor in copy.graph.initializer if tensor.name in file.added_external]
    chunks, digest, end = list[bytes](), hashlib.sha256(), 0
    for tensor in tensors:
        padding, data = bytes(-end % _ALIGNMENT), tensor.raw_data
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="offset", value=str(end + len(padding)))
        tensor.external_data.add(key="length", value=str(len(data)))
        chunks += padding, data
        digest.update(padding)
        digest.update(data)
        end += len(padding) + len(data)
    # A name that follows from the content cannot be that of other weights, the original's included.
    location = f"{os.fsencode(out.stem).decode(errors='ignore')}.{digest.hexdigest()[:16]}.data"
    for tensor in tensors:
        tensor.external_data.add(key="location", value=location)
    return copy, location, chunks


def _write_added(chunks: list[bytes], target: Path, undo: ExitStack) -> None:
    is_new = not target.exists()  # if not, a model that was saved earlier may need it
    with replacing(target) as stream:
        stream.writelines(chunks)
    if is_new:
        undo.callback(target.unlink)


def _refusal(out: Path, reason: str) -> ShapeirError:
    return ShapeirError(printable(f"cannot write {out}: {reason}"))


def _binary(file: ModelFile, proto: ModelProto, out: Path) -> Iterable[bytes]:
    with suppress(EncodeError, wire.WireError):
        data = proto.SerializeToString()
        size, chunks = file.payloads.splice(data) if file.payloads else (len(data), iter([data]))
        if size <= wire.MAX_BYTES:
            return chunks
    raise _refusal(out, "the model is past protobuf's limit of 2 GiB, or its limit on nesting")


def _as_text(file: ModelFile, proto: ModelProto, text_format: TextFormat, out: Path) -> bytes:
    whole = ModelProto()
    whole.CopyFrom(proto)
    restore_weights(file, whole)
    try:
        return text_format.write(whole)
    except (TextError, wire.TooDeepError) as error:
        reason = f"{text_format.name} cannot hold this model; write a .onnx file"
        raise _refusal(out, reason) from error


def _needed_copies(
    file: ModelFile, proto: ModelProto, out: Path, added_location: str
) -> Iterator[tuple[Path, Path]]:
    """Yield each data file that `out` needs and does not have beside it, and where it goes."""
    locations = data_locations(proto)
    locations.pop(added_location, None)
    if any(is_same_file(out.parent / location, out) for location in locations):
        raise _refusal(out, "the model's external data has that name; choose another")
    if file.folder is None:
        return
    folder, targets = DataFolder(out), set()
    for location, name in locations.items():
        try:
            source = file.folder.find(location).path
        except ExternalDataError as error:
            # A graph is often fetched without its weights, and is still worth annotating.
            if isinstance(error, MissingDataError) or folder.path == file.folder.path:
                continue
            raise _refusal(out, f"tensor '{name}' {error}") from error
        try:
            target = folder.resolve(location)
        except ExternalDataError as error:
            reason = f"'{location}' there leads out of the folder, which runtimes refuse"
            raise _refusal(out, f"{reason}; choose another folder") from error
        if target.exists():
            if not _same_content(source, target):
                reason = f"a different '{location}' is already there; choose another folder"
                raise _refusal(out, reason)
        elif target not in targets:
            targets.add(target)
            yield source, target


def data_locations(proto: ModelProto) -> dict[str, str]:
    """Return each file of external data, with the name of a tensor that is in it."""
    locations: dict[str, str] = {}
    for tensor in tensors_in(proto):
        if tensor.data_location == TensorProto.EXTERNAL:
            with suppress(ExternalDataError):
                locations.setdefault(reference_of(tensor).location, tensor.name)
    return locations


def _same_content(first: Path, second: Path) -> bool:
    if first.samefile(second):
        return True
    if not second.is_file() or first.stat().st_size != second.stat().st_size:
        return False
    with first.open("rb", buffering=0) as one, second.open("rb", buffering=0) as other:
        return _holds(one, other) and _holds(other, one)


def _holds(whole: BinaryIO, part: BinaryIO) -> bool:
    """Whether `whole` has the bytes of `part` wherever that has no hole."""
    for position, chunk in _stored_chunks(part):
        whole.seek(position)
        if whole.read(len(chunk)) != chunk:
            return False
    return True


def _copy(source: Path, target: Path, undo: ExitStack) -> None:
    for folder in reversed(target.parents):
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    with source.open("rb", buffering=0) as original, replacing(target) as copy:
        for position, chunk in _stored_chunks(original):
            copy.seek(position)
            copy.write(chunk)
        copy.truncate(os.fstat(original.fileno()).st_size)
    undo.callback(target.unlink)


def _stored_chunks(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield a file's content with its positions, leaving out the holes of a sparse file."""
    position = 0
    while (start := _next_data(stream, position)) is not None:
        if not (chunk := stream.read(CHUNK_BYTES)):
            return
        yield start, chunk
        position = start + len(chunk)


def _next_data(stream: BinaryIO, position: int) -> int | None:
    try:
        return stream.seek(position, getattr(os, "SEEK_DATA", os.SEEK_SET))
    except OSError as error:
        # Any other error is from a file system that does not know of holes.
        return None if error.errno == errno.ENXIO else stream.seek(position)
