"""The nodes that OpenVINO compiles, and for which it computes other results than ONNX defines."""

from collections.abc import Iterator
from itertools import repeat

from shapeir.plugin import DType, eq, ge
from shapeir_passes.targets.candidate import Candidate, Rule, Rules, are_fixed, certain
from shapeir_passes.targets.codes import TARGET_DIFFERS
from shapeir_passes.targets.openvino.rules import are_dynamic
from shapeir_passes.targets.survey import Objection

_INT32 = range(-(2**31), 2**31)


def differences(candidate: Candidate) -> Iterator[Objection]:
    node = candidate.node
    for difference in certain(candidate, () if node.domain else DIFFERENCES.get(node.op_type, ())):
        yield Objection(TARGET_DIFFERS, f"{node.op_type} {difference}")


def _ignores(name: str, default: object) -> Rule:
    def rule(candidate: Candidate) -> Iterator[str]:
        if (given := candidate.node.attribute(name, default)) != default:
            yield f"ignores {name}={given}"

    return rule


def _peepholes(candidate: Candidate) -> Iterator[str]:
    weights = candidate.context.graph.small_constant(candidate.input("P"))
    if candidate.input("P") and (weights is None or weights.any()):
        yield "ignores its peepholes P"


def _backward_activations(candidate: Candidate) -> Iterator[str]:
    names = candidate.node.attribute("activations", ())
    half = len(names) // 2
    if candidate.node.attribute("direction") == "bidirectional" and names[:half] != names[half:]:
        yield "uses the forward activations in both directions"


