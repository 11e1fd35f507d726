"""Finds a cast to float16 and back between two nodes that work in float32."""

from collections.abc import Iterator

from shapeir.plugin import Code, Culprit, DType, Finding, Node, Severity
from shapeir_passes.numerics.model import Model, overflows
from shapeir_passes.numerics.squares import is_normalised

FLOAT16_ROUND_TRIP = Code(
    "float16-round-trip",
    "A value goes to float16 and straight back, between two nodes that work in float32.",
    Severity.WARNING,
    reason="Converters wrap each node of their block list in casts. Between two such nodes the "
    "value is still rounded to float16, so the overflow that the list should prevent remains. "
    "Values that are known to fit, and the result of a norm, are not reported.",
    example="g (float[N] x) => (float[N] y) "
    "{ e = Exp(x)  n = Cast<to = 10>(e)  w = Cast<to = 1>(n)  y = Log(w) }",
    fix="Remove both casts, as `shapeir fix --float16` does.",
)

_WIDE = (DType.FLOAT, DType.DOUBLE, DType.BFLOAT16)


def check(model: Model) -> Iterator[Finding]:
    for cast in model.narrowings:
        tensor, before = cast.inputs[0], model.copies.maker(cast.inputs[0])
        if not before.is_operator or model.inference.dependence.is_constant(tensor):
            continue
        trip = _was_always_wide(model, tensor) and _way_back(model, cast)
        if not trip or is_normalised(model, tensor):
            continue
        if overflows(model.reach(tensor)):
            widening, after = trip
            yield FLOAT16_ROUND_TRIP.at(
                cast.key,
                "a value is cast to float16 and straight back, so every value above 65504 becomes "
                "inf",
                related=[widening.key, before.key, after.key],
                cause=f"{before.key} and {after.key} both work in a wider type, and "
                f"'{tensor}' is not proven to stay that small",
                culprits=[Culprit(cast.key, "to")],
                help="remove both casts, as shapeir fix --float16 does",
            )


def _was_always_wide(model: Model, tensor: str) -> bool:
    source = model.copies.source(tensor)
    while tensor != source and model.copies.dtype(tensor) in _WIDE:
        tensor = model.copies.before(tensor)[0]
    return model.copies.dtype(tensor) in _WIDE


def _way_back(model: Model, cast: Node) -> tuple[Node, Node] | None:
    """Return a cast that undoes this one and the node after it, if nothing works in float16."""
    copies = model.copies
    # A graph output may show the float16 value as well.
    uses = [use for use in copies.uses(cast.outputs[0]) if use[0].is_operator]
    if not uses or any(copies.dtype(node.reads[slot]) not in _WIDE for node, slot in uses):
        return None
    after, slot = uses[0]
    tensor = after.reads[slot]
    widening = model.graph.producers[tensor]
    while not model.is_cast(widening) and copies.source(tensor) != tensor:
        tensor = copies.before(tensor)[0]
        widening = model.graph.producers[tensor]
    return widening, after
