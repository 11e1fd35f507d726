"""Finds a cast to float16 and back between two nodes that work in float32."""

from collections.abc import Iterator

from shapeir.plugin import Code, Finding, Node, Severity
from shapeir_passes.numerics.flow import CASTS, Flow, overflows
from shapeir_passes.numerics.squares import is_normalised

FLOAT16_ROUND_TRIP = Code(
    "float16-round-trip",
    "A value goes to float16 and straight back, between two nodes that work in float32.",
    Severity.WARNING,
    reason="Converters wrap each node of their block list in casts. Between two such nodes the "
    "value is still rounded to float16, so the overflow that the list should prevent remains.",
    example="g (float[N] x) => (float[N] y) "
    "{ e = Exp(x)  n = Cast<to = 10>(e)  w = Cast<to = 1>(n)  y = Log(w) }",
    fix="Remove both casts.",
)


def check(flow: Flow) -> Iterator[Finding]:
    for cast in flow.narrowings:
        trail = flow.trail(cast.inputs[0])
        if not trail or not all(flow.is_wide(node.outputs[0]) for node in trail):
            continue
        before = trail[-1]
        if not before.is_operator or flow.data(before) is not None:
            continue
        trip = _way_back(flow, cast)
        if (
            trip
            and not is_normalised(flow, cast.inputs[0])
            and overflows(flow.reach(cast.inputs[0]))
        ):
            widening, after = trip
            yield FLOAT16_ROUND_TRIP.at(
                cast.key,
                "a value is cast to float16 and straight back, so every value above 65504 becomes "
                "inf",
                related=[widening.key, before.key, after.key],
                cause=f"{before.key} and {after.key} both work in a wider type, and "
                f"'{cast.inputs[0]}' is not proven to stay that small",
                help="remove both casts",
            )


def _way_back(flow: Flow, cast: Node) -> tuple[Node, Node] | None:
    """Return a cast that undoes this one and the node after it, if nothing works in float16."""
    widenings: list[Node] = []

    def widens(node: Node, _: str) -> bool:
        if node.op_type in CASTS and flow.is_wide(node.outputs[0]):
            widenings.append(node)
            return True
        return not node.is_operator  # a graph output may show the float16 value as well

    if flow.always_meets(cast.outputs[0], widens, flow.moves):
        for widening in widenings:
            for reader, _ in flow.readers(widening.outputs[0]):
                if reader.is_operator and reader.op_type not in CASTS:
                    return widening, reader
    return None
