"""What `fix` has changed and what is left, as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from shapeir.commands.fix.changes import Change
from shapeir.commands.fix.fixing import Fixed
from shapeir.reports.findings import finding_rows, tally
from shapeir.reports.json_format import document, finding_json
from shapeir.reports.terminal import Row, Styled, faint, heading, table
from shapeir.session.gate import Verdict
from shapeir.wording import counted, listed

_MOST_OF_A_KIND = 8


def fix_rows(result: Fixed, left: Verdict, loose: Sequence[str], output: str) -> Iterator[Row]:
    """Yield the first changes of each kind, what real runs have shown, and what is left."""
    by_kind: dict[str, list[Change]] = {}
    for change in result.changes:
        by_kind.setdefault(change.kind, []).append(change)
    for kind, changes in by_kind.items():
        yield from _kind_rows(kind, changes)
    notes = [*_batch_lines(result), *loose, *(f"verified: {line}" for line in result.verified)]
    yield from (*notes, "") if notes else ()
    yield from finding_rows(left.findings)
    made = counted(len(result.changes), "change") if result.changes else "no change"
    rest = f"{tally(left.findings)} left" if left.findings else "no finding left"
    style = "bold red" if left.failures else "bold green"
    yield heading(f"{output}: "), Styled("written", style), f" with {made}; {rest}"


def _kind_rows(kind: str, changes: Sequence[Change]) -> Iterator[Row]:
    yield Styled(f"fixed[{kind}]", "bold green"), heading(f": {counted(len(changes), 'change')}")
    shown, rest = changes[:_MOST_OF_A_KIND], changes[_MOST_OF_A_KIND:]
    yield from table(((change.node or "the model", change.message) for change in shown), "  ")
    if rest:
        yield faint(f"  and {len(rest):,} more, which --format json lists")
    yield ""


def _batch_lines(result: Fixed) -> Iterator[str]:
    if batch := result.batch:
        axes = listed((f"{name}:{axis}" for name, axis in batch.axes), most=len(batch.axes))
        yield f"batch: '{batch.dim}' is on {axes}"
        if batch.undecided:
            yield f"batch: only real runs show that the rows are independent: {batch.undecided}"
        else:
            yield "batch: the rows are proven independent"


def fix_json(result: Fixed, left: Verdict, loose: Sequence[str], model: str, output: str) -> str:
    batch = result.batch and {
        "dim": result.batch.dim,
        "axes": [{"input": name, "axis": axis} for name, axis in result.batch.axes],
        "undecided": result.batch.undecided,
    }
    return document(
        {
            "ok": not left.failures,
            "model": model,
            "output": output,
            "changes": [*map(asdict, result.changes)],
            "batch": batch,
            "not_static": [line.removeprefix("not static: ") for line in loose],
            "verified": result.verified,
            "findings": [*map(finding_json, left.findings)],
        }
    )
