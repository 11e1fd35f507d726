"""Asking the definitions of operators about the nodes of a finished sweep."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from shapeir.dims.facts import Facts
from shapeir.graph import Node
from shapeir.inference.application import Application
from shapeir.inference.axes import AxisMap, Term, Trait, Whole, fit_axes, parse_axes, regrouped
from shapeir.inference.binding import Binding, opset_of
from shapeir.inference.control import Control, ControlFlow, returns
from shapeir.inference.op import Op
from shapeir.inference.records import Scope
from shapeir.inference.rules import AnyRule
from shapeir.inference.sweep import Sweep
from shapeir.inference.values import Value
from shapeir.tensor import TensorShape


class AxesParameter(NamedTuple):
    """Where a node is told along which axes to work."""

    name: str  # "axis" or "axes"
    slot: int | None = None  # None if it is an attribute in this opset
    default: int | Sequence[int] | None = None


class Definitions:
    """What the definition of its operator says of each node. Identical nodes share the answers."""

    def __init__(self, sweep: Sweep, facts: Facts, failed: Collection[Node] = ()) -> None:
        self.graph, self.facts = sweep.graph, facts
        self._sweep, self._scope, self._failed = sweep, Scope(facts.copy()), failed
        self._definitions: dict[Hashable, AnyRule | None] = {}
        self._maps: dict[Hashable, AxisMap | None] = {}

    def value(self, tensor: str) -> Value:
        return self._sweep.values.get(tensor) or self._sweep.unknown

    def binding(self, node: Node) -> Binding:
        return self._sweep.binding(node)

    def apply(self, node: Node, values: Sequence[Value | None]) -> tuple[Sequence[Value], Scope]:
        """Return what a node without bodies would give on other inputs, and what it would need."""
        scope = Scope(self.facts.copy())
        application = Application(self._sweep, scope, node, self.binding(node), values)
        return application.outcome(may_look_ahead=False)[0], scope

    @cached_property
    def control(self) -> ControlFlow:
        return ControlFlow(self.graph, self._control, self.value, self.facts, self._sweep.skipped)

    def _control(self, node: Node) -> Control:
        if node.is_function_call:
            return Control(exits=returns(node, node.bodies.values()))
        sweep = self._sweep
        describe = sweep.rules.control(node.domain, node.op_type, sweep.binding(node).opset)
        if describe is None or sweep.binding(node).faults:
            return Control.undescribed(node)
        return describe(node, lambda name: sweep.refine(self.value(name), self._scope))

    def measured_slots(self, node: Node) -> Collection[int]:
        """Return the inputs of which a node reads only the shape or the type."""
        definition = self._definition(node)
        notation = definition and definition.axes
        return _measured(notation) if isinstance(notation, str) else ()

    def only_reads_data(self, node: Node) -> bool:
        """Return whether no node of this operation is random, or reads just an input's shape."""
        found = self._definition(node)
        is_special = found and (found.node_traits or Trait.RANDOM in found.traits)
        return not is_special and not self.measured_slots(node)

    def axes_parameter(self, node: Node) -> AxesParameter:
        """Return where the axes of an operator with the trait `ALONG_AXES` are given."""
        binding = self._sweep.binding(node)
        for slot, name in enumerate(self.input_names(node)):
            if name in ("axis", "axes"):
                return AxesParameter(name, slot)
        attributes = binding.schema.attributes if binding.schema else binding.attributes
        name = "axes" if "axes" in attributes else "axis"
        return AxesParameter(
            name, None, binding.schema.defaults.get(name) if binding.schema else None
        )

    def input_names(self, node: Node) -> Sequence[str]:
        """Return the name of each input that the operator of a node can have in its opset."""
        binding = self._sweep.binding(node)
        if binding.schema:
            return [formal.name for formal in binding.schema.inputs]
        return binding.rule.parameters.inputs if binding.rule else ()

    def traits(self, node: Node) -> Trait:
        """Return the traits of a node. One with bodies is random if a node inside is."""
        if node.bodies:
            return Trait.RANDOM if self._has_random_bodies(node) else Trait.NONE
        definition = self._definitions.get(node.operation) or self._definition(node)
        if definition is None or definition.node_traits is None:
            return definition.traits if definition else Trait.NONE
        sweep = self._sweep
        values = [*map(sweep.values.get, node.inputs)]
        op = Op(sweep, self._scope, node, self._binding_as(node, definition), values)
        return definition.traits | definition.node_traits(op)

    def only_broadcasts(self, node: Node) -> bool:
        """Return whether the axes of a node are `... -> ...`, without making a map of them."""
        definition = self._definition(node)
        return bool(definition and not definition.axes and Trait.ELEMENTWISE in definition.traits)

    def own_traits(self, node: Node) -> Trait:
        """Return the traits of the operator of a node with bodies, whatever is inside those."""
        own = self._sweep.rules.describing(node.domain, node.op_type, node.opset or 1)
        return own.traits if own else Trait.NONE

    def _has_random_bodies(self, node: Node) -> bool:
        inside = (inner for body in node.bodies.values() for inner in body.nodes)
        traits = (self.own_traits(node), *map(self.traits, inside))
        return any(Trait.RANDOM in found for found in traits)

    def axes(self, node: Node) -> AxisMap | None:
        """Return where a node takes its axes, or None if that is not declared or not known."""
        if node in self._failed:
            return None
        sweep = self._sweep
        outputs = sweep.outcomes.get(node)
        key = (node.operation, outputs, *map(sweep.values.get, node.inputs))
        if key in self._maps:
            return self._maps[key]
        definition = self._definition(node)
        if definition is None or outputs is None:
            return None
        found, is_cacheable = self._compute(node, definition, outputs)
        if is_cacheable:
            self._maps[key] = found
        return found

    def _definition(self, node: Node) -> AnyRule | None:
        if node.operation not in self._definitions:
            is_described = node.is_operator and not node.bodies
            opset = opset_of(node) if is_described else None
            found = opset and self._sweep.rules.describing(node.domain, node.op_type, opset)
            self._definitions[node.operation] = found or None
        return self._definitions[node.operation]

    def _binding_as(self, node: Node, definition: AnyRule) -> Binding:
        """Return the binding by which a definition reads operands under its own rule's names."""
        binding = self._sweep.binding(node)
        return binding if binding.rule is definition else replace(binding, rule=definition)

    def _compute(
        self, node: Node, definition: AnyRule, outputs: Sequence[Value]
    ) -> tuple[AxisMap | None, bool]:
        """Return the map of one node, and whether identical nodes have the same."""
        sweep, scope = self._sweep, self._scope
        values = [*map(sweep.values.get, node.inputs)]
        results = [value if name else None for name, value in zip(node.outputs, outputs)]
        if not all(value.shape.has_rank for value in (*values, *results) if value):
            return None, True
        declared: Any = definition.axes
        is_cacheable = True
        if callable(declared) or (declared is None and Trait.VIEW in definition.traits):
            values = [value and sweep.refine(value, scope) for value in values]
            shapes = [sweep.refine(value, scope).shape for value in outputs]
            if declared is None:
                return self._of_view(values, shapes), True
            application = Application(
                sweep, scope, node, self._binding_as(node, definition), values
            )
            declared, is_cacheable = application.ask(declared, shapes)
        elif declared is None and Trait.ELEMENTWISE in definition.traits:
            declared = "... -> ..."
        if isinstance(declared, str):
            declared = fit_axes(declared, _ranks(values), _ranks(results))
        elif declared:
            declared = _fitted(declared, _ranks(values), _ranks(results))
        return declared, is_cacheable

    @staticmethod
    def _of_view(values: Sequence[Value | None], shapes: Sequence[TensorShape]) -> AxisMap | None:
        source = values[0] if values else None
        return regrouped(source.shape.dims, shapes[0].dims) if source and shapes else None


@lru_cache(maxsize=1024)
def _measured(notation: str) -> Collection[int]:
    return {slot for slot, term in enumerate(parse_axes(notation)[0]) if term is Whole.SHAPE}


def _fitted(
    axes: AxisMap, inputs: Sequence[int | None], outputs: Sequence[int | None]
) -> AxisMap | None:
    """Return the map without the tensors that are omitted, or None if it has other ranks."""
    sides: list[list[Term]] = []
    for terms, ranks in ((axes.inputs, inputs), (axes.outputs, outputs)):
        side = [Whole.DATA if rank is None else term for term, rank in zip(terms, ranks)]
        if any(not isinstance(term, Whole) and len(term) != n for term, n in zip(side, ranks)):
            return None
        sides.append(side)
    return AxisMap(*sides)


def _ranks(values: Iterable[Value | None]) -> tuple[int | None, ...]:
    return tuple([value.shape.rank if value else None for value in values])
