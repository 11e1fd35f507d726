"""Finding the attention that has a causal mask, by the values of that mask."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.axes import Factor
from shapeir.analysis.masks import MASK_FILL, Mask
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.properties.experiments import Subject
from shapeir.commands.verify.properties.timelines import InputAxis, Timeline, data_axes
from shapeir.commands.verify.runtime import RunError, new_runtime
from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.graph.cutting import cut
from shapeir.inference import Use
from shapeir.inference.control import closure

_LENGTH = 12
_MOST_MASKS = 8
_FLAGS = ("is_causal", "unidirectional")

_CAUSAL_DIAGONALS = frozenset({0, 1, 2})
"""The first hidden diagonal is 1. A mask that is transposed, or off by one, was meant so too."""


def causal_queries(
    subject: Subject, masks: Sequence[Mask]
) -> Iterator[tuple[Node, list[InputAxis]]]:
    """Yield nodes that apply a causal mask, each with the inputs that its queries come from."""
    inference, axes = subject.inference, data_axes(subject, masks)
    dims = inference.axis_flow.dims
    by_dim: dict[Dim, list[InputAxis]] = {}
    for name, axis in axes:
        by_dim.setdefault(dims(name)[axis], []).append((name, axis))
    flagged = (node for node in inference.graph.operators() if any(map(node.attribute, _FLAGS)))
    appliers = {(1, 1, *dims(node.inputs[0]))[-2]: node for node in reversed([*flagged])}
    for dim, leads in by_dim.items():
        node = appliers.get(dim) or _applier(Timeline(subject, leads[0], masks), {*dict(axes)})
        if node:
            yield node, _queries(inference, node, leads) or leads


def _applier(line: Timeline, data: set[str]) -> Node | None:
    """Return the first node that applies a triangle, unless others cut it to a window."""
    inference = line.subject.inference
    readers = dict([*_squares(inference, line.dim, data).items()][:_MOST_MASKS])
    if not readers or not (trials := line.trials([_LENGTH])):
        return None
    feeds = line.feeds(trials[0], np.ones(sum(line.extent(trials[0])), np.bool_))
    piece = cut(inference.graph, (), [*readers], lambda name: inference.value(name).type)
    inputs = {value.name for value in piece.proto.graph.input}
    try:
        with new_runtime() as runtime:
            runtime.load_unchanged(piece)
            arrays = runtime.outputs({name: feeds[name] for name in inputs & feeds.keys()})
    except RunError:
        return None
    found = ((_first_hidden(arrays[name]), node) for name, node in readers.items())
    triangles = [(diagonal, node) for diagonal, node in found if diagonal is not None]
    diagonals = {diagonal for diagonal, _ in triangles}
    return triangles[0][1] if len(diagonals) == 1 and diagonals <= _CAUSAL_DIAGONALS else None


def _squares(inference: Inference, dim: Dim, data: set[str]) -> dict[str, Node]:
    """Return the tensors of queries by keys that hold no data, and an attention node of each."""
    dims = inference.axis_flow.dims

    def is_square(tensor: str) -> bool:
        return dims(tensor)[-2:] == (dim, dim)

    def has_data(tensor: str) -> bool:
        return not data.isdisjoint(inference.dependence.inputs(tensor))

    def onward(tensor: str) -> list[str]:
        outputs = (name for node in inference.graph.readers(tensor) for name in node.outputs)
        return [name for name in outputs if name and is_square(name)]

    def weighs_values(node: Node) -> bool:
        is_last = any(not is_square(name) and dim in dims(name) for name in node.outputs[:1])
        return is_last and sum(has_data(name) for name in node.inputs if name) > 1

    found: dict[str, Node] = {}
    for node in inference.graph.main.nodes:
        for name in filter(None, node.inputs):
            if name in found or not is_square(name) or has_data(name):
                continue
            later = closure([name], onward) if any(map(has_data, node.outputs[:1])) else []
            if any(weighs_values(user) for t in later for user in inference.graph.readers(t)):
                found[name] = node
    return found


def _first_hidden(mask: NDArray[Any]) -> int | None:
    """Return the diagonal from which on a mask is filled, if that is all that it hides above."""
    if mask.dtype.kind not in "biuf" or mask.shape[-1] < 3:
        return None
    square = mask.reshape(-1, *mask.shape[-2:])[0]
    if (square <= MASK_FILL).any():
        square = square <= MASK_FILL
    if len(np.unique(square)) != 2:
        return None
    hidden = square == square[0, -1]
    diagonal = int(1 - hidden[:, 0].sum() if hidden[0].all() else (~hidden[0]).sum())
    everywhere = np.ones_like(hidden)
    near = np.triu(everywhere, -1) if diagonal == 1 else everywhere  # a window may hide the rest
    return diagonal if (hidden == np.triu(everywhere, diagonal))[near].all() else None


def _queries(inference: Inference, node: Node, leads: list[InputAxis]) -> list[InputAxis]:
    """Return those inputs that a node's queries come from. An encoder's input gives only keys."""
    flow = inference.axis_flow
    dim = flow.dims(leads[0][0])[leads[0][1]]

    def back(place: tuple[str, Factor]) -> list[tuple[str, Factor]]:
        hops = (hop for hop in flow.backward(*place) if hop.use is not Use.INDEXED)
        return [(hop.tensor, hop.factor) for hop in hops if hop.factor.size == dim]

    scores = [name for name in node.inputs if name and flow.dims(name)[-2:-1] == (dim,)]
    starts = [(name, flow.whole(name, len(flow.dims(name)) - 2)) for name in scores]
    reached = {(name, factor.axis) for name, factor in closure(starts, back)}
    return [lead for lead in leads if lead in reached]
