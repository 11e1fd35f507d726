"""Large tensor data that is left in the file, with a marker in its place."""

import mmap
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, NamedTuple, Self

from onnx import TensorProto

from shapeir.errors import ShapeirError
from shapeir.files import wire
from shapeir.files.wire import Buffer, Deferred, Field, Pieces

LARGE_BYTES = 4096
CHUNK_BYTES = 1 << 20
_RESIDENT_BYTES = 16 << 20

RAW_DATA = 9
_DATA_FIELDS = {
    4: "float_data",
    5: "int32_data",
    6: "string_data",
    7: "int64_data",
    RAW_DATA: "raw_data",
    10: "double_data",
    11: "uint64_data",
}
_WIDTHS = {"raw_data": 1, "float_data": 4, "double_data": 8}
_HIGH_BIT = bytes(byte >> 7 for byte in range(256))
_KEY_BYTES, _INDEX_BYTES = 16, 4
MARKER_BYTES = _KEY_BYTES + _INDEX_BYTES
_GONE = range(-1, 0)
"""The place of a payload that its file no longer has."""


class Payload(NamedTuple):
    """The one data field of a tensor."""

    field: str
    entries: int
    """How many numbers it holds, or bytes for `raw_data`."""
    span: range
    """The whole field, from its tag on."""
    content: range


