"""`shapeir contract`."""

import sys
from argparse import Namespace

from shapeir.cli.analysis import report_on, show_errors, status_of
from shapeir.cli.status import Status
from shapeir.reports.contract import contract_rows
from shapeir.reports.json_format import document, lines_json
from shapeir.reports.terminal import show


def run(arguments: Namespace) -> Status:
    report = report_on(arguments.model, arguments)
    show_errors(report)
    if arguments.format == "json":
        sys.stdout.write(document({"lines": lines_json(report.contract)}))
    else:
        show(contract_rows(report.contract))
    return status_of(report)
