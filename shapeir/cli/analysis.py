"""What the commands that analyse a model share."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from shapeir.api.calls import analyse
from shapeir.api.config import Config
from shapeir.api.gate import Verdict
from shapeir.api.options import Options
from shapeir.api.report import Report
from shapeir.api.settings import Settings
from shapeir.cli.status import Status
from shapeir.errors import UnreadableModelError
from shapeir.files import read_model
from shapeir.reports.findings import finding_rows
from shapeir.reports.terminal import show
from shapeir.reports.text import timing_rows


def settings_of(arguments: Namespace) -> Settings:
    """Return the flags, over the config that is named or else found."""
    named = getattr(arguments, "config", None)
    config = Config.find() if named is None else Config.read(Path(named))
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(Options)}
    return Settings(config, {name: value for name, value in flags.items() if value is not None})


def options_of(arguments: Namespace, path: str | None = None) -> Options:
    """Return the options for the model at `path`, which is by default the command's own."""
    path = path or getattr(arguments, "model", None)
    return settings_of(arguments).options(Path(path) if path else None)


def report_on(path: str, arguments: Namespace, options: Options | None = None) -> Report:
    """Analyse one model, with the options of the config and the flags unless given others."""
    options = options or options_of(arguments, path)
    try:
        report = analyse(read_model(path), options)
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path}: {error}") from None
    if arguments.timings:
        show(timing_rows(report.passes.timings), sys.stderr)
    return report


def show_errors(report: Report) -> None:
    """Put what fails the model on stderr, for a command whose result is something else."""
    show(finding_rows(report.verdict.failures), sys.stderr)


def status_of(report: Report) -> Status:
    return status_for(report.verdict)


def status_for(verdict: Verdict) -> Status:
    if verdict.is_undecided:
        return Status.NOT_CHECKED
    return Status.FAILED if verdict.failures else Status.PASSED
