"""Finding a dynamic axis of which only a fixed first part reaches the outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from shapeir.analysis.tracing.dynamic_axes import DynamicAxes
from shapeir.analysis.tracing.suspicion import Suspicion, TensorAxis
from shapeir.dims import Dim, Symbol, bounds
from shapeir.findings import Culprit
from shapeir.graph import Node
from shapeir.graph.nodes import OUTPUT
from shapeir.inference.axes import Axis, Trait, Use, Whole
from shapeir.inference.values import Columns, Span, Value

_SUMMARY_TOKENS = 5
"""So many first positions may sum up the rest, as a class token and four registers do."""

_Reach = tuple[str, int | None]
"""A tensor that the far end of an axis affects: at the far end of one axis, or anywhere."""


class Cut(NamedTuple):
    """An output that holds nothing from position `end` on of an axis of the first input."""

    axis: int
    output: int
    end: int


def fixed_cuts(axes: DynamicAxes) -> Iterator[Suspicion]:
    """Yield, for each dynamic size whose far end is never used, the node that reads furthest."""
    cuts: dict[Node, Sequence[Cut]] = {}
    for nodes in axes.graph.by_type.values():
        traits = axes.inference.traits(nodes[0]) if nodes else Trait.NONE
        if Trait.COPIES in traits and Trait.VIEW not in traits:
            for group in axes.candidates(nodes):
                if found := [*cuts_of(axes, group[0])]:
                    cuts.update(dict.fromkeys(group, found))
    pairs = [(node, cut) for node, found in cuts.items() for cut in found if cut.end > 1]
    followed: set[TensorAxis] = set()
    judged: set[Dim] = set()
    for node, cut in sorted(pairs, key=lambda pair: -pair[1].end):
        place, size = (node.inputs[0], cut.axis), axes.dims(node.inputs[0])[cut.axis]
        if place in followed or size in judged:
            continue
        followed.add(place)
        path = axes.path(place)
        if not axes.is_input(path[0][0]):
            continue
        judged.add(size)
        if _is_used(axes, path[0], cuts) or not (examples := axes.examples(size, cut.end)):
            continue
        yield Suspicion(
            "size",
            node,
            f"{node.op_type} reads nothing past the first {cut.end} positions of axis {cut.axis} "
            f"({size}), and no other node keeps the rest. If {cut.end} was the example's length, "
            f"the model is right at {examples[0]} and wrong at {examples[1]}",
            "count from the end or take the length from the input's shape when exporting, "
            "and script a loop over the axis",
            path,
            culprits=_limit(axes, node),
        )


def _limit(axes: DynamicAxes, node: Node) -> list[Culprit]:
    """Return what says where a cut ends: the `ends` of a Slice, or else indices or sizes."""
    slot = 2 if node.op_type == "Slice" else 1
    if any(node.inputs[slot : slot + 1]):
        return axes.blame(node, slot)
    return [Culprit(node.key, "ends" if node.op_type == "Slice" else "split")]


def cuts_of(axes: DynamicAxes, node: Node) -> Iterator[Cut]:
    """Yield the dynamic axes of a node's first input of which it reads a fixed first part."""
    dims = axes.dims(node.inputs[0])
    growing = [axis for axis, size in enumerate(dims) if axes.grows(size)]
    stays = all(dims[axis] in axes.dims(name) for axis in growing for name in node.outputs)
    if stays and len({dims[axis] for axis in growing}) == len(growing):
        return  # which spares the map
    found = axes.inference.axes(node)
    if not found or isinstance(term := found.input(0), Whole):
        return
    for axis in growing:
        links = found.targets(0, axis)
        if term[axis].use is Use.INDEXED and not links:
            span = _indices(axes, node, term[axis])
            counts_from_front = span and span.attained and bounds(span.low)[0] >= 0
            if span and counts_from_front and (last := axes.ceiling(span.high)) < inf:
                yield Cut(axis, 0, int(last) + 1)
        for link in links:
            if link.use is Use.SHIFTED and isinstance(link.step, int):
                count = axes.dims(node.outputs[link.output])[link.to]
                ends = (link.start, link.start + link.step * (count - 1))
                if (last := max(map(axes.ceiling, ends))) < inf:
                    yield Cut(axis, link.output, int(last) + 1)


