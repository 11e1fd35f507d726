"""What is known of a tensor: its type, and perhaps something of its contents."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from math import copysign, prod
from typing import Any, TypeAlias, cast, final

from shapeir.dims import Dim, Expr, Origin, maximum, minimum, origin_of
from shapeir.dims.expr import size
from shapeir.tensor import DType, TensorShape, Type

MAX_ELEMENTS = 128
"""The most elements of an integer tensor that are followed one by one."""

MAX_FLOATS = 16

_NUMBERS = {int, float}
_SIZE_TYPES = frozenset({DType.BOOL, DType.INT32, DType.INT64})
_MOST_NAMED = 8
_MAX_SYMBOLIC_SPAN = 4
_MAX_SPAN_SIZE = 80
UNKNOWN = TensorShape(None, DType.UNDEFINED)


@dataclass(frozen=True, slots=True)
class Ratio:
    """A float that depends on sizes. The denominator is positive.

    One that is `rounded` is only the nearest float, so it floors and ceils as the true ratio does
    but is not fit for more arithmetic.
    """

    numerator: Dim
    denominator: Dim = 1
    rounded: bool = False


@dataclass(frozen=True, slots=True)
class Span:
    """Bounds on the elements of an integer tensor.

    If they are `attained`, both occur unless the tensor is empty. With a `step`, the elements in
    row-major order are `low`, `low + step` and so on.
    """

    low: Dim
    high: Dim
    attained: bool = True
    step: int | None = None

    @property
    def is_small(self) -> bool:
        """Whether the formulas of the bounds are short enough to be worth following."""
        return size(self.low) + size(self.high) <= _MAX_SPAN_SIZE

    def shuffled(self) -> Span:
        """Return the span of these elements in another order, or repeated."""
        return self if self.step is None else replace(self, step=None)

    def sampled(self) -> Span:
        """Return the span of some of these elements."""
        return Span(self.low, self.high, attained=self.attained and self.low == self.high)

    def joined(self, other: Span) -> Span:
        attained = self.attained and other.attained
        return Span(minimum(self.low, other.low), maximum(self.high, other.high), attained)


@dataclass(frozen=True, slots=True)
class Columns:
    """A span for each position on the last axis, as index tuples have."""

    spans: tuple[Span | None, ...]


@dataclass(frozen=True, slots=True)
class Border:
    """The padding that a model itself has put around the elements that come from an input."""

    outer: tuple[Dim, ...]
    inner: tuple[Dim, ...]
    before: tuple[Dim, ...]
    fill: Dim | None  # None if it is not one known number


@dataclass(frozen=True, slots=True)
class Unpadded:
    """What a tensor holds if the input that it comes from has no padding.

    Other data gives other elements, so this bounds nothing. It only shows at which sizes ordinary
    data fails.
    """

    last: Dim | None = None  # the last element inside the border, or None for the ids themselves
    is_uniform: bool = True  # whether all the elements inside the border are like the last
    border: Border | None = None
    has_fixed_length: bool = False  # whether the input declares its length as a number


UNPADDED_NEED = "positions within the table for an input without padding"

Element: TypeAlias = Dim | float | Ratio | None
"""An integer or a bool (0 or 1) as a dim, a float, or None for a float that is not known."""

Contents: TypeAlias = tuple[Element, ...] | Span | Columns | Unpadded | None


@final
class Value:
    """A type and contents. Values are shared, so that identity can stand for equality."""

    __slots__ = ("contents", "shape", "type")

    def __init__(self, kind: Type, contents: Contents = None) -> None:
        self.type = kind
        self.shape = kind if isinstance(kind, TensorShape) else UNKNOWN
        self.contents = contents

    @property
    def key(self) -> Hashable:
        """What equal values share. It tells 0.0 from -0.0, which Python takes to be equal."""
        contents, kind = self.contents, self.shape._key if self.shape is self.type else self.type
        if isinstance(contents, tuple) and 0 in contents and self.shape.dtype.is_float:
            signs = [copysign(1, number) for number in contents if isinstance(number, float)]
            return kind, contents, *signs
        return kind, contents

    @property
    def elements(self) -> tuple[Element, ...] | None:
        """The elements in row-major order, if they are followed one by one."""
        return self.contents if isinstance(self.contents, tuple) else None

    @property
    def integers(self) -> tuple[Dim, ...] | None:
        """The `elements` of an integer or bool tensor."""
        contents: Any = self.contents
        return contents if isinstance(contents, tuple) and not self.shape.dtype.is_float else None

    @property
    def span(self) -> Span | None:
        """Bounds on the elements, if any are known."""
        if isinstance(self.contents, Span):
            return self.contents
        if not (integers := self.integers):
            return None
        distinct = [*dict.fromkeys(integers)]
        if len(distinct) == 1:
            return Span(distinct[0], distinct[0])
        numbers = [dim for dim in distinct if isinstance(dim, int)]
        formulas = [dim for dim in distinct if isinstance(dim, Expr)]
        if len(formulas) > _MAX_SYMBOLIC_SPAN and len({formula.terms for formula in formulas}) == 1:
            formulas.sort(key=lambda formula: formula.constant)  # one size, at several offsets
            del formulas[1:-1]
        if len(formulas) > _MAX_SYMBOLIC_SPAN:
            return None
        if origin_of(*formulas) is Origin.DATA:
            return None
        ends: list[Dim] = [*formulas, *([min(numbers), max(numbers)] if numbers else ())]
        is_one_size = len({formula.terms for formula in formulas}) <= 1  # else no gap is a number
        gaps = {b - a for a, b in pairwise(integers)} if is_one_size else set()
        step = gaps.pop() if len(gaps) == 1 else None
        rising = step if isinstance(step, int) and step > 0 else None
        return Span(reduce(minimum, ends), reduce(maximum, ends), step=rising)

    def __repr__(self) -> str:
        return f"Value({self.type!r}, {self.contents!r})"


def has_at_most(shape: TensorShape, most: int) -> bool:
    """Return whether the number of elements is known, and no more than `most`."""
    return shape.is_static and prod(cast("tuple[int, ...]", shape.dims)) <= most


def is_size_like(shape: TensorShape) -> bool:
    """Return whether a tensor is small enough, and of the type, to be a size or a condition."""
    if shape.dtype not in _SIZE_TYPES or not shape.has_rank or shape.rank > 1:
        return False
    return shape.dims in ((), (1,)) or (
        shape.dtype != DType.BOOL and has_at_most(shape, _MOST_NAMED)
    )


def element_bounds(dtype: DType) -> tuple[int, int | None]:
    return (0, 1) if dtype is DType.BOOL else (dtype.limits[0], None)


def map_elements(
    elements: tuple[Element, ...], change: Callable[[Dim], Dim]
) -> tuple[Element, ...]:
    """Return `elements` with `change` applied to every formula in them."""
    if _NUMBERS.issuperset(map(type, elements)):
        return elements
    return tuple([item if type(item) is int else _map_element(item, change) for item in elements])


def _map_element(element: Element, change: Callable[[Dim], Dim]) -> Element:
    if isinstance(element, Ratio):
        return Ratio(change(element.numerator), change(element.denominator), element.rounded)
    return change(element) if isinstance(element, Expr) else element
