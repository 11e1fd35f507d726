"""How the batch enters and leaves a function, a branch or the body of a loop."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import inliner

from shapeir.commands.fix.batching.places import DROPPED, Frozen, Place, operator_of, refusal
from shapeir.graph import Body, Graph, Node
from shapeir.graph.loading import build


@dataclass(frozen=True, eq=False)
class Passage:
    """Tensors that have the batch in the same place, as on the two sides of a body."""

    owner: Node
    inputs: Sequence[str]
    outputs: Sequence[str]
    slot: int | None = None  # of the owner's input, if that is the first of `inputs`
    scanned: int | None = None  # the axis that the input has and the output lacks
    stacked: int | None = None  # the axis that the output has and the input lacks

    def beyond(self, place: Place) -> Place | None:
        """Return the place in the outputs, or None if the batch cannot pass from `place`."""
        if self.scanned is None and self.stacked is None:
            return place
        if place == DROPPED or place.axis == self.scanned:
            return None
        if self.scanned is not None:
            return place._replace(axis=place.axis - (self.scanned < place.axis))
        return place._replace(axis=place.axis + ((self.stacked or 0) <= place.axis))


def taken_bodies(frozen: Frozen, node: Node) -> list[Body]:
    """Return the bodies of a node, without a branch that the baked sizes rule out."""
    if operator_of(node) == "If" and (test := frozen.numbers(node.inputs[0])):
        return [node.bodies["then_branch" if test[0] else "else_branch"]]
    return [*node.bodies.values()]


def passages(frozen: Frozen, node: Node) -> tuple[list[Passage], list[Passage]] | None:
    """Return the ways into the bodies of a node and out of them, or None if they are not known."""
    operator, bodies = operator_of(node), taken_bodies(frozen, node)
    if node.is_function_call or operator == "If":
        ends = zip(node.outputs, *(body.outputs for body in bodies))
        return [], [Passage(node, inner, [outer]) for outer, *inner in ends if outer]
    if operator not in ("Loop", "Scan") or (operator == "Scan" and (node.opset or 0) < 9):
        return None
    first = 2 if operator == "Loop" else 0
    names, results = (
        [inner.outputs[0] for inner in bodies[0].inputs],
        bodies[0].outputs[first // 2 :],
    )
    last = len(node.inputs) - node.attribute("num_scan_inputs", 0)
    ins = [Passage(node, [node.inputs[at]], [names[at]], at) for at in range(first, last)]
    outs = [
        Passage(node, [result], [*filter(None, (name, outer))])
        for result, name, outer in zip(results, names[first:last], node.outputs)
    ]
    axes = node.attribute("scan_input_axes") or [0] * len(names)
    for outer, name, axis in zip(node.inputs[last:], names[last:], axes):
        ins.append(Passage(node, [outer], [name], scanned=axis % (len(frozen.dims(outer)) or 1)))
    axes, count = node.attribute("scan_output_axes") or [0] * len(results), last - first
    for result, outer, axis in zip(results[count:], node.outputs[count:], axes):
        stacked = axis % (len(frozen.dims(outer)) or 1)
        outs += [Passage(node, [result], [outer], stacked=stacked)] if outer else []
    return ins, outs


def tensors_with_rows(frozen: Frozen, inputs: Iterable[str]) -> set[str]:
    """Return the tensors that the data of some inputs reaches."""
    found = {*inputs}

    def spread(body: Body) -> None:
        for node in body.nodes:
            if not node.bodies or (ways := passages(frozen, node)) is None:
                if any(node.reads[slot] in found for slot in frozen.data_slots(node)):
                    found.update(filter(None, node.outputs))
                continue
            carried, count = (
                [inner.outputs[0] for b in node.bodies.values() for inner in b.inputs],
                -1,
            )
            while count < (count := len(found.intersection(carried))):
                found.update(_reached(ways[0], found))
                for inner in taken_bodies(frozen, node):
                    spread(inner)
                found.update(_reached(ways[1], found))

    spread(frozen.graph.main)
    return found


def _reached(ways: Iterable[Passage], found: Collection[str]) -> list[str]:
    return [
        name for way in ways if any(map(found.__contains__, way.inputs)) for name in way.outputs
    ]


def require_shared_control(node: Node, rows: Collection[str]) -> None:
    """Raise an error if the rows decide which branch is taken, or how often a loop runs."""
    deciding: Sequence[str] = node.inputs if operator_of(node) == "If" else ()
    if operator_of(node) == "Loop":
        deciding = (*node.inputs[:2], *node.bodies["body"].outputs[:1])
    if any(name in rows for name in deciding):
        raise refusal(node, "uses the data of the rows to make one choice for the whole batch")


def calls_around(node: Node) -> Iterator[Node]:
    """Yield the function calls that a node runs inside."""
    while (owner := node.owner) is not None:
        if (node := owner).is_function_call:
            yield owner


def inline_functions(graph: Graph, calls: Iterable[Node]) -> None:
    """Replace every call of some functions by its nodes, so that each can have its own sizes."""
    functions = sorted({(call.proto.domain, call.op_type) for call in calls})
    model = inliner.inline_selected_functions(graph.file.proto, functions)
    graph.file = replace(graph.file, proto=model, is_copy=True)
    build(graph.file, graph)