def _indices(axes: DynamicAxes, node: Node, axis: Axis) -> Span | None:
    """Return the bounds of the positions that a node picks on an axis."""
    if axis.by is None or axis.by >= len(node.inputs):
        return None
    value = axes.inference.value(node.inputs[axis.by])
    depth = 1 if axis.column is None else value.shape[-1]
    if depth == 1:
        return value.span
    if axis.column is not None and isinstance(value.contents, Columns):
        return value.contents.spans[axis.column]
    if value.elements and isinstance(depth, int):
        return Value(value.type, value.elements[axis.column :: depth]).span
    return None


def _is_used(axes: DynamicAxes, start: TensorAxis, cuts: Mapping[Node, Sequence[Cut]]) -> bool:
    """Return whether the far end of an axis can reach an output, other than through a cut."""
    control = axes.inference.control
    seen: set[_Reach] = {start}
    pending: list[_Reach] = [start]
    while pending:
        tensor, axis = pending.pop()
        reached: list[_Reach] = [
            (transfer.target, None if axis is None else transfer.axis_in_target(axis))
            for transfer in control.out_of(tensor)
        ]
        for node, slot in control.direct_uses(tensor):
            own = cuts.get(node, ()) if slot == 0 else ()
            closed = {node.outputs[cut.output] for cut in own if _stops(axes, cut, tensor, axis)}
            passed = [reach for reach in _reached(axes, node, slot, axis) if reach[0] not in closed]
            if node.op_type == OUTPUT or (passed and _shifts_each_trip(axes, node, slot, axis)):
                return True
            reached += passed
        for reach in reached:
            if reach[0] and reach not in seen:
                seen.add(reach)
                pending.append(reach)
    return False


def _shifts_each_trip(axes: DynamicAxes, node: Node, slot: int, axis: int | None) -> bool:
    """Return whether a node moves positions in a loop, which may bring any of them to the front."""
    inference = axes.inference
    in_loop = any(inference.control.of(owner).carried for owner in node.owners)
    found = inference.axes(node) if in_loop and Trait.COPIES in inference.traits(node) else None
    if not found or axis is None:
        return False
    return all(link.use is not Use.KEPT for link in found.targets(slot, axis))


def _stops(axes: DynamicAxes, cut: Cut, tensor: str, axis: int | None) -> bool:
    """Return whether a cut drops the far end of an axis.

    After attention, every position has seen the far end. A cut then counts only if it reads more
    than summary tokens, from an axis that has just the input's positions.
    """
    if axis is not None:
        return axis == cut.axis
    return cut.end > _SUMMARY_TOKENS and isinstance(axes.dims(tensor)[cut.axis], Symbol)


def _reached(axes: DynamicAxes, node: Node, slot: int, axis: int | None) -> Sequence[_Reach]:
    anywhere = [(name, None) for name in node.outputs]
    found = axes.inference.axes(node)
    if found and found.input(slot) is Whole.SHAPE:
        return []
    if found is None or axis is None:
        return anywhere
    links = found.targets(slot, axis)
    if not links and slot == 0 and Trait.VIEW in axes.inference.traits(node):
        return axes.across_view((node.inputs[0], axis), node.outputs[0]) or anywhere
    ordered = [link for link in links if axes.keeps_order(node, link)]
    if any(bounds(link.step)[0] < 0 and axes.grows(link.start) for link in ordered):
        return anywhere  # reversed, so the far end comes first
    kept = [(node.outputs[link.output], link.to) for link in ordered]
    return [*kept, *(reach for reach in anywhere if reach[0] not in dict(kept))]
