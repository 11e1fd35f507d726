"""What the NNAPI provider asks of a node, at Android API level 30 or later. Inputs are static."""

from collections.abc import Iterator, Sequence
from math import prod

from shapeir.plugin import Context, DType
from shapeir_passes.targets.candidate import (
    Candidate,
    Rule,
    Rules,
    divides,
    no_literal_zero,
    no_negative_pads,
    one_of,
    row_bias,
    two_inputs,
)
from shapeir_passes.targets.fallbacks import report_fallbacks
from shapeir_passes.targets.placement import Placement, Provider

_MAX_RANK = 4


def _at_most_four_axes(candidate: Candidate) -> Iterator[str]:
    if (rank := max(len(candidate.dims(0)), len(candidate.dims(1)))) > _MAX_RANK:
        yield f"at most {_MAX_RANK} axes, not {rank}"


def _one_to_four_axes(candidate: Candidate) -> Iterator[str]:
    if not 1 <= (rank := len(candidate.dims())) <= _MAX_RANK:
        yield f"1 to {_MAX_RANK} axes, not {rank}"


def _not_empty(candidate: Candidate) -> Iterator[str]:
    if 0 in candidate.dims():
        yield "an input that is not empty"


def _not_quantised(candidate: Candidate) -> Iterator[str]:
    if candidate.is_quantised:
        yield "not to be quantised"


def _cast(candidate: Candidate) -> Iterator[str]:
    dtype = candidate.context.graph.shape(candidate.node.outputs[0]).dtype
    if dtype and str(dtype) not in ("float32", "int32"):
        yield f"to give float32 or int32, not {dtype}"


def _clip(candidate: Candidate) -> Iterator[str]:
    if candidate.clip_range() not in ((0, 6), (-1, 1)):
        yield "the range 0 to 6, or -1 to 1"


