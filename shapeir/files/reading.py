"""From a path to a model, or to one line that says why not."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from google.protobuf.message import DecodeError
from onnx import ModelProto

from shapeir.errors import UnreadableModelError
from shapeir.files import signatures, wire
from shapeir.files.external import DataFolder
from shapeir.files.model_file import ModelFile
from shapeir.files.names import path_fault
from shapeir.files.payloads import CHUNK_BYTES, LARGE_BYTES, Payloads
from shapeir.files.text import TextError, text_format_of
from shapeir.wording import system_reason

ModelSource: TypeAlias = str | os.PathLike[str] | ModelProto

_BINARY = "binary ONNX"
_TOO_DEEP = (
    f"is nested deeper than protobuf's limit of {wire.MAX_DEPTH} messages, "
    "or about 30 subgraphs; flatten its control flow"
)
_TOO_LARGE = "is past protobuf's limit of 2 GiB; save the model with external data"


def read_model(source: ModelSource, *, weights: bool = False) -> ModelFile:
    """Return the model at `source`. Without `weights`, large tensor data stays in the file.

    The message of an UnreadableModelError leaves the path for the caller to put before it. A
    traceback shows the path as a note.
    """
    if isinstance(source, ModelProto):
        if not _has_graph(source):
            raise UnreadableModelError("has no graph, so it is not an ONNX model")
        return ModelFile(source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a model is a path or a ModelProto, not {type(source).__name__}")
    if fault := path_fault(source):
        raise UnreadableModelError(f"no such file: the path {fault}")
    try:
        return _read_path(Path(source), weights)
    except UnreadableModelError as error:
        error.add_note(f"while reading {source}")
        raise


def _read_path(path: Path, weights: bool) -> ModelFile:
    try:
        with _opened(path) as stream:
            return _read(stream, path, weights)
    except FileNotFoundError as error:
        reason = "is a link to a file that does not exist" if path.is_symlink() else "no such file"
        raise UnreadableModelError(reason) from error
    except OSError as error:
        raise UnreadableModelError(f"cannot be read: {system_reason(error)}") from error


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Give a regular file with the content of `path`."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise UnreadableModelError("is a folder; give a model's file")
    if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
        raise UnreadableModelError("is a terminal or a device; give a model's file, or pipe one in")
    with path.open("rb") as stream:
        if stat.S_ISREG(mode):
            yield stream
            return
        from tempfile import TemporaryFile

        with TemporaryFile() as copy:
            while copy.tell() <= wire.MAX_BYTES and (chunk := stream.read(CHUNK_BYTES)):
                copy.write(chunk)
            copy.flush()
            copy.seek(0)
            yield copy


def _read(stream: BinaryIO, path: Path, weights: bool) -> ModelFile:
    size = os.fstat(stream.fileno()).st_size
    if size > wire.MAX_BYTES:
        raise UnreadableModelError(signatures.appearance(_head(stream)) or _TOO_LARGE)
    text_format, payloads = text_format_of(path), None
    try:
        if text_format:
            proto = text_format.read(stream.read())
        elif weights or size < LARGE_BYTES:
            proto = _parse(stream.read())
        else:
            payloads = Payloads(stream, path)
            proto = _parse(payloads.step_over())
    except wire.TooDeepError as error:
        raise UnreadableModelError(_TOO_DEEP) from error
    except (wire.WireError, TextError) as error:
        raise UnreadableModelError(_diagnosis(stream, path, error)) from error
    if not _has_graph(proto):
        raise UnreadableModelError(_diagnosis(stream, path, None))
    return ModelFile(proto, path, payloads or None, DataFolder.of(path))


def _has_graph(proto: ModelProto) -> bool:
    # A tensor's int64_data has the number of a model's graph, and may pass for an empty one.
    return bool(proto.graph.ListFields())


def _parse(data: bytes) -> ModelProto:
    try:
        return ModelProto.FromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise wire.TooDeepError from error
        # Protobuf does not say why, but the outermost fields show if the file was cut short.
        for _ in wire.fields(data, 0, len(data)):
            pass
        raise wire.WireError from error


def _diagnosis(stream: BinaryIO, path: Path, error: Exception | None) -> str:
    head = _head(stream)
    if appearance := signatures.appearance(head):
        return appearance
    text_format = text_format_of(path)
    expected = text_format.name if text_format else _BINARY
    found, extension = signatures.onnx_format(head) or (None, None)
    if found and found != expected:
        return (
            f"appears to be {found}, but its name says {expected}; rename it to end in {extension}"
        )
    if isinstance(error, TextError):
        return f"is not a model in {expected}: {error}"
    if found and error is None:
        return "has no graph, so it is not a whole ONNX model; download or export it again"
    if found and isinstance(error, wire.TruncatedError):
        return "is truncated, as after an interrupted download; download or export it again"
    if found:
        return "starts like an ONNX model but is damaged; download or export it again"
    return "is not an ONNX model; give the .onnx file that an exporter wrote"


def _head(stream: BinaryIO) -> bytes:
    stream.seek(0)
    return stream.read(signatures.HEAD_BYTES)
