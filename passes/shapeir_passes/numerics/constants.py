"""Finds constants that a cast to float16 turns into inf or 0."""

from collections.abc import Iterator
from math import isinf

from shapeir.plugin import Code, Culprit, DType, Finding, Node, Severity, Witness
from shapeir_passes.numerics.model import Model, vanishes

FLOAT16_CONSTANT = Code(
    "float16-constant",
    "A constant becomes inf or 0 in float16.",
    Severity.WARNING,
    reason="float16 holds magnitudes from 6e-8 to 65504. A constant that only serves as a limit "
    "or as the mask of a softmax works as well when it is infinite, and is not reported here.",
    example="g (float16[N] x) => (float16[N] y) <float big = {1e9}> "
    "{ h = Cast<to = 10>(big)  y = Div(x, h) }",
    fix="Choose a constant that float16 holds, or keep the nodes that use it in float32.",
)

_FIX = "choose a constant that float16 holds, or keep the nodes that use it in float32"
_TERMS_AND_LIMITS = ("Add", "Sum", "Sub", "Max", "Min", "Clip")


def overflowed(cast: Witness) -> Finding:
    """Return the finding for a cast that turns a constant into inf."""
    origin = cast.extremes()[-1].node
    return FLOAT16_CONSTANT.at(
        cast.node.key,
        f"the constant {cast.operands[0].number:.3g} becomes {cast.number} in float16, whose "
        "largest value is 65504",
        related=[origin.key],
        cause=f"it comes from {origin.key}",
        culprits=[origin.key, Culprit(cast.node.key, "to")],
        help=_FIX,
    )


def check(model: Model) -> Iterator[Finding]:
    copies = model.copies
    for cast in model.narrowings:
        if (small := copies.number(cast.inputs[0])) and vanishes(small) and _scales(model, cast):
            message = (
                f"the constant {small:.3g} becomes 0 in float16, whose smallest positive value is "
                "6e-08"
            )
            related = [copies.maker(cast.inputs[0]).key]
            yield FLOAT16_CONSTANT.at(
                cast.key,
                message,
                related=related,
                culprits=[*related, Culprit(cast.key, "to")],
                help=_FIX,
            )
    for node in model.nodes("Div", "Pow"):
        for source in map(copies.source, filter(model.is_float16, node.inputs)):
            for stored in model.witnesses.of(source):
                if isinf(stored.number) and not stored.operands and model.is_float16(source):
                    yield FLOAT16_CONSTANT.at(
                        node.key,
                        f"{node.op_type} works with a float16 constant that is {stored.number}",
                        related=[stored.node.key],
                        cause=f"{stored.node.key} probably held a number above 65504 before the "
                        "conversion",
                        culprits=[stored.node.key],
                        help=_FIX,
                    )


def _scales(model: Model, cast: Node) -> bool:
    """Return whether a tiny constant is used other than as a term or a limit, as an epsilon is."""
    return not all(
        node.op_type in _TERMS_AND_LIMITS
        or (node.is_operator and model.copies.dtype(node.outputs[0]) is DType.BOOL)
        for node, _ in model.copies.uses(cast.outputs[0])
    )
