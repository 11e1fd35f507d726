"""Protobuf's wire format: just enough to find a model's tensors and splice their bytes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from mmap import mmap
from typing import NamedTuple

MAX_BYTES = 2**31 - 1
MAX_DEPTH = 100
"""Protobuf's own limits on the size of a message and on messages within messages."""

DELIMITED = 2
_GROUP = 3
_SHORT_TAGS = frozenset(range(8 + DELIMITED, 0x80, 8))  # of delimited fields, in one byte
_SMALL_BYTES = 2048
_FIXED_WIDTHS = {1: 8, 5: 4}

Buffer = bytes | mmap


class WireError(Exception):
    """The bytes are no protobuf message."""


class TruncatedError(WireError):
    """A field runs past the end of its message."""


class GroupError(WireError):
    """A field is a group, which protobuf would skip but no version of ONNX has had."""


class TooDeepError(WireError):
    """Messages are nested deeper than protobuf reads them."""


class Field(NamedTuple):
    """A field's place in a buffer: its tag is at `start`, and its content is `body:end`."""

    number: int
    wire_type: int
    start: int
    body: int
    end: int


@dataclass(frozen=True, slots=True)
class Deferred:
    """Bytes that are read or made only when they are written."""

    size: int
    chunks: Iterable[bytes]
    source: range | None = None  # where the model's file has them, if it does

    def __len__(self) -> int:
        return self.size


Pieces = list[bytes | Deferred]


def chunks_of(pieces: Pieces) -> Iterator[bytes]:
    for piece in pieces:
        yield from piece.chunks if isinstance(piece, Deferred) else [piece]


class _TensorRoute(NamedTuple):
    message: str
    repeated: bool = True


# For each message of onnx.proto, the numbers of the fields that lead to a tensor.
_ROUTES: Mapping[str, Mapping[int, _TensorRoute]] = {
    "model": {
        7: _TensorRoute("graph", False),
        20: _TensorRoute("training"),
        25: _TensorRoute("function"),
    },
    "training": {1: _TensorRoute("graph", False), 2: _TensorRoute("graph", False)},
    "function": {7: _TensorRoute("node"), 11: _TensorRoute("attribute")},
    "graph": {1: _TensorRoute("node"), 5: _TensorRoute("tensor"), 15: _TensorRoute("sparse")},
    "node": {5: _TensorRoute("attribute")},
    "attribute": {
        5: _TensorRoute("tensor", False),
        6: _TensorRoute("graph", False),
        10: _TensorRoute("tensor"),
        11: _TensorRoute("graph"),
        22: _TensorRoute("sparse", False),
        23: _TensorRoute("sparse"),
    },
    "sparse": {1: _TensorRoute("tensor", False), 2: _TensorRoute("tensor", False)},
}


def header(number: int, length: int) -> bytes:
    """Return what stands before `length` bytes of content in the field `number`."""
    return _encode_varint(number << 3 | DELIMITED) + _encode_varint(length)


def _past_small(buffer: Buffer, position: int, end: int) -> int:
    """Step over a run of delimited fields of under `_SMALL_BYTES`, as nodes are, and do it fast."""
    while position + 3 < end and buffer[position] in _SHORT_TAGS:
        length, body = buffer[position + 1], position + 2
        if length >= 0x80:
            length, body = length & 0x7F | buffer[body] << 7, body + 1
        if length >= _SMALL_BYTES or body + length > end:
            break
        position = body + length
    return position


def fields(buffer: Buffer, position: int, end: int, least: int = 0) -> Iterator[Field]:
    """Yield those fields of the message at `position:end` whose content has `least` bytes."""
    while position < end:
        start = position
        if least > _SMALL_BYTES and (position := _past_small(buffer, position, end)) > start:
            continue
        tag, position = _varint(buffer, position, end)
        if tag < 8:
            raise WireError
        if tag & 7 == DELIMITED:
            length, body = _varint(buffer, position, end)
            position = body + length
        elif tag & 7 == 0:
            body, position = position, _varint(buffer, position, end, most=10)[1]
        elif tag & 7 in _FIXED_WIDTHS:
            body, position = position, position + _FIXED_WIDTHS[tag & 7]
        else:
            raise GroupError if tag & 7 == _GROUP else WireError
        if position > end:
            raise TruncatedError
        if position - body >= least:
            yield Field(tag >> 3, tag & 7, start, body, position)


@dataclass(frozen=True, slots=True)
class Splicer:
    """Rewrites some tensors of a serialised model, and the length of each message around them."""

    buffer: Buffer
    rewrite_tensor: Callable[[Field], Pieces | None]
    """Gives a tensor's new content, or None to keep it."""
    least: int
    needle: bytes = b""
    """A field is entered only if it has `least` bytes, with `needle` among them."""

    def model(self) -> Pieces | None:
        """Return the new model, or None if no tensor was rewritten."""
        return self._message("model", 0, len(self.buffer), 0)

    def _message(self, message: str, start: int, end: int, depth: int) -> Pieces | None:
        if depth > MAX_DEPTH:
            raise TooDeepError
        pieces: Pieces = []
        for field, inner in self._ways_in(_ROUTES[message], start, end):
            if inner == "tensor":
                content = self.rewrite_tensor(field)
            else:
                content = self._message(inner, field.body, field.end, depth + 1)
            if content is not None:
                length = sum(map(len, content))
                pieces += self.buffer[start : field.start], header(field.number, length), *content
                start = field.end
        return [*pieces, self.buffer[start:end]] if pieces else None

    def _ways_in(
        self, routes: Mapping[int, _TensorRoute], start: int, end: int
    ) -> Iterator[tuple[Field, str]]:
        merged: Sequence[int] | None = None
        for field in fields(self.buffer, start, end, self.least):
            route = routes.get(field.number)
            if route is None or field.wire_type != DELIMITED:
                continue
            if self.needle and self.buffer.find(self.needle, field.body, field.end) < 0:
                continue
            if not route.repeated:
                # Protobuf merges the repeats of a single field, so none of them is a whole.
                if merged is None:
                    merged = self._repeats(start, end, routes)
                if field.number in merged:
                    continue
            yield field, route.message

    def _repeats(self, start: int, end: int, routes: Mapping[int, _TensorRoute]) -> list[int]:
        numbers = [field.number for field in fields(self.buffer, start, end)]
        return [number for number in routes if numbers.count(number) > 1]


def _varint(buffer: Buffer, position: int, end: int, most: int = 5) -> tuple[int, int]:
    """Return a number of at most `most` bytes, and the position after it."""
    value = shift = 0
    while position < end:
        byte = buffer[position]
        position += 1
        if byte < 0x80:
            return value | byte << shift, position
        value |= (byte & 0x7F) << shift
        shift += 7
        if shift == 7 * most:
            raise WireError
    raise TruncatedError


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