def _conv(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    weights = candidate.dims(3 if candidate.node.op_type == "QLinearConv" else 1)
    is_dilated = any(step != 1 for step in attribute("dilations", ()))
    if is_dilated and attribute("group", 1) != 1 and weights[1:2] != (1,):
        yield "no dilation in a grouped convolution that is not depthwise"


def _gather(candidate: Candidate) -> Iterator[str]:
    if candidate.varies(1) and candidate.shape(1).dtype == DType.INT64:
        yield "indices to be int32 or constant"


def _gemm(candidate: Candidate) -> Iterator[str]:
    if candidate.varies(1) and not candidate.node.attribute("transB"):
        yield "B to be constant, or transB to be 1"


def _matmul(candidate: Candidate) -> Iterator[str]:
    slot = 3 if candidate.node.op_type == "QLinearMatMul" else 1
    left, right = candidate.dims(0), candidate.dims(slot)
    if len(left) == len(right) == 2:
        if candidate.varies(slot):
            yield "B to be constant when it is a matrix"
    elif slot == 3 or candidate.is_quantised:
        yield "two matrices when it is quantised"
    elif min(len(left), len(right)) < 3 or left[:-2] != right[:-2]:
        yield "two matrices, or two batches of them with the same leading dims"


def _pow(candidate: Candidate) -> Iterator[str]:
    if (dtype := candidate.shape(1).dtype) and str(dtype) != "float32":
        yield "Y to be float32"


def _per_tensor(*slots: int) -> Rule:
    """Return the rule that the scales in `slots`, and the zero points after them, are single."""

    def rule(candidate: Candidate) -> Iterator[str]:
        if any(candidate.varies(slot) or candidate.varies(slot + 1) for slot in slots):
            yield "scales and zero points to be constant"
        elif any(prod(candidate.dims(slot)) != 1 for slot in slots):
            yield "one scale for the whole tensor"

    return rule


def _quantise(candidate: Candidate) -> Iterator[str]:
    dtype = candidate.context.graph.shape(candidate.node.outputs[0]).dtype
    if dtype and dtype != DType.UINT8:
        yield f"to give uint8, not {dtype}"


def _dequantise(candidate: Candidate) -> Iterator[str]:
    dtype = candidate.shape().dtype
    layers = {reader.node.op_type for reader in candidate.readers}
    if candidate.unpacks_weights and layers <= {"Conv", "Gemm", "MatMul"}:
        if dtype == DType.INT32:  # a bias
            return
        if dtype == DType.INT8:
            yield from _signed_weights(candidate, 0, is_conv=layers == {"Conv"})
            return
    if dtype and dtype != DType.UINT8:
        yield f"x to be uint8, not {dtype}"
    yield from _per_tensor(1)(candidate)


def _signed_weights(candidate: Candidate, slot: int, is_conv: bool) -> Iterator[str]:
    if any(candidate.numbers(slot + 2)):
        yield "a zero point of 0 for int8 weights"
    if not is_conv:
        yield from _per_tensor(slot + 1)(candidate)


def _qlinear_weights(candidate: Candidate) -> Iterator[str]:
    if candidate.shape(3).dtype == DType.INT8:
        yield from _signed_weights(candidate, 3, candidate.node.op_type == "QLinearConv")
    else:
        yield from _per_tensor(4)(candidate)


def _resize(candidate: Candidate) -> Iterator[str]:
    mode, mapping, rounding = candidate.resize_modes()
    allowed = (
        ("asymmetric",) if mode == "nearest" else ("half_pixel", "align_corners", "asymmetric")
    )
    yield from one_of("coordinate_transformation_mode", mapping, *allowed)
    if mode == "nearest":
        yield from one_of("nearest_mode", rounding, "floor")
    resized = candidate.resized_axes()
    if 0 in resized or {1, 3} <= resized:  # the channels may come first or last
        yield "to keep the batch and the channels"
    pairs = [*zip(candidate.dims(), candidate.numbers(2))]
    if any(scale < 1 for _, scale in pairs) and not all(divides(*pair) for pair in pairs):
        yield "to shrink by whole factors"


def _softmax(candidate: Candidate) -> Iterator[str]:
    if (candidate.node.opset or 13) >= 13:  # an older one is flattened to a matrix first
        yield from _at_most_four_axes(candidate)


def _split(candidate: Candidate) -> Iterator[str]:
    shapes = map(candidate.context.graph.shape, candidate.node.outputs)
    if len({tuple(shape) for shape in shapes if shape.has_rank}) > 1:
        yield "parts of equal size"


_RULES: Rules = {
    **dict.fromkeys(
        ("Abs", "DepthToSpace", "Elu", "Exp", "Floor", "GlobalAveragePool", "GlobalMaxPool"),
        (_not_quantised,),
    ),
    **dict.fromkeys(
        ("LRN", "Log", "MaxPool", "Neg", "Relu", "Sin", "Sqrt", "Tanh"), (_not_quantised,)
    ),
    **dict.fromkeys(
        ("Flatten", "LeakyRelu", "ReduceMean", "Sigmoid", "Squeeze", "Unsqueeze"),
        (_one_to_four_axes, _not_quantised),
    ),
    **dict.fromkeys(("Concat", "Transpose"), (_one_to_four_axes,)),
    **dict.fromkeys(("Add", "Mul"), (_at_most_four_axes,)),
    **dict.fromkeys(
        ("BatchNormalization", "Div", "PRelu", "Sub"), (_at_most_four_axes, _not_quantised)
    ),
    **dict.fromkeys(("Max", "Min"), (two_inputs, _not_quantised)),
    **dict.fromkeys(("QLinearAdd", "QLinearMul"), (_at_most_four_axes, _per_tensor(1, 4, 6))),
    **dict.fromkeys(("QLinearAveragePool", "QLinearSigmoid"), (_per_tensor(1, 3),)),
    "Cast": (_cast,),
    "Clip": (_clip, _not_quantised),
    "Conv": (_conv,),
    "DequantizeLinear": (_dequantise,),
    "Gather": (_one_to_four_axes, _not_empty, _gather, _not_quantised),
    "Gemm": (_gemm, row_bias),
    "MatMul": (_matmul,),
    "Pad": (_one_to_four_axes, _not_empty, no_negative_pads, _not_quantised),
    "Pow": (_at_most_four_axes, _pow, _not_quantised),
    "QLinearConv": (_conv, _per_tensor(1, 6), _qlinear_weights),
    "QLinearMatMul": (_matmul, _per_tensor(1, 6), _qlinear_weights),
    "QuantizeLinear": (_quantise, _per_tensor(1)),
    "Reshape": (_one_to_four_axes, no_literal_zero),
    "Resize": (_resize,),
    "Slice": (_at_most_four_axes, _not_empty, _not_quantised),
    "Softmax": (_softmax,),
    "Split": (_split, _not_quantised),
}
PROVIDER = Provider("nnapi", _RULES)


def check(context: Context, versions: Sequence[str]) -> None:
    report_fallbacks(Placement(context, "nnapi", {"": PROVIDER}))
