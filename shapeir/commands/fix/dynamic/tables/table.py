"""A stored constant with the dims that it must get, and a formula that fits it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapeir.commands.fix.dynamic.tables.formulas import Array, Formula
from shapeir.dims import Dim, evaluate

FLOAT32_STEP = float(np.finfo(np.float32).eps)
_HUGE = 1e30  # such a number stands for infinity in a mask


class TableError(Exception):
    """No formula is safe. The text completes a sentence that starts with the constant."""


def ambiguous(what: str) -> TableError:
    return TableError(f"{what}, which may follow the size or be a coincidence")


@dataclass(frozen=True)
class Fit:
    formula: Formula
    kinds: tuple[str, ...]
    """What the report calls its parts."""


@dataclass(frozen=True, eq=False)
class Table:
    """The fits of one kind take a table in columns: every axis is dynamic, apart from the last."""

    array: Array
    dims: tuple[Dim, ...]
    old_sizes: Mapping[str, int]
    pasts: tuple[Dim, ...]
    """The sizes at which positions may start, as the length of a KV cache is."""
    factors: Callable[[Dim], Sequence[Dim]]
    """Gives the sizes that the model flattens to one, from the outermost, or that size alone."""
    is_piece: bool = False
    """Whether it is one of several that were joined along a dynamic axis."""
    peeled: tuple[Dim, ...] = ()
    """The lengths that are left of axes from which one end was taken off."""

    def having(self, array: Array, dims: Sequence[Dim]) -> Table:
        return replace(self, array=array, dims=tuple(dims))

    def old(self, dim: Dim) -> int:
        size = evaluate(dim, self.old_sizes)
        if not isinstance(size, int):
            raise TableError(f"needs the size {dim}, which the sizes of the inputs do not decide")
        return size

    @property
    def dynamic_axes(self) -> list[int]:
        return [axis for axis, dim in enumerate(self.dims) if not isinstance(dim, int)]

    @cached_property
    def numbers(self) -> Array:
        return self.array.astype(np.float64)

    @property
    def is_float(self) -> bool:
        return self.array.dtype.kind not in "biu"

    @property
    def is_finite(self) -> bool:
        return bool((np.abs(self.numbers) < _HUGE).all())

    @property
    def work_type(self) -> np.dtype[Any]:
        """The type in which a formula computes, before it casts."""
        if self.array.dtype == np.float64:
            return self.array.dtype
        return np.dtype(np.float32 if self.is_float else np.int64)

    @property
    def rounding(self) -> float:
        """The relative error of a stored number. A float64 may have been computed in float32."""
        if not self.is_float:
            return 0.0
        if self.array.itemsize > 2:
            return 4 * FLOAT32_STEP
        return 2.0**-10 if self.array.dtype == np.float16 else 2.0**-7

    def is_close(self, found: Array, scale: Array | float) -> bool:
        """Return whether `found` is the table, to the rounding of numbers as large as `scale`."""
        is_near = np.abs(found - self.numbers) <= self.rounding * scale
        return bool((is_near | (found == self.numbers)).all())
