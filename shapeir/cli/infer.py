"""`shapeir infer`."""

import sys
from argparse import Namespace
from pathlib import Path

from shapeir.cli.analysis import report_on, show_errors, status_of
from shapeir.cli.status import Status
from shapeir.files import write_model
from shapeir.graph.annotation import annotate
from shapeir.reports.json_format import document
from shapeir.reports.shapes import shape_rows, shapes_json
from shapeir.reports.terminal import show


def run(arguments: Namespace) -> Status:
    report = report_on(arguments.model, arguments)
    graph = report.graph
    if arguments.output:
        annotate(graph)
        write_model(graph.file, graph.file.proto, Path(arguments.output))
    if arguments.format == "json":
        sys.stdout.write(document({"tensors": shapes_json(graph)}))
    elif not arguments.output:
        show(shape_rows(graph))
    show_errors(report)
    return status_of(report)
