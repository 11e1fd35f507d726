"""Which bodies of a node run, and how values cross their borders.

The definition of each operator with bodies gives a `Control`, and no analysis decodes its slots.
A body reads outer tensors by their own names, and so does a function: that needs no transfer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

from shapeir.dims import Dim, negate, truth
from shapeir.dims.facts import Facts
from shapeir.graph import Body, Graph, Node
from shapeir.graph.tensors import TensorUse
from shapeir.inference.values import Value

ValueOf: TypeAlias = Callable[[str], Value]
_T = TypeVar("_T")


class Transfer(NamedTuple):
    """`target` gets the elements of `source`, if `body` runs. A sequence stands for its tensors."""

    body: Body | None  # None if it passes a loop that makes no trip
    source: str
    target: str
    scanned: int | None = None  # the axis of the source, of which the target is one slice
    stacked: int | None = None  # the axis of the target, along which the sources lie
    is_reversed: bool = False  # whether the first trip gets the last slice

    def axis_in_target(self, axis: int) -> int | None:
        """Return where an axis of the source goes, or None for the one that is scanned."""
        return _moved(axis, removed=self.scanned, added=self.stacked)

    def axis_in_source(self, axis: int) -> int | None:
        """Return where an axis of the target comes from, or None for the one that is stacked."""
        return _moved(axis, removed=self.stacked, added=self.scanned)


def _moved(axis: int, removed: int | None, added: int | None) -> int | None:
    if axis == removed:
        return None
    if removed is not None and removed < axis:
        return axis - 1
    return axis + 1 if added is not None and added <= axis else axis


class Carried(NamedTuple):
    """A value that each trip of a loop hands to the next."""

    body: Body
    slot: int  # of `initial`, among the inputs of the loop
    initial: str
    argument: str  # as the body gets it
    result: str  # as the body returns it
    final: str

    @property
    def transfers(self) -> Sequence[Transfer]:
        return (
            Transfer(self.body, self.initial, self.argument),
            Transfer(self.body, self.result, self.argument),
            Transfer(self.body, self.result, self.final),
            Transfer(None, self.initial, self.final),
        )


class Trips(NamedTuple):
    """How often a body runs."""

    number: Dim
    is_exact: bool = True  # if not, it may run less often


@dataclass(frozen=True)
class Control:
    """What one node does with its bodies.

    A tensor that no transfer reaches may hold anything that depends on the `deciders`.
    """

    deciders: Sequence[str] = ()  # their values choose a branch, or the number of trips
    branches: Sequence[Body] = ()  # the first runs if the one decider is true, or else the second
    repeats: bool = False  # whether a body may run several times
    trips: Trips | None = None  # None if nothing bounds them
    counter: str = ""  # the input of the body that counts the trips from 0
    limit: str = ""  # the decider that `counter` stays below
    carried: Sequence[Carried] = ()
    entries: Sequence[Transfer] = ()  # into a body, apart from what is carried
    exits: Sequence[Transfer] = ()  # out of a body, apart from what is carried
    is_described: bool = True  # if not, all that goes in or out of its bodies is a decider

    @classmethod
    def undescribed(cls, node: Node, trips: Trips | None = None) -> Control:
        results = (name for body in node.bodies.values() for name in body.outputs)
        deciders = [*filter(None, (*node.inputs, *results))]
        return cls(deciders, repeats=True, trips=trips, is_described=False)

    @property
    def collected(self) -> Sequence[Transfer]:
        """The exits of a loop that counts its trips. With no trip, no run decides their shapes."""
        return self.exits if self.counter else ()

    @property
    def transfers(self) -> Iterator[Transfer]:
        carried = (transfer for state in self.carried for transfer in state.transfers)
        every = (*self.entries, *carried, *self.exits)
        return (transfer for transfer in every if transfer.source and transfer.target)


def returns(node: Node, bodies: Iterable[Body]) -> list[Transfer]:
    """Return the exits of a node whose outputs are those of one of its bodies."""
    return [Transfer(body, *pair) for body in bodies for pair in zip(body.outputs, node.outputs)]


def arguments(body: Body) -> list[str]:
    return [node.outputs[0] for node in body.inputs]


class ControlFlow:
    """The control flow of a whole model, at the sizes of one sweep."""

    def __init__(
        self,
        graph: Graph,
        describe: Callable[[Node], Control],
        value: ValueOf,
        facts: Facts,
        skipped: Iterable[Body],
    ) -> None:
        self._graph, self._facts = graph, facts
        owners = dict.fromkeys(body.owner for body in graph.bodies if body.owner)
        self._controls = {node: describe(node) for node in owners}
        self._conditions = {
            node: facts.simplify(elements[0])
            for node, control in self._controls.items()
            if control.branches and (elements := value(control.deciders[0]).integers)
        }
        self._idle = {*skipped}
        for node in owners:  # each comes before those inside it
            self._idle.update(self._ruled_out(node))

    def of(self, node: Node) -> Control:
        """Return the description of a node that has bodies."""
        return self._controls[node]

    @property
    def owners(self) -> Iterable[Node]:
        """The nodes that have bodies, each before those inside it."""
        return self._controls.keys()

    @property
    def has_idle_bodies(self) -> bool:
        return bool(self._idle)

    def runs(self, node: Node) -> bool:
        """Return whether a node may run at the sizes that work."""
        return node.body not in self._idle

    def bodies(self, node: Node) -> list[Body]:
        """Return the bodies of a node that may run."""
        return [body for body in node.bodies.values() if body not in self._idle]

    def condition(self, node: Node) -> Dim | None:
        """Return a formula that is not 0 where a node takes its first branch, if there is one."""
        return self._conditions.get(node)

    def into(self, tensor: str) -> Sequence[Transfer]:
        """Return the transfers that may fill a tensor. An ordinary node's output has none."""
        return self._transfers[0].get(tensor, ())

    def out_of(self, tensor: str) -> Sequence[Transfer]:
        """Return the transfers that may take a tensor across a border."""
        return self._transfers[1].get(tensor, ())

    def sources(self, tensor: str) -> list[str]:
        """Return the tensors whose elements a tensor may hold, from across any borders."""
        reached = closure([tensor], lambda name: (step.source for step in self.into(name)))
        return [name for name in reached if not self.into(name)]

    def uses(self, tensor: str) -> list[TensorUse]:
        """Return where the elements of a tensor may be read, across any borders.

        A node with bodies is among them only where the tensor is one of its deciders.
        """
        reached = closure([tensor], lambda name: (step.target for step in self.out_of(name)))
        return [use for name in reached for use in self.direct_uses(name)]

    def direct_uses(self, tensor: str) -> list[TensorUse]:
        """Return the uses of a tensor that no transfer lies before."""
        return [
            use
            for use in self._graph.uses(tensor)
            if self.runs(use.node) and (not use.node.bodies or tensor in self.of(use.node).deciders)
        ]

    def _ruled_out(self, node: Node) -> Iterable[Body]:
        if not self.runs(node):
            return node.bodies.values()
        if (condition := self.condition(node)) is None:
            return ()
        test = truth(condition)
        cases = zip(self._controls[node].branches, (negate(test), test))
        return [branch for branch, excluded in cases if self._facts.proves(excluded)][:1]

    @cached_property
    def _transfers(self) -> tuple[Mapping[str, Sequence[Transfer]], ...]:
        into: dict[str, list[Transfer]] = {}
        out_of: dict[str, list[Transfer]] = {}
        for node, control in self._controls.items():
            for transfer in control.transfers if self.runs(node) else ():
                if transfer.body not in self._idle:
                    into.setdefault(transfer.target, []).append(transfer)
                    out_of.setdefault(transfer.source, []).append(transfer)
        return into, out_of


def closure(starts: Iterable[_T], neighbours: Callable[[_T], Iterable[_T]]) -> list[_T]:
    """Return some tensors and all that can be reached from them, the nearest first."""
    found = [*dict.fromkeys(starts)]
    seen = {*found}
    for name in found:
        for other in neighbours(name):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
