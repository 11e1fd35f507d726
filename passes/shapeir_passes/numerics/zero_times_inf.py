"""Finds a product of an infinite constant and a mask."""

from math import isinf, isnan

from shapeir.plugin import Code, Finding, Severity, Witness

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


def explained(witness: Witness) -> Finding | None:
    """Return the finding for a NaN, if it is the product of 0 and inf."""
    if witness.node.op_type != "Mul" or not isnan(witness.number):
        return None
    zero, *_, fill = sorted(witness.operands * 2, key=lambda operand: abs(operand.number))
    origin = [step for step in fill.extremes() if isinf(step.number)][-1].node
    return ZERO_TIMES_INF.at(
        witness.node.key,
        f"Mul gives NaN wherever {fill.number} is multiplied by 0",
        related=[origin.key],
        cause=f"the {fill.number} comes from {origin.key}, and '{zero.tensor}' can be 0",
        culprits=[origin.key],
        help="use a finite constant that the type holds, or select with Where",
    )
