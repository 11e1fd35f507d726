"""`shapeir fix`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from shapeir.cli.analysis import (
    guarded_output,
    options_of,
    running_plugins,
    settings_of,
    status_for,
)
from shapeir.cli.status import Status
from shapeir.collector import collection_paused
from shapeir.commands.fix.calls import completed, protect_original, sizes_given
from shapeir.commands.fix.fixing import Request, fixed
from shapeir.commands.fix.wanted import wanted_axes
from shapeir.errors import OptionError, UnreadableModelError
from shapeir.files import read_model, write_model
from shapeir.files.names import is_same_file
from shapeir.files.termination import cleanup_on_termination
from shapeir.graph import Graph
from shapeir.pipeline import PassState
from shapeir.reports.pinning import loose_rows
from shapeir.reports.repairs import fix_json, fix_rows
from shapeir.reports.terminal import show
from shapeir.reports.text import timing_rows
from shapeir.session.calls import guard_saving
from shapeir.session.gate import Gate, Verdict
from shapeir.session.options import Options
from shapeir.session.report import Report
from shapeir.wording import listed


def run(arguments: Namespace) -> Status:
    _refuse_unused_sizes(arguments)
    settings, axes = settings_of(arguments), wanted_axes(arguments.dynamic or ())
    request = Request(
        arguments.dynamic_batch, arguments.fold, axes, arguments.float16, arguments.int32
    )
    request = completed(
        request, settings, arguments.verify, arguments.rtol, arguments.atol, arguments.inputs
    )
    model, options = Path(arguments.model), options_of(arguments)
    output = guarded_output(arguments, {model: options}, is_model=True)
    assert output
    protect_original(output, model, request)
    try:
        file = read_model(model)
        with running_plugins(arguments, output), cleanup_on_termination(), collection_paused():
            result = fixed(file, options, request)
            if request.pins:  # the inputs now declare them
                options = replace(options, shape=(), dim=(), value=(), batch=())
            report = _check(result.graph, options)
            loose = [*loose_rows(report.inference)] if request.pins else []
            contract = report.contract if request.dynamic else None
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{arguments.model}: {error}") from None
    graph, left = result.graph, report.verdict
    if result.traced is not None:
        left = _without_pins(left, result.traced)
    guard_saving(graph, output)
    write_model(graph.file, graph.file.proto, output.path)
    if arguments.timings:
        show(timing_rows(PassState.of(graph).timings), sys.stderr)
    stream = sys.stderr if is_same_file(output.path, Path("/dev/stdout")) else sys.stdout
    if arguments.format == "json":
        stream.write(fix_json(result, left, loose, contract, arguments.model, arguments.output))
    else:
        show(fix_rows(result, left, loose, contract, arguments.output), stream)
    return status_for(left)


def _refuse_unused_sizes(arguments: Namespace) -> None:
    given = sizes_given(settings_of(arguments))
    if given and not (arguments.fold or arguments.verify or arguments.float16):
        command = shlex.join(["shapeir", *arguments.typed, "--fold"])
        raise OptionError(
            f"{listed(f'--{name}' for name in given)} would change nothing without --fold or "
            f"--verify; to pin the copy to those sizes, run: {command}"
        )


def _check(graph: Graph, options: Options) -> Report:
    """Return what `check` says of the result. The passes that are still valid do not run again."""
    manager = options.manager()
    gate = Gate.of(options, manager.registry.codes)
    with options.naming_config():
        return Report(graph, manager.run(graph), gate, manager.registry)


def _without_pins(verdict: Verdict, traced: Container[str | None]) -> Verdict:
    """Leave out the warnings that take a size that the user pinned for one that was traced."""
    return verdict.only(lambda found: found.code != "traced-size" or found.node in traced)
