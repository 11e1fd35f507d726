"""Saying what an accelerator leaves to the CPU, and what to do about it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from shapeir.plugin import Node, Severity, counted, listed
from shapeir_passes.targets.codes import CPU_FALLBACK, GRAPH_PIECES
from shapeir_passes.targets.pieces import count_pieces
from shapeir_passes.targets.placement import Placement
from shapeir_passes.targets.remedies import Remedies
from shapeir_passes.targets.survey import DYNAMIC, Objection


def report_fallbacks(placement: Placement) -> None:
    remedies = Remedies(placement)
    _report_pieces(placement, remedies)
    by_reason: dict[Objection, list[Node]] = {}
    for node, reason in placement.fallbacks.items():
        by_reason.setdefault(reason, []).append(node)
    if dynamic := by_reason.pop(DYNAMIC, None):
        _report_dynamic(placement, dynamic, remedies)
    for reason, nodes in sorted(by_reason.items(), key=lambda pair: -len(pair[1])):
        phrase = f"{reason.phrase}, so it falls back to the CPU"
        for node in nodes:
            placement.survey.add(node, replace(reason, phrase=phrase, help=remedies.of(node)))
    placement.survey.report()


def _report_dynamic(placement: Placement, nodes: Sequence[Node], remedies: Remedies) -> None:
    """Say once what would else be said of nearly every node."""
    graph = placement.graph
    inputs = [node for node in graph.inputs if not graph.shape(node.outputs[0]).is_static]
    placement.context.report(
        CPU_FALLBACK,
        nodes[0],
        f"on {placement.name}, shapes must be static, but they are dynamic, so the CPU runs "
        f"{counted(len(nodes), 'node')}",
        related=inputs,
        culprits=inputs,
        help=remedies.of_dynamic(nodes),
    )


def _report_pieces(placement: Placement, remedies: Remedies) -> None:
    total, pieces = len(placement.on_device), count_pieces(placement.graph, placement.on_device)
    taken = total - len(placement.fallbacks)
    message = (
        f"on {placement.name}, the accelerator runs {taken:,} of "
        f"{counted(total, 'node')}, in {counted(pieces, 'piece')}"
    )
    kinds = Counter(node.op_type for node in placement.fallbacks).most_common()
    left = listed((f"{count:,} {kind}" for kind, count in kinds), most=8)
    placement.context.report(
        GRAPH_PIECES,
        None,
        message,
        cause=f"the CPU runs {left}" if kinds else None,
        help=remedies.of_model(),
        severity=None if kinds else Severity.INFO,
        facts={"target": placement.name, "taken": taken, "nodes": total, "pieces": pieces},
    )
