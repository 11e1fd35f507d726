"""Writing the verdict of `diff` or `verify` in the formats that `check` has for CI services."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from shapeir.cli.parser import CI_FORMATS
from shapeir.errors import UnreadableModelError
from shapeir.session.gate import Verdict
from shapeir.session.report import Report
from shapeir.session.summary import Summary


def summary_of(path: str, verdict: Verdict, report: Report) -> Summary:
    """Return a summary that holds a command's own verdict on the model of `report`."""
    known, used = report.gate.codes, sorted({finding.code for finding in verdict.findings})
    codes = [known[name] for name in used if name in known]
    return Summary(Path(path), verdict=verdict, codes=codes)


def write_for_ci(summary: Summary, format_name: str) -> None:
    sys.stdout.write(import_module(f"shapeir.reports.{format_name}").render([summary]))


@contextmanager
def reporting_unreadable(path: str, format_name: str) -> Iterator[None]:
    """If the block cannot read a file, still write a report, since a service expects one."""
    try:
        yield
    except UnreadableModelError as error:
        if format_name in CI_FORMATS:
            write_for_ci(Summary(Path(path), str(error).removeprefix(f"{path}: ")), format_name)
        raise
