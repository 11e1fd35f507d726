"""Following the batch through sequences and maps. A sequence has the state of all its elements."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.states import Obstacle, Rows, State, worst
from shapeir.graph import Node
from shapeir.tensor import SequenceType


def without_axes(context: RowContext, node: Node, states: Sequence[State]) -> State:
    """Return the state of the outputs of a node that has no map of its axes."""
    if obstacle := worst(*states):
        return obstacle
    found = _of_container(context, node, states) if node.domain in ("", "ai.onnx.ml") else None
    if isinstance(found, Rows) and not found.counts_rows:
        return found
    tensor = next(name for name, state in zip(node.inputs, states) if state)
    return Obstacle("does not say what it does with the axes of these inputs", tensor=tensor)


def is_empty_sequence(context: RowContext, tensor: str) -> bool:
    kind = context.inference.value(tensor).type
    return isinstance(kind, SequenceType) and kind.length == 0


def _of_container(context: RowContext, node: Node, states: Sequence[State]) -> State:
    first, *others = states
    match node.op_type:
        case "Identity" | "SequenceAt" | "SequenceErase" if not any(others):
            return first
        case "ZipMap" if first == context.rows_on(0) and len(context.dims(node.inputs[0])) == 2:
            return first
        case "ArrayFeatureExtractor" if first is None and isinstance(others[0], Rows):
            is_lookup = (
                len(context.dims(node.inputs[0])) == 1
            )  # one element for each index, in order
            if is_lookup:
                return context.regrouped(node.inputs[1], others[0], node.outputs[0])
        case "SequenceConstruct":
            return context.one_of(node.inputs, states)
        case "SequenceInsert" if not any(others[1:]):
            if first is None and _is_unfilled(context, node):
                return others[0]
            return context.one_of(node.inputs[:2], states[:2])
        case "SplitToSequence" if isinstance(first, Rows) and not any(others):
            keeps = any(node.inputs[1:]) or node.attribute("keepdims", 1)
            return _moved(first, node, len(context.dims(node.inputs[0])), 0 if keeps else -1)
        case "ConcatFromSequence" if isinstance(first, Rows):
            rank = len(context.dims(node.outputs[0]))
            return _moved(first, node, rank, 1 if node.attribute("new_axis") else 0)
    return None


def _is_unfilled(context: RowContext, node: Node) -> bool:
    """Return whether a sequence has nothing in it yet, at least in the first run of a loop body."""
    source = context.inference.graph.producers.get(node.inputs[0])
    if source and source.owner and not source.is_operator:
        # Later runs must get what this node inserts, or they could hold shared elements unseen.
        return any(
            _goes_into(context, node, state.result) and is_empty_sequence(context, state.initial)
            for state in context.inference.control.of(source.owner).carried
            if state.argument == node.inputs[0]
        )
    return is_empty_sequence(context, node.inputs[0])


def _goes_into(context: RowContext, node: Node, sequence: str) -> bool:
    """Return whether a sequence is the output of a node, perhaps with more elements."""
    producers = context.inference.graph.producers
    source = producers.get(sequence)
    while source and source is not node and source.op_type in ("Identity", "SequenceInsert"):
        source = producers.get(source.inputs[0])
    return source is node


def _moved(rows: Rows, node: Node, rank: int, added: int) -> Rows | None:
    """Return where the batch is once the node's axis is added, kept or dropped."""
    if not rank or rows.is_cut:
        return None
    axis = node.attribute("axis", 0) % rank
    if axis == rows.axis and added != 1:
        return None
    return rows.at(rows.axis + added) if axis <= rows.axis else rows
