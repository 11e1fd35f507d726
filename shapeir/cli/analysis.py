"""What the commands that analyse a model share."""

import sys
from argparse import Namespace
from dataclasses import fields

from shapeir.api.calls import analyse
from shapeir.api.options import Options
from shapeir.api.report import Report
from shapeir.cli.status import Status
from shapeir.errors import UnreadableModelError
from shapeir.files import read_model
from shapeir.findings import Severity
from shapeir.findings.inputs import UNDECIDED_RANGE
from shapeir.reports.findings import finding_rows
from shapeir.reports.terminal import show
from shapeir.reports.text import timing_rows


def options_of(arguments: Namespace) -> Options:
    """Return the options that the flags give."""
    given = {field.name: getattr(arguments, field.name, None) for field in fields(Options)}
    return Options(**{name: value for name, value in given.items() if value is not None})


def report_on(path: str, arguments: Namespace, options: Options | None = None) -> Report:
    """Analyse one model, with the options of the flags unless given others."""
    try:
        report = analyse(read_model(path), options or options_of(arguments))
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path}: {error}") from None
    if arguments.timings:
        show(timing_rows(report), sys.stderr)
    return report


def show_errors(report: Report) -> None:
    """Put the errors on stderr, for a command whose result is something else."""
    errors = (each for each in report.findings if each.severity is Severity.ERROR)
    show(finding_rows(errors), sys.stderr)


def status_of(report: Report) -> Status:
    if report.ok:
        return Status.PASSED
    errors = {each.code for each in report.findings if each.severity is Severity.ERROR}
    return Status.NOT_CHECKED if errors == {UNDECIDED_RANGE.name} else Status.FAILED
