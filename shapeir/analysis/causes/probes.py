"""Asking a node's rule what its results depend on, by running it again with one operand changed.

A number that is replaced by a symbol shows up in all that the rule computes from it, and nowhere
else. So two equal numbers are never taken for each other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from shapeir.dims import Dim, Symbol, bounds, symbol, symbols_of
from shapeir.dims.facts import Facts
from shapeir.dims.substitution import Substitution
from shapeir.errors import ShapeirError
from shapeir.graph import Node
from shapeir.graph.declarations import Names
from shapeir.inference.application import Application
from shapeir.inference.binding import Binding
from shapeir.inference.records import Fault, Requirement, Scope
from shapeir.inference.sweep import Sweep
from shapeir.inference.values import Value
from shapeir.tensor import DType, TensorShape

_LEAST_INTEGER = -(1 << 63)


class DimSite(NamedTuple):
    """An axis of a tensor, or one of its elements."""

    tensor: str
    position: int
    is_element: bool = False


def numbers(value: Value, are_elements: bool) -> Sequence[Dim]:
    """Return the elements of a value or its dims, as far as they are known."""
    if are_elements:
        return value.integers or ()
    return value.shape.dims if value.shape.has_rank else ()


class _Forgetful(Scope):
    """A scope that assumes no requirement, so that a symbol does not turn into a number again."""

    def learn(self, requirement: Requirement) -> bool:
        if requirement.holds is False:
            return False
        self.requirements.append(requirement)
        return True


@dataclass(frozen=True)
class _Rerun:
    outputs: Mapping[str, Value]
    scope: Scope

    def dims_of(self, demand: Fault | Requirement) -> Iterator[Sequence[Dim]]:
        """Yield the dims of each fault or requirement that is of the same kind as `demand`."""
        records: list[Fault | Requirement] = [*self.scope.errors, *self.scope.requirements]
        for record in records:
            if (record.code, record.need) == (demand.code, demand.need):
                yield record.dims


class Probes:
    def __init__(self, sweep: Sweep, facts: Facts) -> None:
        self._values, self._unknown, self._facts = sweep.values, sweep.unknown, facts
        self._sweep = scratch = Sweep(sweep.graph, sweep.rules, Names(()))
        scratch.values, scratch.notes = {**sweep.values}, {**sweep.notes}
        scratch.counters, scratch.from_sizes = copy(sweep.counters), copy(sweep.from_sizes)
        self._plain = cache(lambda node: self._run(node, {}))

    def formula(self, node: Node, result: DimSite, operand: DimSite) -> Callable[[Dim], Dim] | None:
        """Return a number of an output as a function of one of an input, if it depends on that."""
        probe, rerun = self._with_symbol(node, [operand])
        output = rerun.outputs.get(result.tensor, self._unknown)
        found = numbers(output, result.is_element)[result.position :]
        if found and probe in symbols_of(found[0]):
            return lambda size: _evaluate(found[0], probe, size)
        return None

    def dims_from(self, demand: Fault | Requirement, operands: Sequence[DimSite]) -> set[int]:
        """Return which dims of a demand are made from `operands`, which hold one number."""
        probe, rerun = self._with_symbol(demand.node, operands)
        size, stated = self._number(operands[0]), self._as_stated(demand)
        found: set[Dim] = set()
        for dims in rerun.dims_of(demand):
            restored = [_evaluate(dim, probe, size) for dim in dims]
            if Counter(restored) == Counter(stated):
                found.update(old for old, new in zip(restored, dims) if probe in symbols_of(new))
        return {index for index, dim in enumerate(stated) if dim in found}

    def is_needed(self, demand: Fault | Requirement, operand: DimSite) -> bool:
        """Return whether a demand arises only as long as `operand` is the number that it is."""
        before, after = self._plain(demand.node), self._with_symbol(demand.node, [operand])[1]
        stated = self._as_stated(demand)
        return stated in before.dims_of(demand) and stated not in after.dims_of(demand)

    def _as_stated(self, demand: Fault | Requirement) -> Sequence[Dim]:
        """Return the dims of a demand as they are before any requirement has made two equal."""
        simplified = [*map(self._facts.simplify, demand.dims)]
        found = self._plain(demand.node).dims_of(demand)
        same = (dims for dims in found if [*map(self._facts.simplify, dims)] == simplified)
        return next(same, demand.dims)

    def without_dtype(self, node: Node, tensors: Collection[str], output: str) -> TensorShape:
        """Return an output as it would be if the dtypes of `tensors` were not known."""
        return self._without(node, tensors, output, lambda x: x.with_dtype(DType.UNDEFINED))

    def without_rank(self, node: Node, tensors: Collection[str], output: str) -> TensorShape:
        """Return an output as it would be if the ranks of `tensors` were not known."""
        return self._without(node, tensors, output, lambda x: TensorShape(None, x.dtype))

    def _without(
        self,
        node: Node,
        tensors: Collection[str],
        output: str,
        forget: Callable[[TensorShape], TensorShape],
    ) -> TensorShape:
        changed = {name: Value(forget(self._value(name).shape)) for name in tensors}
        return self._run(node, changed).outputs.get(output, self._unknown).shape

    def _with_symbol(self, node: Node, places: Sequence[DimSite]) -> tuple[Symbol, _Rerun]:
        least = int(max(bounds(self._number(places[0]))[0], _LEAST_INTEGER))
        probe = symbol("(probe)", min(least, 1))
        changed = {}
        for tensor, position, is_element in places:
            value = self._value(tensor)
            new = [*numbers(value, is_element)]
            new[position] = probe
            changed[tensor] = (
                Value(value.type, tuple(new)) if is_element else Value(value.shape.with_dims(*new))
            )
        return probe, self._run(node, changed)

    def can_run(self, node: Node) -> bool:
        """Return whether a node has a rule of ours that can run again by itself."""
        if not node.is_operator or node.bodies or node in self._sweep.graph.broken:
            return False
        binding = self.binding(node)
        return binding.rule is not None and binding.is_builtin

    def binding(self, node: Node) -> Binding:
        return self._sweep.binding(node)

    def outputs(
        self, node: Node, binding: Binding, operands: Sequence[Value | None], scope: Scope
    ) -> Sequence[Value]:
        """Return what a node makes of other attributes and operands. `scope` gets its faults."""
        refined = [value and self._sweep.refine(value, scope) for value in operands]
        try:
            return Application(self._sweep, scope, node, binding, refined).outcome(False)[0]
        except ShapeirError:
            return ()

    def _run(self, node: Node, changed: Mapping[str, Value]) -> _Rerun:
        sweep, scope = self._sweep, _Forgetful(Facts(()))
        if node.is_function_call or not node.is_operator or node in sweep.graph.broken:
            return _Rerun({}, scope)
        values = [changed.get(name) or self._values.get(name) for name in node.inputs]
        try:
            outputs, _ = Application(sweep, scope, node, sweep.binding(node), values).outcome(False)
        except ShapeirError:  # a plugin's rule may not cope with a symbol
            return _Rerun({}, scope)
        return _Rerun(dict(zip(node.outputs, outputs)), scope)

    def _value(self, tensor: str) -> Value:
        return self._values.get(tensor) or self._unknown

    def _number(self, place: DimSite) -> Dim:
        return numbers(self._value(place.tensor), place.is_element)[place.position]


def _evaluate(dim: Dim, probe: Symbol, size: Dim) -> Dim:
    try:
        return Substitution.of({probe: size})(dim)
    except ZeroDivisionError:
        return dim
