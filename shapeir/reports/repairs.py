"""What `fix` has changed and what is left, as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from shapeir.analysis.contract import Contract
from shapeir.commands.fix.changes import Change, Kept
from shapeir.commands.fix.fixing import Fixed
from shapeir.reports.contract import short_rows
from shapeir.reports.findings import finding_rows, tally
from shapeir.reports.json_format import document, finding_json
from shapeir.reports.terminal import Row, Styled, faint, heading, table
from shapeir.session.gate import Verdict
from shapeir.wording import counted, listed

_MOST_OF_A_KIND = 8
_MOST_FOR_A_REASON = 3


def fix_rows(
    result: Fixed, left: Verdict, loose: Sequence[str], contract: Contract | None, output: str
) -> Iterator[Row]:
    """Yield the first changes of each kind, what real runs have shown, and what is left."""
    by_kind: dict[str, list[Change]] = {}
    for change in result.changes:
        by_kind.setdefault(change.kind, []).append(change)
    for kind, changes in by_kind.items():
        yield from _kind_rows(kind, changes)
    for dtype in dict.fromkeys(group.dtype for group in result.kept):
        yield from _kept_rows(dtype, [group for group in result.kept if group.dtype == dtype])
    notes = [
        *_length_lines(result, contract),
        *_batch_lines(result),
        *_float16_lines(result),
        *loose,
        *(f"verified: {line}" for line in result.verified),
    ]
    yield from (*notes, "") if notes else ()
    if contract:
        yield from short_rows(contract.lines, contract.is_partial)
    yield from finding_rows(left.findings)
    made = counted(len(result.changes), "change") if result.changes else "no change"
    rest = f"{tally(left.findings)} left" if left.findings else "no finding left"
    style = "bold red" if left.failures else "bold green"
    yield heading(f"{output}: "), Styled("written", style), f" with {made}; {rest}"


def _kind_rows(kind: str, changes: Sequence[Change]) -> Iterator[Row]:
    yield Styled(f"fixed[{kind}]", "bold green"), heading(f": {counted(len(changes), 'change')}")
    most = len(changes) if kind == "formula" else _MOST_OF_A_KIND  # each is a choice to review
    shown, rest = changes[:most], changes[most:]
    yield from table(((change.node or "the model", change.message) for change in shown), "  ")
    if rest:
        yield faint(f"  and {len(rest):,} more, which --format json lists")
    yield ""


def _kept_rows(dtype: str, groups: Sequence[Kept]) -> Iterator[Row]:
    count = sum(len(group.nodes) for group in groups)
    yield Styled(f"kept[{dtype}]", "bold"), heading(f": {counted(count, 'node')}")
    for group in groups:
        yield f"  {group.reason}"
        yield faint(f"    {listed(group.nodes, most=_MOST_FOR_A_REASON)}")
    yield ""


def _length_lines(result: Fixed, contract: Contract | None) -> Iterator[str]:
    for length in result.lengths:
        yield f"dynamic: '{length.name}' is on {_axes_text(length.axes)}, and was {length.size}"
    if contract and not (result.lengths or result.batch):
        yield "dynamic: the given axes are dynamic already"


def _axes_text(axes: Sequence[tuple[str, int]]) -> str:
    return listed((f"{name}:{axis}" for name, axis in axes), most=len(axes))


def _axes_json(axes: Sequence[tuple[str, int]]) -> list[dict[str, object]]:
    return [{"input": name, "axis": axis} for name, axis in axes]


def _batch_lines(result: Fixed) -> Iterator[str]:
    if batch := result.batch:
        yield f"batch: '{batch.dim}' is on {_axes_text(batch.axes)}"
        if batch.undecided:
            yield f"batch: only real runs show that the rows are independent: {batch.undecided}"
        else:
            yield "batch: the rows are proven independent"


def _float16_lines(result: Fixed) -> Iterator[str]:
    if conversion := result.float16:
        counts = {"your": len(conversion.real), "generated": conversion.generated}
        runs = (f"{counted(n, 'run')} on {kind} inputs" for kind, n in counts.items() if n)
        advice = "" if conversion.real else ", so give real ones with --inputs if you can"
        if not conversion.has_float16:
            yield "float16: no node could be converted"
        if conversion.has_float16 or conversion.error:
            yield f"float16: the outputs were off by at most {conversion.error:.2%}"
        yield f"float16: the choice rests on {listed(runs)}; other data may overflow{advice}"
        if conversion.left_out:
            yield f"float16: --inputs lacks {listed(conversion.left_out)}, so that was generated"


def _float16_json(result: Fixed) -> dict[str, object] | None:
    if not (conversion := result.float16):
        return None
    return {
        "given_runs": len(conversion.real),
        "generated_runs": conversion.generated,
        "error": conversion.error,
    }


def fix_json(
    result: Fixed,
    left: Verdict,
    loose: Sequence[str],
    contract: Contract | None,
    model: str,
    output: str,
) -> str:
    batch = result.batch and {
        "dim": result.batch.dim,
        "axes": _axes_json(result.batch.axes),
        "undecided": result.batch.undecided,
    }
    return document(
        {
            "ok": not left.failures,
            "model": model,
            "output": output,
            "changes": [*map(asdict, result.changes)],
            "kept": [*map(asdict, result.kept)],
            "batch": batch,
            "dynamic": [
                {"dim": length.name, "was": length.size, "axes": _axes_json(length.axes)}
                for length in result.lengths
            ],
            "contract": contract and [*map(asdict, contract.lines)],
            "partial": contract and contract.is_partial,
            "float16": _float16_json(result),
            "not_static": [line.removeprefix("not static: ") for line in loose],
            "verified": result.verified,
            "findings": [*map(finding_json, left.findings)],
        }
    )
