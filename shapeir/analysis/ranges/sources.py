"""The intervals that need no operator: those of inputs, constants and followed contents."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from shapeir.dims import Dim, bounds
from shapeir.graph import Graph
from shapeir.inference import Value
from shapeir.inference.intervals import Interval
from shapeir.inference.rounding import any_of_type, rounded
from shapeir.tensor import DType


def of_numbers(value: Value) -> Interval | None:
    """Return the interval of a tensor whose elements are all known numbers."""
    elements = value.elements
    if elements is None:
        return None
    numbers = [element for element in elements if isinstance(element, int | float)]
    return Interval.of(*numbers) if len(numbers) == len(elements) else None


def integer_bounds(value: Value, simplify: Callable[[Dim], Dim]) -> tuple[float, float]:
    """Return the bounds that the shapes put on the elements of an integer tensor."""
    if value.integers:
        ends = [bounds(simplify(dim)) for dim in {*value.integers}]
        return min(low for low, _ in ends), max(high for _, high in ends)
    if span := value.span:
        return bounds(simplify(span.low))[0], bounds(simplify(span.high))[1]
    return -inf, inf


def of_input(given: tuple[float, float] | None, dtype: DType) -> Interval:
    """Return the interval of a graph input, which is taken to be finite."""
    whole = any_of_type(dtype)
    return whole if given is None else rounded(whole.within(*given), dtype).finite


def of_constant(graph: Graph, tensor: str, dtype: DType) -> Interval:
    """Return the interval of a constant. One that is too large to read is taken to be finite."""
    is_real = dtype.is_float or dtype.is_integer or dtype is DType.BOOL
    array = graph.small_constant(tensor) if is_real else None
    if array is None or array.dtype.names:
        return any_of_type(dtype)
    return rounded(Interval.of_array(array), dtype)
