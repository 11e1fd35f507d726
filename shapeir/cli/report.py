"""`shapeir report`."""

import sys
from argparse import Namespace
from pathlib import Path

from shapeir.cli.analysis import guarded_output, report_on, running_plugins, status_for
from shapeir.cli.check import jobs_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.errors import OptionError
from shapeir.files import write_atomically
from shapeir.reports.page import render
from shapeir.reports.terminal import faint, show
from shapeir.reports.text import verdict_rows
from shapeir.session.many_models import update_baselines
from shapeir.session.summary import Summary


def run(arguments: Namespace) -> Status:
    if Path(arguments.model).is_dir():
        raise OptionError(f"a page is about one model, and {arguments.model} is a folder")
    _refuse_unused_flags(arguments)
    (job,) = jobs_for([arguments.model], arguments)
    output = guarded_output(arguments, {job.location: job.options})
    report = report_on(arguments.model, arguments, job.options, output)
    with stdout_to_stderr():
        summary = Summary.of(report, job.found.path)
    if arguments.update_baseline:
        (summary,) = update_baselines([job], [summary])
    with running_plugins(arguments, output):
        comparison = None
        if arguments.against is not None:
            from shapeir.cli.report_against import compared  # slow to import

            summary, comparison = compared(arguments, report, summary, job.options, output)
        page = render(report, summary, job.options, comparison)
    write_atomically(Path(arguments.output), page.encode())
    show(verdict_rows([summary]), sys.stderr)
    if comparison:
        show([faint(f"  against the reference: {comparison.outcome}")], sys.stderr)
    return status_for(summary.verdict)


def _refuse_unused_flags(arguments: Namespace) -> None:
    if arguments.against is not None and arguments.update_baseline:
        raise OptionError("a baseline cannot accept a comparison: update it without --against")
    for name in ("inputs", "outputs", "rtol", "atol", "min_cosine"):
        if arguments.against is None and getattr(arguments, name) is not None:
            flag = name.replace("_", "-")
            raise OptionError(f"--{flag} needs a reference: give it with --against")
