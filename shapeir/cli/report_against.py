"""The runs of `shapeir report --against`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from shapeir.cli.ci_formats import summary_of
from shapeir.cli.verify import tolerance_of, with_progress
from shapeir.commands.verify.calls import Request
from shapeir.commands.verify.real_inputs import input_files
from shapeir.commands.verify.runtime import runtime_version
from shapeir.reports.page.comparison import ComparisonSection
from shapeir.session.options import Options
from shapeir.session.output import Output
from shapeir.session.report import Report
from shapeir.session.summary import Summary
from shapeir.session.verdicts import joined


def compared(
    arguments: Namespace, report: Report, summary: Summary, options: Options, output: Output | None
) -> tuple[Summary, ComparisonSection]:
    """Do what `verify --against` does, and add its verdict to the summary of the check."""
    version, inputs = runtime_version("report --against"), arguments.inputs or ()
    if output:
        output.protect({Path(arguments.against): "the reference"})
        output.protect(input_files(inputs))
        output.protect_models([Path(arguments.against)])
    request = Request(inputs, arguments.against, None, tolerance_of(arguments), wants_trace=True)
    result = with_progress(report, options, request)
    verdict = joined(result.verdict, summary.verdict)
    codes = summary_of(arguments.model, verdict, report).codes
    section = ComparisonSection(report.inference, request, result.verification, version)
    return replace(summary, verdict=verdict, codes=codes), section