class Payloads:
    """The payloads that were stepped over in one load, and the open file that has them.

    A tensor's marker is its `raw_data`: a random key, which no file can know, and an index.
    The file is held open, so it may be renamed, replaced or deleted meanwhile.
    A pickle holds only its path, and opens it again when a payload is read.
    """

    def __init__(self, stream: BinaryIO, path: Path) -> None:
        self._path = path.absolute()
        self._stream = self._hold(stream)
        self._lock = Lock()
        self._version = self._current_version()
        self.key = os.urandom(_KEY_BYTES)
        self._by_marker: dict[bytes, Payload] = {}
        self._released = 0

    def __len__(self) -> int:
        return len(self._by_marker)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_stream", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    @cached_property
    def _stream(self) -> BinaryIO:
        try:
            with self._path.open("rb") as stream:
                return self._hold(stream)
        except OSError as error:
            message = f"the model's weights are in {self._path}: {error.strerror}"
            raise ShapeirError(message) from error

    def _hold(self, stream: BinaryIO) -> BinaryIO:
        own = os.fdopen(os.dup(stream.fileno()), "rb", buffering=0)
        weakref.finalize(self, own.close)
        return own

    def step_over(self, large: int = LARGE_BYTES) -> bytes:
        """Return the serialised model with a marker for each payload of `large` bytes or more."""
        with mmap.mmap(self._stream.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
            pieces = wire.Splicer(buffer, partial(self._mark, buffer, large), large).model()
            return buffer[:] if pieces is None else b"".join(wire.chunks_of(pieces))

    def find(self, raw_data: bytes) -> Payload | None:
        """Return the payload that a tensor's `raw_data` stands for, if it is a marker."""
        return self._by_marker.get(raw_data) if len(raw_data) == MARKER_BYTES else None

    def place_of(self, raw_data: bytes) -> tuple[Path, int] | None:
        """Return the file and the offset at which another process finds a marker's raw data."""
        payload = self.find(raw_data)
        if payload is None or payload.field not in _WIDTHS or payload.content == _GONE:
            return None
        with suppress(OSError):
            path = self._path.resolve()
            is_same = os.path.samestat(os.fstat(self._stream.fileno()), path.stat())
            if is_same and self._current_version() == self._version:
                return path, payload.content.start
        return None

    def restore(self, tensor: TensorProto) -> None:
        """Put a tensor's payload in place of its marker, if it has one."""
        if payload := self.find(tensor.raw_data):
            data = b"".join(self._read(payload.span))
            tensor.ClearField("raw_data")
            tensor.MergeFromString(data)

    def content(self, payload: Payload, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        """Yield the data of a payload, `size` bytes at a time."""
        return self._read(payload.content, size)

    def field(self, payload: Payload) -> Deferred:
        """Return a payload as it is written in place of its marker."""
        return Deferred(len(payload.span), self._read(payload.span), payload.span)

    def let_go_of(self, path: Path) -> bool:
        """Close the file if `path` leads to it, since Windows does not replace an open file.

        Return whether it did. The next read opens `path` again.
        """
        if "_stream" not in vars(self) or not path.is_file():
            return False
        if not os.path.samestat(os.fstat(self._stream.fileno()), path.stat()):
            return False
        self._path = path.resolve()
        if path.is_symlink():  # only the link is replaced, and the file stays
            return False
        vars(self).pop("_stream").close()
        return True

    def follow(self, written: Pieces) -> None:
        """Read from the file that replaced the old one, and that holds the `written` pieces."""
        starts, position = dict[int, int](), 0
        for piece in written:
            if isinstance(piece, Deferred) and piece.source:
                starts[piece.source.start] = position
            position += len(piece)
        for marker, payload in self._by_marker.items():
            span = content = _GONE
            if (start := starts.get(payload.span.start)) is not None:
                end = start + len(payload.span)
                span, content = range(start, end), range(end - len(payload.content), end)
            self._by_marker[marker] = payload._replace(span=span, content=content)
        self._version = self._current_version()

    def _mark(self, buffer: mmap.mmap, large: int, tensor: Field) -> Pieces | None:
        data = _only_data(buffer, tensor)
        if data is None or data.end - data.body < large:
            return None
        name = _DATA_FIELDS[data.number]
        marker = self.key + len(self).to_bytes(_INDEX_BYTES)
        content = range(data.body, data.end)
        entries = self._count(name, content)
        self._by_marker[marker] = Payload(name, entries, range(data.start, data.end), content)
        self._release(buffer, tensor.end)
        marked = wire.header(RAW_DATA, MARKER_BYTES) + marker
        return [buffer[tensor.body : data.start] + marked + buffer[data.end : tensor.end]]

    def _release(self, buffer: mmap.mmap, position: int) -> None:
        # Touching one byte maps its neighbours too, which adds up over thousands of tensors.
        if sys.platform != "win32" and position - self._released > _RESIDENT_BYTES:
            buffer.madvise(mmap.MADV_DONTNEED)
            self._released = position

    def _count(self, field: str, content: range) -> int:
        if width := _WIDTHS.get(field):
            if len(content) % width:
                raise wire.WireError
            return len(content) // width
        # Each varint ends at its first byte with a clear high bit, and has ten bytes at most.
        entries, unfinished = 0, b""
        for chunk in self._read(content):
            bits = unfinished + chunk.translate(_HIGH_BIT)
            if b"\1" * 10 in bits:
                raise wire.WireError
            entries += bits.count(0)
            unfinished = bits[bits.rfind(0) + 1 :]
        if unfinished:
            raise wire.WireError
        return entries

    def _read(self, span: range, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        if span == _GONE:
            raise ShapeirError(
                "the model's file was saved over by a model that lacks some of these weights"
            )
        position = span.start
        while position < span.stop:
            with self._lock:
                self._stream.seek(position)
                chunk = self._stream.read(min(size, span.stop - position))
            if not chunk or self._current_version() != self._version:
                raise ShapeirError("the model's file has changed since it was read; load it again")
            position += len(chunk)
            yield chunk

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._stream.fileno())
        return status.st_size, status.st_mtime_ns


def _only_data(buffer: Buffer, tensor: Field) -> Field | None:
    """Return a tensor's data if it is one run of bytes, as strings and unpacked numbers are not."""
    data = None
    for field in wire.fields(buffer, tensor.body, tensor.end):
        if name := _DATA_FIELDS.get(field.number):
            if data or field.wire_type != wire.DELIMITED or name == "string_data":
                return None
            data = field
    return data
