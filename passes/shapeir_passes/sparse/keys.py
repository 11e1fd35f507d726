"""The keys that name sets of coordinates, and the maps between them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from math import prod

Axes = tuple[int, ...]
"""A number for each spatial axis."""


def spelt(axes: Axes) -> str:
    return "x".join(map(str, axes))


@dataclass(frozen=True)
class CoordinateKey:
    """Equal keys mean the same rows in the same order."""

    stride: Axes  # the tensor stride: how many cells of the input lie between neighbours
    id: str = ""


class Region(StrEnum):
    CUBE = "cube"
    CROSS = "cross"


@dataclass(frozen=True)
class Kernel:
    size: Axes
    stride: Axes
    dilation: Axes
    region: Region = Region.CUBE
    padding: Axes = ()  # only on a bounded grid

    @property
    def volume(self) -> int:
        """The number of offsets."""
        if self.region is Region.CROSS:
            return 1 + sum(size - 1 for size in self.size)
        return prod(self.size)

    def __str__(self) -> str:
        steps = {"stride": self.stride, "dilation": self.dilation}
        details = (f", {name} {spelt(axes)}" for name, axes in steps.items() if prod(axes) != 1)
        cross = " cross" if self.region is Region.CROSS else ""
        return f"kernel {spelt(self.size)}{cross}{''.join(details)}"


@dataclass(frozen=True)
class KernelMapKey:
    """Layers with equal keys join the same pairs of rows, whatever their channels."""

    source: CoordinateKey
    target: CoordinateKey
    kernel: Kernel
    transposed: bool = False
    pooling: bool = False

    def reversed(self) -> KernelMapKey:
        """Return the key of the map that joins the same pairs the other way."""
        return replace(self, source=self.target, target=self.source, transposed=not self.transposed)
