"""The result of a check as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from shapeir.analysis.batch import HAS_ERRORS, Batch
from shapeir.dims.printing import display_name
from shapeir.pipeline.state import Timing
from shapeir.reports.contract import short_rows
from shapeir.reports.findings import finding_rows, tally
from shapeir.reports.terminal import Row, Styled, faint, heading, indented, plain, table
from shapeir.session.coverage import Coverage
from shapeir.session.summary import Summary
from shapeir.wording import counted, listed

_MOST_QUESTIONS = 5
_MOST_OUTPUT_ROWS = 8
_LONGEST_TYPE = 160
OUTCOME_STYLES = {"passed": "bold green", "failed": "bold red", "not checked": "bold yellow"}


def render(summaries: Sequence[Summary]) -> str:
    return plain(check_rows(summaries, with_errors=True))


def check_rows(summaries: Sequence[Summary], with_errors: bool = False) -> Iterator[Row]:
    """Yield all of one model, or the findings of several. A terminal has errors on stderr."""
    shown = [summary for summary in summaries if with_errors or not summary.error]
    if len(summaries) < 2:
        for summary in shown:
            yield from summary_rows(summary)
        return
    for summary in shown:
        yield _verdict_row(summary)
        yield from indented(finding_rows(summary.findings))
    if shown and not shown[-1].findings:
        yield ""
    yield heading(totals(summaries))
    others = sorted((summary for summary in summaries if not summary.ok), key=outcome)
    yield from table(((_styled_outcome(summary), str(summary.path)) for summary in others), "  ")


def verdict_rows(summaries: Sequence[Summary]) -> Iterator[Row]:
    """Yield one row for each model that was read, and the totals."""
    yield from (_verdict_row(summary) for summary in summaries if not summary.error)
    if summaries[1:2]:
        yield heading(totals(summaries))


def summary_rows(summary: Summary) -> Iterator[Row]:
    """Yield the findings, a short contract, the verdict, and how much was covered."""
    yield from finding_rows(summary.findings)
    yield from short_rows(summary.lines, summary.is_partial)
    if summary.is_partial:
        yield partial_text(summary)
        yield from (f"  {line}" for line in question_lines(summary))
        yield ""
    if summary.outputs:
        yield "outputs"
        yield from table(output_cells(summary.outputs), "  ")
        yield ""
    if text := batch_text(summary.batch):
        yield from (text, "")
    if summary.testable:
        yield from (f"`shapeir verify` can test {listed(summary.testable)}", "")
    yield _verdict_row(summary)
    if summary.coverage:
        yield faint(f"  {coverage_text(summary.coverage)}")


def output_cells(outputs: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield names with their type. Among many outputs, those of one type share a row."""
    is_many = len(outputs) > _MOST_OUTPUT_ROWS
    groups: dict[str, list[str]] = {}
    for name, kind in outputs.items():
        groups.setdefault(kind if is_many else name, []).append(name)
    rows = [*groups.values()]
    for first, *others in rows[:_MOST_OUTPUT_ROWS]:
        kind = outputs[first]
        if len(kind) > _LONGEST_TYPE:
            kind = f"{kind[:_LONGEST_TYPE]}... (`shapeir infer` shows it all)"
        yield f"{first} and {len(others):,} more" if others else first, kind
    if rest := sum(map(len, rows[_MOST_OUTPUT_ROWS:])):
        yield counted(rest, "other output"), "listed by `--format json`"


def batch_text(batch: Batch | None) -> str | None:
    """Return what is known of the rows of the batch. Without a batch, there is nothing to say."""
    if batch is None or not (batch.dim or batch.is_given):
        return None
    if batch.reason == HAS_ERRORS and not batch.is_given:
        return None
    subject = f"the rows along {display_name(batch.dim)}" if batch.dim else "the rows"
    if batch.tied:
        subject += f" (taken to equal {listed(map(display_name, batch.tied), most=3)})"
    place = f" at {batch.node}" if batch.node else ""
    if batch.independent:
        return f"batch: {subject} are proven independent"
    if batch.independent is None:
        obstacle = f"at {batch.node}, {batch.reason}" if batch.node else batch.reason
        return f"batch: not decided whether {subject} are independent: {obstacle}"
    harmless = ", which does no harm at the given size of 1" * batch.is_one
    return f"batch: {subject} mix{place}{harmless}"


def partial_text(summary: Summary) -> str:
    """Return what it means that the contract is partial."""
    subject = "a size that it accepts" if summary.lines else "the model"
    return f"not decided: the contract is partial, so {subject} may still fail"


def question_lines(summary: Summary) -> Iterator[str]:
    """Yield the first things that were not decided, each with its node."""
    yield from map(str, summary.open_questions[:_MOST_QUESTIONS])
    if rest := summary.open_questions[_MOST_QUESTIONS:]:
        yield f"and {len(rest):,} more, which `--format json` lists"


def outcome(summary: Summary) -> str:
    if summary.ok:
        return "passed"
    return "failed" if summary.checked else "not checked"


def particulars(summary: Summary) -> str:
    """Return what follows the outcome. Whatever is left out of a report is counted here."""
    if summary.error:
        return f": {summary.error}"
    verdict = summary.verdict
    text = f" with {tally(summary.findings)}" if summary.findings else ""
    if verdict.caveat:
        text = f", but {verdict.caveat}; {tally(summary.findings)}"
    if summary.is_partial and summary.ok:
        text += "; the contract is partial"
    if verdict.ignored:
        text += f"; {tally(verdict.ignored)} ignored"
    if verdict.accepted:
        text += f"; {tally(verdict.accepted)} {summary.why_accepted}"
    if unused := verdict.unused_entries:
        text += f"; {counted(unused, 'entry', 'entries')} of the baseline no longer found"
    return text


def totals(summaries: Sequence[Summary]) -> str:
    counts = Counter(map(outcome, summaries))
    parts = (f"{counts[name]:,} {name}" for name in OUTCOME_STYLES if counts[name])
    return f"{counted(len(summaries), 'model')}: {', '.join(parts)}"


def coverage_text(coverage: Coverage) -> str:
    names = f" ({listed(coverage.without_rule)})" if coverage.without_rule else ""
    return ", ".join(
        (
            f"{coverage.resolved:,} of {counted(coverage.tensors, 'tensor')} resolved",
            f"{counted(len(coverage.without_rule), 'operator')} without a rule{names}",
            f"{counted(coverage.undecided, 'condition')} undecided",
            counted(len(coverage.assumptions), "assumption"),
        )
    )


def timing_rows(timings: Mapping[str, Timing]) -> Iterator[Row]:
    rows = [(name, str(t.calls), f"{1000 * t.seconds:.1f} ms") for name, t in timings.items()]
    return table([(*map(heading, ("pass", "calls", "time")),), *rows], right=(1, 2))


def _verdict_row(summary: Summary) -> Row:
    return heading(f"{summary.path}: "), _styled_outcome(summary), particulars(summary)


def _styled_outcome(summary: Summary) -> Styled:
    word = outcome(summary)
    return Styled(word, "bold yellow" if summary.verdict.caveat else OUTCOME_STYLES[word])
