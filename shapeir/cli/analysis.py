"""What the commands that analyse a model share."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from itertools import chain
from pathlib import Path

from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.errors import UnreadableModelError
from shapeir.files import read_model
from shapeir.pipeline import Pipeline
from shapeir.reports.findings import finding_rows
from shapeir.reports.terminal import show
from shapeir.reports.text import timing_rows
from shapeir.session.calls import analyse
from shapeir.session.config import Config
from shapeir.session.gate import Verdict
from shapeir.session.options import Options
from shapeir.session.output import Output
from shapeir.session.report import Report
from shapeir.session.settings import Settings


def settings_of(arguments: Namespace) -> Settings:
    """Return the flags, over the config that is named or else found. That is read only once."""
    if "settings" not in arguments:
        named = getattr(arguments, "config", None)
        config = Config.find() if named is None else Config.read(named)
        flags = {field.name: getattr(arguments, field.name, None) for field in fields(Options)}
        given = {name: value for name, value in flags.items() if value is not None}
        arguments.settings = Settings(config, given)
    settings: Settings = arguments.settings
    return settings


def options_of(arguments: Namespace, path: str | None = None) -> Options:
    """Return the options for the model at `path`, which is by default the command's own."""
    path = path or getattr(arguments, "model", None)
    settings = settings_of(arguments)
    return settings.options_for_one(Path(path)) if path else settings.options(None)


@stdout_to_stderr()
def manager_of(arguments: Namespace) -> Pipeline:
    """Load the plugins, for a command that takes no model."""
    return options_of(arguments).manager()


def guarded_output(
    arguments: Namespace, models: Mapping[Path, Options], *, is_model: bool = False
) -> Output | None:
    """Return the file that `-o` names, if any. Refuse it if it is one of the run's inputs."""
    if arguments.output is None:
        return None
    output, settings = Output.of(arguments.output, is_model=is_model), settings_of(arguments)
    files = (settings.files(options).items() for options in models.values())
    output.protect(dict(chain.from_iterable(files)))
    output.protect_models(models)
    return output


@contextmanager
def running_plugins(arguments: Namespace, output: Output | None = None) -> Iterator[None]:
    """Send what the block prints to stderr. Afterwards, refuse `output` if a plugin has read it."""
    is_watched = output and settings_of(arguments).has_plugins
    with output.protect_opened() if output and is_watched else nullcontext(), stdout_to_stderr():
        yield


def report_on(
    path: str, arguments: Namespace, options: Options | None = None, output: Output | None = None
) -> Report:
    """Analyse one model, with the options of the config and the flags unless given others."""
    options = options or options_of(arguments, path)
    try:
        file = read_model(path)
        with running_plugins(arguments, output):
            report = analyse(file, options)
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path}: {error}") from None
    if output:
        output.protect(report.passes.files_read)
    if arguments.timings:
        show(timing_rows(report.passes.timings), sys.stderr)
    return report


def show_errors(report: Report) -> None:
    """Put what fails the model on stderr, for a command whose result is something else."""
    show(finding_rows(report.verdict.failures), sys.stderr)


def status_for(verdict: Verdict) -> Status:
    if verdict.is_undecided:
        return Status.NOT_CHECKED
    return Status.FAILED if verdict.failures else Status.PASSED
