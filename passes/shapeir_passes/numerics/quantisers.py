"""Finds the scales and biases that a quantiser could not compute."""

from collections.abc import Iterator

import numpy as np

from shapeir.plugin import Code, DType, Finding, Node, Severity
from shapeir_passes.numerics.model import Model

UNUSABLE_SCALE = Code(
    "unusable-scale",
    "The scale of a quantised tensor is inf, NaN or 0, so none of its values survive.",
    Severity.WARNING,
    reason="Calibration gives such a scale for a tensor that holds the -inf of a mask, a NaN, or "
    "only zeros. A scale of 0 for a channel whose stored weights are all 0 is not reported.",
    example="g (float[N] x) => (uint8[N] y) <float step = {inf}> { y = QuantizeLinear(x, step) }",
    fix="Exclude the tensor from quantisation, or calibrate on data that gives it finite values.",
)
SATURATED_BIAS = Code(
    "saturated-bias",
    "A quantised bias is at the limit of int32, so it was clipped.",
    Severity.WARNING,
    reason="The scale of a bias is that of the input times that of the weights. For a channel with "
    "almost no weights it is so small that the bias does not fit.",
    example="g (float[N,2] x) => (float[N,2] y) <int32[2] q = {7, 2147483647}, "
    "float step = {1e-12}> { b = DequantizeLinear(q, step)  y = Add(x, b) }",
    fix="Raise the scale of those weights until the bias fits, or do not quantise that layer.",
)

_SCALE_SLOTS = {
    "QuantizeLinear": (1,),
    "DequantizeLinear": (1,),
    "DynamicQuantizeMatMul": (2,),
    "MatMulIntegerToFloat": (2, 3),
    "QAttention": (3, 4),
}
_INTEGER_PRODUCTS = ("ConvInteger", "MatMulInteger")
_INT32_LIMIT = 2**31 - 128  # the last number below the limit that float32 holds


def check(model: Model) -> Iterator[Finding]:
    # Every float input of these is a scale, and every int32 input is a bias.
    fused = [name for name in model.graph.by_type if name.startswith(("QLinear", "QGemm"))]
    scales: set[str] = set()
    for node in model.nodes(*_SCALE_SLOTS, *fused):
        for slot, name in enumerate(node.inputs):
            dtype = model.copies.dtype(name)
            if dtype.is_float and slot in _SCALE_SLOTS.get(node.op_type, [slot]):
                yield from () if name in scales else _scale(model, node, slot)
                scales.add(name)
            elif dtype is DType.INT32 and (slot == 0 or node.op_type in fused):
                yield from _bias(model, node, name)
    for product in model.nodes(*_INTEGER_PRODUCTS):
        for node, slot in model.copies.uses(product.outputs[0]):
            if node.op_type == "Add":
                yield from _bias(model, node, node.inputs[1 - slot])


def _scale(model: Model, node: Node, slot: int) -> Iterator[Finding]:
    scale = node.inputs[slot]
    if not model.inference.dependence.is_constant(scale):
        return
    values = model.witnesses.ranges.of(scale)
    if values.is_finite and 0 not in values:
        return
    numbers = [
        found.number for found in model.witnesses.of(scale) if not 0 < abs(found.number) < np.inf
    ]
    if values.nan and model.graph.tensor(model.copies.source(scale)).is_constant:
        numbers.append(np.nan)
    numbers = [number for number in numbers if number or _loses_data(model, node, slot)]
    if numbers:
        shown = "NaN" if np.isnan(numbers[-1]) else f"{numbers[-1]:g}"
        is_uniform = values.low >= values.high and (values.is_finite or not values.has_finite)
        place = "" if is_uniform else " for some channel"
        yield UNUSABLE_SCALE.at(
            node.key,
            f"a scale of {node.op_type} is {shown}{place}, so no value survives it",
            related=[model.copies.maker(scale).key],
            cause=f"the scale is '{scale}'",
            culprits=model.blame(node, scale),
            help="exclude this tensor from quantisation, or calibrate it on finite values",
        )


def _loses_data(model: Model, node: Node, slot: int) -> bool:
    """Return whether a scale of 0 applies to anything but weights that are 0 as well."""
    tensor = node.inputs[slot - 1] if slot else ""
    if node.op_type == "QuantizeLinear" or not tensor:
        return True
    if not model.graph.tensor(tensor).is_constant:
        return True
    data, steps = map(model.graph.small_constant, (tensor, node.inputs[slot]))
    if steps is None or data is None or steps.ndim > 1 or not data.ndim:
        return steps is not None and not steps.any()
    axis = node.attribute("axis", 1) if node.op_type == "DequantizeLinear" else None
    if steps.size > 1:
        axes = [axis] if axis is not None else [0, -1]
        channels = [at for at in axes if at < data.ndim and data.shape[at] == steps.size]
        data = data.compress(steps == 0, channels[0]) if channels else data
    return bool(data.min() != data.max())


def _bias(model: Model, node: Node, bias: str) -> Iterator[Finding]:
    source = model.copies.source(bias)
    data = model.graph.small_constant(source)
    if data is None or data.dtype != np.int32:
        return
    (places,) = np.nonzero(np.abs(data.astype(np.int64).ravel()) >= _INT32_LIMIT)
    if places.size:
        yield SATURATED_BIAS.at(
            node.key,
            "a quantised bias is at the limit of int32, so its real value was lost",
            related=[model.copies.maker(bias).key],
            cause=f"'{source}' is clipped in {places.size} of its {data.size} channels, first in "
            f"channel {places[0]}",
            culprits=model.blame(node, bias),
            help="raise the scale of those weights until the bias fits, or exclude this layer",
        )
