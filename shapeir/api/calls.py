"""`check` and `infer`."""

import os
from pathlib import Path
from typing import Unpack, overload

import onnx

from shapeir.api.gate import Gate
from shapeir.api.options import Keywords, Options
from shapeir.api.pinning import pin_implied, refusal
from shapeir.api.report import Report
from shapeir.api.settings import Settings
from shapeir.errors import OptionError
from shapeir.files import ModelFile, ModelSource, read_model, write_model
from shapeir.graph import Graph
from shapeir.graph.annotation import annotate
from shapeir.graph.loading import build, collection_paused
from shapeir.pipeline import PassManager


def check(model: ModelSource, **options: Unpack[Keywords]) -> Report:
    """Check a model, given as a path or a ModelProto. The keywords are the command's flags.

    Raises `ShapeirError` if the check cannot be made.
    """
    file = read_model(model)
    return analyse(file, Settings.of(options).options(file.path))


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
    file = read_model(model, weights=output is None)
    with collection_paused():
        file = _annotated(file, Settings.of(options).options(file.path), output is not None)
    if output is None:
        return file.proto
    write_model(file, file.proto, Path(output))
    return None


def _annotated(file: ModelFile, options: Options, must_work: bool) -> ModelFile:
    report = analyse(file, options)
    if must_work and (reason := refusal(report)):
        raise OptionError(f"the model does not work at the given sizes: {reason.message}")
    graph = pin_implied(report).graph
    annotate(graph, pinned=bool(report.inference.sizes))
    file = graph.file  # a pass may have edited it
    graph.release()
    return file


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write the model of a graph, with the edits that passes have made and all its weights."""
    write_model(graph.file, graph.file.proto, Path(path))


def analyse(file: ModelFile, options: Options, manager: PassManager | None = None) -> Report:
    manager = manager or options.manager()
    gate = Gate.of(options, manager.registry.codes)
    with collection_paused():
        graph = build(file)
        return Report(graph, manager.run(graph), gate, manager.registry)
