"""The reference for a model that was cut out of it."""

from __future__ import annotations

from shapeir.analysis.shapes import Inference
from shapeir.files import ModelFile
from shapeir.graph.cutting import cut


def same_piece(inference: Inference, other: Inference) -> ModelFile | None:
    """Return `other` between the ends of a model, if some of those are inner tensors of it."""
    graph, outputs = other.graph, inference.graph.main.outputs
    tensors = {name for name, node in graph.producers.items() if node.body is graph.main}
    made = {name for name in tensors if graph.producers[name].is_operator}
    inputs = [name for name in inference.declared if name in made]
    ends = {*graph.main.outputs, *other.declared}
    if not tensors >= {*outputs} or (not inputs and {*outputs} <= ends):
        return None
    # An output that shares only its name with an inner tensor is matched by position.
    is_renamed = len(outputs) == len(graph.main.outputs) and not inputs
    if is_renamed and not {*outputs} & {*graph.main.outputs} and _share_no_more(inference, made):
        return None
    return cut(graph, inputs, outputs, other.final_type)


def _share_no_more(inference: Inference, made: set[str]) -> bool:
    """Return whether a model has inner tensors, and none of them is among `made`."""
    graph = inference.graph
    inner = {name for node in graph.main.nodes for name in node.outputs} - {"", *graph.main.outputs}
    return bool(inner) and inner.isdisjoint(made)
