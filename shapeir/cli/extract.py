"""`shapeir extract`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from shapeir.cli.analysis import guarded_output, options_of, report_on
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.commands.extract.calls import Extracted, extracted
from shapeir.graph import Graph
from shapeir.reports.terminal import Row, show, table
from shapeir.session.pinning import published
from shapeir.tensor import describe
from shapeir.wording import counted, listed


def run(arguments: Namespace) -> Status:
    options = options_of(arguments)
    output = guarded_output(arguments, {Path(arguments.model): options}, is_model=True)
    report = report_on(arguments.model, arguments, options, output)
    with stdout_to_stderr():  # a plugin's rules may run again
        inference = published(report)
    piece = extracted(inference, Path(arguments.output), arguments.starts, arguments.ends)
    show(_rows(piece, report.graph, arguments.output), sys.stderr)
    return Status.PASSED


def _rows(piece: Extracted, graph: Graph, path: str) -> Iterator[Row]:
    yield f"wrote {path}, with {piece.nodes:,} of {counted(len(graph.main.nodes), 'node')}"
    ends = [("input", name) for name in piece.inputs] + [("output", name) for name in piece.outputs]
    yield from table(((role, name, describe(graph.type_of(name))) for role, name in ends), "  ")
    if kept := piece.kept_inputs:
        yield f"note: the piece still needs {listed(kept)} of the original inputs"
    if names := piece.without_rank:
        yield f"note: the rank of {listed(names)} is not known, which onnx.checker does not allow"
