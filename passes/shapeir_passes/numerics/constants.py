"""Finds constants that a cast to float16 turns into inf or 0."""

from collections.abc import Iterator
from math import copysign, inf, isinf

from shapeir.plugin import Code, Finding, Node, Severity
from shapeir_passes.numerics.fills import Fill, Fills
from shapeir_passes.numerics.flow import Flow, overflows, vanishes
from shapeir_passes.numerics.masked_rows import softmax_operand
from shapeir_passes.numerics.masks import COMPARISONS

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


def check(flow: Flow, fills: Fills) -> Iterator[Finding]:
    for cast in flow.narrowings:
        finite = [fill for fill in fills.of(cast.inputs[0]) if _turns_infinite(fill)]
        if finite and not _may_be_infinite(flow, cast, finite[0].number):
            number, origin = finite[0].number, finite[0].origin
            yield FLOAT16_CONSTANT.at(
                cast.key,
                f"the constant {number:.3g} becomes {copysign(inf, number)} in float16, whose "
                "largest value is 65504",
                related=[origin.key],
                cause=f"it comes from {origin.key}",
                help=_FIX,
            )
        elif (small := flow.number(cast.inputs[0])) and vanishes(small) and _scales(flow, cast):
            message = (
                f"the constant {small:.3g} becomes 0 in float16, whose smallest positive value is "
                "6e-08"
            )
            related = [node.key for node in flow.trail(cast.inputs[0])[-1:]]
            yield FLOAT16_CONSTANT.at(cast.key, message, related=related, help=_FIX)
    for node in flow.nodes("Div", "Pow"):
        for tensor in filter(flow.is_float16, node.inputs):
            source, stored = flow.source(tensor), flow.number(tensor)
            if source and stored and isinf(stored) and flow.is_float16(source.outputs[0]):
                yield FLOAT16_CONSTANT.at(
                    node.key,
                    f"{node.op_type} works with a float16 constant that is {stored}",
                    related=[source.key],
                    cause=f"{source.key} probably held a number above 65504 before the conversion",
                    help=_FIX,
                )


def _turns_infinite(fill: Fill) -> bool:
    return overflows(fill.number) and not isinf(fill.number)


def _may_be_infinite(flow: Flow, cast: Node, number: float) -> bool:
    """Return whether each use works with inf as well, or is left to the check of masked rows."""

    def absorbs(node: Node, tensor: str) -> bool:
        if node.op_type in ("Clip", "Min", "Max", *COMPARISONS):
            return True
        is_softmax = node.op_type in ("Exp", "ReduceMax") or (
            node.is_operator and softmax_operand(flow, node) == tensor
        )
        return number < 0 and is_softmax

    def passes(node: Node) -> bool:
        if node.op_type == "Sub":  # a softmax that is written out takes the maximum off first
            shift = flow.source(node.inputs[-1])
            return shift is not None and shift.op_type == "ReduceMax"
        return flow.moves(node) or node.op_type in ("Where", "Add", "Sum", "Trilu", "Concat")

    return flow.always_meets(cast.outputs[0], absorbs, passes)


def _scales(flow: Flow, cast: Node) -> bool:
    """Return whether a tiny constant is used other than as a term or a limit, as an epsilon is."""
    harmless = ("Add", "Sum", "Sub", "Max", "Min", "Clip", *COMPARISONS)
    return not flow.always_meets(
        cast.outputs[0], lambda node, _: node.op_type in harmless, flow.moves
    )
