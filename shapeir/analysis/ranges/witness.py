"""A number that a tensor really holds for some inputs, with the path that shows it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from math import isfinite
from typing import TypeAlias

from shapeir.graph import Node
from shapeir.inference.control import closure

HUGE = 1000
"""From this magnitude on, a constant may be the fill of a mask."""

Given: TypeAlias = frozenset[tuple[str, float]]


class Extent(IntEnum):
    """Which elements of a tensor hold a number."""

    SOME = 0
    ROW = 1  # all along the last axis, in some row
    ALL = 2


@dataclass(frozen=True, slots=True, eq=False)
class Witness:
    """`tensor` holds `number` if each tensor in `given` holds its own."""

    node: Node
    tensor: str
    number: float
    extent: Extent = Extent.ALL
    given: Given = frozenset()
    pattern: str = ""  # the tensor that decides which elements hold it, unless all do
    is_assumed: bool = False  # whether it takes a value that the weights or the data may not give
    operands: tuple[Witness, ...] = ()
    _earlier: tuple[Witness, ...] = field(default=(), init=False, repr=False)  # of `extremes`

    def __post_init__(self) -> None:
        if extreme := [operand for operand in self.operands if operand.is_extreme]:
            last = max(extreme, key=lambda operand: abs(operand.number))
            is_repeat = any(step._kind == last._kind for step in last._earlier)
            steps = last._earlier if is_repeat else (last, *last._earlier)
            object.__setattr__(self, "_earlier", steps)

    @property
    def _kind(self) -> tuple[str, bool, bool]:
        return self.node.op_type, self.is_finite, bool(self.given)

    @property
    def is_finite(self) -> bool:
        return isfinite(self.number)

    @property
    def is_extreme(self) -> bool:
        return not abs(self.number) < HUGE

    def path(self) -> list[Witness]:
        """Return this witness and all that it follows from, the nearest first."""
        return closure([self], lambda step: step.operands)

    def extremes(self) -> list[Witness]:
        """Return the steps back to where a huge or infinite number first appears.

        Of like steps only the earliest is listed, so the list is short however long the way is.
        """
        return [self, *self._earlier]

    def follows_from(self, given: Given) -> bool:
        return self.given <= given and (self.extent is Extent.ALL or bool(self.given))
