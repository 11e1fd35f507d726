"""The one repair behind `--dynamic` and `--dynamic-batch`.

The batch is the axis whose positions must also be proven independent. That proof lets it be
followed from a size of 1, which a length cannot be.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.batch import named_like_a_batch
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.batch import BatchRepair, make_batch_dynamic
from shapeir.commands.fix.dynamic.lengths import LengthRepair, make_lengths_dynamic
from shapeir.commands.fix.wanted import WantedAxis
from shapeir.graph import Graph
from shapeir.graph.loading import build
from shapeir.inference import RuleBook


def make_dynamic(
    graph: Graph, rules: RuleBook, wanted: Sequence[WantedAxis], batch: Sizes | None = None
) -> tuple[LengthRepair, BatchRepair | None]:
    """Make some axes dynamic, and the batch if `batch` is given, which may say where that is.

    The graph is edited, and is of no use after a `RepairError`.
    """
    of_batch = _batch_axes(graph, rules, wanted, batch)
    name = next((axis.name for axis in of_batch if axis.name), None)
    if of_batch and not (batch and batch.batch):
        batch = _starting_at(graph, of_batch)
    others = [axis for axis in wanted if axis not in of_batch]
    if batch is None:
        return make_lengths_dynamic(graph, rules, others), None
    if not others:
        return LengthRepair((), ()), make_batch_dynamic(graph, rules, batch, name)
    original = graph.copy().file
    lengths = make_lengths_dynamic(graph, rules, others)
    try:
        rows = make_batch_dynamic(graph, rules, batch, name)
    except RepairError as error:
        # A constant that has become a formula no longer shows that its rows are equal.
        try:
            build(original, graph)
            rows = make_batch_dynamic(graph, rules, batch, name)
            lengths = make_lengths_dynamic(graph, rules, others)
        except RepairError:
            raise error from None
    return lengths, rows


def _batch_axes(
    graph: Graph, rules: RuleBook, wanted: Sequence[WantedAxis], batch: Sizes | None
) -> list[WantedAxis]:
    """Return the wanted axes that are the batch, by their name or because their rows stay apart."""
    if not wanted:
        return []
    inference = Inference(graph, rules, Sizes(batch=batch.batch if batch else ()))
    if batch and batch.batch:
        given = {(found.input, found.axis) for found in inference.batch_axes}
        return [axis for axis in wanted if (axis.input, axis.axis) in given]
    if named := [axis for axis in wanted if axis.name and named_like_a_batch(axis.name)]:
        return named
    firsts = [axis for axis in wanted if axis.axis == 0]
    sizes = [inference.axis_flow.dims(axis.input)[0] for axis in firsts]
    firsts = [axis for axis, size in zip(firsts, sizes) if size == sizes[0]]
    if not firsts or len({axis.name for axis in firsts if axis.name}) > 1:
        return []
    if sizes[0] == 1 or (batch is not None and _starting_at(graph, firsts) == batch):
        return firsts
    with suppress(RepairError):
        if not make_batch_dynamic(graph.copy(), rules, _starting_at(graph, firsts)).undecided:
            return firsts
    return []


def _starting_at(graph: Graph, axes: Sequence[WantedAxis]) -> Sizes:
    """Return where the batch is. If that is the usual place, the other inputs are searched too."""
    usual = WantedAxis(graph.inputs[0].outputs[0], 0)
    is_usual = usual in (axis._replace(name=None) for axis in axes)
    return Sizes() if is_usual and len(axes) == 1 else Sizes(batch=tuple(map(str, axes)))
