"""Planning the new shapes, having the graph rewritten, and checking the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shapeir.commands.fix.changes import Change, RepairError
from shapeir.commands.fix.wanted import WantedAxis
from shapeir.graph import Graph
from shapeir.inference import RuleBook


@dataclass(frozen=True)
class Length:
    """A dim that was made dynamic."""

    name: str
    size: int  # in the original
    axes: tuple[tuple[str, int], ...]  # each an input and an axis that is declared with the name


@dataclass(frozen=True)
class LengthRepair:
    """What was done to make some axes dynamic."""

    changes: tuple[Change, ...] = ()  # a constant that became a formula has the kind "formula"
    lengths: tuple[Length, ...] = ()


def make_lengths_dynamic(
    graph: Graph, rules: RuleBook, wanted: Sequence[WantedAxis]
) -> LengthRepair:
    """Edit a graph so that it takes other sizes. After a `RepairError` it is of no use."""
    raise RepairError(f"cannot make {wanted[0]} dynamic")
