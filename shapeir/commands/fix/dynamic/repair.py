"""The one repair behind `--dynamic` and `--dynamic-batch`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shapeir.analysis.shapes import Sizes
from shapeir.commands.fix.changes import Change
from shapeir.commands.fix.dynamic.batch import BatchRepair, make_batch_dynamic
from shapeir.commands.fix.dynamic.lengths import Length, LengthRepair, make_lengths_dynamic
from shapeir.commands.fix.wanted import WantedAxis
from shapeir.graph import Graph
from shapeir.inference import RuleBook


@dataclass(frozen=True)
class DynamicRepair:
    """What was done to give a model dynamic sizes."""

    changes: tuple[Change, ...]
    lengths: tuple[Length, ...]
    batch: BatchRepair | None


def make_dynamic(
    graph: Graph, rules: RuleBook, wanted: Sequence[WantedAxis], batch: Sizes | None = None
) -> DynamicRepair:
    """Make some axes dynamic, and the batch if `batch` is given, which may say where that is.

    The graph is edited, and is of no use after a `RepairError`.
    """
    lengths = make_lengths_dynamic(graph, rules, wanted) if wanted else LengthRepair()
    rows = None if batch is None else make_batch_dynamic(graph, rules, batch)
    return DynamicRepair((*lengths.changes, *(rows.changes if rows else ())), lengths.lengths, rows)
