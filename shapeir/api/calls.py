"""`check` and `infer`."""

import os
from pathlib import Path
from typing import Unpack, overload

import onnx

from shapeir.api.options import Keywords, Options
from shapeir.api.report import Report
from shapeir.files import ModelFile, ModelSource, read_model, write_model
from shapeir.graph.annotation import annotate
from shapeir.graph.loading import build, collection_paused


def check(model: ModelSource, **options: Unpack[Keywords]) -> Report:
    """Check a model, given as a path or a ModelProto. The keywords are the command's flags.

    Raises `ShapeirError` if the check cannot be made.
    """
    return analyse(read_model(model), Options.of(options))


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
    """
    if isinstance(model, onnx.ModelProto):
        given, model = model, onnx.ModelProto()
        model.CopyFrom(given)
    file = read_model(model, weights=output is None)
    with collection_paused():
        annotate(analyse(file, Options.of(options)).graph)
    if output is None:
        return file.proto
    write_model(file, file.proto, Path(output))
    return None


def analyse(file: ModelFile, options: Options) -> Report:
    manager = options.manager()
    with collection_paused():
        graph = build(file)
        return Report(graph, manager.run(graph))
