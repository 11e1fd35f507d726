"""What a repair is: the edit that `fix` makes for the findings of one code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from shapeir.findings import Code, Finding

Function: TypeAlias = Callable[[Any, Finding], str | None]
"""Takes a `Context`, which cannot be imported here as it holds the registry of repairs."""


@dataclass(frozen=True)
class Repair:
    codes: tuple[str, ...]
    function: Function


def repairs(*codes: Code | str) -> Callable[[Function], Repair]:
    """Make a function the repair for the findings of some codes.

    It takes a context and one finding, edits with `context.edit`, and returns what it did in a few
    words. If it cannot repair that finding, it makes no edit and returns None. `check` calls it
    too, to mark the findings that can be repaired, and then drops the edits.
    """
    if not codes or not all(isinstance(code, Code | str) for code in codes):
        raise TypeError("@repairs takes the codes that it repairs, as in @repairs(HIGH_RANK)")
    names = tuple(code if isinstance(code, str) else code.name for code in codes)
    return lambda function: Repair(names, function)
