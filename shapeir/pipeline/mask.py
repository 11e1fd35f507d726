"""Sets of flags, as bits that a registry hands out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import TypeAlias

Flag: TypeAlias = "str | Enum | EnumMask"


class EnumMask:
    """An immutable set of named flags. A flag is a name, a member of an enum, or a whole mask.

    A name gets its bit when it is first set, in a registry that masks made from one another share.
    Plugins add flags, so there is no "all flags", and a mask has no invert.
    """

    __slots__ = ("_bits", "_registry")

    def __init__(self, *flags: Flag) -> None:
        self._registry: dict[str, int] = {}
        self._bits = self._bits_of(flags)

    def any_set(self, *flags: Flag) -> bool:
        return bool(self._bits & self._bits_of(flags))

    def all_set(self, *flags: Flag) -> bool:
        return not self.any_clear(*flags)

    def any_clear(self, *flags: Flag) -> bool:
        return bool(self._bits_of(flags) & ~self._bits)

    def all_clear(self, *flags: Flag) -> bool:
        return not self.any_set(*flags)

    def set(self, *flags: Flag) -> EnumMask:
        """Return this mask with `flags` set."""
        return self._with(self._bits | self._bits_of(flags))

    def clear(self, *flags: Flag) -> EnumMask:
        """Return this mask with `flags` clear."""
        return self._with(self._bits & ~self._bits_of(flags))

    def __or__(self, other: Flag) -> EnumMask:
        return self.set(other)

    def __and__(self, other: Flag) -> EnumMask:
        return self._with(self._bits & self._bits_of([other]))

    def __contains__(self, flag: Flag) -> bool:
        if type(flag) is str:
            return bool(self._registry.get(flag, 0) & self._bits)
        return self.all_set(flag)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, bit in self._registry.items() if bit & self._bits])

    def __len__(self) -> int:
        return self._bits.bit_count()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnumMask) and frozenset(self) == frozenset(other)

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __repr__(self) -> str:
        return f"EnumMask({', '.join(map(repr, self))})"

    def _with(self, bits: int) -> EnumMask:
        new = EnumMask()
        new._registry, new._bits = self._registry, bits
        return new

    def _bits_of(self, flags: Iterable[Flag]) -> int:
        bits = 0
        for flag in flags:
            names = flag if isinstance(flag, EnumMask) else [getattr(flag, "name", str(flag))]
            for name in names:
                bits |= self._registry.setdefault(name, 1 << len(self._registry))
        return bits
