"""Finds values that are too small for the step with which they are quantised."""

from collections.abc import Iterator
from math import inf

from shapeir.plugin import Code, Finding, Interval, Node, Severity
from shapeir_passes.numerics.model import Model

SHARED_SCALE = Code(
    "shared-scale",
    "Small values share a quantisation scale with large ones, and are rounded away.",
    Severity.WARNING,
    reason="A detector that joins scores from 0 to 1 with pixel positions gets a step of about "
    "2.5 for both. Every score then becomes 0, and nothing is detected. The same happens to "
    "attention scores that are calibrated together with the huge constant of their mask.",
    example="g (float[N,4] boxes, float[N,1] x) => (uint8[N,5] y) <float step = {2.5}> "
    "{ s = Sigmoid(x)  j = Concat<axis = 1>(boxes, s)  y = QuantizeLinear(j, step) }",
    fix="Exclude the nodes that join them from quantisation, return the parts as separate "
    "outputs, or scale them to one range before they are joined.",
)

_COARSE = 4  # a step at which one score of a softmax has 55 times the weight of the next
_ABSURD = 1e15  # a step that only the fill of a mask leads to
_MIXERS = ("Add", "Sum", "Sub", "Where", "Min")
_SOFTMAXES = ("Softmax", "LogSoftmax", "QLinearSoftmax")
_SCALE_SLOTS = {"QuantizeLinear": 1, "QLinearConcat": 0, "QLinearAdd": 6, "QLinearSoftmax": 1}


def check(model: Model) -> Iterator[Finding]:
    copies = model.copies
    for node in model.nodes("QuantizeLinear"):
        if len(node.inputs) > 1 and copies.dtype(node.outputs[0]).is_integer:
            step = _step(model, node.inputs[1])
            parts, joins = _parts(model, node.inputs[0], is_coarse=step >= _COARSE)
            yield from _lost(model, node, step, parts, joins)
    for node in model.nodes("QLinearConcat"):
        triples = zip(node.inputs[2::3], node.inputs[3::3], node.inputs[4::3])
        parts = {triple[0]: _dequantised(model, *triple) for triple in triples}
        yield from _lost(model, node, _step(model, node.inputs[0]), parts, [node])
    for node in model.nodes("QLinearAdd"):
        if len(node.inputs) > 6 and (step := _step(model, node.inputs[6])) >= _COARSE:
            terms = (node.inputs[:3], node.inputs[3:6])
            parts = {term[0]: _dequantised(model, *term) for term in terms}
            yield from _lost(model, node, step, parts, [node])
    for node in model.nodes("QLinearSoftmax"):
        yield from _lost(
            model, node, _step(model, node.inputs[1]), {node.inputs[0]: Interval()}, []
        )
    for node in model.nodes("DynamicQuantizeLinear"):
        if copies.maker(node.inputs[0]).op_type == "Concat":
            parts, joins = _parts(model, node.inputs[0], is_coarse=False)
            # The step follows the data, so only parts with known bounds tell how large it gets.
            spans = [part | Interval(0, 0) for part in parts.values() if part.is_bounded]
            step = max((span.high - span.low for span in spans), default=0) / 255
            yield from _lost(model, node, step, parts, joins)


def _step(model: Model, scale: str) -> float:
    """Return the finest step of a scale, or 0 if it is not known or not a number."""
    values = model.witnesses.ranges.of(scale)
    return max(values.low, 0) if values.is_finite and values.has_finite else 0


def _parts(model: Model, tensor: str, is_coarse: bool) -> tuple[dict[str, Interval], list[Node]]:
    """Return the computed tensors that were joined into one, and the nodes that joined them.

    A small term of a sum may well be rounded away, so sums count only if the step `is_coarse`.
    """
    tensors, parts, joins = [tensor], dict[str, Interval](), dict[Node, None]()
    for name in tensors:
        source = model.copies.source(name)
        node = model.graph.producers[source]
        is_mixed = is_coarse and node.op_type in _MIXERS and _holds_fill(model, name)
        if node.op_type == "Concat" or is_mixed or model.copies.before(source):
            operands = model.copies.before(source) or node.inputs[node.op_type == "Where" :]
            tensors += () if node in joins else operands
            joins[node] = None
        elif not model.inference.dependence.is_constant(name):
            parts[name] = model.range(name)
    return parts, [*joins]


