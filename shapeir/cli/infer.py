"""`shapeir infer`."""

import sys
from argparse import Namespace
from pathlib import Path

from shapeir.analysis.shapes import Inference
from shapeir.cli.analysis import guarded_output, options_of, report_on, show_errors, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.files import write_model
from shapeir.graph.annotation import annotate
from shapeir.reports.findings import finding_rows
from shapeir.reports.json_format import document
from shapeir.reports.pinning import loose_rows
from shapeir.reports.shapes import shape_rows, shapes_json
from shapeir.reports.terminal import show
from shapeir.session.pinning import published, refusal


def run(arguments: Namespace) -> Status:
    options = options_of(arguments)
    output = guarded_output(arguments, {Path(arguments.model): options}, is_model=True)
    report = report_on(arguments.model, arguments, options, output)
    graph = report.graph
    if arguments.output and (reason := refusal(report)):
        show(finding_rows(report.verdict.failures or [reason]), sys.stderr)
        show([f"{arguments.output} was not written"], sys.stderr)
        return Status.FAILED
    if arguments.output:
        with stdout_to_stderr():  # a plugin's rules may run again
            inference = published(report)
    # Writing may add nodes, which are no part of the model that is reported on.
    listing = document({"tensors": shapes_json(graph)}) if arguments.format == "json" else None
    if arguments.output:
        _write(inference, Path(arguments.output))
    if listing:
        sys.stdout.write(listing)
    elif not arguments.output:
        show(shape_rows(graph))
    show_errors(report)
    return status_for(report.verdict)


def _write(inference: Inference, path: Path) -> None:
    graph = inference.graph
    loose = [*loose_rows(inference)] if inference.sizes else []
    annotate(graph, pinned=bool(inference.sizes))
    write_model(graph.file, graph.file.proto, path)
    show(loose, sys.stderr)
