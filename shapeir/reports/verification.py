"""The result of `verify`."""

from collections.abc import Iterator

from shapeir.analysis.contract.terms import format_sizes
from shapeir.api.gate import Verdict
from shapeir.reports.findings import finding_rows
from shapeir.reports.json_format import document
from shapeir.reports.releases import verdict_fields, verdict_row
from shapeir.reports.terminal import Row, faint, table
from shapeir.verification.verifier import Verification
from shapeir.wording import byte_size, counted


def verification_rows(
    path: str, verification: Verification, verdict: Verdict, version: str
) -> Iterator[Row]:
    yield from finding_rows(verdict.findings)
    if runs := verification.runs:
        yield f"runs in onnxruntime {version}"
        cells = ((r.result, faint(r.trial.place), format_sizes(r.trial.sizes)) for r in runs)
        yield from table(cells, indent="  ")
        yield ""
    yield verdict_row(path, verdict)
    if runs:
        total = counted(verification.tensors, "tensor")
        yield faint(f"  {verification.compared:,} of {total} compared with their formulas")
    else:
        yield faint("  nothing was run")
    if peak := verification.peak:
        yield (
            f"  the process peaked at {byte_size(peak.bytes)}{peak.where}; "
            f"the budget is {byte_size(peak.budget)}"
        )


def verification_json(verification: Verification, verdict: Verdict, version: str) -> str:
    runs = [
        {"place": run.trial.place, "sizes": run.trial.sizes, "result": run.result}
        for run in verification.runs
    ]
    counts = {"tensors": verification.tensors, "compared": verification.compared}
    peak = verification.peak
    memory = {"peak": {"bytes": peak.bytes, "sizes": peak.sizes}} if peak else {}
    fields = {"onnxruntime": version, "runs": runs, **counts, **memory}
    return document({**verdict_fields(verdict), **fields})
