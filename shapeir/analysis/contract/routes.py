"""What becomes of an element of an input on its way to a lookup, and the way back from an index."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from shapeir.dims import Dim, ge, le, maximum, select

_MOST_BENDS = 4


class Bend(NamedTuple):
    """A Div or an Abs of `scale * x + offset`, whose result then stands for `x`."""

    scale: int
    offset: Dim
    divisor: int | None  # None for an Abs


@dataclass(frozen=True)
class Route:
    """How an element `x` of an input arrives: past any `bends`, as `scale * x + offset`."""

    scale: int = 1
    offset: Dim = 0
    bends: tuple[Bend, ...] = ()
    is_guarded: bool = False  # whether the model may hold back or change a value on the way
    # Once it is joined with other values: its places on the last axis, or none if they are unknown.
    columns: range | None = None

    def after(self, op_type: str, slot: int, number: Dim = 0) -> Route | None:
        """Return the route past some arithmetic, in which the other operand is `number`."""
        if self.bends and self.bends[-1].divisor is None:
            return None  # the ends of a range would no longer give the extreme indices
        if op_type == "Neg" or (op_type == "Sub" and slot):
            return replace(self, scale=-self.scale, offset=number - self.offset)
        if op_type in ("Add", "Sub"):
            return replace(self, offset=self.offset + (number if op_type == "Add" else -number))
        if not isinstance(number, int):
            return None
        if op_type == "Mul" and 0 < abs(self.scale * number) < 1 << 63:
            return replace(self, scale=self.scale * number, offset=self.offset * number)
        is_bend = op_type == "Abs" or (op_type == "Div" and slot == 0 and number > 0)
        if is_bend and len(self.bends) < _MOST_BENDS:
            bend = Bend(self.scale, self.offset, number or None)
            return replace(self, scale=1, offset=0, bends=(*self.bends, bend))
        return None

    def index(self, value: Dim) -> Dim:
        """Return the index that a value gives."""
        for scale, offset, divisor in self.bends:
            value = scale * value + offset
            if divisor is None:
                value = maximum(value, -value)
            else:  # Div rounds toward 0
                value = select(ge(value, 0), value // divisor, -(-value // divisor))
        return self.scale * value + self.offset

    def values(self, first: Dim, last: Dim) -> tuple[Dim, Dim]:
        """Return the least and the greatest value that give an index from `first` to `last`."""
        low, high = _solved(self.scale, self.offset, first, last)
        for scale, offset, divisor in reversed(self.bends):
            if divisor is None:
                low = -high
            else:
                low = low * divisor - select(le(low, 0), divisor - 1, 0)
                high = high * divisor + select(ge(high, 0), divisor - 1, 0)
            low, high = _solved(scale, offset, low, high)
        return low, high


def _solved(scale: int, offset: Dim, low: Dim, high: Dim) -> tuple[Dim, Dim]:
    """Return the least and the greatest `x` for which `scale * x + offset` is in `low..high`."""
    low, high = low - offset, high - offset
    if scale < 0:
        low, high, scale = -high, -low, -scale
    return -(-low // scale), high // scale
