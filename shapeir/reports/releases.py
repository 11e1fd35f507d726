"""The result of `diff`."""

from collections.abc import Iterator

from shapeir.reports.findings import finding_rows, tally
from shapeir.reports.json_format import document, finding_json
from shapeir.reports.terminal import Piece, Row, Styled, heading
from shapeir.reports.text import OUTCOME_STYLES
from shapeir.session.gate import Verdict

IN_OLD_MODEL = "that the old model had too"


def diff_rows(path: str, verdict: Verdict) -> Iterator[Row]:
    yield from finding_rows(verdict.findings)
    shared = f"; {tally(verdict.accepted)} {IN_OLD_MODEL}" if verdict.accepted else ""
    yield *verdict_row(path, verdict), shared


def diff_json(verdict: Verdict) -> str:
    return document({**verdict_fields(verdict), "in_old_model": len(verdict.accepted)})


def verdict_row(path: str, verdict: Verdict) -> tuple[Piece, ...]:
    word = "not checked" if verdict.is_undecided else "failed" if verdict.failures else "passed"
    counts = f" with {tally(verdict.findings)}" if verdict.findings else ""
    ignored = f"; {tally(verdict.ignored)} ignored" if verdict.ignored else ""
    return heading(f"{path}: "), Styled(word, OUTCOME_STYLES[word]), counts, ignored


def verdict_fields(verdict: Verdict) -> dict[str, object]:
    return {
        "ok": not verdict.failures,
        "findings": [*map(finding_json, verdict.findings)],
        "ignored": len(verdict.ignored),
    }
