"""`shapeir verify`."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import track

from shapeir.cli.analysis import options_of, report_on, status_for
from shapeir.cli.ci_formats import reporting_unreadable, summary_of, write_for_ci
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.parser import CI_FORMATS
from shapeir.cli.status import Status
from shapeir.commands.verify.calls import Request, Verified, verified
from shapeir.commands.verify.runtime import runtime_version
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Trial, quietly
from shapeir.files.termination import cleanup_on_termination
from shapeir.reports.terminal import show
from shapeir.reports.verification import verification_json, verification_rows
from shapeir.session.options import Options
from shapeir.session.report import Report


def run(arguments: Namespace) -> Status:
    version = runtime_version()
    options = options_of(arguments)
    request = Request(
        arguments.inputs or (),
        arguments.against,
        arguments.precision,
        tolerance_of(arguments),
        reproducer=arguments.reproducer,
        runtime=arguments.runtime,
    )
    with reporting_unreadable(arguments.model, arguments.format):
        report = report_on(arguments.model, arguments, options)
        result = with_progress(report, options, request)
    if arguments.format in CI_FORMATS:
        write_for_ci(summary_of(arguments.model, result.verdict, report), arguments.format)
    elif arguments.format == "json":
        sys.stdout.write(verification_json(result.verification, result.verdict, version))
    else:
        show(verification_rows(arguments.model, result.verification, result.verdict, version))
    return status_for(result.verdict)


def tolerance_of(arguments: Namespace) -> Tolerance:
    outputs, cosine = tuple(arguments.outputs or ()), arguments.min_cosine
    return Tolerance(arguments.rtol, arguments.atol, min_cosine=cosine, outputs=outputs)


def with_progress(report: Report, options: Options, request: Request) -> Verified:
    """Make the runs, and show on a terminal how far they are."""
    progress = _with_bar if sys.stderr.isatty() else quietly
    with stdout_to_stderr(), cleanup_on_termination():
        return verified(report, options, request, progress)


def _with_bar(trials: Sequence[Trial], stage: str) -> Iterable[Trial]:
    return track(trials, f"{stage:<9}", console=Console(stderr=True), transient=True)
