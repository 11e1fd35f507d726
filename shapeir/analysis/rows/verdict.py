"""Judging the outputs of a walk, and finding the way from an input to the node at fault."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from shapeir.analysis.contract import Contract
from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.states import Dataless, Rows, State, Trouble, worst
from shapeir.analysis.rows.walk import Walk
from shapeir.analysis.shapes import Inference
from shapeir.dims import Condition, Symbol, any_of, divisible, le
from shapeir.graph import Node
from shapeir.tensor import TensorShape


@dataclass(frozen=True)
class RowVerdict:
    """Whether the rows are independent: True is a proof, and None means undecided."""

    independent: bool | None
    node: Node | None = None  # where the rows first mix, or what is in the way
    reason: str = ""  # a phrase that follows the name of that node's operator
    path: tuple[tuple[str, int], ...] = ()  # each tensor and axis of the batch, from an input on


def follow_rows(inference: Inference, batch: Symbol) -> RowVerdict:
    """Judge a model at all sizes where it runs both a batch and that batch's rows alone."""
    graph, simplest = inference.graph, inference.facts.simplify(batch)
    if not isinstance(simplest, Symbol):
        return RowVerdict(
            None, inference.holder(batch.name), "has a batch size that is computed from other sizes"
        )
    scene = Scene(inference, simplest)
    for node in graph.declared:
        scene.states[node.outputs[0]] = _of_input(scene, node)
    outputs = Walk(scene).run(graph.main)
    scene.node = None
    troubles = [*map(_of_output, [scene] * len(outputs), graph.outputs, outputs)]
    if (trouble := worst(*troubles)) is None:
        return RowVerdict(True)
    path = [*_way_back(scene, trouble.tensor)][::-1]
    trouble, path = _at_cut(scene, trouble, path)
    mixes = trouble.mixes and _has_witness(scene, trouble.harmless)
    marks = tuple((tensor, rows.first) for tensor, rows in path)
    return RowVerdict(False if mixes else None, trouble.node, trouble.reason, marks)


def _of_input(scene: Scene, node: Node) -> State:
    name = node.outputs[0]
    kind, varying = scene.inference.value(name).type, scene.varying_axes(name)
    if isinstance(kind, TensorShape) and not kind.has_rank:
        return Trouble("declares no shape, so it may have the batch on any axis", node=node)
    if not varying:
        return None
    if len(varying) == 1 and scene.dims(name)[varying[0]] is scene.batch:
        return Rows(varying[0], varying[0])
    return Trouble("has the batch on several axes, or as a part of one", node=node)


def _of_output(scene: Scene, node: Node, state: State) -> Trouble | None:
    """Return why an output is not the outputs of the single rows, one after another."""
    name = node.inputs[0]
    maker = scene.inference.graph.producers.get(name, node)
    if state is None or isinstance(state, Trouble):
        return state
    if state is Dataless.EVEN:
        sizes = [scene.dims(name)[axis] for axis in scene.varying_axes(name)]
        if len(sizes) == 1 and scene.times(sizes[0], scene.batch) is not None:
            return None
    if not isinstance(state, Rows) or state.counts_rows:
        return Trouble("gives an output that depends on the size of the batch", node=maker)
    if state.is_cut:
        return Trouble(
            "cuts the batch into parts that do not match its rows", state.has_data, name, node=maker
        )
    if state.finds:
        return Trouble("returns the results of all rows in one list", tensor=name, node=maker)
    if state.outer != 1:
        reason = "gives an output in which the rows are interleaved along one axis"
        return Trouble(reason, tensor=name, node=maker)
    return None


def _way_back(scene: Scene, tensor: str) -> Iterator[tuple[str, Rows]]:
    """Yield the tensors that bring the batch to `tensor`, from that one back to an input."""
    producers = scene.inference.graph.producers
    while rows := scene.rows_of(tensor):
        yield tensor, rows
        node = producers[tensor]
        sources = node.inputs
        if node.bodies:
            slot = node.outputs.index(tensor) + (node.op_type == "Loop")
            sources = [name for body in node.bodies.values() for name in body.outputs[slot:][:1]]
        elif node.owner and node in node.body.inputs:
            sources = node.owner.inputs[node.body.inputs.index(node) :][:1]
        found = [(source.has_data, name) for name in sources if (source := scene.rows_of(name))]
        tensor = max(found, key=lambda pair: pair[0], default=(False, ""))[1]


def _at_cut(
    scene: Scene, trouble: Trouble, path: list[tuple[str, Rows]]
) -> tuple[Trouble, list[tuple[str, Rows]]]:
    """Move a trouble back to the Reshape that has cut through the batch, if it follows from one."""
    if not (path and path[-1][1].is_cut):
        return trouble, path
    while len(path) > 1 and path[-2][1].is_cut:
        path = path[:-1]
    tensor, rows = path[-1]
    size = scene.dims(tensor)[rows.first]
    is_on_one_axis = any_of(divisible(size, rows.outer * scene.batch), divisible(rows.outer, size))
    node = scene.inference.graph.producers[tensor]
    reason = "puts elements from different rows of the batch together"
    return replace(trouble, reason=reason, harmless=is_on_one_axis, node=node), path[:-1]


def _has_witness(scene: Scene, harmless: Condition) -> bool:
    """Return whether some sizes work at which a batch has several rows and `harmless` is false."""
    is_fine = any_of(harmless, le(scene.batch, 1))
    return Contract(scene.inference).counterexample(is_fine, scene.batch.name) is not None
