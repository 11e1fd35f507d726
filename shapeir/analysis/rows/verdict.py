"""Judging the outputs of a walk, and finding the way from an input to the node at fault."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from shapeir.analysis.contract import Contract
from shapeir.analysis.rows.context import IntervalOf, RowContext
from shapeir.analysis.rows.states import Dataless, Obstacle, Rows, State, worst
from shapeir.analysis.rows.walk import Walk
from shapeir.analysis.shapes import Inference
from shapeir.dims import Condition, Symbol, any_of, divisible, le
from shapeir.graph import Node
from shapeir.tensor import TensorShape
from shapeir.tensor.containers import VARIES, innermost


@dataclass(frozen=True)
class RowVerdict:
    """Whether the rows are independent: True is a proof, and None means undecided."""

    independent: bool | None
    node: Node | None = None  # where the rows first mix, or what is in the way
    reason: str = ""  # a phrase that follows the name of that node's operator
    path: tuple[tuple[str, int], ...] = ()  # each tensor and axis of the batch, from an input on


def follow_rows(inference: Inference, batch: Symbol, interval: IntervalOf) -> RowVerdict:
    """Judge a model at all sizes where it runs both a batch and that batch's rows alone."""
    graph, simplest = inference.graph, inference.facts.simplify(batch)
    if not isinstance(simplest, Symbol):
        return RowVerdict(
            None, inference.holder(batch.name), "has a batch size that is computed from other sizes"
        )
    context = RowContext(inference, simplest, interval)
    for node in graph.declared:
        context.states[node.outputs[0]] = _of_input(context, node)
    Walk(context).run(graph.main)
    context.node = None
    obstacles = [_of_output(context, node) for node in graph.outputs]
    if (obstacle := worst(*obstacles)) is None:
        return RowVerdict(True)
    path = [*_way_back(context, obstacle.tensor)][::-1]
    obstacle, path = _at_cut(context, obstacle, path)
    mixes = obstacle.mixes and _has_witness(context, obstacle.harmless)
    marks = tuple((tensor, rows.axis) for tensor, rows in path)
    return RowVerdict(False if mixes else None, obstacle.node, obstacle.reason, marks)


def _of_input(context: RowContext, node: Node) -> State:
    name = node.outputs[0]
    kind, varying = context.inference.value(name).type, context.varying_axes(name)
    if isinstance(kind, TensorShape) and not kind.has_rank:
        return Obstacle("declares no shape, so it may have the batch on any axis", node=node)
    if not isinstance(kind, TensorShape):
        inner = innermost(kind)
        if not inner.has_rank or any(dim is VARIES or context.varies(dim) for dim in inner):
            return Obstacle("is no plain tensor, and what it holds may have the batch", node=node)
    if not varying:
        return None
    if len(varying) == 1 and context.dims(name)[varying[0]] is context.batch:
        return context.rows_on(varying[0])
    return Obstacle("has the batch on several axes, or as a part of one", node=node)


def _of_output(context: RowContext, node: Node) -> Obstacle | None:
    """Return why an output is not the outputs of the single rows, one after another."""
    name = node.inputs[0]
    state, maker = context.states.get(name), context.inference.graph.producers.get(name, node)
    if state is None or isinstance(state, Obstacle):
        return state
    if state is Dataless.UNIFORM:
        sizes = [context.dims(name)[axis] for axis in context.varying_axes(name)]
        if len(sizes) == 1 and context.times(sizes[0], context.batch) is not None:
            return None
    if not isinstance(state, Rows) or state.counts_rows:
        return Obstacle("gives an output that depends on the size of the batch", node=maker)
    if state.is_cut:
        return Obstacle(
            "cuts the batch into parts that do not match its rows", state.has_data, name, node=maker
        )
    if state.is_list:
        return Obstacle("returns the results of all rows in one list", tensor=name, node=maker)
    if state.factor.outer != 1:
        reason = "gives an output in which the rows are interleaved along one axis"
        return Obstacle(reason, tensor=name, node=maker)
    return None


def _way_back(context: RowContext, tensor: str) -> Iterator[tuple[str, Rows]]:
    """Yield the tensors that bring the batch to `tensor`, from that one back to an input."""
    inference, seen = context.inference, set()
    while rows := context.rows_of(tensor):
        yield tensor, rows
        seen.add(tensor)
        across = [transfer.source for transfer in inference.control.into(tensor)]
        sources = [
            name for name in across or inference.graph.producers[tensor].inputs if name not in seen
        ]
        found = [(source.has_data, name) for name in sources if (source := context.rows_of(name))]
        tensor = max(found, key=lambda pair: pair[0], default=(False, ""))[1]


def _at_cut(
    context: RowContext, obstacle: Obstacle, path: list[tuple[str, Rows]]
) -> tuple[Obstacle, list[tuple[str, Rows]]]:
    """Move an obstacle back to the Reshape that cut through the batch, if it follows from one."""
    if not (path and path[-1][1].is_cut):
        return obstacle, path
    while len(path) > 1 and path[-2][1].is_cut:
        path = path[:-1]
    tensor, rows = path[-1]
    size = context.dims(tensor)[rows.axis]
    outer = rows.factor.outer
    is_on_one_axis = any_of(divisible(size, outer * context.batch), divisible(outer, size))
    node = context.inference.graph.producers[tensor]
    reason = "puts elements from different rows of the batch together"
    return replace(obstacle, reason=reason, harmless=is_on_one_axis, node=node), path[:-1]


def _has_witness(context: RowContext, harmless: Condition) -> bool:
    """Return whether some sizes work at which a batch has several rows and `harmless` is false."""
    is_fine = any_of(harmless, le(context.batch, 1))
    return Contract(context.inference).counterexample(is_fine, context.batch.name) is not None
