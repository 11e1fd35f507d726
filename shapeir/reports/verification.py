"""The result of `verify`."""

import json
from collections.abc import Iterator

from shapeir.analysis.contract.terms import format_sizes
from shapeir.commands.verify.agreement import Agreement
from shapeir.commands.verify.divergence import as_json
from shapeir.commands.verify.precision import Precision
from shapeir.commands.verify.verifier import Verification
from shapeir.reports.findings import finding_rows
from shapeir.reports.json_format import document
from shapeir.reports.releases import verdict_fields, verdict_row
from shapeir.reports.terminal import Row, faint, table
from shapeir.session.gate import Verdict
from shapeir.wording import byte_size, counted, listed

_SUBJECTS = {
    "optimised": "with default optimisation",
    "rows": "a batch beside its rows",
    "against": "against the reference",
}


def verification_rows(
    path: str, verification: Verification, verdict: Verdict, version: str
) -> Iterator[Row]:
    yield from finding_rows(verdict.findings)
    if runs := verification.runs:
        yield f"runs in onnxruntime {version}"
        cells = ((r.result, faint(r.trial.kind), format_sizes(r.trial.sizes)) for r in runs)
        yield from table(cells, indent="  ")
        yield ""
    if verification.precision:
        yield from _precision_rows(verification.precision)
    yield verdict_row(path, verdict)
    if runs:
        total = counted(verification.tensors, "tensor")
        yield faint(f"  {verification.compared:,} of {total} compared with their formulas")
    else:
        yield faint("  nothing was run")
    for name, agreement in _agreements(verification).items():
        yield faint(f"  {_SUBJECTS[name]}: {_outcome(agreement)}")
    if peak := verification.peak:
        yield (
            f"  the process peaked at {byte_size(peak.bytes)}{peak.where}; "
            f"the budget is {byte_size(peak.budget)}"
        )


def _agreements(verification: Verification) -> dict[str, Agreement]:
    return {name: found for name in _SUBJECTS if (found := getattr(verification, name))}


def _outcome(agreement: Agreement) -> str:
    if agreement.mismatch:
        return f"the outputs differ{agreement.mismatch.where}"
    if agreement.failure:
        return f"the model fails{agreement.failure.trial.where}"
    reasons = [f"'{name}' {reason}" for name, reason in agreement.left_out.items()]
    if not agreement.agrees:
        reasons += (f"the run{trial.where} failed" for trial, _ in agreement.failed[:1])
        return f"not decided, as {listed(reasons or ['no sizes were found for it'])}"
    rest = f"; not compared, as {listed(reasons)}" if reasons else ""
    return f"the outputs agree at {counted(len(agreement.compared), 'size')}{rest}"


def _precision_rows(precision: Precision) -> Iterator[Row]:
    if not precision.tensors:
        yield from ("float16 holds every tensor of these runs", "")
        return
    yield "float16 cannot hold"
    cells = ((t.name, f"{t.largest:.3g}", faint(t.fate)) for t in precision.tensors)
    yield from table(cells, indent="  ")
    yield from ("", f"node_block_list = {json.dumps(precision.node_block_list)}", "")


def verification_json(verification: Verification, verdict: Verdict, version: str) -> str:
    runs = [
        {"place": run.trial.kind, "sizes": run.trial.sizes, "result": run.result}
        for run in verification.runs
    ]
    counts = {"tensors": verification.tensors, "compared": verification.compared}
    peak = verification.peak
    memory = {"peak": {"bytes": peak.bytes, "sizes": peak.sizes}} if peak else {}
    fields: dict[str, object] = {"onnxruntime": version, "runs": runs, **counts, **memory}
    for name, agreement in _agreements(verification).items():
        fields[name] = {
            "agrees": agreement.agrees,
            "sizes": [trial.sizes for trial in agreement.compared],
            "left_out": agreement.left_out,
            "tried": agreement.tried,
        }
    if divergence := verification.divergence:
        fields["divergence"] = as_json(divergence)
    if precision := verification.precision:
        fields["precision"] = {
            "tensors": [{"name": t.name, "largest": t.largest} for t in precision.tensors],
            "node_block_list": precision.node_block_list,
        }
    return document({**verdict_fields(verdict), **fields})
