"""Nodes that use the size of the batch and none of its data, such as the Expand of a token."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.rows.indices import counted_rows
from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.states import Dataless, Rows, State
from shapeir.dims import all_of, ge, le
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, Use, Whole


def without_rows(
    scene: Scene, node: Node, axes: AxisMap, states: Sequence[State], slot: int
) -> State:
    """Return the state of one output, where each input with data is shared or even."""
    result, term, traits = node.outputs[slot], axes.output(slot), scene.inference.traits(node)
    varying = scene.varying_axes(result)
    if Trait.RANDOM in traits:  # the rows may differ in their random numbers
        return Dataless.EVEN if varying else None
    if counted := counted_rows(scene, result):
        return counted
    if isinstance(term, Whole) or not _stays_even(scene, node, axes, states, slot):
        return Dataless.SIZED
    for axis in varying:
        links = axes.sources(slot, axis)
        sizes = [scene.dims(node.inputs[link.input])[link.axis] for link in links]
        if term[axis].label is None or any(link.use >= Use.MIXED for link in links):
            return Dataless.SIZED
        if term[axis].use is Use.REPEATED and not scene.varies(sizes[0]):  # a copy for each row
            is_whole = varying == [axis] and scene.divides(
                sizes[0] * scene.batch, scene.dims(result)[axis]
            )
            return Rows(axis, axis, has_data=False) if is_whole else Dataless.SIZED
        for link, size in zip(links, sizes):
            if not scene.varies(size) and (size != 1 or link.use is not Use.KEPT):
                return Dataless.SIZED
        if term[axis].use is not Use.KEPT and not links:
            return Dataless.SIZED
    return Dataless.EVEN if varying else None


def _stays_even(scene: Scene, node: Node, axes: AxisMap, states: Sequence[State], out: int) -> bool:
    """Return whether the node only keeps, picks from or repeats each axis that has the batch."""
    traits = scene.inference.traits(node)
    for slot, state in enumerate(states):
        term = axes.input(slot)
        if state is None or term is Whole.SIZES:
            continue
        if isinstance(term, Whole):
            if term is Whole.DATA or Trait.ELEMENTWISE not in traits:
                return False
            continue
        for axis in scene.varying_axes(node.inputs[slot]):
            links = [link for link in axes.targets(slot, axis) if link.output == out]
            if not links and not (term[axis].use is Use.INDEXED and Trait.COPIES in traits):
                return False
            size = scene.dims(node.inputs[slot])[axis]
            for link in links:
                end = link.start + scene.dims(node.outputs[out])[link.to]
                is_inside = link.step == 1 and all_of(ge(link.start, 0), le(end, size))
                is_cut = link.use is Use.SHIFTED and scene.facts.proves(is_inside)
                if link.use not in (Use.KEPT, Use.REPEATED) and not is_cut:
                    return False
    return True
