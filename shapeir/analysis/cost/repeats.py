"""How often the subgraphs of a node run."""

from dataclasses import dataclass

from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Origin, maximum, origin_of
from shapeir.graph import Node
from shapeir.tensor import SequenceType

_NO_LIMIT = 2**31 - 1
"""Exporters give a `while` loop the greatest integer of some type as its limit."""


@dataclass(frozen=True)
class Repeats:
    times: Dim
    is_exact: bool = True  # if not, it may be fewer


def branch_condition(inference: Inference, node: Node) -> Dim | None:
    """Return the formula of the condition of an If, if it has one."""
    return _scalar(inference, node.inputs[0]) if node.inputs else None


def branch_taken(inference: Inference, node: Node) -> Dim | None:
    """Return 1 where an If takes `then_branch` and 0 elsewhere, if the input dims decide it."""
    test = branch_condition(inference, node)
    if test is None:
        return None
    if isinstance(test, int):
        return int(test != 0)
    is_flag = test.bounds[0] >= 0 and test.bounds[1] <= 1
    return test if is_flag and origin_of(test) is Origin.INPUT else None


def repeats(inference: Inference, node: Node) -> Repeats | None:
    """Return how often the body of a Loop, Scan or SequenceMap runs, if anything bounds that."""
    if node.domain or not node.inputs:
        return None
    if node.op_type == "Loop":
        return _trips(inference, node)
    if node.op_type == "Scan":
        return _scanned(inference, node)
    kind = inference.graph.type_of(node.inputs[0])
    return (
        Repeats(kind.length) if isinstance(kind, SequenceType) and kind.length is not None else None
    )


def _trips(inference: Inference, loop: Node) -> Repeats | None:
    limit, body = _scalar(inference, loop.inputs[0]), loop.bodies.get("body")
    if limit is None or not body or (isinstance(limit, int) and limit >= _NO_LIMIT):
        return None
    tests = filter(None, (*loop.inputs[1:2], *body.outputs[:1]))
    return Repeats(maximum(limit, 0), all(_scalar(inference, name) == 1 for name in tests))


def _scanned(inference: Inference, scan: Node) -> Repeats | None:
    x, axis = (
        inference.graph.shape(scan.inputs[-1]),
        (scan.attribute("scan_input_axes") or (0,))[-1],
    )
    is_batched = (scan.opset or 0) < 9
    if not x.has_rank or not -x.rank <= axis < x.rank - is_batched:
        return None
    return Repeats(x[0] * x[1] if is_batched else x[axis])


def _scalar(inference: Inference, tensor: str) -> Dim | None:
    elements = inference.value(tensor).integers
    return inference.facts.simplify(elements[0]) if elements else None
