"""The result of a check as text."""

from collections.abc import Iterator

from shapeir.api.report import Coverage, Report
from shapeir.reports.contract import contract_rows
from shapeir.reports.findings import finding_rows, tally
from shapeir.reports.terminal import Row, Styled, faint, heading, table
from shapeir.wording import counted, listed


def report_rows(report: Report) -> Iterator[Row]:
    """Yield the findings, a short contract, the verdict, and how much was covered."""
    yield from finding_rows(report.findings)
    if report.contract.lines:
        yield "sizes that work"
        yield from contract_rows(report.contract, short=True)
        yield ""
    verdict = Styled("passed", "bold green") if report.ok else Styled("failed", "bold red")
    counts = tally(report.findings)
    yield heading(f"{report.path or 'model'}: "), verdict, f" with {counts}" if counts else ""
    yield faint(f"  {coverage_text(report.coverage)}")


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


def timing_rows(report: Report) -> Iterator[Row]:
    timings = report.passes.timings.items()
    rows = [(name, str(each.calls), f"{1000 * each.seconds:.1f} ms") for name, each in timings]
    return table([(*map(heading, ("pass", "calls", "time")),), *rows], right=(1, 2))
