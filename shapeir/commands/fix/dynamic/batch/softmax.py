"""The maximum of a whole batch that is subtracted before a softmax, where it cancels."""

from __future__ import annotations

import numpy as np

from shapeir.commands.fix.dynamic.batch.frozen import FrozenBatch
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor
from shapeir.inference import Use


def take_maxima_by_row(frozen: FrozenBatch) -> list[str]:
    """Make each such maximum leave out axis 0, and return the keys of the nodes."""
    editor, keys = Editor(frozen.graph), []
    for node in frozen.graph.operators("ReduceMax"):
        if not (editor.allows(node) and _cancels(frozen, node)):
            continue
        source, axes = node.inputs[0], [*range(1, len(frozen.dims(node.inputs[0])))]
        if (node.opset or 0) >= 18:
            editor.replace(node, "ReduceMax", [source, np.array(axes, np.int64)])
        else:
            editor.replace(node, "ReduceMax", [source], axes=axes)
        editor.drop_annotations(node.outputs)
        keys.append(node.key)
    if keys:
        editor.apply()
    return keys


def _cancels(frozen: FrozenBatch, maximum: Node) -> bool:
    source, result = maximum.inputs[0], maximum.outputs[0]
    dims = frozen.dims(source)
    if not frozen.dependence.is_from_data(source) or len(dims) < 2 or dims[0] != frozen.step:
        return False
    if any(dim != 1 for dim in frozen.dims(result)) or _keeps_first_axis(frozen, maximum):
        return False
    return all(
        _is(reader, "Sub", source, result) and _only_feeds_softmax(frozen, reader.outputs[0])
        for reader in frozen.graph.readers(result)
    )


def _only_feeds_softmax(frozen: FrozenBatch, tensor: str) -> bool:
    return all(
        _is_normalised(frozen, reader.outputs[0])
        if operator_of(reader) == "Exp"
        else operator_of(reader) in ("Softmax", "LogSoftmax") and _keeps_first_axis(frozen, reader)
        for reader in frozen.graph.readers(tensor)
    )


def _is_normalised(frozen: FrozenBatch, powers: str) -> bool:
    """Return whether a tensor is only divided by its own sums, which stay within a row."""
    graph, used = frozen.graph, set[Node]()
    for total in graph.readers(powers):
        if operator_of(total) == "ReduceSum" and total.attribute("keepdims", 1):
            quotients = graph.readers(total.outputs[0])
            is_divisor = all(_is(node, "Div", powers, total.outputs[0]) for node in quotients)
            if is_divisor and _keeps_first_axis(frozen, total):
                used.update((total, *quotients))
    return used.issuperset(graph.readers(powers))


def _keeps_first_axis(frozen: FrozenBatch, node: Node) -> bool:
    axes = frozen.axes(node)
    return any(link.use is Use.KEPT for link in axes.targets(0, 0)) if axes else False


def _is(node: Node, operator: str, *inputs: str) -> bool:
    return operator_of(node) == operator and (*node.inputs,) == inputs
