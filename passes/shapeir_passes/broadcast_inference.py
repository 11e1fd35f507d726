"""Works out what broadcasting does to each operand."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from shapeir.plugin import (
    BROADCASTING,
    Code,
    Context,
    Culprit,
    Dim,
    Graph,
    Inference,
    Node,
    Pass,
    Severity,
    TensorShape,
    eq,
)

BROADCAST_BLOW_UP = Code(
    "broadcast-blow-up",
    "A column is broadcast with a row of the same length, so the result is a square matrix.",
    Severity.WARNING,
    reason="[N, 1] with [N] gives [N, N]. The model runs, and the mean of the result can look "
    "like a normal loss.",
    example="g (float[N,1] a, float[N] b) => (float[N,N] y) { y = Sub(a, b) }",
    fix="Squeeze the column or unsqueeze the row. If you want all pairs, give both operands the "
    "same rank: `a[:, None] - b[None, :]`.",
    supersedes="batch-mixing",
)

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


class Stretching(StrEnum):
    """What happens to an operand on one axis of the result."""

    EQUAL = "equal"
    STRETCHED = "stretched"
    ADDED = "added"
    AT_RUN_TIME = "decided at run time"


class Broadcasts:
    def __init__(self, graph: Graph, inference: Inference) -> None:
        self._graph, self._facts = graph, inference.facts

    def of(self, node: Node) -> list[tuple[Stretching, ...]] | None:
        """Return what happens to each operand, or None unless the node broadcasts known ranks."""
        if node.domain or node.op_type not in BROADCASTING or not node.outputs:
            return None
        result, *operands = map(self._graph.shape, (node.outputs[0], *node.inputs))
        if not all(shape.has_rank and shape.rank <= result.rank for shape in (result, *operands)):
            return None
        return [self._axes(operand.dims, result.dims) for operand in operands]

    def _axes(self, operand: Sequence[Dim], result: Sequence[Dim]) -> tuple[Stretching, ...]:
        added = len(result) - len(operand)
        return (*[Stretching.ADDED] * added, *map(self._axis, operand, result[added:]))

    def _axis(self, size: Dim, result: Dim) -> Stretching:
        if self._facts.proves(eq(size, result)):
            return Stretching.EQUAL
        return Stretching.STRETCHED if self._facts.proves(eq(size, 1)) else Stretching.AT_RUN_TIME


@dataclass(frozen=True)
class BroadcastInference(Pass[Broadcasts]):
    """Classifies each axis of each broadcast, and finds accidental blow-ups."""

    def run(self, context: Context) -> Broadcasts:
        graph = context.graph
        broadcasts = Broadcasts(graph, context.inference)
        is_square: dict[int, bool] = {}  # by the identity of the shapes, which equal nodes share
        for node in graph.operators(*_ARITHMETIC):
            shapes = node.shapes
            if id(shapes) not in is_square:
                is_square[id(shapes)] = bool(shapes) and _repeats_a_size(shapes[0])
            if is_square[id(shapes)] and len(node.inputs) == 2:
                a, b = map(graph.shape, node.inputs)
                if _are_twins(a, b) and _both_grow(broadcasts.of(node) or ()):
                    message = (
                        f"{node.op_type} of {a} and {b} combines every element of one with every "
                        f"element of the other, giving {shapes[0]}"
                    )
                    sources = [graph.producers[name] for name in node.inputs]
                    operands = (Culprit(node.key, operand=slot) for slot in (0, 1))
                    context.report(
                        BROADCAST_BLOW_UP, node, message, related=sources, culprits=operands
                    )
        return broadcasts


def _sizes(shape: TensorShape) -> list[Dim]:
    return [dim for dim in shape if dim != 1]


def _repeats_a_size(shape: object) -> bool:
    if not isinstance(shape, TensorShape) or not shape.has_rank or not shape.dtype.is_float:
        return False
    return len(set(sizes := _sizes(shape))) < len(sizes)


def _are_twins(a: TensorShape, b: TensorShape) -> bool:
    """Return whether only axes of 1 tell two shapes apart, and their ranks with them."""
    return a.has_rank and b.has_rank and a.rank != b.rank and _sizes(a) == _sizes(b)


def _both_grow(operands: Sequence[Sequence[Stretching]]) -> bool:
    return any(Stretching.STRETCHED in axes for axes in operands)
