"""Inlining the functions that have a size in them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from onnx import inliner

from shapeir.graph import Graph, Node
from shapeir.graph.loading import build


def inline_functions(graph: Graph, calls: Iterable[Node]) -> None:
    """Replace every call of some functions by its nodes, so that each can have its own sizes."""
    functions = sorted({(call.proto.domain, call.op_type) for call in calls})
    model = inliner.inline_selected_functions(graph.file.proto, functions)
    graph.file = replace(graph.file, proto=model, is_copy=True)
    build(graph.file, graph)
