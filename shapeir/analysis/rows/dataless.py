"""Nodes that use the size of the batch and none of its data, such as the Expand of a token."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.indices import counted_rows
from shapeir.analysis.rows.states import Dataless, State
from shapeir.dims import all_of, ge, le
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, Use, Whole


def without_rows(
    context: RowContext, node: Node, axes: AxisMap, states: Sequence[State], slot: int
) -> State:
    """Return the state of one output, where each input with data is shared or uniform."""
    result, term, traits = node.outputs[slot], axes.output(slot), context.inference.traits(node)
    varying = context.varying_axes(result)
    if Trait.RANDOM in traits:  # the rows may differ in their random numbers
        return Dataless.UNIFORM if varying else None
    if counted := counted_rows(context, result):
        return counted
    if isinstance(term, Whole) or not _stays_uniform(context, node, axes, states, slot):
        return Dataless.FROM_SIZE
    for axis in varying:
        links = axes.sources(slot, axis)
        sizes = [context.dims(node.inputs[link.input])[link.axis] for link in links]
        if term[axis].label is None or any(link.use >= Use.MIXED for link in links):
            return Dataless.FROM_SIZE
        if term[axis].use is Use.REPEATED and not context.varies(sizes[0]):  # a copy for each row
            is_whole = varying == [axis] and context.flow.divides(
                sizes[0] * context.batch, context.dims(result)[axis]
            )
            return context.rows_on(axis, has_data=False) if is_whole else Dataless.FROM_SIZE
        for link, size in zip(links, sizes):
            if not context.varies(size) and (size != 1 or link.use is not Use.KEPT):
                is_cut = term[axis].use is Use.SHIFTED
                if is_cut and is_table_of_positions(context, node.inputs[link.input], link.axis):
                    return Dataless.BY_POSITION
                return Dataless.FROM_SIZE
        if term[axis].use is not Use.KEPT and not links:
            return Dataless.FROM_SIZE
    return Dataless.UNIFORM if varying else None


def dataless_view(context: RowContext, node: Node, axes: AxisMap, state: Dataless | None) -> State:
    """Return the state of a view of a tensor that is shared or uniform."""
    source, result = node.inputs[0], node.outputs[0]
    if state is None:
        return Dataless.FROM_SIZE if context.varying_axes(result) else None
    varying = context.varying_axes(source)
    kept = [link.to for axis in varying for link in axes.targets(0, axis)]
    if len(kept) == len(varying) and sorted(kept) == context.varying_axes(result):
        return Dataless.UNIFORM
    if len(varying) == 1 and context.flow.divides(context.batch, context.dims(source)[varying[0]]):
        return context.regrouped(source, context.rows_on(varying[0], has_data=False), result)
    return Dataless.FROM_SIZE


def is_table_of_positions(context: RowContext, tensor: str, axis: int) -> bool:
    """Return whether a tensor is a copy of stored floats, whose first slice never comes again.

    A buffer of zeros for the largest batch is no such table, and neither is a repeated one.
    """
    inference = context.inference
    if not (
        inference.value(tensor).shape.dtype.is_float and inference.dependence.is_from_sizes(tensor)
    ):
        return False
    factor = context.flow.whole(tensor, axis)
    while (table := inference.graph.constant(tensor)) is None:
        hops = [*context.flow.backward(tensor, factor)]
        if len(hops) != 1 or hops[0].use is not Use.KEPT:
            return False
        if Trait.COPIES not in inference.traits(hops[0].node):
            return False
        tensor, factor = hops[0].tensor, hops[0].factor
    slices = table.swapaxes(0, factor.axis)
    return len(slices) > 1 and all((other != slices[0]).any() for other in slices[1:])


def _stays_uniform(
    context: RowContext, node: Node, axes: AxisMap, states: Sequence[State], out: int
) -> bool:
    """Return whether the node only keeps, picks from or repeats each axis that has the batch."""
    traits = context.inference.traits(node)
    for slot, state in enumerate(states):
        term = axes.input(slot)
        if state is None or term is Whole.SIZES:
            continue
        if isinstance(term, Whole):
            if term is Whole.DATA or Trait.ELEMENTWISE not in traits:
                return False
            continue
        for axis in context.varying_axes(node.inputs[slot]):
            links = [link for link in axes.targets(slot, axis) if link.output == out]
            if not links and not (term[axis].use is Use.INDEXED and Trait.COPIES in traits):
                return False
            size = context.dims(node.inputs[slot])[axis]
            for link in links:
                end = link.start + context.dims(node.outputs[out])[link.to]
                is_inside = link.step == 1 and all_of(ge(link.start, 0), le(end, size))
                is_cut = link.use is Use.SHIFTED and context.facts.proves(is_inside)
                if link.use not in (Use.KEPT, Use.REPEATED) and not is_cut:
                    return False
    return True
