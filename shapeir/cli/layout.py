"""`shapeir layout`."""

import sys
from argparse import Namespace

from shapeir.cli.analysis import options_of, report_on, show_errors, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.reports.findings import finding_rows
from shapeir.reports.json_format import document, finding_json
from shapeir.reports.layout import Padding
from shapeir.reports.terminal import show
from shapeir_passes import LayoutAdvice, LayoutPadding


def run(arguments: Namespace) -> Status:
    options = options_of(arguments).with_passes(LayoutAdvice.name)
    report = report_on(arguments.model, arguments, options)
    result = report.passes.result
    with stdout_to_stderr():  # results are lazy, so a plugin's engine may run only now
        padding = Padding(report.graph, report.inference, result(LayoutPadding))
        fields, rows = (
            (padding.json(), []) if arguments.format == "json" else ({}, [*padding.rows()])
        )
    codes = {finding.code for finding in report.passes.outcomes[LayoutAdvice.name].findings}
    advice = [finding for finding in report.findings if finding.code in codes]
    show_errors(report)
    if arguments.format == "json":
        sys.stdout.write(document({**fields, "findings": [*map(finding_json, advice)]}))
    else:
        show([*finding_rows(advice), *rows])
    return status_for(report.verdict)
