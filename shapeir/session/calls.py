"""Checking, annotating and saving one model."""

import os
from collections.abc import Callable
from typing import Unpack, overload

import onnx

from shapeir.collector import collection_paused
from shapeir.errors import OptionError
from shapeir.files import ModelFile, ModelSource, read_model, write_model
from shapeir.graph import Graph
from shapeir.graph.annotation import annotate
from shapeir.graph.loading import build
from shapeir.graph.network import require_model
from shapeir.pipeline import PassState, Pipeline
from shapeir.pipeline.passes import INFERENCE
from shapeir.pipeline.plugins import any_installed
from shapeir.session.gate import Gate
from shapeir.session.options import Keywords, Options
from shapeir.session.output import Output
from shapeir.session.pinning import published, refusal
from shapeir.session.report import Report
from shapeir.session.settings import Settings


@overload
def infer(
    model: ModelSource, output: None = None, **options: Unpack[Keywords]
) -> onnx.ModelProto: ...
@overload
def infer(
    model: ModelSource, output: str | os.PathLike[str], **options: Unpack[Keywords]
) -> None: ...
def infer(
    model: ModelSource, output: str | os.PathLike[str] | None = None, **options: Unpack[Keywords]
) -> onnx.ModelProto | None:
    """Return a copy of a model with every tensor annotated. Findings do not stop it.

    With an `output` path the copy is streamed there instead, and the weights are never loaded.
    Nothing is written at given sizes that do not work: that raises `ShapeirError`.
    """
    if isinstance(model, onnx.ModelProto):
        given, model = model, onnx.ModelProto()
        model.CopyFrom(given)
    target = None if output is None else Output.of(output, is_model=True)
    file = read_model(model, weights=output is None)
    with collection_paused():
        report = checked(file, Settings.of(options), _for_annotation)
        if target:
            guard_saving(report.graph, target)
        file = _annotated(report, target is not None)
        del report  # so that the collector has less to scan when it resumes
    if target is None:
        return file.proto
    write_model(file, file.proto, target.path)
    return None


def _for_annotation(options: Options) -> Pipeline:
    """Leave out the passes whose findings `infer` would drop, unless another may need them."""
    if options.passes or options.layout or options.engine:
        return options.manager()
    if options.plugin or any_installed():
        manager = options.manager()
        if not all(map(manager.registry.is_built_in, manager.passes)):
            return manager
    return options.with_passes(INFERENCE).manager()


def checked(
    file: ModelFile, settings: Settings, choose: Callable[[Options], Pipeline] = Options.manager
) -> Report:
    options = settings.options_for_one(file.path)
    with options.naming_config():
        report = analyse(file, options, choose(options))
    report.passes.files_read |= settings.files(options)
    return report


def _annotated(report: Report, must_work: bool) -> ModelFile:
    if must_work and (reason := refusal(report)):
        raise OptionError(f"the model does not work at the given sizes: {reason.message}")
    graph = published(report).graph
    annotate(graph, pinned=bool(report.inference.sizes))
    file = graph.file  # a pass may have edited it
    graph.release()
    return file


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write the model of a graph, with the edits that passes have made and all its weights."""
    require_model(graph)
    output = Output.of(path, is_model=True)
    guard_saving(graph, output)
    write_model(graph.file, graph.file.proto, output.path)


def guard_saving(graph: Graph, output: Output) -> None:
    """Refuse to save a model over its weights, or over a file that was read to check it."""
    output.protect_models([graph.file.path] if graph.file.path else [])
    if "passes" in graph.graph:
        output.protect(PassState.of(graph).files_read)
    output.protect_modules()


def analyse(file: ModelFile, options: Options, manager: Pipeline | None = None) -> Report:
    manager = manager or options.manager()
    gate = Gate.of(options, manager.registry.codes)
    with collection_paused(), options.naming_config():
        graph = build(file)
        return Report(graph, manager.run(graph), gate, manager.registry, options.plugin)
