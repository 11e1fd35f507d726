"""Choosing one place for the batch in each tensor, so that all nodes agree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from shapeir.graph import Node
from shapeir.inference import Use, Whole
from shapeir.repairs.batching.places import DROPPED, Frozen, Place, refusal
from shapeir.repairs.batching.readings import Reading, readings, view_places
from shapeir.repairs.changes import RepairError


class Placement(NamedTuple):
    """The place in each tensor that holds rows, and the reading of each node that takes one."""

    inputs: Mapping[str, int]
    places: Mapping[str, Place]
    readings: Mapping[Node, Reading]


def place_batch(frozen: Frozen, inputs: Mapping[str, int], may_add: bool) -> Placement:
    """Follow the batch from these input axes, and if `may_add` from those that line up with it."""
    while True:
        try:
            placement = _Search(frozen, inputs, moves=False).run()
        except RepairError:
            if frozen.step != 1:
                raise
            # An optimiser writes a Transpose as a Reshape, if it only moves an axis of size 1.
            placement = _Search(frozen, inputs, moves=True).run()
        if not (added := _inputs_in_line(frozen, placement) if may_add else {}):
            return placement
        inputs = {**inputs, **added}


class _Search:
    """Lists the readings of each node, and strikes out those that no neighbour agrees with."""

    def __init__(self, frozen: Frozen, inputs: Mapping[str, int], moves: bool) -> None:
        self._frozen, self._inputs, self._moves = frozen, inputs, moves
        self._places = {name: [Place(axis)] for name, axis in inputs.items()}
        self._readings: dict[Node, list[Reading]] = {}
        self._touching: dict[str, list[Node]] = {}

    def run(self) -> Placement:
        frozen = self._frozen
        for node in frozen.graph.main.nodes:
            if any(node.reads[slot] in self._places for slot in frozen.data_slots(node)):
                self._add(node)
            elif any(name in self._places for name in node.captures):
                raise refusal(node, self._obstacle(node))
        for name in (name for name in frozen.graph.main.outputs if name in self._places):
            # The rows of an output must follow one another, along an axis that it has.
            fitting = [place for place in self._places[name] if place.outer == 1]
            self._places[name] = fitting if frozen.dims(name) else []
            if not self._places[name]:
                reason = "gives an output in which the rows cannot follow one another"
                raise refusal(frozen.graph.producers[name], reason)
        if stuck := self._narrow([*self._readings], []):
            raise refusal(stuck, "needs the batch in another place than the nodes around it")
        for node in self._readings:
            self._choose(node)
        places = {name: places[0] for name, places in self._places.items()}
        return Placement(self._inputs, places, {n: found[0] for n, found in self._readings.items()})

    def _add(self, node: Node) -> None:
        found = [] if node.bodies else readings(self._frozen, node, self._places, self._moves)
        if not found:
            raise refusal(node, self._obstacle(node))
        self._readings[node] = found
        for slot, name in enumerate(node.outputs):
            if name:
                ends = (reading.outputs[slot] for reading in found)
                self._places[name] = [*dict.fromkeys(filter(None, ends))]
        for name, _ in self._held(node, found[0]):
            self._touching.setdefault(name, []).append(node)

    def _obstacle(self, node: Node) -> str:
        if node.bodies:
            return "takes the batch into a subgraph or a function, where it is not followed"
        if self._frozen.axes(node) is None:
            return "has axes that shapeir cannot follow"
        if self._frozen.is_view(node):
            return "puts elements from different rows of the batch together"
        return "combines the rows of the batch, or treats them by their place"

    def _held(self, node: Node, reading: Reading) -> Iterator[tuple[str, Place]]:
        pairs = zip((*node.inputs, *node.outputs), (*reading.inputs, *reading.outputs))
        return ((name, place) for name, place in pairs if place and name in self._places)

    def _choose(self, node: Node) -> None:
        """Keep the first reading of a node that leaves every other node one."""
        options = self._readings[node]
        if len(options) == 1:
            return
        for reading in options:
            undo: list[tuple[Node | str, list[Reading] | list[Place]]] = []
            self._readings[node] = [reading]
            if not (stuck := self._narrow([node], undo)):
                return
            for key, old in reversed(undo):
                (self._places if isinstance(key, str) else self._readings)[key] = old  # type: ignore[index, assignment]
        raise refusal(stuck or node, "needs the batch in another place than the nodes around it")

    def _narrow(
        self, nodes: Iterable[Node], undo: list[tuple[Node | str, list[Reading] | list[Place]]]
    ) -> Node | None:
        """Strike out what no longer fits. Return a node that is left with no reading, if any."""
        pending = dict.fromkeys(nodes)
        while pending:
            node, _ = pending.popitem()
            fitting = [
                reading
                for reading in self._readings[node]
                if all(place in self._places[name] for name, place in self._held(node, reading))
            ]
            if not fitting:
                return node
            undo.append((node, self._readings[node]))
            self._readings[node] = fitting
            used = {pair for reading in fitting for pair in self._held(node, reading)}
            for name, _ in self._held(node, fitting[0]):
                left = [place for place in self._places[name] if (name, place) in used]
                if len(left) < len(self._places[name]):
                    undo.append((name, self._places[name]))
                    self._places[name] = left
                    pending.update(dict.fromkeys(self._touching[name]))
        return None


def _inputs_in_line(frozen: Frozen, placement: Placement) -> dict[str, int]:
    """Return an axis of each further input that has the baked size and lines up with the batch."""
    pending = [
        (name, place)
        for node, reading in reversed([*placement.readings.items()])
        for name, place in zip(node.inputs, reading.inputs)
        if place and name not in placement.places
    ]
    found: dict[str, int] = {}
    seen = set()
    while pending:
        name, place = pair = pending.pop()
        if pair in seen or name not in frozen.fed or place == DROPPED:
            continue
        seen.add(pair)
        node = frozen.graph.producers[name]
        if node.is_operator:
            pending += reversed([*_sources(frozen, node, name, place)])
        elif place.outer == 1 and frozen.dims(name)[place.axis] == frozen.step:
            found.setdefault(name, place.axis)
    return found


def _sources(frozen: Frozen, node: Node, tensor: str, place: Place) -> Iterator[tuple[str, Place]]:
    """Yield the places in the inputs of a node from which a place in its output may come."""
    if frozen.inner(tensor, place) is None:
        return
    if frozen.is_view(node):
        source = node.inputs[0]
        yield from ((source, end) for end in view_places(frozen, node, tensor, place, source))
    elif axes := frozen.axes(node):
        for link in axes.sources(node.outputs.index(tensor), place.axis):
            if link.use is Use.KEPT:
                yield node.inputs[link.input], Place(link.axis, place.outer)
            # Constant indices may count the rows, as in `mask[arange(batch), positions]`.
            if node.inputs[link.input] not in frozen.fed and not isinstance(axes.input(0), Whole):
                indexed = (at for at, axis in enumerate(axes.inputs[0]) if axis.by == link.input)  # type: ignore[arg-type]
                yield from ((node.inputs[0], Place(at)) for at in indexed)
