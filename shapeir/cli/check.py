"""`shapeir check`."""

import sys
from argparse import Namespace

from shapeir.cli.analysis import report_on, status_of
from shapeir.cli.status import Status
from shapeir.reports.json_format import document, report_json
from shapeir.reports.terminal import show
from shapeir.reports.text import report_rows


def run(arguments: Namespace) -> Status:
    reports = [report_on(path, arguments) for path in arguments.models]
    if arguments.format == "json":
        ok = all(report.ok for report in reports)
        sys.stdout.write(document({"ok": ok, "models": [*map(report_json, reports)]}))
    else:
        show(row for report in reports for row in report_rows(report))
    return max(map(status_of, reports))
