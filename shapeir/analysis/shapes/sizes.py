"""The sizes and values that a user asks about."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapeir.dims import Dim
from shapeir.dims.sets import IntegerSet


@dataclass(frozen=True)
class Sizes:
    """Given sizes. A set with one member pins a dim, and None leaves an axis as declared."""

    shapes: Mapping[str, tuple[IntegerSet | None, ...]] = field(default_factory=dict)  # by input
    dims: Mapping[str, IntegerSet] = field(default_factory=dict)
    values: Mapping[str, tuple[int | float, ...]] = field(default_factory=dict)
    ties: Mapping[str, str | Dim] = field(default_factory=dict)  # formulas of other dims
    # By input: the least and the greatest of its elements, both included.
    value_ranges: Mapping[str, tuple[int | float, int | float]] = field(default_factory=dict)
    batch: tuple[str, ...] = ()  # each `DIM` or `INPUT:AXIS`; it limits no size
    weights: bool = False  # whether the values of large weights are read
    may_be_padded: bool = False  # whether to leave out the limits of inputs without padding
    may_override_defaults: bool = False  # whether an input with a default may hold anything

    def __bool__(self) -> bool:
        return bool(self.shapes or self.dims or self.values or self.ties or self.value_ranges)

    def __hash__(self) -> int:
        return hash((*self.shapes, *self.dims, *self.values, *self.ties, *self.value_ranges))
