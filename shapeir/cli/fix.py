"""`shapeir fix`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from shapeir.api.calls import guard_saving
from shapeir.api.gate import Gate, Verdict
from shapeir.api.options import Options
from shapeir.api.report import Report
from shapeir.cli.analysis import guarded_output, options_of, running_plugins, status_for
from shapeir.cli.status import Status
from shapeir.collector import collection_paused
from shapeir.errors import UnreadableModelError
from shapeir.files import read_model, write_model
from shapeir.files.names import is_same_file
from shapeir.files.termination import cleanup_on_termination
from shapeir.graph import Graph
from shapeir.pipeline import PassState
from shapeir.repairs.calls import protect_original, request_for
from shapeir.repairs.stages import fixed
from shapeir.reports.repairs import fix_json, fix_rows
from shapeir.reports.terminal import show
from shapeir.reports.text import timing_rows


def run(arguments: Namespace) -> Status:
    request = request_for(
        arguments.dynamic_batch, arguments.fold, arguments.verify, arguments.rtol, arguments.atol
    )
    model, options = Path(arguments.model), options_of(arguments)
    output = guarded_output(arguments, {model: options}, is_model=True)
    assert output
    protect_original(output, model)
    try:
        file = read_model(model)
        with running_plugins(arguments, output), cleanup_on_termination(), collection_paused():
            result = fixed(file, options, request)
            if request.fold and options.sizes():  # the inputs now declare them
                options = replace(options, shape=(), dim=(), value=(), batch=())
            left = _check(result.graph, options)
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{arguments.model}: {error}") from None
    graph = result.graph
    guard_saving(graph, output)
    write_model(graph.file, graph.file.proto, output.path)
    if arguments.timings:
        show(timing_rows(PassState.of(graph).timings), sys.stderr)
    stream = sys.stderr if is_same_file(output.path, Path("/dev/stdout")) else sys.stdout
    if arguments.format == "json":
        stream.write(fix_json(result, left, arguments.model, arguments.output))
    else:
        show(fix_rows(result, left, arguments.output), stream)
    return status_for(left)


def _check(graph: Graph, options: Options) -> Verdict:
    """Return what `check` says of the result. The passes that are still valid do not run again."""
    manager = options.manager()
    gate = Gate.of(options, manager.registry.codes)
    return Report(graph, manager.run(graph), gate, manager.registry).verdict
