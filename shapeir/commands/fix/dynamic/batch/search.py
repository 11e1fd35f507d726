"""Choosing one place for the batch in each tensor, so that all nodes agree."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from shapeir.analysis.axes import Factor
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.batch import bodies
from shapeir.commands.fix.dynamic.batch.assignments import Assignment, assignments
from shapeir.commands.fix.dynamic.batch.bodies import Crossing
from shapeir.commands.fix.dynamic.batch.companions import inputs_in_line, inputs_with_room
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch, refusal
from shapeir.graph import Body, Node
from shapeir.inference import Trait, Use
from shapeir.inference.control import Transfer
from shapeir.tensor import TensorShape
from shapeir.wording import listed

_Constraint: TypeAlias = Node | Crossing
_FINDS = Trait.SEARCH | Trait.POSITIONS
_APART = "needs the batch on a different axis than the nodes around it"


class Placement(NamedTuple):
    """The place in each tensor that holds rows, and the assignment of each node that takes one."""

    inputs: Mapping[str, int]
    places: Mapping[str, Factor]
    assignments: Mapping[Node | Crossing, Assignment]
    unplaced: Collection[str]  # those with rows that were not followed, as in a list of finds

    def meetings(self) -> list[tuple[str, Factor]]:
        """Return where tensors that hold no rows line up with the batch."""
        pairs = (
            zip(step.inputs, assignment.inputs) for step, assignment in self.assignments.items()
        )
        return [(name, at) for pair in pairs for name, at in pair if at and name not in self.places]


def place_batch(frozen: FrozenBatch, inputs: Mapping[str, int], may_add: bool) -> Placement:
    """Follow the batch from these input axes, and if `may_add` from the others that can have it."""
    if not may_add:
        return _placed(frozen, inputs)
    first, assumed = inputs, dict[str, int]()
    while True:
        others = inputs_with_room(frozen, inputs)
        try:
            placement = _placed(frozen, inputs)
        except RepairError as error:
            if assumed and not others:
                raise _with_advice(error, first, assumed) from None
            if not others:
                raise
        else:
            if in_line := inputs_in_line(frozen, placement.meetings()):
                inputs = {**inputs, **in_line}
                continue
            if not others:
                return placement
        inputs, assumed = {**inputs, **others}, assumed | others


def _placed(frozen: FrozenBatch, inputs: Mapping[str, int]) -> Placement:
    try:
        return _Search(frozen, inputs, moves=False).run()
    except RepairError:
        if frozen.step != 1:
            raise
        # An optimiser writes a Transpose as a Reshape, if it only moves an axis of size 1.
        return _Search(frozen, inputs, moves=True).run()


def _with_advice(
    error: RepairError, first: Mapping[str, int], assumed: Iterable[str]
) -> RepairError:
    names, (name, axis) = listed(f"'{name}'" for name in assumed), next(iter(first.items()))
    return RepairError(
        f"{error}; the batch was also given to {names}. If all rows share an input, "
        f"name each of the other inputs, as in --batch {name}:{axis}"
    )


class _Search:
    """Lists the assignments of each node, and strikes out those that no neighbour agrees with."""

    def __init__(self, frozen: FrozenBatch, inputs: Mapping[str, int], moves: bool) -> None:
        self._frozen, self._inputs, self._moves = frozen, inputs, moves
        self._places = {name: [frozen.factor(axis)] for name, axis in inputs.items()}
        self._assignments: dict[_Constraint, list[Assignment]] = {}
        self._unplaced: set[str] = set()
        self._touching: dict[str, list[_Constraint]] = {}

    def run(self) -> Placement:
        frozen = self._frozen
        self._walk(frozen.graph.main)
        for name in (name for name in frozen.graph.main.outputs if name in self._places):
            self._places[name] = [p for p in self._places[name] if self._suits_output(name, p)]
            if not self._places[name]:
                reason = "gives an output in which the rows have no axis of their own"
                raise refusal(frozen.graph.producers[name], reason)
        if stuck := self._narrow([*self._assignments], {}, {}):
            raise refusal(stuck, _APART)
        for step in self._assignments:
            self._choose(step)
        places = {name: places[0] for name, places in self._places.items()}
        chosen = {step: found[0] for step, found in self._assignments.items()}
        return Placement(self._inputs, places, chosen, self._unplaced)

    def _suits_output(self, name: str, place: Factor) -> bool:
        """Return whether the rows follow one another, or can be moved so that they do."""
        if self._frozen.step == 1:
            return place.outer == 1 or self._moves
        return place.outer == 1 and (place.axis == 0 or self._frozen.inner(name, place) == 1)

    def _has_rows(self, tensor: str) -> bool:
        """Return whether the data of the batched inputs reaches a tensor."""
        dependence = self._frozen.dependence
        return any(dependence.depends_on(tensor, name) for name in self._inputs)

    def _walk(self, body: Body) -> None:
        frozen = self._frozen
        for node in body.nodes:
            if node.bodies:
                if any(map(self._has_rows, node.reads)):
                    self._enter(node)
            elif any(node.inputs[slot] in self._unplaced for slot in frozen.data_slots(node)):
                self._leave(node)
            elif any(node.inputs[slot] in self._places for slot in frozen.data_slots(node)):
                if found := assignments(frozen, node, self._places, self._moves):
                    self._add(node, found)
                elif frozen.axes(node) is None or _FINDS in frozen.traits(node):
                    self._leave(node)
                else:
                    raise refusal(node, self._obstacle(node))

    def _leave(self, node: Node) -> None:
        """Leave a node as it is, for the check of the result to judge.

        An output with the shape of an input is taken to have the batch in the same place.
        """
        frozen = self._frozen
        for name in filter(None, node.outputs):
            alike = (held for held in node.inputs if frozen.dims(held) == frozen.dims(name) != ())
            if source := next((held for held in alike if held in self._places), None):
                ends = (place for place in self._places[source] if place != DROPPED)
                if found := [Assignment((place,), (place,)) for place in ends]:
                    self._add(Crossing(node, Transfer(None, source, name)), found)
                    continue
            if self._is_written_into_constant(node):
                rows = Assignment((frozen.factor(0),), (frozen.factor(0),))
                self._add(Crossing(node, Transfer(None, node.inputs[0], name), slot=0), [rows])
                continue
            self._unplaced.add(name)
        for name in (name for name in node.inputs if name in self._places):
            self._places[name] = [place for place in self._places[name] if place != DROPPED]

    def _is_written_into_constant(self, node: Node) -> bool:
        """Return whether indices write to axis 0 of a constant, as when padding is put back."""
        frozen, axes, target = self._frozen, self._frozen.axes(node), node.inputs[0]
        is_written = axes and any(link.use is Use.INDEXED for link in axes.targets(0, 0))
        if not is_written or target in self._places or target in self._unplaced:
            return False
        return frozen.inner(target, frozen.factor(0)) is not None

    def _enter(self, node: Node) -> None:
        flow = self._frozen.inference.control
        control, taken = flow.of(node), flow.bodies(node)
        if not control.is_described:
            raise refusal(node, "takes the batch into a subgraph, where shapeir cannot trace it")
        if any(map(self._has_rows, control.deciders)):
            raise refusal(node, "uses the data of the rows to make one choice for the whole batch")
        for crossing in bodies.ways_in(node, control):
            self._cross(crossing)
        for body in taken:
            self._walk(body)
        for crossing in bodies.ways_out(node, control):
            if crossing.transfer.body in taken:
                self._cross(crossing)

    def _cross(self, crossing: Crossing) -> None:
        frozen, source, target = self._frozen, crossing.transfer.source, crossing.transfer.target
        if not self._has_rows(target):
            return
        starts = self._places.get(source, [])
        if source not in self._places and crossing.slot is not None:  # it starts as a constant
            starts = [*map(frozen.factor, range(len(frozen.dims(source))))]
            starts = [place for place in starts if frozen.inner(source, place) is not None]
        is_tensor = isinstance(frozen.value(target).type, TensorShape)
        ends = ((start, crossing.beyond(start)) for start in starts if is_tensor)
        found = [Assignment((start,), (end,)) for start, end in ends if end]
        if not found:
            raise refusal(crossing.owner, "does not keep the rows of the batch apart in its body")
        self._add(crossing, found)

    def _add(self, step: _Constraint, found: list[Assignment]) -> None:
        self._assignments[step] = found
        for slot, name in enumerate(step.outputs):
            if name:
                ends = (assignment.outputs[slot] for assignment in found)
                self._places.setdefault(name, [*dict.fromkeys(filter(None, ends))])
        for name, _ in self._held(step, found[0]):
            self._touching.setdefault(name, []).append(step)

    def _obstacle(self, node: Node) -> str:
        if self._frozen.is_view(node):
            return "puts elements from different rows of the batch together"
        return "works across the axis of the batch, so it may mix the rows"

    def _held(self, step: _Constraint, assignment: Assignment) -> Iterator[tuple[str, Factor]]:
        pairs = zip((*step.inputs, *step.outputs), (*assignment.given, *assignment.outputs))
        return ((name, place) for name, place in pairs if place and name in self._places)

    def _choose(self, step: _Constraint) -> None:
        """Keep the first assignment of a step that leaves every other step one."""
        options, stuck = self._assignments[step], None
        for assignment in options if options[1:] else ():
            old_assignments: dict[_Constraint, list[Assignment]] = {}
            old_places: dict[str, list[Factor]] = {}
            self._assignments[step] = [assignment]
            if not (stuck := self._narrow([step], old_assignments, old_places)):
                return
            self._assignments |= old_assignments
            self._places |= old_places
        if stuck:
            raise refusal(stuck, _APART)

    def _narrow(
        self,
        steps: Iterable[_Constraint],
        old_assignments: dict[_Constraint, list[Assignment]],
        old_places: dict[str, list[Factor]],
    ) -> Node | None:
        """Strike out what no longer fits, and note what it was. Return a node left with nothing."""
        pending = dict.fromkeys(steps)
        while pending:
            step, _ = pending.popitem()
            fitting = [
                assignment
                for assignment in self._assignments[step]
                if all(place in self._places[name] for name, place in self._held(step, assignment))
            ]
            if not fitting:
                return step.owner if isinstance(step, Crossing) else step
            old_assignments.setdefault(step, self._assignments[step])
            self._assignments[step] = fitting
            used = {pair for assignment in fitting for pair in self._held(step, assignment)}
            for name, _ in self._held(step, fitting[0]):
                left = [place for place in self._places[name] if (name, place) in used]
                if len(left) < len(self._places[name]):
                    old_places.setdefault(name, self._places[name])
                    self._places[name] = left
                    pending.update(dict.fromkeys(self._touching[name]))
        return None
