"""Going forward through the nodes with the new dims, until nothing more has to grow."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from shapeir.analysis.axes import quotient
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.constants import Constants
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths import caches, cuts, indices, operands
from shapeir.commands.fix.dynamic.lengths.demands import InFunctionError, pull, question_new_axes
from shapeir.commands.fix.dynamic.lengths.plan import (
    Choice,
    Demands,
    Factors,
    OldSizes,
    Plan,
    Wanted,
    doubt,
    lacks,
    refusal,
)
from shapeir.commands.fix.dynamic.lengths.scalars import Scalars
from shapeir.dims import Dim, Symbol, eq, product, symbols_of
from shapeir.dims.expr import size as formula_size
from shapeir.graph import Body, Node
from shapeir.inference import Trait, Use, Value, Whole
from shapeir.inference.control import Transfer
from shapeir.tensor import TensorShape

_HANDLED = ("Reshape", "Expand", "Tile", "Resize", "Slice", "Split", "Pad", "Concat")


def _preference(factors: Factors) -> tuple[int, ...]:
    """Order equal sizes: first the one that follows the most dims, and then the simplest."""
    return -len(symbols_of(*factors)), formula_size(product(factors)), -len(factors)


class SameLengthError(Exception):
    """Two of the new dims meet, and are one."""

    def __init__(self, *names: str) -> None:
        self.names = names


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
        self._fresh = lambda: Plan(constants, old, demands, answers)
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
            self._set(name, wanted)
        self._walk(self._frozen.graph.main)
        for node in self._late:
            if plan.demands.count != count:
                return
            self._settle(node)
        if plan.demands.count == count:
            for error in self._doubts:
                raise error
            caches.plan_positions(plan)
            self._refuse_fixed_outputs()

    def _walk(self, body: Body) -> None:
        plan = self._plan
        for node in body.nodes:
            if node.bodies:
                self._through_bodies(node)
            elif node in plan.demands.results or any(
                name in plan.values or (node, slot) in plan.demands.tables
                for slot, name in enumerate(node.inputs)
            ):
                self._visit(node)

    def _set(self, tensor: str, grown: Wanted, value: Value | None = None) -> None:
        plan = self._plan
        plan.values[tensor] = self._grown(tensor, grown, value)
        plan.orders[tensor] = {**grown}
        plan.fixed.update(plan.dims(tensor))
        for axis, factors in grown.items():
            plan.remember(plan.dims(tensor)[axis], factors)

    def _grown(self, tensor: str, grown: Wanted, value: Value | None = None) -> Value:
        """Return the value of a tensor of the original, once some of its axes have grown."""
        kind, dims = self._frozen.inference.value(tensor).type, [*self._frozen.dims(tensor)]
        if not isinstance(kind, TensorShape) or not kind.has_rank:
            return value or Value(kind)
        for axis, factors in grown.items():
            dims[axis] = self._plan.wholes.get(product(factors), product(factors))
        # Bounds on the elements may rest on a number that is rewritten.
        return Value(kind.with_dims(*dims), value and value.elements)

    def _visit(self, node: Node) -> None:
        plan, frozen, operator = self._plan, self._frozen, operator_of(node)
        grown = self._line_up(node)
        stated = self._plan_operands(node)
        values = [self._operand(node, slot, wanted) for slot, wanted in enumerate(grown)]
        if stated is not None:
            for name, wanted in zip(node.outputs, stated):
                self._set(name, wanted)
        else:
            self._apply(node, values, grown)
        self._scalars.follow(node)
        if operator == "Concat":
            self._remember_joins(node)
        is_indexing = any(indices.indexed_axes(plan, node))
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

    def _line_up(self, node: Node) -> list[dict[int, Factors]]:
        """Return the axes of each operand that grow. Those that meet such an axis must do so."""
        plan, frozen = self._plan, self._frozen
        grown = [
            {**plan.grown(name), **plan.demands.tables.get((node, slot), {})}
            for slot, name in enumerate(node.inputs)
        ]
        axes = frozen.axes(node) if node.inputs[1:] else None
        groups: dict[Hashable, list[tuple[int, int]]] = {}
        for slot, term in enumerate(axes.inputs if axes else ()):
            for index, axis in enumerate(() if isinstance(term, Whole) else term):
                size = frozen.dims(node.inputs[slot])[index]
                is_sized = size != 1 or index in grown[slot]
                if axis.label is not None and axis.use is not Use.SHIFTED and is_sized:
                    groups.setdefault((axis.label, size), []).append((slot, index))
        missing: dict[int, dict[int, Factors]] = {}
        pairs: list[tuple[Dim, Dim]] = []
        for members in groups.values():
            found = [grown[slot][index] for slot, index in members if index in grown[slot]]
            if not found:
                continue
            factors = min(found, key=_preference)
            for slot, index in members:
                if lacks(own := grown[slot].get(index, ()), factors):
                    self._refuse_weights(node, slot, index, product(factors))
                    missing.setdefault(slot, {})[index] = factors
                if own:
                    pairs.append((product(factors), product(own)))
                grown[slot][index] = factors
        for slot, wanted in missing.items():
            pull(plan, node, slot, wanted)
        for pair in pairs:
            self._require_equal(node, *pair)
        return grown

    def _require_equal(self, node: Node, a: Dim, b: Dim) -> None:
        if a != b and isinstance(a, Symbol) and isinstance(b, Symbol):
            raise SameLengthError(a.name, b.name)
        if a != b and not self._old.leaves_room(eq(a, b)):
            raise refusal(node, f"needs {a} to equal {b}, which holds near the old size only")

    def _refuse_weights(self, node: Node, slot: int, axis: int, dim: Dim) -> None:
        frozen, name = self._frozen, node.inputs[slot]
        if frozen.inference.dependence.is_from_data(name) or frozen.is_elementwise(node):
            return
        axes, traits = frozen.axes(node), frozen.inference.traits(node)
        is_summed = axes and not axes.targets(slot, axis) and len(node.inputs) < 4
        is_stored = frozen.inference.value(name).shape.dtype.is_float
        if Trait.CHANNELS_FIRST in traits or (is_summed and is_stored and not self._indexes(node)):
            raise refusal(node, f"has the weights '{name}' for one size of {dim}")

    def _indexes(self, node: Node) -> bool:
        return any(indices.indexed_axes(self._plan, node))

    def _plan_operands(self, node: Node) -> Sequence[Wanted] | None:
        """Plan the operands that give sizes. Return the axes that grow, or None for the rule."""
        plan, operator = self._plan, operator_of(node)
        grown = plan.grown(node.inputs[0]) if node.inputs else {}
        if (node, 0) in plan.demands.tables:  # a table grows only where the node just keeps it
            grown = plan.orders[node.inputs[0]] = plan.demands.tables[node, 0]
            kept = plan.values.get(node.inputs[0])
            plan.values[node.inputs[0]] = self._grown(node.inputs[0], grown)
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
                for_source = operands.regrouped(plan, node, node.outputs[0], found, node.inputs[0])
                pull(plan, node, 0, for_source)
            return None if found is None else [found]
        if operator == "Slice" and (sizes := cuts.slice_dims(plan, node)):
            return [self._with_sizes(node, grown, sizes)]
        if operator == "Split" and grown:
            axis = node.attribute("axis", 0) % len(plan.dims(node.inputs[0]))
            if axis in grown and (parts := cuts.split_dims(plan, node, axis)):
                return [self._with_sizes(node, grown, {axis: part}) for part in parts]
        operands.plan_sizes(plan, node)
        if node in plan.edits.global_pools:
            return [{axis: factors for axis, factors in grown.items() if axis < 2}]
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
        return plan.value(name) if grown == plan.grown(name) else self._grown(name, grown)

    def _apply(self, node: Node, values: Sequence[Value | None], grown: Sequence[Wanted]) -> None:
        """Have the operator's own rule give the shapes."""
        plan, frozen, old = self._plan, self._frozen, self._old
        results, scope = frozen.inference.definitions.apply(node, values)
        needs = [fault.need for fault in scope.errors]
        needs += [found.need for found in scope.requirements if not old.leaves_room(found.holds)]
        if needs:
            self._pull_others(node, grown)
            raise refusal(
                node, f"works at the old size only: it needs {needs[0].split(', but')[0]}"
            )
        axes = frozen.axes(node)
        for slot, (name, value) in enumerate(zip(node.outputs, results)):
            if not name:
                continue
            dims, before = value.shape.dims if value.shape.has_rank else (), frozen.dims(name)
            is_lost = any(isinstance(b, int) and old.of(a) != b for a, b in zip(dims, before))
            is_known = value.shape.has_rank and frozen.inference.value(name).shape.has_rank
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
            self._set(name, found, value)

    def _merged(self, node: Node, grown: Wanted, found: dict[int, Factors]) -> dict[int, Factors]:
        """Return the axes that the rule of a view gave, with the order of their factors."""
        source, result = node.inputs[0], node.outputs[0]
        merged = operands.regrouped(self._plan, node, source, grown, result, found)
        return {**found, **{axis: merged[axis] for axis in found.keys() & merged.keys()}}

    def _pull_others(self, node: Node, grown: Sequence[Wanted]) -> None:
        """Have the other data grow where an operator does not say which of its axes line up."""
        frozen, axes = self._frozen, self._frozen.axes(node)
        by_size = {self._old.of(product(f)): f for wanted in grown for f in wanted.values()}
        for slot, name in enumerate(node.inputs):
            is_data = name and frozen.inference.dependence.is_from_data(name)
            if is_data and not grown[slot] and not (axes and axes.input(slot) != Whole.DATA):
                dims = enumerate(frozen.dims(name))
                pull(self._plan, node, slot, {at: by_size[d] for at, d in dims if d in by_size})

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
        elif node.op_type == "Slice":
            cuts.refuse_frozen_bounds(plan, node)
        elif node.op_type == "Resize":
            if operands.resized_axes(plan, node) and (sizes := operands.default_sizes(plan, node)):
                plan.demands.results[node] = {**sizes, **plan.demands.results.get(node, {})}
        elif found := indices.growing_indices(plan, node):
            pull(plan, node, *found)
        elif self._frozen.is_elementwise(node) or node.op_type in ("Expand", "Tile", "Concat"):
            question_new_axes(plan, node)

    def _through_bodies(self, node: Node) -> None:
        plan, flow = self._plan, self._frozen.inference.control
        control = flow.of(node)
        is_reached = any(name in plan.values for name in node.reads)
        if is_reached and node.is_function_call:
            raise InFunctionError
        if is_reached and not control.is_described:
            raise refusal(node, "runs a body that shapeir cannot follow")
        starts = [Transfer(state.body, state.initial, state.argument) for state in control.carried]
        for transfer in (*control.entries, *starts):
            self._cross(transfer)
        for body in flow.bodies(node):
            self._walk(body)
        for state in control.carried:
            wanted = plan.grown(state.result)
            pull(plan, node, state.slot, wanted)
            if plan.grown(state.initial).keys() - wanted.keys():
                raise refusal(node, f"carries '{state.result}', which keeps its old size")
            self._cross(Transfer(state.body, state.result, state.final))
        scanned = (
            plan.grown(way.source).get(way.scanned)
            for way in control.entries
            if way.scanned is not None
        )
        trips = next(filter(None, scanned), None) or self._limit(node, control.limit)
        for transfer in control.exits:
            self._cross(transfer, trips)

    def _limit(self, node: Node, limit: str) -> Factors | None:
        """Return the number of trips of a loop, if that grows."""
        for count in (self._plan.value(limit).integers or ()) if limit else ():
            if self._old.grows(count):
                return (count,)
            for dim in self._plan.all_known():
                if limit not in self._plan.values and self._old.of(dim) - count in (0, 1):
                    raise doubt(node, count, dim)
        return None

    def _cross(self, transfer: Transfer, trips: Factors | None = None) -> None:
        plan = self._plan
        if transfer.target and (transfer.source in plan.values or trips):
            moved = {transfer.axis_in_target(a): f for a, f in plan.grown(transfer.source).items()}
            moved[transfer.stacked] = trips or ()
            rank = len(self._frozen.dims(transfer.target))
            grown = {axis: f for axis, f in moved.items() if axis is not None and f}
            if any(axis >= rank for axis in grown):
                maker = self._frozen.graph.producers[transfer.target]
                raise refusal(maker, "gives a shape that is not known at other sizes")
            self._set(transfer.target, grown)

    def _refuse_fixed_outputs(self) -> None:
        """Refuse an output that has a size like a dynamic one, and takes it from a constant."""
        plan, frozen = self._plan, self._frozen
        everything = product(self._old.symbols)
        demands = plan.demands
        for node in frozen.graph.outputs:
            for axis, size in enumerate(plan.dims(node.inputs[0])):
                is_telling = isinstance(size, int) and size > 3
                likely = plan.known(size, everything) if is_telling else []
                if is_telling and not frozen.inference.dependence.is_from_data(node.inputs[0]):
                    counts = ((quotient(size, self._old.of(dim)), dim) for dim in self._old.symbols)
                    likely += [count * dim for count, dim in counts if count]
                for dim in likely[:1]:
                    plan.demands = trial = Demands()
                    try:
                        pull(plan, node, 0, {axis: plan.factors(dim)})
                    except RepairError:
                        continue
                    finally:
                        plan.demands, plan.pulled = demands, set()
                    if trial.count and not trial.inputs:
                        raise doubt(frozen.graph.producers[node.inputs[0]], size, dim)
