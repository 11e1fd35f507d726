"""Finding the node whose wrong choice of an axis makes a later node fail.

Such a node works, and hands on sound dims in the wrong places, so the way back from a dim leads
past it. Here each other choice is tried: the rules run again from that node to beyond the fault.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice, permutations

from onnx.helper import make_attribute

from shapeir.analysis.causes.probes import Probes
from shapeir.dims import symbols_in
from shapeir.dims.facts import Facts
from shapeir.findings import Culprit
from shapeir.graph import Node
from shapeir.inference.binding import Binding
from shapeir.inference.definitions import Definitions
from shapeir.inference.records import Fault, Requirement, Scope
from shapeir.inference.values import Value

_NAMES = ("axis", "axes", "perm")
_MOST_ANCESTORS, _MOST_TRIED, _MOST_NAMED = 200, 12, 2
_FARTHEST, _BEYOND = 1000, 100  # how many nodes before and after the fault may run again
_MOST_RUNS = 5000  # of a rule, for all faults of a model
_MOST_PERMUTED = 4  # at a higher rank, only two axes are swapped


@dataclass(frozen=True)
class Choice:
    """A value for the attribute or operand of a node that chooses axes."""

    node: Node
    name: str
    value: int | tuple[int, ...]
    slot: int | None = None  # if it is an operand

    @property
    def culprit(self) -> Culprit:
        return Culprit(self.node.key, self.name if self.slot is None else None, self.slot)

    def __str__(self) -> str:
        return f"{self.name}={self.value if isinstance(self.value, int) else [*self.value]}"


class Choices:
    def __init__(self, model: Definitions, probes: Probes) -> None:
        self._model, self._probes = model, probes
        self._runs_left = _MOST_RUNS

    def that_mend(self, fault: Fault, failed: Collection[Node]) -> list[Choice]:
        """Return other choices at earlier nodes, each of which would mend a fault."""
        return self._search(fault.node, lambda made: self._mending(made, fault, failed))

    def that_free(self, requirement: Requirement) -> list[Choice]:
        """Return other choices at earlier nodes, with which a requirement would fix no size."""
        return self._search(requirement.node, lambda made: self._freeing(made, requirement))

    def _search(self, victim: Node, better: Callable[[Choice], Choice | None]) -> list[Choice]:
        if self._runs_left <= 0:
            return []
        made = (choice for node in self._ancestors(victim) for choice in self._made_by(node))
        tried = islice((choice for choice in made if any(self._others(choice))), _MOST_TRIED)
        return [*islice(filter(None, map(better, tried)), _MOST_NAMED)]

    def _ancestors(self, victim: Node) -> list[Node]:
        """Return the operators in the same body that a node depends on, the nearest first."""
        found, producers = [victim], self._model.graph.producers
        for node in found:
            for source in map(producers.get, node.inputs[:_MOST_ANCESTORS]):
                if len(found) > _MOST_ANCESTORS:
                    return found[1:]
                if source and source.is_operator and source.body is victim.body:
                    is_near = self._position[victim] - self._position[source] <= _FARTHEST
                    if is_near and source.inputs and source not in found:
                        found.append(source)
        return found[1:]

    def _made_by(self, node: Node) -> Iterator[Choice]:
        if not self._probes.can_run(node):
            return
        for name, value in self._probes.binding(node).arguments.items():
            if name in _NAMES and isinstance(value, int | list | tuple):
                yield Choice(node, name, value if isinstance(value, int) else tuple(value))
        for slot, (name, tensor) in enumerate(zip(self._model.input_names(node), node.inputs)):
            if name in _NAMES and tensor:
                given = self._model.value(tensor).integers or ()
                axes = tuple(axis for axis in given if isinstance(axis, int))
                if axes and axes == tuple(given):
                    yield Choice(node, name, axes, slot)

    def _others(self, made: Choice) -> Iterator[Choice]:
        tensors = (*made.node.inputs[:1], *made.node.outputs[:1])
        shapes = [self._model.value(name).shape for name in tensors if name]
        rank = max((shape.rank for shape in shapes if shape.has_rank), default=0)
        old = made.value
        values: Sequence[int | tuple[int, ...]]
        if isinstance(old, int):
            values = [axis for axis in range(rank) if old not in (axis, axis - rank)]
        elif made.name == "perm":
            values = [order for order in _orders(old) if order != old]
        else:
            free = [axis for axis in range(rank) if axis not in old and axis - rank not in old]
            values = [(*old[:at], axis, *old[at + 1 :]) for at in range(len(old)) for axis in free]
        return (replace(made, value=value) for value in values)

    def _mending(self, made: Choice, fault: Fault, failed: Collection[Node]) -> Choice | None:
        """Return a choice that mends a fault, and neither breaks a node nor limits the sizes."""
        before, after = self._around(made.node, fault.node)
        as_it_is = Scope(Facts(()))
        if fault.node not in self._failures(made, before, as_it_is, {}):
            return None  # the fault rests on more than these nodes
        for other in self._others(made):
            scope = Scope(Facts(()))
            values: dict[str, Value] = {}
            if any(self._failures(other, before, scope, values)):
                continue
            if _limits_sizes(fault, scope, as_it_is):
                continue
            later = self._failures(other, after, scope, values)
            if all(node in failed or not self._probes.can_run(node) for node in later):
                return other if self._runs_left > 0 else None
        return None

    def _freeing(self, made: Choice, requirement: Requirement) -> Choice | None:
        """Return a choice that meets a requirement, fixes fewer sizes, and breaks no node."""
        before, after = self._around(made.node, requirement.node)
        as_it_is = Scope(Facts(()))
        failed = {*self._failures(made, [*before, *after], as_it_is, {})}
        if not _is_open(requirement, as_it_is):
            return None
        for other in self._others(made):
            scope = Scope(Facts(()))
            values: dict[str, Value] = {}
            if not failed.issuperset(self._failures(other, before, scope, values)):
                continue
            if _is_open(requirement, scope):
                continue
            if not failed.issuperset(self._failures(other, after, scope, values)):
                continue
            if _count_fixed(scope) < _count_fixed(as_it_is) and self._runs_left > 0:
                return other
        return None

    def _around(self, first: Node, victim: Node) -> tuple[list[Node], list[Node]]:
        """Return the nodes from one up to a later one, and some of those that follow."""
        start, end = self._position[first], self._position[victim] + 1
        return self._nodes[start:end], self._nodes[end : end + _BEYOND]

    def _failures(
        self, choice: Choice, nodes: Sequence[Node], scope: Scope, values: dict[str, Value]
    ) -> Iterator[Node]:
        """Run the nodes that a choice affects into `values`. Yield those not shown to work."""
        for node in nodes:
            if node is not choice.node and values.keys().isdisjoint(node.inputs):
                continue
            if not node.is_operator:
                continue
            if self._runs_left <= 0 or not self._probes.can_run(node):
                yield node
                continue
            self._runs_left -= 1
            binding = self._probes.binding(node)
            operands = [values.get(x) or self._model.value(x) if x else None for x in node.inputs]
            if node is choice.node:
                binding = _apply(choice, binding, operands)
            errors = len(scope.errors)
            outputs = self._probes.outputs(node, binding, operands, scope)
            values.update((name, value) for name, value in zip(node.outputs, outputs) if name)
            if len(scope.errors) > errors or not outputs:
                yield node

    @cached_property
    def _nodes(self) -> list[Node]:
        return [*self._model.graph.by_key.values()]

    @cached_property
    def _position(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self._nodes)}


def with_choices(cause: str | None, choices: Sequence[Choice]) -> str | None:
    """Return a cause that also names the choices with which the shapes fit."""
    if not choices:
        return cause
    phrase = f"an earlier node may choose the wrong axis, as {fitting_with(choices)}"
    return f"{cause}; {phrase}" if cause else phrase


def fitting_with(choices: Sequence[Choice]) -> str:
    ways = ", or with ".join(f"{choice} at {choice.node.key}" for choice in choices)
    return f"the shapes fit with {ways}"


def _apply(choice: Choice, binding: Binding, operands: list[Value | None]) -> Binding:
    """Put a choice among the operands, or else return a binding that has it."""
    name, value = choice.name, choice.value
    if choice.slot is not None:
        old = operands[choice.slot]
        assert old and isinstance(value, tuple)
        operands[choice.slot] = Value(old.type, value)
        return binding
    if value == ():
        return binding
    changed = replace(binding, attributes={**binding.attributes, name: make_attribute(name, value)})
    if binding.rule:
        changed.arguments = changed.arguments_for(binding.rule.parameters)
    if binding.fold:
        changed.fold_arguments = changed.arguments_for(binding.fold.parameters)
    return changed


def _orders(perm: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield orders of the axes, first those that differ from `perm` by one swap."""
    swapped = [
        tuple({a: b, b: a}.get(axis, axis) for axis in perm) for a, b in combinations(perm, 2)
    ]
    yield from swapped
    if len(perm) <= _MOST_PERMUTED:
        yield from (order for order in permutations(perm) if order not in swapped)


def _limits_sizes(fault: Fault, changed: Scope, as_it_is: Scope) -> bool:
    """Return whether a change only trades a fault for new limits on the sizes."""
    if _count_fixed(changed) > _count_fixed(as_it_is):
        return True
    return _is_open(fault, changed) and len(changed.requirements) > len(as_it_is.requirements)


def _is_open(demand: Fault | Requirement, scope: Scope) -> bool:
    """Return whether a demand of this kind is met only at some sizes."""
    return any(
        (needed.node, needed.code, needed.need) == (demand.node, demand.code, demand.need)
        for needed in scope.requirements
    )


def _count_fixed(scope: Scope) -> int:
    """Return how many symbols the requirements of a scope have tied to others or to few sizes."""
    symbols = {symbol for needed in scope.requirements for symbol in symbols_in(needed.holds)}
    return sum(
        scope.facts.simplify(symbol) != symbol
        or len([*islice(scope.facts.values_of(symbol), 3)]) < 3
        for symbol in symbols
    )