def _holds_fill(model: Model, tensor: str) -> bool:
    """Return whether a tensor reaches a huge number that comes from a constant."""
    origins = (found.extremes()[-1] for found in model.witnesses.of(tensor) if found.is_extreme)
    return any(
        origin.node.op_type == "DequantizeLinear"
        or not (origin.operands or origin.node.op_type == "input")
        for origin in origins
    )


def _dequantised(model: Model, tensor: str, scale: str, zero_point: str) -> Interval:
    """Return the real values that a quantised tensor can stand for."""
    dtype, zero = model.copies.dtype(tensor), model.range(zero_point) if zero_point else 0
    if not dtype.is_integer or model.inference.dependence.is_constant(tensor):
        return Interval(0, 0)
    values = (Interval(*dtype.limits) - zero) * model.range(scale)
    is_unit = model.copies.maker(tensor).op_type in ("QLinearSigmoid", "QLinearSoftmax")
    return values.within(0, 1) if is_unit else values


def _feeds_softmax(model: Model, node: Node) -> bool:
    if node.op_type in _SOFTMAXES:
        return True
    restorers = [use for use, _ in model.copies.uses(node.outputs[0]) if use.is_operator]
    readers = (reader for use in restorers for reader, _ in model.copies.uses(use.outputs[0]))
    return any(reader.op_type in _SOFTMAXES for reader in readers)


def _is_mask(model: Model, tensor: str) -> bool:
    """Return whether a tensor holds only a fill or flags, which a coarse step does not harm."""
    found = model.witnesses.of(tensor)
    sources = [step for witness in found for step in witness.path() if not step.operands]
    has_data = any(step.given and model.copies.dtype(step.tensor).is_float for step in sources)
    return _holds_fill(model, tensor) or (
        bool(found) and not has_data and not model.range(tensor).is_bounded
    )


def _lost(
    model: Model, node: Node, step: float, parts: dict[str, Interval], joins: list[Node]
) -> Iterator[Finding]:
    is_coarse, slot = step >= _COARSE, _SCALE_SLOTS.get(node.op_type)
    is_masked = any(join.op_type in (*_MIXERS, "QLinearAdd") for join in joins)
    for tensor, values in parts.items():
        reach, maker = values.magnitude, model.copies.maker(tensor)
        if values.low >= values.high or (is_coarse and _is_mask(model, tensor)):
            continue
        is_small = reach < (1.5 * step if joins else 0.5 * step * (1 + 1e-6))
        if is_small and not is_masked:
            is_flag = not model.copies.dtype(maker.outputs[0]).is_float and node not in joins
            if is_flag and reach > step / 2:
                continue  # it needs no more than a single step
            effect = "all become 0" if reach <= step / 2 else "become 0 or a single step"
            subject = f"values from {values.low:.3g} to {values.high:.3g}"
        elif (
            is_small
            or (reach == inf and (is_masked or step >= _ABSURD))
            or (is_coarse and _feeds_softmax(model, node))
        ):
            subject, effect = "values", f"become 0 if they are smaller than {step / 2:.3g}"
        else:
            continue
        shared = ", which shares its scale with the tensors that it is joined to" if joins else ""
        yield SHARED_SCALE.at(
            node.key,
            f"{subject} are quantised with a step of {step:.3g}, so they {effect}",
            related=[item.key for item in (*joins[:2], maker) if item is not node],
            cause=f"they are in '{tensor}'{shared}",
            culprits=[node.key] if slot is None else model.blame(node, node.inputs[slot]),
            help="give these values a scale of their own, or do not quantise them",
        )
        return
