"""Symbols, from which every formula is made, and the classes that formulas really have.

Division and printing are built on polynomials and proofs, so they join the operators only here.
"""

import math
import zlib
from typing import Any, cast

from shapeir.dims.division import floordiv
from shapeir.dims.expr import (
    Apply,
    Dim,
    Expr,
    Origin,
    Sum,
    Symbol,
    bounds,
    intern,
    interned,
    probes,
)
from shapeir.dims.memoization import remembered
from shapeir.dims.printing import format_dim


class _Formula(Expr):
    __slots__ = ()

    @remembered
    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __repr__(self) -> str:
        return format_dim(self)

    def new_apply(self) -> Apply:
        return _Apply()

    def new_sum(self) -> Sum:
        return _Sum()


class _Symbol(Symbol, _Formula):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        low, high = self.bounds
        limit = self.at_most or (None if high == math.inf else high)
        return symbol, (self.name, low, limit, self.origin)


class _Apply(Apply, _Formula):
    __slots__ = ()


class _Sum(Sum, _Formula):
    __slots__ = ()


def symbol(
    name: str, low: int = 1, high: Dim | None = None, origin: Origin = Origin.INPUT
) -> Symbol:
    """Return the symbol `name`, which lies between `low` and `high`, both included."""
    key = (name, low, high, origin)
    if known := interned(key):
        return cast(Symbol, known)
    new = _Symbol()
    new.name, new.origin = name, origin
    new.at_most = high if isinstance(high, Expr) else None
    new.bounds = (low, math.inf if high is None else max(low, bounds(high)[1]))
    new.terms, new.constant, new.size = (((new,), 1),), 0, 1
    new.symbols = frozenset((new,))
    new.order = (1, name, origin, new.bounds)
    spread = zlib.crc32(name.encode(errors="replace"))
    points = (low, max(low, 0) + 1 + spread % 61, max(low, 0) + 1000 + spread % 9973)
    limits = points if high is None else probes(high)
    new.probes = tuple(max(low, min(pair)) for pair in zip(points, limits))
    return intern(key, new)
