"""The usual cases, which make up most of a model. `NodeRows` gives the same, but takes longer."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.states import Dataless, Obstacle, Rows, State
from shapeir.graph import Node
from shapeir.inference import Trait


def usual_state(context: RowContext, node: Node, states: Sequence[State]) -> State:
    """Return the state of a node's one output, or None if that takes a closer look."""
    inference, first, result = context.inference, states[0], node.outputs[0]
    if inference.value(result).elements is not None:  # arithmetic on sizes
        read = {states[slot] for slot in inference.data_slots(node)}
        return Dataless.FROM_SIZE if read <= {None, Dataless.FROM_SIZE} else None
    lead = next(filter(None, states))
    if isinstance(lead, Rows) and not (lead.is_cut or lead.counts_rows):
        if inference.definitions.only_broadcasts(node):
            return _broadcast(context, node, states, lead)
        if Trait.VIEW not in inference.traits(node):
            return _moved(context, node, states, lead)
    if isinstance(first, Rows | Obstacle) and Trait.VIEW in inference.traits(node):
        if isinstance(first, Obstacle):
            return first
        found = context.regrouped(node.inputs[0], first, result)
        return found if isinstance(found, Rows) else None
    return None


def _broadcast(context: RowContext, node: Node, states: Sequence[State], rows: Rows) -> State:
    """Return the one state of all inputs with rows, if the others are broadcast along the batch."""
    result = context.dims(node.outputs[0])
    back = rows.axis - len(result)
    if back >= 0:
        return None
    for name, state in zip(node.inputs, states):
        dims = context.dims(name)
        if state is not None:
            fits = state == rows and len(dims) == len(result) and dims[back] == result[back]
        else:
            fits = len(dims) < -back or dims[back] == 1
        if not fits:
            return None
    return rows if context.varying_axes(node.outputs[0]) == [rows.axis] else None


def _moved(context: RowContext, node: Node, states: Sequence[State], rows: Rows) -> State:
    """Return where the rows go, if they meet only themselves, or nothing at all."""
    axes, lead = context.flow.axes(node), states.index(rows)
    aligned = axes and axes.lined_up(lead, rows.factor.axes)
    if not aligned or not (end := aligned.outputs.get(0)):
        return None
    size = context.dims(node.inputs[lead])[rows.axis]
    for slot, state in enumerate(states):
        held = aligned.inputs.get(slot, ())
        if state is None:
            fits = held == ()
        else:
            fits = state == rows and held == (rows.axis,)
            fits = fits and context.dims(node.inputs[slot])[rows.axis] == size
        if not fits:
            return None
    result = node.outputs[0]
    is_kept = context.dims(result)[end[0]] == size and context.varying_axes(result) == [*end]
    return (rows if end[0] == rows.axis else rows.at(end[0])) if is_kept else None
