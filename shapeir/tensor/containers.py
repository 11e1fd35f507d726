"""The ONNX types that hold tensors: sequences, maps and optionals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from shapeir.dims import Dim, Origin, symbol
from shapeir.tensor.dtypes import DType
from shapeir.tensor.shape import TensorShape

VARIES = symbol("varies", 0, origin=Origin.UNKNOWN)
"""The dim on which the elements of a sequence differ. It is not equal even to itself."""


@dataclass(frozen=True)
class SequenceType:
    """A list of values.

    `element` describes them all: a dim on which they differ is `VARIES`.
    `items` describes each, where the length is a small number and they differ.
    """

    element: Type
    length: Dim | None = None
    items: tuple[TensorShape, ...] | None = None


@dataclass(frozen=True)
class MapType:
    key: DType
    value: Type


@dataclass(frozen=True)
class OptionalType:
    """A value that may be missing. `present` is None where only a run can tell."""

    element: Type
    present: bool | None = None


Type: TypeAlias = TensorShape | SequenceType | MapType | OptionalType


def describe(kind: Type | None) -> str:
    """Return a type as text, such as `float32 1x3` or `sequence of int64 [n]`."""
    match kind:
        case TensorShape():
            return f"{kind.dtype} {kind}" if kind.dtype else str(kind)
        case SequenceType():
            return f"sequence of {describe(kind.element)}"
        case MapType():
            return f"map from {kind.key} to {describe(kind.value)}"
        case OptionalType():
            return f"optional {describe(kind.element)}"
    return "omitted"


def map_dims(kind: Type, change: Callable[[Dim], Dim]) -> Type:
    """Return `kind` with `change` applied to every dim in it."""
    if isinstance(kind, TensorShape):
        return _map_shape(kind, change)
    if isinstance(kind, MapType):
        return replace(kind, value=map_dims(kind.value, change))
    if isinstance(kind, OptionalType):
        return replace(kind, element=map_dims(kind.element, change))
    return SequenceType(
        map_dims(kind.element, change),
        None if kind.length is None else change(kind.length),
        kind.items and tuple(_map_shape(item, change) for item in kind.items),
    )


def map_formulas(kind: Type, change: Callable[[Dim], Dim]) -> Type:
    """Like `map_dims`, but faster, as it may pass over the dims that are numbers."""
    return kind._with_formulas(change) if isinstance(kind, TensorShape) else map_dims(kind, change)


def _map_shape(shape: TensorShape, change: Callable[[Dim], Dim]) -> TensorShape:
    return shape.with_dims(*map(change, shape.dims)) if shape.has_rank else shape


def innermost(kind: Type) -> TensorShape:
    """Return the shape of the tensors that `kind` holds, or is."""
    while not isinstance(kind, TensorShape):
        kind = kind.value if isinstance(kind, MapType) else kind.element
    return kind
