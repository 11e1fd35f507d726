"""`shapeir diff`."""

import sys
from argparse import Namespace
from dataclasses import replace

from shapeir.cli.analysis import options_of, status_for
from shapeir.cli.ci_formats import reporting_unreadable, summary_of, write_for_ci
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.parser import CI_FORMATS
from shapeir.cli.status import Status
from shapeir.commands.diff.calls import compared
from shapeir.reports.releases import IN_OLD_MODEL, diff_json, diff_rows
from shapeir.reports.terminal import show
from shapeir.reports.text import timing_rows
from shapeir.session.report import Report


def run(arguments: Namespace) -> Status:
    def show_timings(report: Report) -> None:
        if arguments.timings:
            show(timing_rows(report.passes.timings), sys.stderr)

    options = options_of(arguments, arguments.new)
    with reporting_unreadable(arguments.new, arguments.format), stdout_to_stderr():
        verdict, new = compared(arguments.old, arguments.new, options, show_timings)
    if arguments.format in CI_FORMATS:
        summary = summary_of(arguments.new, verdict, new)
        write_for_ci(replace(summary, why_accepted=IN_OLD_MODEL), arguments.format)
    elif arguments.format == "json":
        sys.stdout.write(diff_json(verdict))
    else:
        show(diff_rows(arguments.new, verdict))
    return status_for(verdict)
