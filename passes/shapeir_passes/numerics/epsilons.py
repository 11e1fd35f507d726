"""Finds an epsilon that is 0 in float16, and so no longer guards a division or a logarithm."""

from collections.abc import Iterator

from shapeir.plugin import Code, Culprit, DType, Finding, Node, Severity, Witness
from shapeir_passes.numerics.model import Model, vanishes

FLOAT16_EPSILON = Code(
    "float16-epsilon",
    "An epsilon is 0 in float16, so it no longer keeps a divisor or a logarithm away from 0.",
    Severity.WARNING,
    reason="float16 rounds 1e-8 and 1e-12 to 0. A norm then computes 0 / 0 for a row that is "
    "constant or all zeros, as padding often is. A fused norm that computes in float32 is not "
    "reported.",
    example="g (float16[N] x) => (float16[N] y) <float tiny = {1e-12}> "
    "{ e = Cast<to = 10>(tiny)  a = Abs(x)  d = Add(a, e)  y = Div(x, d) }",
    fix="Use an epsilon of 1e-6 or more, or keep the norm in float32.",
)

_FIX = "use an epsilon of 1e-6 or more, or keep these nodes in float32"
_LARGEST_EPSILON = 1e-3
_NORMS = (
    "LayerNormalization",
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    "GroupNormalization",
    "InstanceNormalization",
)


def check(model: Model) -> Iterator[Finding]:
    """Look at fused norms, which hide their division."""
    for node in model.nodes(*_NORMS):
        epsilon = node.attribute("epsilon", 1e-5)
        if not (model.is_float16(node.inputs[0]) and isinstance(epsilon, float)):
            continue
        if epsilon == 0 or (vanishes(epsilon) and computes_in_float16(node)):
            message = f"{_describe(epsilon)}, so {node.op_type} gives NaN for a row of zeros"
            culprit = Culprit(node.key, "epsilon")
            yield FLOAT16_EPSILON.at(node.key, message, culprits=[culprit], help=_FIX)


def computes_in_float16(norm: Node) -> bool:
    """Return whether a fused norm is told to compute its statistics in float16."""
    return bool(norm.attribute("stash_type") == DType.FLOAT16)


def lost(model: Model, witness: Witness) -> Finding | None:
    """Return the finding for a node that meets a 0, if an epsilon was meant to prevent that."""
    user = witness.node
    operand = user.inputs[-1 if user.op_type == "Div" else 0]
    zeros = [step for step in witness.operands if step.tensor == operand and not step.number]
    for step in zeros:
        for guarded, epsilon, constant in _guards(model, step):
            steps = (*zeros, *(constant.path() if constant else ()))
            if any(model.is_float16(other.tensor) for other in steps):
                effect = "takes the logarithm of 0" if user.op_type == "Log" else "divides by 0"
                path = [other.node.key for other in (constant.path() if constant else ())]
                return FLOAT16_EPSILON.at(
                    step.node.key,
                    f"{_describe(epsilon)}, so {user.op_type} {effect} where the guarded value "
                    "is 0",
                    related=[user.key, *reversed(path)],
                    cause=f"'{guarded}' can be 0, and {user.key} gives NaN or inf there",
                    culprits=model.blame(step.node, constant.tensor)
                    if constant
                    else [Culprit(step.node.key, "min")],
                    help=_FIX,
                )
        zeros += (other for other in step.operands if _is_tiny(other) and other not in zeros)
    return None


def _is_tiny(witness: Witness) -> bool:
    return bool(witness.given) and abs(witness.number) < _LARGEST_EPSILON


def _guards(model: Model, step: Witness) -> Iterator[tuple[str, float, Witness | None]]:
    """Yield what a node keeps above 0, with the epsilon as it was stored, and its witness."""
    node = step.node
    if node.op_type == "Clip" and isinstance(least := node.attribute("min"), float):
        yield node.inputs[0], least, None
    elif node.op_type in ("Add", "Sum", "Max", "Clip", "Where"):
        data = [operand for operand in step.operands if operand.given]
        for constant in step.operands if data else ():
            epsilon = None if constant.given else model.copies.number(constant.tensor)
            if epsilon is None or not 0 <= epsilon < _LARGEST_EPSILON:
                continue
            if epsilon or node.op_type != "Where":  # a Where with 0 is a mask
                yield data[-1].tensor, epsilon, constant


def _describe(epsilon: float) -> str:
    return f"the epsilon {epsilon:.3g} is 0 in float16" if epsilon else "the float16 epsilon is 0"
