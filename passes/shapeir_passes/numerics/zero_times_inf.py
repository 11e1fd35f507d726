"""Finds a product of an infinite constant and a mask."""

from collections.abc import Iterator
from math import isinf

from shapeir.plugin import Code, Finding, Severity
from shapeir_passes.numerics.fills import Fills
from shapeir_passes.numerics.flow import Flow

ZERO_TIMES_INF = Code(
    "zero-times-inf",
    "An infinite constant is multiplied by something that can be 0, which gives NaN.",
    Severity.WARNING,
    reason="`(1 - mask) * -1e9` works in float32. In float16 the constant is -inf, so each "
    "position that should be kept becomes NaN.",
    example="g (bool[T] hidden) => (float[T] y) <float low = {-inf}> "
    "{ f = Cast<to = 1>(hidden)  y = Mul(f, low) }",
    fix="Use a finite constant that the type holds, such as -1e4, or select with Where.",
)


def check(flow: Flow, fills: Fills) -> Iterator[Finding]:
    if not (flow.has_float16 or _has_infinite_scalar(flow)):
        return
    for node in flow.nodes("Mul"):
        for tensor, factor in zip(node.inputs, reversed(node.inputs)):
            for fill in fills.of(tensor):
                if not isinf(fill.number) or fill.origin.op_type == "Log":
                    continue
                low, high = flow.bounds(factor)
                if low <= 0 <= high and not flow.always_meets(
                    node.outputs[0],
                    lambda reader, _: reader.op_type in ("Where", "IsNaN"),
                    flow.moves,
                ):
                    origin = fill.overflow or fill.origin
                    yield ZERO_TIMES_INF.at(
                        node.key,
                        f"Mul gives NaN wherever {fill.number} is multiplied by 0",
                        related=[origin.key],
                        cause=f"the {fill.number} comes from {origin.key}, and '{factor}' can be 0",
                        help="use a finite constant that the type holds, or select with Where",
                    )


def _has_infinite_scalar(flow: Flow) -> bool:
    """Return whether a small constant is infinite. Few models have one, so most end here."""
    graph = flow.graph
    constants = {node.operation or node: node for node in graph.operators("Constant")}
    values = {
        flow.inference.value(name)
        for node in (*constants.values(), *graph.stored)
        for name in node.outputs
    }
    numbers = [
        item for value in values if value.shape.dtype.is_float for item in value.elements or ()
    ]
    for node in {node.operation: node for node in graph.operators("ConstantOfShape")}.values():
        if (data := flow.data(node)) is not None:
            numbers.append(float(data.flat[0]))
    return any(isinstance(number, float) and isinf(number) for number in numbers)
