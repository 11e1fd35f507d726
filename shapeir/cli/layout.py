"""`shapeir layout`."""

import sys
from argparse import Namespace

from shapeir.cli.analysis import options_of, report_on, show_errors, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.reports.json_format import document
from shapeir.reports.layout import layout_json, layout_rows
from shapeir.reports.terminal import show


def run(arguments: Namespace) -> Status:
    options = options_of(arguments).with_passes("layout-advice")
    report = report_on(arguments.model, arguments, options)
    with stdout_to_stderr():  # results are lazy, so a plugin's engine may run only now
        layout = report.layout
    show_errors(report)
    if arguments.format == "json":
        sys.stdout.write(document(layout_json(layout, report.graph)))
    else:
        show(layout_rows(layout))
    return status_for(report.verdict)
