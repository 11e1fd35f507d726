"""What the QNN provider asks of a node, on the NPU. Inputs are static."""

from collections.abc import Iterator
from math import prod

from shapeir_passes.targets.candidate import (
    Candidate,
    Rules,
    are_fixed,
    no_literal_zero,
    no_negative_pads,
    one_of,
    two_inputs,
)


def _other_backend(candidate: Candidate) -> Iterator[str]:
    yield "a backend other than the NPU"


def _at_most_four_axes(candidate: Candidate) -> Iterator[str]:
    if (rank := len(candidate.dims())) > 4:
        yield f"at most 4 axes, not {rank}"


def _last_axis(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("axis", -1) not in (-1, len(candidate.dims()) - 1):
        yield "to normalise over the last axis only"


def _epsilon(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("epsilon", 1) <= 0:
        yield "epsilon to be above 0"


def _einsum(candidate: Candidate) -> Iterator[str]:
    operands, _, result = candidate.node.attribute("equation", "").replace(" ", "").partition("->")
    left, _, right = operands.partition(",")
    if not ((left + right + result).isalpha() and _is_product(left, right, result)):
        yield "an equation that is one matrix product of two inputs"


def _is_product(left: str, right: str, result: str) -> bool:
    """Return whether the terms of an Einsum have a form that the provider lowers."""
    if len(left) < 2 or len(result) != len(left):
        return False
    batch, inner, columns = left[:-2], left[-1], result[-1]
    if result[:-1] == left[:-1]:
        forms = [batch + inner + columns, batch + columns + inner]
        if len(left) == 4:  # as in bhwc,hkc->bhwk and bhwc,wkc->bhwk
            forms += left[1] + columns + inner, left[2] + columns + inner
        if right in forms:
            return True
    # As in bchq,bkhc->bkhq.
    return (
        len(left) == len(right) == 4
        and left[0] == right[0] == result[0]
        and (left[3], left[1], right[1]) == (result[3], right[3], result[1])
    )


def _gemm(candidate: Candidate) -> Iterator[str]:
    if candidate.input(2) and candidate.dims(2)[-1:] != candidate.output_dims[-1:]:
        yield "C to have a value for each column"


def _group_norm(candidate: Candidate) -> Iterator[str]:
    if len(candidate.dims()) < 3:
        yield "at least 3 axes"
    elif candidate.dims(1) != candidate.dims()[1:2]:
        yield "a scale for each channel"


def _lrn(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    if attribute("size", 1) % 2 == 0:
        yield "an odd size"
    if min(attribute("alpha", 1), attribute("beta", 1)) <= 0:
        yield "alpha and beta to be above 0"


def _lstm(candidate: Candidate) -> Iterator[str]:
    if len({*candidate.numbers(4)}) > 1:
        yield "sequences of one length"
    activations = [name.lower() for name in candidate.node.attribute("activations", ())]
    if activations != ["sigmoid", "tanh", "tanh"] * (len(activations) // 3):
        yield "the default activations"


def _non_zero(candidate: Candidate) -> Iterator[str]:
    if not are_fixed(candidate.output_dims):
        yield "an output of a static shape"


def _pad(candidate: Candidate) -> Iterator[str]:
    if (rank := len(candidate.dims())) > 5:
        yield f"at most 5 axes, not {rank}"
    if candidate.node.attribute("mode") == "reflect":
        yield from no_negative_pads(candidate)
    if str(candidate.shape().dtype) == "float16" and any(candidate.numbers(2)):
        yield "constant_value to be 0 for float16"


def _per_tensor(candidate: Candidate) -> Iterator[str]:
    if prod(candidate.dims(1)) > 1 and not candidate.unpacks_weights:
        yield "one scale for the whole tensor, except on the weights of a quantised layer"


def _reduce(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("noop_with_empty_axes") and candidate.dims(1) == (0,):
        yield "axes to reduce"
    if candidate.node.op_type == "ReduceL2" and candidate.is_quantised:
        yield "not to be quantised"


def _spatial_only(candidate: Candidate) -> Iterator[str]:
    if candidate.resized_axes() & {0, 1}:
        yield "to keep the batch and the channels"
    if not are_fixed(candidate.output_dims):
        yield "an output of a static shape"


def _resize(candidate: Candidate) -> Iterator[str]:
    mode, mapping, rounding = candidate.resize_modes()
    if mode == "cubic":
        axes = zip(candidate.dims(), candidate.numbers(2))
        if any(size and size * scale % 1 / size > 1e-5 for size, scale in axes):
            yield "scales that give whole sizes in cubic mode"
    elif mode == "nearest" and (candidate.node.opset or 11) >= 11:
        if len(candidate.dims()) == 4:
            is_taken = mapping != "asymmetric" or rounding in ("floor", "round_prefer_ceil")
        elif rounding == "floor":
            is_taken = mapping != "pytorch_half_pixel"
        else:
            is_taken = (rounding, mapping) == ("round_prefer_ceil", "align_corners")
        if not is_taken:
            yield f"a nearest_mode other than {rounding} for {mapping} coordinates"


def _roi_align(candidate: Candidate) -> Iterator[str]:
    name = "coordinate_transformation_mode"
    yield from one_of(name, candidate.node.attribute(name, "half_pixel"), "output_half_pixel")
    if not candidate.node.attribute("sampling_ratio"):
        yield "a sampling_ratio other than 0"


RULES: Rules = {
    **dict.fromkeys(("MatMulNBits", "ReduceProd"), (_other_backend,)),
    **dict.fromkeys(("Max", "Min", "Sum"), (two_inputs,)),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), (_per_tensor,)),
    **dict.fromkeys(("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"), (_reduce,)),
    **dict.fromkeys(
        ("RMSNormalization", "SimplifiedLayerNormalization"), (_at_most_four_axes, _last_axis)
    ),
    "BatchNormalization": (_at_most_four_axes,),
    "Einsum": (_einsum,),
    "Gemm": (_gemm,),
    "GroupNormalization": (_group_norm, _epsilon),
    "InstanceNormalization": (_epsilon,),
    "LRN": (_lrn,),
    "LSTM": (_lstm,),
    "LayerNormalization": (_last_axis,),
    "NonZero": (_non_zero,),
    "Pad": (_pad,),
    "Reshape": (no_literal_zero,),
    "Resize": (_resize, _spatial_only),
    "RoiAlign": (_roi_align,),
    "Upsample": (_spatial_only,),
}
