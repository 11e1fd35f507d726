"""Attributes and names as Python values."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from onnx import AttributeProto

DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")
"""Those whose number stands for a dtype."""


def text(name: str | bytes) -> str:
    """Return a name as text. protobuf hands over as bytes one that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="surrogateescape")


_READERS: dict[int, Callable[[AttributeProto], Any]] = {
    AttributeProto.INT: attrgetter("i"),
    AttributeProto.FLOAT: attrgetter("f"),
    AttributeProto.STRING: lambda attribute: text(attribute.s),
    AttributeProto.TENSOR: attrgetter("t"),
    AttributeProto.SPARSE_TENSOR: attrgetter("sparse_tensor"),
    AttributeProto.GRAPH: attrgetter("g"),
    AttributeProto.TYPE_PROTO: attrgetter("tp"),
    AttributeProto.INTS: lambda attribute: tuple(attribute.ints[:]),
    AttributeProto.FLOATS: lambda attribute: tuple(attribute.floats[:]),
    AttributeProto.STRINGS: lambda attribute: tuple(map(text, attribute.strings)),
    AttributeProto.TENSORS: lambda attribute: tuple(attribute.tensors),
    AttributeProto.GRAPHS: lambda attribute: tuple(attribute.graphs),
}


def attribute_value(attribute: AttributeProto) -> Any:
    """Return a number, text or a tuple of them. Tensors, graphs and types stay messages."""
    reader = _READERS.get(attribute.type)
    return reader(attribute) if reader else None
