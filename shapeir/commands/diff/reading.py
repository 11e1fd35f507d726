"""Telling a saved contract from a model, by its content, since ONNX has a JSON form too."""

import json
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from shapeir.commands.diff.release import Release
from shapeir.commands.diff.saved import damaged, release_from
from shapeir.errors import UnreadableModelError
from shapeir.files.text import text_format_of

MAX_SAVED_BYTES = 1 << 28

_HEAD_BYTES = 4096
_LEADING = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"
"""What may come before the brace: a byte order mark, the zeros of UTF-16, and white space."""

_SPELT_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
"""How our JSON spells a byte of a name that is not UTF-8."""


def read_saved(path: Path, names: Container[str] = ()) -> Release | None:
    """Return the contract that a file holds, or None if it may be a model.

    `names` are those of the model that it will be compared with.
    """
    try:
        if not (path.is_file() or path.is_fifo()):
            return None
        with path.open("rb") as stream:
            data = stream.read(_HEAD_BYTES)
            if not data.lstrip(_LEADING).startswith(b"{"):
                return _not_saved(path)
            data += stream.read(MAX_SAVED_BYTES)
    except OSError:
        return None  # reading it as a model says why
    if len(data) > MAX_SAVED_BYTES:
        return _not_saved(path)
    fields = _parsed(data, names)
    return _not_saved(path) if "graph" in fields and text_format_of(path) else release_from(fields)


def _not_saved(path: Path) -> Release | None:
    if path.is_fifo():
        raise UnreadableModelError("is a pipe with no saved contract in it; give a model as a file")
    return None


def _parsed(data: bytes, names: Container[str]) -> Any:
    try:
        return _with_bytes(json.loads(data), names)
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is not valid JSON: {error}") from None


def _with_bytes(data: Any, names: Container[str]) -> Any:
    """Put back the bytes that were spelt out, except in `names` that are really spelt so."""
    if isinstance(data, dict):
        return {_with_bytes(key, names): _with_bytes(item, names) for key, item in data.items()}
    if isinstance(data, list):
        return [_with_bytes(item, names) for item in data]
    if isinstance(data, str) and data not in names:
        return _SPELT_BYTE.sub(lambda found: chr(int(found[1], 16)), data)
    return data
