"""The ways in which one node can keep the rows of a batch apart."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import product as product_of
from typing import NamedTuple

from shapeir.analysis.axes import Factor, quotient
from shapeir.commands.fix.dynamic.batch import dropped
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.graph import Node
from shapeir.inference import AxisMap, Use, Whole

Candidates = Mapping[str, Collection[Factor]]
"""The places that the batch may have in each tensor that holds rows."""


class Assignment(NamedTuple):
    """A place for each input and output. An input with no rows has one where it meets them."""

    inputs: tuple[Factor | None, ...]
    outputs: tuple[Factor | None, ...]
    indexed: int | None = None  # the input whose batch axis is picked from by indices
    is_along: bool = False  # whether it joins, cuts or repeats the axis of the batch
    is_gather_by_row: bool = False  # whether both inputs are first brought to one row after another
    restored: frozenset[int] = frozenset()  # the inputs that first get back their dropped axis

    @property
    def given(self) -> tuple[Factor | None, ...]:
        """The places in the inputs as they arrive."""
        places = enumerate(self.inputs)
        return tuple(DROPPED if slot in self.restored else place for slot, place in places)


def assignments(
    frozen: FrozenBatch, node: Node, known: Candidates, moves: bool
) -> list[Assignment]:
    """Return the assignments that fit the inputs. With `moves`, a view may move a batch of 1."""
    slots = [slot for slot in frozen.data_slots(node) if node.inputs[slot] in known]
    if frozen.is_view(node):
        if slots != [0] or not frozen.value(node.outputs[0]).shape.has_rank:
            return []
        source, rest = node.inputs[0], [None] * (len(node.inputs) - 1)
        return [
            Assignment((place, *rest), (end,))
            for place in known[source]
            for end in view_places(frozen, node, source, place, node.outputs[0], moves)
        ]
    if (axes := frozen.axes(node)) is None:
        return []
    found = _of_operator(frozen, node, axes, slots, known)
    lost = [slot for slot in slots if DROPPED in known[node.inputs[slot]]]
    if moves and lost:
        found += _with_axis_restored(frozen, node, axes, slots, lost, known)
    if moves and (spread := _spread(frozen, node, slots, known, moves)):
        found.append(spread)
    return [*dict.fromkeys((*found, *_gathers_by_row(frozen, node, axes, slots, known)))]


def _of_operator(
    frozen: FrozenBatch, node: Node, axes: AxisMap, slots: Sequence[int], known: Candidates
) -> list[Assignment]:
    found: list[Assignment | None] = []
    tried: set[Hashable] = set()  # inputs that line up lead to the same assignments
    for slot in slots:
        term, name = axes.input(slot), node.inputs[slot]
        for place in known[name]:
            if place == DROPPED or isinstance(term, Whole):
                continue
            axis = term[place.axis]
            size = frozen.dims(name)[place.axis]
            part = quotient(size, place.outer) if axis.use is Use.SHIFTED else (size, place.outer)
            if (key := (axis.label, axis.use, part)) not in tried:
                tried.add(key)
                found += _from_input(frozen, node, axes, slot, place, known)
    found += _without_axis(frozen, node, slots)
    found.append(_spread(frozen, node, slots, known))
    return [
        assignment
        for assignment in dict.fromkeys(found)
        if assignment and all(assignment.inputs[slot] in known[node.inputs[slot]] for slot in slots)
    ]


def _with_axis_restored(
    frozen: FrozenBatch,
    node: Node,
    axes: AxisMap,
    slots: Sequence[int],
    lost: Sequence[int],
    known: Candidates,
) -> Iterator[Assignment]:
    """Yield the assignments in which the `lost` inputs first get the batch on one of their axes."""
    wider = {node.inputs[slot]: known[node.inputs[slot]] for slot in slots}
    for name in (node.inputs[slot] for slot in lost):
        wider[name] = [*dict.fromkeys((*known[name], *_plain_places(frozen, name)))]
    for assignment in _of_operator(frozen, node, axes, slots, wider):
        able = [slot for slot in lost if assignment.inputs[slot] != DROPPED]
        needed = [slot for slot in able if assignment.inputs[slot] not in known[node.inputs[slot]]]
        yield from (assignment._replace(restored=frozenset(some)) for some in (needed, able))


def _plain_places(frozen: FrozenBatch, tensor: str) -> list[Factor]:
    """Return the axes of size 1, and then the first axis."""
    dims = frozen.dims(tensor)
    ones = [frozen.factor(axis) for axis, dim in enumerate(dims) if dim == 1]
    return [*ones, frozen.factor(0)] if dims and dims[0] != 1 else ones


def _gathers_by_row(
    frozen: FrozenBatch, node: Node, axes: AxisMap, slots: Sequence[int], known: Candidates
) -> Iterator[Assignment]:
    """Yield the assignments in which each row has its own indices into any axis of its own data."""
    if frozen.step != 1 or operator_of(node) != "Gather" or len(slots) < 2 or not _has_range(node):
        return
    for data, indices in product_of(*(known[name] for name in node.inputs)):
        kept = [frozen.factor(link.to, data.outer) for link in axes.targets(0, data.axis)]
        for end in (*kept, *_plain_places(frozen, node.outputs[0]), DROPPED):
            yield Assignment((data, indices), (end,), is_gather_by_row=True)


def _has_range(node: Node) -> bool:
    """Return whether the opset has Range and GatherElements."""
    return (node.opset or 0) >= 11


def view_places(
    frozen: FrozenBatch, node: Node, source: str, place: Factor, result: str, moves: bool = False
) -> list[Factor]:
    """Return the places on the other side of a view, in either direction, the likeliest first."""
    old, new = frozen.dims(source), frozen.dims(result)
    before = frozen.before(source, place)
    linked = []
    if operator_of(node) in ("Squeeze", "Unsqueeze") and (axes := frozen.axes(node)):
        is_forward = source == node.inputs[0]
        ends = ((link.axis, link.to) if is_forward else (link.to, link.axis) for link in axes.links)
        linked = [end for start, end in ends if start == place.axis]

    def rank(end: Factor) -> tuple[bool, ...]:
        is_in_place = len(old) == len(new) and end.axis == place.axis
        return end.axis not in linked, new[end.axis] != frozen.step, end.outer != 1, not is_in_place

    places = sorted(frozen.places_after(before, result), key=rank)
    if frozen.step == 1 and before == 1:
        places.append(DROPPED)
    if frozen.step == 1 and moves:
        places += [*sorted(map(frozen.factor, range(len(new))), key=rank), DROPPED]
    return [*dict.fromkeys(places)]


def _from_input(
    frozen: FrozenBatch, node: Node, axes: AxisMap, slot: int, place: Factor, known: Candidates
) -> Iterator[Assignment | None]:
    term = axes.input(slot)
    if isinstance(term, Whole):
        return
    axis = term[place.axis]
    if axis.use is Use.INDEXED:
        if place.outer == 1:
            yield from _indexed(frozen, node, axes, slot, place.axis, known)
    elif _changes_length(frozen, node, axes, slot, place.axis):
        yield _along(frozen, node, axes, slot, place)
    else:
        assignment = _row_by_row(frozen, node, axes, slot, place)
        if assignment and _is_complete(frozen, node, assignment, known):
            yield assignment
        elif operator_of(node).startswith("Scatter") and node.inputs[0] not in known:
            yield from _indexed(frozen, node, axes, 0, 0, known)  # rows are written into a constant


def _changes_length(frozen: FrozenBatch, node: Node, axes: AxisMap, slot: int, axis: int) -> bool:
    """Return whether a node joins, cuts or repeats an axis."""
    if operator_of(node) == "Tile":  # its map calls that a broadcast if the size is 1
        return frozen.dims(node.inputs[slot])[axis] != frozen.dims(node.outputs[0])[axis]
    return any(link.use in (Use.SHIFTED, Use.REPEATED) for link in axes.targets(slot, axis))


def _is_complete(
    frozen: FrozenBatch, node: Node, assignment: Assignment, known: Candidates
) -> bool:
    """Return whether all outputs have the batch, and no rows are broadcast against others."""
    if any(name and not place for name, place in zip(node.outputs, assignment.outputs)):
        return False
    pairs = zip((*node.inputs, *node.outputs), (*assignment.inputs, *assignment.outputs))
    held = (pair for pair in pairs if pair[0] in known or pair[0] in node.outputs)
    return len({frozen.dims(name)[place.axis] for name, place in held if place}) == 1


def _row_by_row(
    frozen: FrozenBatch, node: Node, axes: AxisMap, slot: int, place: Factor
) -> Assignment | None:
    """Return the assignment in which the batch is on all axes that line up with one of them."""
    if (aligned := axes.lined_up(slot, place.axes)) is None:
        return None
    size = frozen.dims(node.inputs[slot])[place.axis]
    sides: list[list[Factor | None]] = [[], []]
    for side, names, axes_of in zip(sides, (node.inputs, node.outputs), aligned):
        for index, name in enumerate(names):
            held = axes_of.get(index, ())
            if held is None or (held and frozen.dims(name)[held[0]] not in (1, size)):
                return None
            side.append(place._replace(axis=held[0]) if held else None)
    return Assignment(tuple(sides[0]), tuple(sides[1]))


def _indexed(
    frozen: FrozenBatch, node: Node, axes: AxisMap, slot: int, axis: int, known: Candidates
) -> Iterator[Assignment]:
    """Yield the assignments in which each row has its own indices into its own part of an input."""
    term = axes.input(slot)
    by = None if isinstance(term, Whole) else term[axis].by
    if by is None or isinstance(axes.input(by), Whole):
        return
    is_gather_or_scatter = operator_of(node).startswith(("Gather", "Scatter"))
    if not is_gather_or_scatter or frozen.inner(node.inputs[slot], frozen.factor(axis)) is None:
        return
    dims = frozen.dims(node.inputs[by])
    places = [frozen.factor(at) for at, size in enumerate(dims) if size == frozen.step]
    if _has_range(node):  # the indices of one row may then be a part of an axis
        inside = (
            frozen.factor(at, quotient(size, frozen.step) or 1) for at, size in enumerate(dims)
        )
        places += known.get(node.inputs[by]) or (*map(frozen.factor, range(len(dims))), *inside)
    for place in dict.fromkeys(places):
        if place == DROPPED or frozen.inner(node.inputs[by], place) is None:
            continue
        assignment = _row_by_row(frozen, node, axes, by, place)
        if assignment is None or assignment.inputs[slot]:
            continue
        inputs, outputs = [*assignment.inputs], [*assignment.outputs]
        inputs[slot] = frozen.factor(axis)
        for link in axes.targets(slot, axis):
            outputs[link.output] = frozen.factor(link.to)
        if all(outputs):
            yield Assignment(tuple(inputs), tuple(outputs), indexed=slot)


def _along(
    frozen: FrozenBatch, node: Node, axes: AxisMap, slot: int, place: Factor
) -> Assignment | None:
    """Join, cut or repeat the axis of the batch. That is harmless in whole copies of it."""
    links = axes.targets(slot, place.axis)
    if len(links) != len(node.outputs) or not all(node.outputs):
        return None
    found = [frozen.flow.in_copies(node, link, place) for link in links]
    copies = [part for part in found if part and part.output.outer != 0]
    if len(copies) < len(links) or any(part.outer == 0 for part in copies[0].inputs.values()):
        return None
    inputs = map(copies[0].inputs.get, range(len(node.inputs)))
    return Assignment(tuple(inputs), tuple(part.output for part in copies), is_along=True)


def _spread(
    frozen: FrozenBatch, node: Node, slots: Sequence[int], known: Candidates, moves: bool = False
) -> Assignment | None:
    """Return the assignment in which the axis of a batch of 1 is broadcast to something else.

    With `moves`, an input may have elements before the batch, and is then transposed.
    """
    broadcasts = frozen.is_elementwise(node) or operator_of(node) in ("Expand", "Tile")
    if frozen.step != 1 or not broadcasts or len(node.outputs) != 1:
        return None
    result, is_spread = frozen.dims(node.outputs[0]), False
    inputs: list[Factor | None] = [None] * len(node.inputs)
    for slot in slots:
        name, dims = node.inputs[slot], frozen.dims(node.inputs[slot])
        leading = [place for place in known[name] if frozen.before(name, place) == 1]
        if not (leading or (moves and known[name])):
            return None
        inputs[slot] = place = next(iter(leading or known[name]))
        if place == DROPPED:
            is_spread |= moves
        elif len(dims) <= len(result):
            is_spread |= dims[place.axis] != result[place.axis - len(dims)]
    return Assignment(tuple(inputs), (DROPPED,)) if is_spread else None


def _without_axis(frozen: FrozenBatch, node: Node, slots: Sequence[int]) -> Iterator[Assignment]:
    """Yield the assignments in which inputs have lost the axis of a batch of 1."""
    if frozen.step != 1:
        return
    if dropped.can_take_new_axis(frozen, node, slots):
        is_join = operator_of(node) == "Concat"
        inputs = (DROPPED if is_join or at in slots else None for at in range(len(node.inputs)))
        yield Assignment(tuple(inputs), tuple(DROPPED if name else None for name in node.outputs))
    if frozen.is_elementwise(node) and len(node.outputs) == 1:
        # Broadcasting brings the axis back, where another operand has more axes.
        result = frozen.dims(node.outputs[0])
        for axis in (axis for axis, size in enumerate(result) if size == 1):
            own = [axis - len(result) + len(frozen.dims(name)) for name in node.inputs]
            if any(own[slot] < 0 for slot in slots):
                places = (
                    frozen.factor(at) if at >= 0 else DROPPED if slot in slots else None
                    for slot, at in enumerate(own)
                )
                yield Assignment(tuple(places), (frozen.factor(axis),))
