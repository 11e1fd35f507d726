"""What each node costs, and the bytes that it takes and frees."""

from typing import Any

from shapeir.analysis.cost.result import Caveat, Costs, Effect
from shapeir.analysis.cost.timeline import Allocation
from shapeir.pipeline.context import Context
from shapeir.reports.page.structure import Structure
from shapeir.reports.page.tables import Table, Tables
from shapeir.session.layout import LayoutReport
from shapeir.session.report import Report
from shapeir.tensor import Layout


def costs_of(report: Report) -> Costs | None:
    """Count the costs apart from the check, whose verdict must not depend on having a page."""
    if report.inference.fails or "layout-padding" not in report.passes.valid:
        return None
    found: Costs = report.registry.passes["cost"].run(Context(report.graph, report.registry))
    return found


def padding_formula(report: Report, tables: Tables) -> int | None:
    """Return the padding of all tensors together, if a layout or an engine was asked for."""
    plan = report.passes.result("layout-padding")
    if not plan.engine and plan.layout == Layout.NDARRAY:
        return None
    layout = LayoutReport(report.inference, plan, ())
    return tables.formula(layout.padded_bytes - layout.bytes)


def memory_fields(costs: Costs, structure: Structure, tables: Tables) -> dict[str, Any]:
    """Return columns with an entry for each node that runs. Layers repeat the same changes."""
    changes: Table[tuple[Allocation, ...]] = Table(
        lambda moment: [[*map(tables.formula, size), sign] for size, sign in moment]
    )
    forking = {fork.node for fork in costs.forks}

    def subject_of(caveat: Caveat) -> dict[str, Any]:
        """Return the Ifs that a caveat is about, or the total that it leaves open."""
        about = caveat.nodes if caveat.effect is Effect.TOO_LARGE else ()
        return {
            "ifs": [structure.nodes[node.key] for node in about if node in forking],
            "openTotal": caveat.total if caveat.effect is Effect.OPEN else None,
        }

    return {
        "nodes": [structure.nodes[entry.node.key] for entry in costs.nodes],
        "macs": [*map(tables.formula, costs.macs_if_run)],
        "outputs": [tables.formula(entry.output_bytes) for entry in costs.nodes],
        "parameters": [entry.parameter_bytes for entry in costs.nodes],
        "moments": [*map(changes, costs.timeline)],
        "changes": changes.rows,
        "forks": [
            {
                "node": structure.nodes[fork.node.key],
                "condition": None if fork.condition is None else tables.formula(fork.condition),
                "branches": [(branch.start, branch.stop) for branch in fork.branches],
            }
            for fork in costs.forks
        ],
        "caveats": [*map(subject_of, costs.caveats)],
        "tooSmall": [each.total for each in costs.caveats if each.effect is Effect.TOO_SMALL],
        "allParameters": costs.parameter_bytes,
    }
