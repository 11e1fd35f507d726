"""Finds values that are too small for the step with which they are quantised."""

from collections.abc import Iterator
from math import isfinite

from shapeir.plugin import Code, Finding, Node, Severity
from shapeir_passes.numerics.flow import MOST_STEPS, Flow

SHARED_SCALE = Code(
    "shared-scale",
    "Small values share a quantisation scale with large ones, and are rounded away.",
    Severity.WARNING,
    reason="A detector that joins scores from 0 to 1 with pixel positions gets a step of about "
    "2.5 for both. Every score then becomes 0, and nothing is detected.",
    example="g (float[N,4] boxes, float[N,1] x) => (uint8[N,5] y) <float step = {2.5}> "
    "{ s = Sigmoid(x)  j = Concat<axis = 1>(boxes, s)  y = QuantizeLinear(j, step) }",
    fix="Exclude the Concat and the nodes after it from quantisation, return the parts as separate "
    "outputs, or scale them to one range before they are joined.",
)

_Part = tuple[str, float, float]
"""A tensor with its least and greatest value."""


def check(flow: Flow) -> Iterator[Finding]:
    for node in flow.nodes("QuantizeLinear"):
        steps = flow.data(flow.source(node.inputs[1])) if len(node.inputs) > 1 else None
        if steps is not None and flow.dtype(node.outputs[0]).is_integer:
            yield from _lost(flow, node, float(steps.min()), *_parts(flow, node.inputs[0]))
    for node in flow.nodes("QLinearConcat"):
        triples = zip(node.inputs[2::3], node.inputs[3::3], node.inputs[4::3])
        parts = [part for triple in triples for part in _dequantised(flow, *triple)]
        yield from _lost(flow, node, flow.number(node.inputs[0]) or 0, parts, [])
    for node in flow.nodes("DynamicQuantizeLinear"):
        parts, joins = _parts(flow, node.inputs[0], joined_only=True)
        # The step follows the data, so only parts with known bounds tell how large it gets.
        widths = [max(high, 0) - min(low, 0) for _, low, high in parts if isfinite(high - low)]
        yield from _lost(flow, node, max(widths, default=0) / 255, parts, joins)


def _parts(flow: Flow, tensor: str, joined_only: bool = False) -> tuple[list[_Part], list[Node]]:
    """Return the computed tensors that were joined into one, and the nodes that joined them."""
    tensors, leaves, joins = [tensor], list[str](), list[Node]()
    for name in tensors:
        node = flow.source(name)
        if node and node.op_type == "Concat" and len(joins) < MOST_STEPS:
            tensors += () if node in joins else node.inputs
            joins.append(node)
        elif node and not flow.graph.tensor(node.outputs[0]).is_constant:
            leaves.append(name)
    if joined_only and not joins:
        return [], []
    return [(name, *flow.bounds(name)) for name in leaves], joins


def _dequantised(flow: Flow, tensor: str, scale: str, zero_point: str) -> Iterator[_Part]:
    """Yield the real values that a quantised tensor can stand for, if they are known."""
    step, zero = flow.number(scale), flow.number(zero_point) if zero_point else 0
    if step and zero is not None and flow.dtype(tensor).is_integer:
        low, high = ((limit - zero) * step for limit in flow.dtype(tensor).limits)
        source = flow.source(tensor)
        if source and source.op_type in ("QLinearSigmoid", "QLinearSoftmax"):
            low, high = max(low, 0), min(high, 1)
        yield tensor, low, high


def _lost(
    flow: Flow, node: Node, step: float, parts: list[_Part], joins: list[Node]
) -> Iterator[Finding]:
    is_shared = bool(joins) or node.op_type == "QLinearConcat"
    for tensor, low, high in parts:
        reach = max(-low, high)
        if low >= high or reach >= (1.5 * step if is_shared else 0.5 * step * (1 + 1e-6)):
            continue
        trail = flow.trail(tensor)
        was_integer = trail and not flow.dtype(trail[-1].outputs[0]).is_float
        if joins and was_integer and reach > step / 2:
            continue  # a flag needs no more than a single step
        effect = "all become 0" if reach <= step / 2 else "become 0 or a single step"
        yield SHARED_SCALE.at(
            node.key,
            f"values from {low:.3g} to {high:.3g} are quantised with a step of {step:.3g}, "
            f"so they {effect}",
            related=[item.key for item in (*joins[:2], *trail[-1:])],
            cause=f"they are in '{tensor}'"
            + (
                ", which shares its scale with the tensors that it is joined to"
                if is_shared
                else ""
            ),
            help="give these values a scale of their own, or do not quantise them",
        )
        return
