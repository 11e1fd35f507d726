"""Going forward through the nodes with the new dims, until nothing more has to grow."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

from shapeir.analysis.axes import indexed_axes
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.constants import Constants
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths import caches, cuts, indices, leftovers, operands
from shapeir.commands.fix.dynamic.lengths.bodies import through_bodies
from shapeir.commands.fix.dynamic.lengths.demands import pull, question_new_axes
from shapeir.commands.fix.dynamic.lengths.meetings import line_up, pull_others
from shapeir.commands.fix.dynamic.lengths.plan import (
    Choice,
    Demands,
    Factors,
    OldSizes,
    Plan,
    Wanted,
    refusal,
)
from shapeir.commands.fix.dynamic.lengths.scalars import Scalars
from shapeir.commands.fix.dynamic.lengths.views import regrouped
from shapeir.dims import Dim, product
from shapeir.graph import Body, Node
from shapeir.inference import Trait, Value

_HANDLED = ("Reshape", "Expand", "Tile", "Resize", "Slice", "Split", "Pad", "Concat")


class Planner:
    """Makes the plan for one reading of the file."""

    def __init__(
        self,
        constants: Constants,
        old: OldSizes,
        starts: Mapping[str, Wanted],
        answers: Mapping[Hashable, int],
    ) -> None:
        self._frozen, self._old = constants.frozen, old
        demands = Demands({name: {**wanted} for name, wanted in starts.items()})
        self._fresh = partial(Plan, constants, old, demands, answers)
        self._plan = self._fresh()
        self._scalars = Scalars(self._plan)
        self._late: list[Node] = []  # those to look at once all demands are known
        self._doubts: list[RepairError] = []  # they count only then, too
        self.choices: dict[Hashable, Choice] = {}  # of all passes

    def plan(self) -> Plan:
        while True:
            plan = self._plan = self._fresh()
            self._scalars, self._late, self._doubts = Scalars(plan), [], []
            count = plan.demands.count
            try:
                self._pass(count)
            except RepairError:
                if plan.demands.count == count:  # or else it may come from a shape that is outdated
                    raise
            finally:
                self.choices |= plan.choices
            if plan.demands.count == count:
                return plan

    def _pass(self, count: int) -> None:
        plan = self._plan
        for name, wanted in [*plan.demands.inputs.items()]:
            plan.grow(name, wanted)
        self._walk(self._frozen.graph.main)
        for node in self._late:
            if plan.demands.count != count:
                return
            self._settle(node)
        if plan.demands.count == count:
            for error in self._doubts:
                raise error
            caches.plan_positions(plan)
            leftovers.refuse_leftovers(plan)

    def _walk(self, body: Body) -> None:
        plan = self._plan
        for node in body.nodes:
            if node.bodies:
                through_bodies(plan, node, self._walk)
            elif node in plan.demands.results or any(
                name in plan.values or (node, slot) in plan.demands.tables
                for slot, name in enumerate(node.inputs)
            ):
                self._visit(node)

    def _visit(self, node: Node) -> None:
        plan, frozen, operator = self._plan, self._frozen, operator_of(node)
        grown = line_up(plan, node)
        stated = self._plan_operands(node)
        values = [self._operand(node, slot, wanted) for slot, wanted in enumerate(grown)]
        if stated is not None:
            for name, wanted in zip(node.outputs, stated):
                plan.grow(name, wanted)
        else:
            self._apply(node, values, grown)
        self._scalars.follow(node)
        if operator == "Concat":
            self._remember_joins(node)
        is_indexing = any(indexed_axes(plan.frozen.axes(node)))
        if is_indexing:
            indices.grow_with_indices(plan, node, self._scalars)
        self._late.append(node)
        try:
            if frozen.is_elementwise(node) and operator != "Expand":
                self._scalars.plan_operands(node)
            elif not is_indexing and operator not in _HANDLED:
                operands.refuse_frozen_operands(plan, node)
        except RepairError as error:
            self._doubts.append(error)

    def _plan_operands(self, node: Node) -> Sequence[Wanted] | None:
        """Plan the operands that give sizes. Return the axes that grow, or None for the rule."""
        plan, operator = self._plan, operator_of(node)
        grown = plan.grown(node.inputs[0]) if node.inputs else {}
        if (node, 0) in plan.demands.tables:  # a table grows only where the node just keeps it
            grown = plan.orders[node.inputs[0]] = plan.demands.tables[node, 0]
            kept = plan.values.get(node.inputs[0])
            plan.values[node.inputs[0]] = plan.grown_value(node.inputs[0], grown)
            try:
                return self._plan_own_operands(node, operator, grown)
            finally:
                del plan.orders[node.inputs[0]], plan.values[node.inputs[0]]
                plan.values.update({node.inputs[0]: kept} if kept else {})
        return self._plan_own_operands(node, operator, grown)

    def _plan_own_operands(
        self, node: Node, operator: str, grown: Wanted
    ) -> Sequence[Wanted] | None:
        plan = self._plan
        if operator == "Reshape":
            target = plan.value(node.inputs[-1]).integers or ()
            if not grown and not any(map(self._old.grows, target)):
                return None
            if (found := operands.plan_reshape(plan, node)) is not None and not grown:
                for_source = regrouped(plan, node, node.outputs[0], found, node.inputs[0])
                pull(plan, node, 0, for_source)
            return None if found is None else [found]
        if operator == "Slice" and (sizes := cuts.slice_dims(plan, node)):
            return [self._with_sizes(node, grown, sizes)]
        if operator == "Split" and grown:
            axis = node.attribute("axis", 0) % len(plan.dims(node.inputs[0]))
            if axis in grown and (parts := cuts.split_dims(plan, node, axis)):
                return [self._with_sizes(node, grown, {axis: part}) for part in parts]
        operands.plan_sizes(plan, node)
        if reduced := plan.edits.reductions.get(node):
            return [{axis: factors for axis, factors in grown.items() if axis not in reduced}]
        return None

    def _with_sizes(self, node: Node, grown: Wanted, sizes: Mapping[int, Dim]) -> Wanted:
        found = {axis: factors for axis, factors in grown.items() if axis not in sizes}
        for axis, dim in sizes.items():
            if self._old.grows(dim):
                is_whole = dim == self._plan.dims(node.inputs[0])[axis]
                found[axis] = grown[axis] if is_whole else self._plan.factors(dim)
        return found

    def _operand(self, node: Node, slot: int, grown: Wanted) -> Value | None:
        plan, name = self._plan, node.inputs[slot]
        if not name:
            return None
        if (sizes := plan.edits.sizes.get((node, slot))) is not None:
            return Value(plan.value(name).type, tuple(sizes))
        return plan.value(name) if grown == plan.grown(name) else plan.grown_value(name, grown)

    def _apply(self, node: Node, values: Sequence[Value | None], grown: Sequence[Wanted]) -> None:
        """Have the operator's own rule give the shapes."""
        plan, frozen, old = self._plan, self._frozen, self._old
        results, scope = frozen.inference.definitions.apply(node, values)
        needs = [fault.need for fault in scope.errors]
        needs += [found.need for found in scope.requirements if not old.leaves_room(found.holds)]
        if needs:
            pull_others(plan, node, grown)
            raise refusal(
                node, f"works at the old size only: it needs {needs[0].split(', but')[0]}"
            )
        axes = frozen.axes(node)
        for slot, (name, value) in enumerate(zip(node.outputs, results)):
            if not name:
                continue
            dims, before = value.shape.dims if value.shape.has_rank else (), frozen.dims(name)
            is_lost = any(isinstance(b, int) and old.of(a) != b for a, b in zip(dims, before))
            is_known = value.shape.has_rank and frozen.value(name).shape.has_rank
            if is_lost or (any(grown) and not is_known):
                raise refusal(node, "gives a shape that is not known at other sizes")
            found = {}
            for axis, dim in enumerate(dims):
                if old.grows(dim):
                    links = axes.sources(slot, axis) if axes else ()
                    kept = (grown[link.input].get(link.axis, ()) for link in links)
                    same = [factors for factors in kept if factors and product(factors) == dim]
                    found[axis] = same[0] if same else plan.factors(dim)
            if frozen.is_view(node) and grown[0] and any(len(f) == 1 for f in found.values()):
                found = self._merged(node, grown[0], found)
            plan.grow(name, found, value)

    def _merged(self, node: Node, grown: Wanted, found: dict[int, Factors]) -> dict[int, Factors]:
        """Return the axes that the rule of a view gave, with the order of their factors."""
        source, result = node.inputs[0], node.outputs[0]
        merged = regrouped(self._plan, node, source, grown, result, found)
        return {**found, **{axis: merged[axis] for axis in found.keys() & merged.keys()}}

    def _remember_joins(self, node: Node) -> None:
        """Let a later Slice or Split find the places at which pieces were joined."""
        plan = self._plan
        parts = [plan.dims(name)[node.attribute("axis", 1)] for name in node.inputs]
        border: Dim = 0
        for part in parts:
            if self._old.grows(border := border + part):
                plan.remember(border)

    def _settle(self, node: Node) -> None:
        """Decide what only the end of a pass can show: that no later node has asked for more."""
        plan = self._plan
        if node.op_type == "Pad":
            operands.guard_padding(plan, node)
        elif Trait.CHANNELS_FIRST in self._frozen.traits(node):
            operands.guard_window(plan, node)
        elif node.op_type == "Slice":
            cuts.refuse_frozen_bounds(plan, node)
        elif node.op_type == "Resize":
            operands.guard_resize(plan, node)
            if operands.resized_axes(plan, node) and (sizes := operands.default_sizes(plan, node)):
                plan.demands.results[node] = {**sizes, **plan.demands.results.get(node, {})}
        elif found := indices.growing_indices(plan, node):
            pull(plan, node, *found)
        elif self._frozen.is_elementwise(node) or node.op_type in ("Expand", "Tile", "Concat"):
            question_new_axes(plan, node)
