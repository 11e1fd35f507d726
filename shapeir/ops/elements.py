"""Rearranging the elements that are followed one by one."""

from collections.abc import Callable
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from shapeir.inference import Columns, Contents, Element, Span, Value
from shapeir.inference.values import MAX_ELEMENTS, Unpadded, has_at_most
from shapeir.tensor import TensorShape

Array = NDArray[np.object_]
_MAX_ARRAY_RANK = 32


def static_dims(shape: TensorShape) -> tuple[int, ...] | None:
    """Return the dims of a tensor that is small enough to follow element by element."""
    if shape.rank > _MAX_ARRAY_RANK or not has_at_most(shape, MAX_ELEMENTS):
        return None
    dims = cast("tuple[int, ...]", shape.dims)
    return dims if not dims or 0 <= min(dims) <= max(dims) <= MAX_ELEMENTS else None


def as_array(value: Value) -> Array | None:
    elements = value.elements
    if elements is None or (dims := static_dims(value.shape)) is None:
        return None
    return np.fromiter(elements, object, len(elements)).reshape(dims)


def flat(array: Any) -> tuple[Element, ...]:
    return tuple(np.asarray(array, object).ravel().tolist())


def rearranged(value: Value, result: TensorShape, arrange: Callable[[Array], Any]) -> Contents:
    """Return the contents of a tensor that holds all the elements of `value`, moved or repeated."""
    if static_dims(result) is not None and (array := as_array(value)) is not None:
        return flat(arrange(array))
    if isinstance(value.contents, Unpadded) and not value.contents.border:
        return value.contents  # the last element stays the last
    return span.shuffled() if (span := value.span) else None


def reshaped(value: Value, result: TensorShape) -> Contents:
    """Return the contents of a tensor that holds the elements of `value` in the same order."""
    if isinstance(value.contents, Columns):
        return value.contents if result[-1:] == value.shape[-1:] else None
    if value.elements is None or result.elements() == len(value.elements):
        return value.contents
    return value.span


def stretched(value: Value, result: TensorShape) -> tuple[Element, ...] | None:
    """Return the elements of `value` broadcast to `result`."""
    elements = value.elements
    if elements is None or (dims := static_dims(result)) is None:
        return None
    count = prod(dims)
    if len(elements) in (1, count):
        return elements if len(elements) == count else elements * count
    array = as_array(value)
    return None if array is None else flat(np.broadcast_to(array, dims))


def uniform(element: Element, result: TensorShape) -> Contents:
    """Return the contents of a tensor whose elements are all the same."""
    if (dims := static_dims(result)) is not None:
        return (element,) * prod(dims)
    return Span(element, element) if isinstance(element, int) else None