def _roi_maximum(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("mode") == "max":
        yield "gives other values with mode=max"


def _any_overlap(candidate: Candidate) -> Iterator[str]:
    if not (candidate.varies("iou_threshold") or any(candidate.numbers("iou_threshold"))):
        yield "drops even the boxes that do not overlap when iou_threshold is 0"


def _antialias(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("antialias") and candidate.resize_modes()[0] != "nearest":
        sizes = zip(candidate.dims(), candidate.output_dims)
        reduce = candidate.context.inference.facts.reduce
        if any(reduce(ge(after, before)) is not True for before, after in sizes):
            yield "ignores antialias=1 when it shrinks an axis"


def _exclude_outside(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("exclude_outside") and candidate.resize_modes()[0] == "cubic":
        yield "ignores exclude_outside=1"


def _aspect_ratio(candidate: Candidate) -> Iterator[str]:
    policy = candidate.node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy != "stretch" and candidate.input("sizes"):
        dims = candidate.output_dims
        sizes = [dims[axis] for axis in candidate.node.attribute("axes", range(len(dims)))]
        if sizes != candidate.numbers("sizes"):
            yield f"ignores keep_aspect_ratio_policy={policy}"


def _one_sided(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("onesided"):
        yield "gives an output of another rank with onesided=1"


def _transformed_axis(candidate: Candidate) -> Iterator[str]:
    if (candidate.node.opset or 20) < 20:
        if candidate.node.attribute("axis", 1) < 0:
            yield "transforms another axis when axis is negative"
    elif (rank := len(candidate.dims())) > 3:
        (axis,) = candidate.numbers("axis")[:1] or (-2,)
        if axis % rank != 1:
            yield "always transforms axis 1"


def _window_in_padding(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    if not attribute("ceil_mode") or attribute("auto_pad", "").startswith("SAME"):
        return
    kernel = attribute("kernel_shape", ())
    ones = (1,) * len(kernel)
    pads = attribute("pads", (0, 0) * len(kernel))
    axes = zip(
        candidate.dims()[2:], kernel, attribute("strides", ones), attribute("dilations", ones)
    )
    for axis, (size, width, stride, dilation) in enumerate(axes):
        if are_fixed((size,)) and stride > 0:
            room = size + sum(pads[axis :: len(kernel)]) - (width - 1) * dilation - 1
            if -(-room // stride) * stride >= size + sum(pads[axis : axis + 1]):
                yield "keeps a last window that starts after the input, so its output is larger"
                return


def _column_major(candidate: Candidate) -> Iterator[str]:
    node = candidate.node
    if node.attribute("storage_order") and any(node.outputs[1:]) and len(candidate.dims()) > 3:
        yield "gives other indices with storage_order=1"


def _implied_padding(candidate: Candidate) -> Iterator[str]:
    attribute, dims = candidate.node.attribute, candidate.dims()
    is_implied = attribute("auto_pad", "").startswith("SAME") or attribute("output_shape")
    if not is_implied or any(attribute("pads", ())) or not are_dynamic(dims):
        return
    axes = zip(
        dims[2:],
        candidate.output_dims[2:],
        candidate.dims(1)[2:],
        attribute("strides", repeat(1)),
        attribute("dilations", repeat(1)),
        attribute("output_padding", repeat(0)),
    )
    for size, result, width, stride, dilation, extra in axes:
        unpadded = (size - 1) * stride + (width - 1) * dilation + 1 + extra
        if not candidate.context.inference.facts.proves(ge(result, unpadded)):
            yield "ignores the padding that auto_pad or output_shape implies, if a size is dynamic"
            return


def _uneven_split(candidate: Candidate) -> Iterator[str]:
    if (parts := candidate.node.attribute("num_outputs", 1)) < 2:
        return
    facts, sizes = candidate.context.inference.facts, candidate.axis_dim(0)
    if are_dynamic(size for size in sizes if facts.reduce(eq(size % parts, 0)) is not True):
        yield "gives wrong parts when num_outputs does not divide a dynamic size"


def _causal_offset(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("is_causal") and candidate.input("past_key"):
        lengths = candidate.dims("Q")[-2:-1] + candidate.dims("K")[-2:-1]
        if are_fixed(lengths) and len({*lengths}) > 1:
            yield "shifts the causal mask when it has a past, and Q and K differ in length"


def _hamming_coefficients(candidate: Candidate) -> Iterator[str]:
    if (candidate.node.opset or 0) >= 29:
        given = [candidate.node.attribute(*pair) for pair in (("alpha", 0.54), ("beta", 0.46))]
        if any(abs(value - fixed) > 1e-6 for value, fixed in zip(given, (25 / 46, 21 / 46))):
            yield "always uses alpha=25/46 and beta=21/46"


def _epsilon(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("epsilon", 0) > 1e-8:
        yield "ignores epsilon"


def _wide_operand(candidate: Candidate) -> Iterator[str]:
    if candidate.shape().dtype is not DType.INT64 or not any(map(candidate.varies, (0, 1))):
        return
    if any(int(number) not in _INT32 for slot in (0, 1) for number in candidate.numbers(slot)):
        yield "computes int64 in 32 bits, and has a constant that does not fit"


DIFFERENCES: Rules = {
    **dict.fromkeys(("Add", "Sub", "Mul"), (_wide_operand,)),
    "Attention": (
        _ignores("left_window_size", -1),
        _ignores("right_window_size", -1),
        _causal_offset,
    ),
    "ConvTranspose": (_implied_padding,),
    "DFT": (_one_sided, _transformed_axis),
    "GRU": (_backward_activations,),
    "HammingWindow": (_hamming_coefficients,),
    "LSTM": (_peepholes, _ignores("input_forget", 0), _backward_activations),
    "MaxPool": (_window_in_padding, _column_major),
    "MeanVarianceNormalization": (_epsilon,),
    "NonMaxSuppression": (_any_overlap,),
    "RNN": (_backward_activations,),
    "Resize": (_antialias, _exclude_outside, _aspect_ratio),
    "RoiAlign": (_roi_maximum,),
    "SpaceToDepth": (_ignores("mode", "DCR"),),
    "Split": (_uneven_split,),
    "Unique": (_ignores("sorted", 1),),
}
"""The rules of each operator. Each yields words that follow the operator's name."""
