"""Finds an epsilon that is 0 in float16, and so no longer guards a division or a logarithm."""

from collections.abc import Iterator

from shapeir.plugin import Code, DType, Finding, Node, Severity
from shapeir_passes.numerics.flow import MOST_STEPS, Flow, vanishes

FLOAT16_EPSILON = Code(
    "float16-epsilon",
    "An epsilon is 0 in float16, so it no longer keeps a divisor or a logarithm away from 0.",
    Severity.WARNING,
    reason="float16 rounds 1e-8 and 1e-12 to 0. A norm then computes 0 / 0 for a row that is "
    "constant or all zeros, as padding often is.",
    example="g (float16[N] x) => (float16[N] y) <float tiny = {1e-12}> "
    "{ e = Cast<to = 10>(tiny)  a = Abs(x)  d = Add(a, e)  y = Div(x, d) }",
    fix="Use an epsilon of 1e-6 or more, or keep the norm in float32.",
)

_FIX = "use an epsilon of 1e-6 or more, or keep these nodes in float32"
_NORMS = (
    "LayerNormalization",
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    "GroupNormalization",
    "InstanceNormalization",
)


def check(flow: Flow) -> Iterator[Finding]:
    for node in flow.nodes("Div", "Reciprocal", "Log", "Pow"):
        if node.op_type != "Pow" or (flow.number(node.inputs[-1]) or 0) < 0:
            yield from _lost_guard(flow, node, node.inputs[-1 if node.op_type == "Div" else 0])
    for node in flow.nodes(*_NORMS):
        epsilon = node.attribute("epsilon", 1e-5)
        if not (flow.is_float16(node.inputs[0]) and isinstance(epsilon, float)):
            continue
        if epsilon == 0 or (vanishes(epsilon) and computes_in_float16(node)):
            message = f"{_describe(epsilon)}, so {node.op_type} gives NaN for a row of zeros"
            yield FLOAT16_EPSILON.at(node.key, message, help=_FIX)


def computes_in_float16(norm: Node) -> bool:
    """Return whether a fused norm is told to compute its statistics in float16."""
    return bool(norm.attribute("stash_type") == DType.FLOAT16)


def _lost_guard(flow: Flow, user: Node, tensor: str) -> Iterator[Finding]:
    """Walk back from what must not be 0 to the node that should see to that."""
    power, rounded_at = 1.0, None  # float16 holds the epsilon to the power of `rounded_at`
    for _ in range(MOST_STEPS):
        node = flow.producer(tensor)
        if node is None or not node.inputs:
            return
        if flow.is_float16(tensor):
            rounded_at = power
        if node.op_type == "Sqrt" or (
            node.op_type == "Pow" and flow.number(node.inputs[-1]) == 0.5
        ):
            power *= 2
        elif not flow.moves(node):
            break
        tensor = node.inputs[0]
    else:
        return
    for guarded, epsilon, trail in _guards(flow, node):
        is_lost = rounded_at is not None and vanishes(abs(epsilon) ** (rounded_at / power))
        is_lost |= vanishes(epsilon) and any(flow.is_float16(step.outputs[0]) for step in trail)
        if is_lost and epsilon >= 0 and flow.bounds(guarded)[0] <= 0:
            effect = "takes the logarithm of 0" if user.op_type == "Log" else "divides by 0"
            yield FLOAT16_EPSILON.at(
                node.key,
                f"{_describe(epsilon)}, so {user.op_type} {effect} where the guarded value is 0",
                related=[step.key for step in (user, *reversed(trail))],
                cause=f"'{guarded}' can be 0, and {user.key} gives NaN or inf there",
                help=_FIX,
            )


def _guards(flow: Flow, node: Node) -> Iterator[tuple[str, float, list[Node]]]:
    """Yield what a node keeps above 0, with the epsilon and the nodes that it comes through."""
    if node.op_type == "Clip" and isinstance(least := node.attribute("min"), float):
        yield node.inputs[0], least, []
    elif node.op_type in ("Add", "Sum", "Max", "Clip") and len(node.inputs) > 1:
        first, second = node.inputs[:2]
        pairs = [(first, second)] if node.op_type == "Clip" else [(first, second), (second, first)]
        for guarded, constant in pairs:
            if (epsilon := flow.number(constant)) is not None:
                yield guarded, epsilon, flow.trail(constant)


def _describe(epsilon: float) -> str:
    return f"the epsilon {epsilon:.3g} is 0 in float16" if epsilon else "the float16 epsilon is 0"
