"""The axes that `--dynamic` names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from shapeir.errors import OptionError

_SPELLING = re.compile(r"(.+):(-?\d{1,9})(?:=([A-Za-z_]\w*))?", re.ASCII)


class WantedAxis(NamedTuple):
    """An axis of an input, and the name that it is to have."""

    input: str
    axis: int
    name: str | None = None

    @classmethod
    def parse(cls, text: str) -> WantedAxis:
        if not (match := _SPELLING.fullmatch(text.strip())):
            raise OptionError(f"--dynamic takes INPUT:AXIS or INPUT:AXIS=NAME, not '{text}'")
        return cls(match[1], int(match[2]), match[3])

    def __str__(self) -> str:
        return f"{self.input}:{self.axis}"


def wanted_axes(texts: str | Sequence[str]) -> tuple[WantedAxis, ...]:
    return tuple(map(WantedAxis.parse, [texts] if isinstance(texts, str) else texts))
