"""How a tensor is stored, and the padding that this adds."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from shapeir.tensor.dtypes import DType


@dataclass(frozen=True)
class Layout:
    """A rounding of axes up to multiples, and an order of the elements in memory.

    The channel `axis` is rounded up to a `multiple`, in tensors of at least `min_rank`. It is
    stored innermost if `channels_last`, and else in blocks of that multiple, each innermost.
    `steps` round every axis, counted from the first, and the second of them goes where the
    channels do. `row_bytes` rounds the innermost rows.
    """

    name: str
    multiple: int = 1
    axis: int = 1
    min_rank: int = 2
    channels_last: bool = False
    steps: tuple[int, ...] = ()
    row_bytes: int = 0
    dtypes: frozenset[DType] = frozenset()  # those it can hold; empty means all
    channel_counts: frozenset[int] = frozenset()  # likewise; a lone channel is then not padded

    NDARRAY: ClassVar[Layout]
    N2CX: ClassVar[Layout]
    N4CX: ClassVar[Layout]
    N8CX: ClassVar[Layout]
    N16CX: ClassVar[Layout]
    N32CX: ClassVar[Layout]
    NHWC8: ClassVar[Layout]
    NHWC16: ClassVar[Layout]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"the name of a layout must be text, not {self.name!r}")
        object.__setattr__(self, "steps", tuple(map(operator.index, self.steps)))
        object.__setattr__(self, "dtypes", frozenset(map(DType, self.dtypes)))
        object.__setattr__(
            self, "channel_counts", frozenset(map(operator.index, self.channel_counts))
        )
        for name in ("multiple", "axis", "min_rank", "row_bytes"):
            if not hasattr(number := getattr(self, name), "__index__"):
                raise TypeError(f"the {name} of layout {self.name} must be an int, not {number!r}")
            object.__setattr__(self, name, operator.index(number))
        if min(self.min_rank, self.row_bytes) < 0:
            raise ValueError(f"layout {self.name} cannot have a negative min_rank or row_bytes")
        if min((self.multiple, *self.steps)) < 1:
            raise ValueError(f"layout {self.name} must round to multiples of 1 or more")

    def __str__(self) -> str:
        return self.name

    @classmethod
    def stepping(cls, steps: Sequence[int]) -> Layout:
        """Return the layout that rounds each axis up to a multiple of its step."""
        return cls(f"step:{'x'.join(map(str, steps))}", min_rank=0, steps=tuple(steps))

    def on_axis(self, axis: int) -> Layout:
        """Return this layout for a tensor whose channels lie on another axis."""
        return self if axis == self.axis else replace(self, axis=axis)

    def fitted(self, dims: Sequence[object], dtype: DType) -> Layout | None:
        """Return this layout as it stores such a tensor, or None if it cannot."""
        if not self.holds(dtype) or len(dims) < self.min_rank:
            return None
        axis = self.channel_axis(len(dims))
        if not self.channel_counts or axis is None:
            return self
        if dims[axis] not in self.channel_counts:
            return None
        return replace(self, multiple=1) if dims[axis] == 1 else self

    def holds(self, dtype: DType) -> bool:
        return not self.dtypes or dtype in self.dtypes

    def channel_axis(self, rank: int) -> int | None:
        """Return the axis that this layout treats as channels, or None if the rank is too low."""
        return self.axis % rank if rank >= self.min_rank and -rank <= self.axis < rank else None

    def multiples(self, rank: int, dtype: DType) -> tuple[int, ...]:
        """Return what each axis is rounded up to a multiple of."""
        multiples = [*self.steps, *[1] * rank][:rank]
        channels = self.channel_axis(rank)
        if channels is not None and self.steps and rank > 1:
            multiples.insert(channels, multiples.pop(1))
        if channels is not None and self.multiple > 1:
            multiples[channels] = self.multiple
        if self.row_bytes and dtype.bits and rank:
            pixel = self.multiple if self.channels_last and channels is not None else 1
            row = -2 if channels == rank - 1 and rank > 2 else -1
            multiples[row] = max(1, 8 * self.row_bytes // (dtype.bits * pixel))
        return tuple(multiples)


Layout.NDARRAY = Layout("NDARRAY")
Layout.N2CX = Layout("N2CX", 2)
Layout.N4CX = Layout("N4CX", 4)
Layout.N8CX = Layout("N8CX", 8)
Layout.N16CX = Layout("N16CX", 16)
Layout.N32CX = Layout("N32CX", 32)
Layout.NHWC8 = Layout("NHWC8", 8, channels_last=True)
Layout.NHWC16 = Layout("NHWC16", 16, channels_last=True)
