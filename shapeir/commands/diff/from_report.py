"""Making a `Release` from the report on a model, for `contract` and `diff`."""

from dataclasses import replace

from shapeir.analysis.cost import MacTable, costs
from shapeir.analysis.cost.result import Total
from shapeir.analysis.shapes import Inference
from shapeir.commands.diff.batches import proven_axes
from shapeir.commands.diff.release import Release
from shapeir.dims import Dim, Origin, origin_of
from shapeir.findings import Severity
from shapeir.session.baseline import entries_for
from shapeir.session.report import Report
from shapeir.session.verdicts import faults_of


def release_of(report: Report, inference: Inference | None = None) -> Release:
    """Return all that `diff` needs of an old model, at the sizes of `inference` if given."""
    inference = inference or report.inference
    found = (*faults_of(report), *report.verdict.accepted, *report.verdict.ignored)
    errors = [entry for entry in entries_for(found) if entry.severity is Severity.ERROR]
    release = Release.in_full(inference, cost_of(report), errors)
    return replace(release, independent_along=proven_axes(report.passes.analyses))


def cost_of(report: Report) -> dict[str, Dim]:
    """Return the totals that are exact formulas of the input dims, padded only by an engine."""
    if report.inference.fails:
        return {}
    passes = report.passes
    engine = passes.result("layout-padding").engine if "layout-padding" in passes.valid else None
    found = passes.analyses.get(costs, engine, *report.registry.find(MacTable))
    doubtful = {caveat.total for caveat in found.caveats}
    totals = {total.value: getattr(found, total) for total in Total if total not in doubtful}
    return {name: total for name, total in totals.items() if origin_of(total) is Origin.INPUT}
