"""The result of `verify`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from math import floor, isfinite

from shapeir.analysis.contract.terms import format_sizes
from shapeir.commands.verify.agreement import Agreement
from shapeir.commands.verify.backends.comparison import BackendResult
from shapeir.commands.verify.divergence.wording import as_json
from shapeir.commands.verify.figures import Figures
from shapeir.commands.verify.precision import Fate, Misfit, Precision
from shapeir.commands.verify.properties.experiments import Outcome
from shapeir.commands.verify.verifier import Result, Verification
from shapeir.dims.printing import display_name
from shapeir.reports.findings import finding_rows
from shapeir.reports.json_format import document
from shapeir.reports.releases import verdict_fields, verdict_row
from shapeir.reports.terminal import Piece, Row, faint, table
from shapeir.session.gate import Verdict
from shapeir.wording import byte_size, counted, listed

_SUBJECTS = {
    "optimised": "with default optimisation",
    "rows": "a batch beside its rows",
    "against": "against the reference",
}

_RESULTS = {Result.AGREES: "shapes as predicted", Result.DISAGREES: "not as predicted"}


def verification_rows(
    path: str, verification: Verification, verdict: Verdict, version: str
) -> Iterator[Row]:
    yield from finding_rows(verdict.findings)
    if runs := verification.runs:
        yield f"runs in onnxruntime {version}"
        cells = (
            (_RESULTS.get(r.result, r.result), faint(r.trial.kind), _sizes_text(r.trial.sizes))
            for r in runs
        )
        yield from table(cells, indent="  ")
        yield ""
    if verification.against and verification.against.figures:
        yield from _figure_rows("outputs against the reference", verification.against.figures)
    if verification.runtime:
        yield from _backend_rows(verification.runtime)
    if verification.precision:
        yield from _precision_rows(verification.precision)
    yield verdict_row(path, verdict)
    if runs:
        total = counted(verification.tensors, "tensor")
        yield faint(f"  {verification.compared:,} of {total} compared with their formulas")
    else:
        yield faint("  nothing was run")
    for name, agreement in _agreements(verification).items():
        yield faint(f"  {_SUBJECTS[name]}: {agreement_text(agreement)}")
    if verification.runtime:
        yield faint(f"  {_backend_text(verification.runtime)}")
    for outcome in verification.properties:
        yield faint(f"  {outcome.name}: {_property_text(outcome)}")
    if peak := verification.peak:
        yield (
            f"  the process peaked at {byte_size(peak.bytes)}{peak.where}; "
            f"the budget is {byte_size(peak.budget)}"
        )


def _sizes_text(sizes: Mapping[str, int]) -> str:
    """Return sizes by name, with quotes around a name such as `past + new`."""
    return format_sizes({display_name(n) if " " in n else n: size for n, size in sizes.items()})


def _agreements(verification: Verification) -> dict[str, Agreement]:
    return {name: found for name in _SUBJECTS if (found := getattr(verification, name))}


def agreement_text(agreement: Agreement) -> str:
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


def _backend_rows(result: BackendResult) -> Iterator[Row]:
    if result.on_cpu:
        yield f"nodes that {result.backend.name} left to the CPU"
        names: dict[str, list[str]] = {}
        for node in result.on_cpu:
            names.setdefault(node.op_type, []).append(node.name)
        cells = (
            (op_type, f"{len(nodes):,}", faint(listed(filter(None, nodes), most=3)))
            for op_type, nodes in names.items()
        )
        yield from table(cells, indent="  ")
        yield ""
    if figures := result.agreement.figures:
        yield from _figure_rows(f"outputs on {result.backend.name}, against the CPU", figures)


def _backend_text(result: BackendResult) -> str:
    name, there, left = result.backend.name, len(result.on_backend), len(result.on_cpu)
    if not there:
        return f"on {name}: no node ran there"
    narrow = result.backend.narrow_float
    room = f", with room for {narrow}" if narrow and result.agreement.agrees else ""
    share = f"it took {there:,} of {counted(there + left, 'node')}"
    return f"on {name}: {agreement_text(result.agreement)}{room}; {share}"


def _backend_fields(result: BackendResult) -> dict[str, object]:
    return {
        "name": result.backend.name,
        "provider": result.backend.provider,
        "nodes_on_runtime": [node._asdict() for node in result.on_backend],
        "nodes_on_cpu": [node._asdict() for node in result.on_cpu],
        **_agreement_fields(result.agreement),
    }


def _agreement_fields(agreement: Agreement) -> dict[str, object]:
    return {
        "agrees": agreement.agrees,
        "sizes": [trial.sizes for trial in agreement.compared],
        "left_out": agreement.left_out,
        "tried": agreement.tried,
        "figures": {key: _figure_fields(found) for key, found in agreement.figures.items()},
    }


def _property_text(outcome: Outcome) -> str:
    guess = f"; guessed that {outcome.guessed}" if outcome.guessed else ""
    if outcome.reason:
        return f"not tested, as {outcome.reason}{guess}"
    left_out = [f"'{name}' {reason}" for name, reason in outcome.agreement.left_out.items()]
    rest = f"; not compared, as {listed(left_out, most=3)}" if left_out else ""
    return f"{'holds' if outcome.agreement.agrees else 'broken'} {outcome.how}{guess}{rest}"


def _property_fields(outcome: Outcome) -> dict[str, object]:
    agreement = outcome.agreement
    return {
        "name": outcome.name,
        "holds": agreement.agrees,
        "how": outcome.how,
        "guessed": outcome.guessed,
        "reason": outcome.reason,
        "sizes": [trial.sizes for trial in agreement.compared],
        "left_out": agreement.left_out,
    }


def _figure_rows(title: str, figures: Mapping[str, Figures]) -> Iterator[Row]:
    yield title
    heads, *rows = figure_cells(figures)
    cells: list[list[Piece]] = [[*row[:-1], faint(row[-1])] for row in rows]
    yield from table([[*map(faint, heads[:-1])], *cells], indent="  ")
    yield ""


def figure_cells(figures: Mapping[str, Figures]) -> list[list[str]]:
    """Return the heads of a table, and then a row for each output."""
    has_scores = any(found.top_choice is not None for found in figures.values())
    rows = [["output", "cosine", "mean error", "same top choice", "largest error", "in the run at"]]
    for name, found in figures.items():
        choice = "" if found.top_choice is None else f"{floor(found.top_choice * 1000) / 10:g}%"
        largest = f"{found.largest_error:.3g}" + (f" at {[*found.place]}" if found.place else "")
        cosine, mean = f"{found.cosine:.6f}", f"{found.mean_error:.3g}"
        rows.append([name, cosine, mean, choice, largest, _sizes_text(found.sizes)])
    return [[*row[:3], *row[3 if has_scores else 4 :]] for row in rows]


def _figure_fields(found: Figures) -> dict[str, object]:
    numbers = {
        "largest_error": found.largest_error,
        "mean_error": found.mean_error,
        "cosine": found.cosine,
    }
    finite = {key: number if isfinite(number) else None for key, number in numbers.items()}
    return {**finite, "top_choice": found.top_choice, "place": found.place, "sizes": found.sizes}


def _precision_rows(precision: Precision) -> Iterator[Row]:
    if not precision.tensors:
        yield from ("float16 holds every tensor of these runs", "")
        return
    yield "float16 cannot hold"
    yield from table(map(_misfit_cells, precision.groups()), indent="  ")
    yield from ("", f"node_block_list = {json.dumps(precision.node_block_list)}", "")


def _misfit_cells(group: Sequence[Misfit]) -> tuple[Piece, ...]:
    first, is_mask = group[0], group[0].fate is Fate.MASKS
    values = sorted(-tensor.largest if is_mask else tensor.largest for tensor in group)
    ends = dict.fromkeys(f"{value:.3g}" for value in (values[0], values[-1]))
    alike = "" if is_mask else f" ({first.maker})"
    others = f" and {len(group) - 1:,} more{alike}" if group[1:] else ""
    return faint(first.fate), " to ".join(ends), first.name + others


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
        fields[name] = _agreement_fields(agreement)
    if verification.runtime:
        fields["runtime"] = _backend_fields(verification.runtime)
    fields["properties"] = [*map(_property_fields, verification.properties)]
    if divergence := verification.divergence:
        fields["divergence"] = as_json(divergence)
    if precision := verification.precision:
        fields["precision"] = {
            "tensors": [{"name": t.name, "largest": t.largest} for t in precision.tensors],
            "node_block_list": precision.node_block_list,
        }
    return document({**verdict_fields(verdict), **fields})
