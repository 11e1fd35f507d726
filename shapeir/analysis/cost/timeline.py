"""The bytes that are alive as a model runs."""

from collections.abc import Iterator
from typing import NamedTuple

from shapeir.dims import Dim


class Size(NamedTuple):
    plain: Dim
    padded: Dim

    def times(self, factor: Dim) -> "Size":
        return self if factor == 1 else Size(self.plain * factor, self.padded * factor)


Allocation = tuple[Size, int]
"""A size, and 1 if it is taken or -1 if it is freed."""


class Timeline:
    """Keeps only what changes between moments, since each level may be a long formula."""

    def __init__(self) -> None:
        self._moments: list[tuple[Allocation, ...]] = []
        self._pending: list[Allocation] = []

    def take(self, size: Size, share: Dim = 1) -> None:
        self._pending.append((size.times(share), 1))

    def free(self, size: Size, share: Dim = 1) -> None:
        self._pending.append((size.times(share), -1))

    def mark(self) -> None:
        """Make the present state a moment."""
        self._moments.append(tuple(self._pending))
        self._pending.clear()

    def __iter__(self) -> Iterator[tuple[Allocation, ...]]:
        return iter(self._moments)
