"""How a dynamic axis enters and leaves a branch or the body of a loop."""

from __future__ import annotations

from collections.abc import Callable

from shapeir.commands.fix.dynamic.lengths.demands import InFunctionError, pull
from shapeir.commands.fix.dynamic.lengths.plan import Factors, Plan, Wanted, doubt, refusal
from shapeir.graph import Body, Node
from shapeir.inference.control import Transfer


def through_bodies(plan: Plan, node: Node, walk: Callable[[Body], None]) -> None:
    flow = plan.frozen.inference.control
    control = flow.of(node)
    is_reached = any(name in plan.values for name in node.reads)
    if is_reached and node.is_function_call:
        raise InFunctionError
    if is_reached and not control.is_described:
        raise refusal(node, "runs a body that shapeir cannot follow")
    starts = [Transfer(state.body, state.initial, state.argument) for state in control.carried]
    for transfer in (*control.entries, *starts):
        _cross(plan, transfer, table=_table(plan, node, transfer.source))
    for body in flow.bodies(node):
        walk(body)
    for state in control.carried:
        wanted = plan.grown(state.result)
        pull(plan, node, state.slot, wanted)
        if plan.grown(state.initial).keys() - wanted.keys():
            raise refusal(node, f"carries '{state.result}', which keeps its old size")
        _cross(plan, Transfer(state.body, state.result, state.final))
    scanned = (
        plan.grown(way.source).get(way.scanned)
        for way in control.entries
        if way.scanned is not None
    )
    trips = next(filter(None, scanned), None) or _limit(plan, node, control.limit)
    for transfer in control.exits:
        _cross(plan, transfer, trips)


def _table(plan: Plan, node: Node, source: str) -> Wanted | None:
    """Return how a constant that a node hands to its body grows."""
    slot = node.inputs.index(source) if source in node.inputs else -1
    return plan.demands.tables.get((node, slot))


def _limit(plan: Plan, node: Node, limit: str) -> Factors | None:
    """Return the number of trips of a loop, if that grows."""
    for count in (plan.value(limit).integers or ()) if limit else ():
        if plan.old.grows(count):
            return (count,)
        for dim in plan.all_known():
            if limit not in plan.values and plan.old.of(dim) - count in (0, 1):
                raise doubt(node, count, dim)
    return None


def _cross(
    plan: Plan, transfer: Transfer, trips: Factors | None = None, table: Wanted | None = None
) -> None:
    if transfer.target and (transfer.source in plan.values or trips or table):
        before = table or plan.grown(transfer.source)
        moved = {transfer.axis_in_target(a): f for a, f in before.items()}
        moved[transfer.stacked] = trips or ()
        rank = len(plan.frozen.dims(transfer.target))
        grown = {axis: f for axis, f in moved.items() if axis is not None and f}
        if any(axis >= rank for axis in grown):
            maker = plan.frozen.graph.producers[transfer.target]
            raise refusal(maker, "gives a shape that is not known at other sizes")
        plan.grow(transfer.target, grown)
