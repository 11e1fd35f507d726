"""Dims as text: `1x3x224x224`, or `[batch, 3]` where that form would be unclear."""

import re
from collections.abc import Iterator, Sequence

from shapeir.dims import Dim, format_dim, parse_dim

_COMPACT = re.compile(r"\d+(\s*[xX\u00d7]\s*\d+)*")


def format_dims(dims: Sequence[Dim] | None) -> str:
    if dims is None:
        return "[...]"
    if len(dims) > 1 and all(isinstance(dim, int) and dim >= 0 for dim in dims):
        return "x".join(map(str, dims))
    return f"[{', '.join(map(format_dim, dims))}]"


def parse_dims(text: str) -> tuple[Dim, ...] | None:
    text = text.strip()
    if _COMPACT.fullmatch(text):
        return tuple(map(int, re.findall(r"\d+", text)))
    if not (text.startswith("[") and text.endswith("]")):
        raise ValueError(f"'{text}' is not a shape such as 1x3x224x224 or [batch, 3]")
    inner = text[1:-1].strip()
    return None if inner == "..." else tuple(map(parse_dim, _items(inner)))


def _items(text: str) -> Iterator[str]:
    """Split at the commas that no parentheses enclose."""
    depth = start = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            yield text[start:index].strip()
            start = index + 1
    if text:
        yield text[start:].strip()
