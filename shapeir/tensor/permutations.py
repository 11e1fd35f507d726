"""Orders of axes."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from shapeir.wording import counted, listed

_T = TypeVar("_T")


class Permutation(tuple[int, ...]):
    """A valid order of axes: axis `i` of the result is axis `self[i]` of the source."""

    __slots__ = ()

    def __new__(cls, axes: Iterable[int], rank: int | None = None) -> Permutation:
        """Raise `ValueError` unless `axes` is a permutation, of `rank` axes if that is known."""
        self = super().__new__(cls, map(operator.index, axes))
        if fault := cls.fault(self, rank):
            raise ValueError(f"{list(self)} {fault}")
        return self

    @staticmethod
    def fault(axes: Sequence[int], rank: int | None = None) -> str | None:
        """Return what is wrong with `axes`, such as `repeats 1 and leaves out 2`, or None."""
        valid = range(len(axes))
        if sorted(axes) == [*valid]:
            fits = rank in (None, len(axes))
            return None if fits else f"has {counted(len(axes), 'axis', 'axes')} for rank {rank}"
        counts = Counter(axes)
        faults = {
            "repeats {}": [axis for axis in counts if counts[axis] > 1 and axis in valid],
            "has {} out of range": [axis for axis in counts if axis not in valid],
            "leaves out {}": [axis for axis in valid if axis not in counts],
        }
        return listed(text.format(listed(found)) for text, found in faults.items() if found)

    @classmethod
    def default(cls, rank: int) -> Permutation:
        """Return the default order of a rank, which is the identity."""
        return cls(range(rank))

    @classmethod
    def reversal(cls, rank: int) -> Permutation:
        return cls(reversed(range(rank)))

    @property
    def is_identity(self) -> bool:
        return self == tuple(range(len(self)))

    def apply(self, items: Sequence[_T]) -> tuple[_T, ...]:
        """Return `items`, one for each axis, in this order."""
        if len(items) != len(self):
            raise ValueError(f"{list(self)} {self.fault(self, len(items))}")
        return tuple(items[axis] for axis in self)

    def inverse(self) -> Permutation:
        """Return the order that undoes this one."""
        return Permutation(sorted(range(len(self)), key=self.__getitem__))

    def then(self, later: Permutation) -> Permutation:
        """Return the one order that does the work of this one followed by `later`."""
        return Permutation(later.apply(self))
