"""`shapeir.extract`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Unpack

import onnx

from shapeir.analysis.shapes import Inference
from shapeir.commands.extract.pieces import loadable
from shapeir.errors import OptionError
from shapeir.files import ModelSource, read_model
from shapeir.files.repacking import write_piece
from shapeir.graph import Graph
from shapeir.graph.attributes import text
from shapeir.graph.cutting import cut, needed_nodes
from shapeir.graph.declarations import fixed_type
from shapeir.session.calls import checked, guard_saving
from shapeir.session.options import Keywords
from shapeir.session.output import Output
from shapeir.session.pinning import published
from shapeir.session.settings import Settings
from shapeir.tensor import TensorShape
from shapeir.tensor.containers import innermost
from shapeir.wording import listed


@dataclass(frozen=True)
class Extracted:
    """What `extract` wrote."""

    inputs: Sequence[str]  # all that a caller must feed
    outputs: Sequence[str]
    kept_inputs: Sequence[str]  # the original inputs that it needs besides those asked for
    nodes: int
    without_rank: Sequence[str]  # the ends that `onnx.checker` will refuse


def extract(
    model: ModelSource,
    output: str | os.PathLike[str],
    inputs: str | Iterable[str] = (),
    outputs: str | Iterable[str] = (),
    **options: Unpack[Keywords],
) -> Extracted:
    """Write the piece of a model that computes the tensors `outputs` from the tensors `inputs`.

    Either defaults to the model's own. Raises `ShapeirError`, and writes nothing, if it cannot.
    """
    target = Output.of(output, is_model=True)
    if isinstance(model, onnx.ModelProto):  # a plugin's pass may edit it
        model = deepcopy(model)
    report = checked(read_model(model), Settings.of(options))
    guard_saving(report.graph, target)
    return extracted(published(report), target.path, _names(inputs), _names(outputs))


def extracted(
    inference: Inference, path: Path, inputs: Sequence[str], outputs: Sequence[str]
) -> Extracted:
    graph = inference.graph
    if graph.file.path:
        Output(path, is_model=True).protect({graph.file.path: "the model itself"})
    for tensor in (*inputs, *outputs):
        _require_cuttable(graph, tensor)
    own = [node.outputs[0] for node in graph.inputs]
    starts, ends = inputs if inputs or outputs else own, outputs or graph.main.outputs
    needed = needed_nodes(graph, {*starts}, ends)
    read = {*ends, *(tensor for node in needed for tensor in node.reads)}
    for tensor in inputs:
        if tensor not in read:
            raise OptionError(f"cannot cut from '{tensor}': {_why_unread(graph, tensor, ends)}")
    file = cut(graph, starts, ends)
    piece = file.proto.graph
    for value in piece.input:
        if text(value.name) not in own and not innermost(fixed_type(value.type)).dtype:
            raise OptionError(
                f"cannot cut from '{text(value.name)}': its element type is not known, and an "
                "input needs one; `shapeir infer` shows which tensors have a type"
            )
    write_piece(loadable(file, inference.rules), path)
    kept = [node.outputs[0] for node in graph.inputs if node in needed]
    return Extracted(
        [*dict.fromkeys((*starts, *kept))],
        [*dict.fromkeys(ends)],
        kept if inputs else [],
        len(piece.node),
        [*_without_rank(piece)],
    )


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [*given]


def _require_cuttable(graph: Graph, tensor: str) -> None:
    node = graph.producers.get(tensor)
    if node and node.body is graph.main:
        return
    local = (graph.producers.get(body.names.get(tensor, "")) for body in graph.bodies)
    if inner := node or next((n for n in local if n and n.body is not graph.main), None):
        owner = inner.outermost
        raise OptionError(
            f"cannot cut at '{tensor}': it exists only inside {owner.key} ({owner.op_type}); "
            f"cut at that node's inputs, or at {_quoted(owner.outputs, 'or')}"
        )
    if (named := graph.by_key.get(tensor)) and named.outputs:
        made = _quoted(named.outermost.outputs)
        raise OptionError(f"'{tensor}' is a node, not a tensor: cut at its result, {made}")
    names = [name for name, node in graph.producers.items() if name and node.body is graph.main]
    close = get_close_matches(tensor, names) or [name for name in names if tensor in name][:3]
    advice = f"did you mean {_quoted(close, 'or')}?" if close else "`shapeir infer` lists them all"
    raise OptionError(f"the model has no tensor '{tensor}': {advice}")


def _why_unread(graph: Graph, tensor: str, ends: Sequence[str]) -> str:
    upstream = needed_nodes(graph, (), ends)
    if any(tensor in node.reads for node in upstream):
        return f"it leads to {_quoted(ends)} only through other tensors that you cut from"
    return f"it does not lead to {_quoted(ends, 'or')}"


def _without_rank(piece: onnx.GraphProto) -> Iterator[str]:
    for value in (*piece.input, *piece.output):
        if isinstance(kind := fixed_type(value.type), TensorShape) and not kind.has_rank:
            yield text(value.name)


def _quoted(names: Iterable[str], word: str = "and") -> str:
    return listed((f"'{name}'" for name in names if name), word)
