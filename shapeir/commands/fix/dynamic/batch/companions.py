"""Finding the further inputs that have the batch, by going back from where they meet it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from shapeir.analysis.axes import Factor
from shapeir.commands.fix.dynamic.batch.assignments import view_places
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch
from shapeir.graph import Node
from shapeir.inference import Use, Whole


def inputs_in_line(frozen: FrozenBatch, meetings: Sequence[tuple[str, Factor]]) -> dict[str, int]:
    """Return an axis of each input that has the baked size and leads to one of the `meetings`."""
    pending, seen = [*reversed(meetings)], set()
    found: dict[str, int] = {}
    while pending:
        name, place = pair = pending.pop()
        if pair in seen or not frozen.dependence.is_from_data(name) or place == DROPPED:
            continue
        seen.add(pair)
        node = frozen.graph.producers[name]
        if node.is_operator:
            pending += reversed([*_sources(frozen, node, name, place)])
        elif not node.owner and place.outer == 1 and frozen.dims(name)[place.axis] == frozen.step:
            found.setdefault(name, place.axis)
    return found


def inputs_with_room(frozen: FrozenBatch, batched: Mapping[str, int]) -> dict[str, int]:
    """Return the other inputs that have the baked size on axis 0, or where `batched` ones have it.

    Such an input may have a value for each row though it lines up with nothing, as in `lengths[0]`.
    A batch of 1 can be taken away from any axis, as in `state[:, 0]`, so then each axis will do.
    """
    axes, found = sorted({0, *batched.values()}), dict[str, int]()
    for name in (node.outputs[0] for node in frozen.graph.inputs):
        dims = frozen.dims(name)
        tried = [*axes, *range(len(dims))] if frozen.step == 1 else axes
        fitting = [axis for axis in tried if dims[axis : axis + 1] == (frozen.step,)]
        if fitting and name not in batched:
            found[name] = fitting[0]
    return found


def _sources(
    frozen: FrozenBatch, node: Node, tensor: str, place: Factor
) -> Iterator[tuple[str, Factor]]:
    """Yield the places in the inputs of a node from which a place in its output may come."""
    slot = node.outputs.index(tensor)
    if place.axis >= len(frozen.dims(tensor)) or frozen.inner(tensor, place) is None:
        return
    if node.is_function_call:
        yield from ((way.source, place) for way in frozen.inference.control.into(tensor))
    elif frozen.is_view(node):
        source = node.inputs[0]
        yield from ((source, end) for end in view_places(frozen, node, tensor, place, source))
    elif axes := frozen.axes(node):
        data = axes.input(0)
        for link in axes.sources(slot, place.axis):
            if link.use is Use.KEPT:
                yield node.inputs[link.input], frozen.factor(link.axis, place.outer)
            elif link.use is not Use.MIXED:  # as when a state is joined to a copy of itself
                yield node.inputs[link.input], frozen.factor(link.axis)
            # Constant indices may count the rows, as in `mask[arange(batch), positions]`.
            is_fed = frozen.dependence.is_from_data(node.inputs[link.input])
            if not is_fed and not isinstance(data, Whole):
                indexed = (index for index, axis in enumerate(data) if axis.by == link.input)
                yield from ((node.inputs[0], frozen.factor(index)) for index in indexed)
