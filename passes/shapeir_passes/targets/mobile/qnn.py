"""What the QNN provider asks of a node that its table cannot hold. Inputs are static."""

from collections.abc import Iterator, Sequence
from math import prod

from shapeir.plugin import Context, DType, Node
from shapeir_passes.targets.candidate import (
    EVERY_OPERATOR,
    Candidate,
    Rules,
    are_fixed,
    no_negative_pads,
)
from shapeir_passes.targets.fallbacks import report_fallbacks
from shapeir_passes.targets.mobile.qnn_fusions import MAX_RANK, fused_nodes
from shapeir_passes.targets.placement import Placement, Provider


def _tensors(candidate: Candidate) -> Iterator[str]:
    """Ask of any node that the NPU can hold what it reads and writes."""
    computed = (name for slot, name in enumerate(candidate.node.inputs) if candidate.varies(slot))
    for name in (*computed, *filter(None, candidate.node.outputs)):
        shape = candidate.context.graph.shape(name)
        if shape.has_rank and shape.rank > MAX_RANK:
            yield f"at most {MAX_RANK} axes, not {shape.rank}"
        elif shape.is_empty:
            yield "tensors that are not empty"


def _is_model_output(candidate: Candidate) -> bool:
    return any(not (reader.node.is_operator or reader.node.owner) for reader in candidate.readers)


def _cast(candidate: Candidate) -> Iterator[str]:
    made = candidate.context.graph.shape(candidate.node.outputs[0]).dtype
    is_widening = candidate.dtype() in (DType.INT32, DType.INT64)
    if made is DType.INT64 and not is_widening and _is_model_output(candidate):
        yield "an input of int32, to make an int64 output of the model"


def _clip(candidate: Candidate) -> Iterator[str]:
    low, high = candidate.clip_range()
    if low is not None and high is not None and low > high:
        yield "min to be at most max"


def _inside_the_model(candidate: Candidate) -> Iterator[str]:
    """By default, the provider leaves it to the CPU to quantise inputs and dequantise outputs."""
    if candidate.node.op_type == "QuantizeLinear":
        graph = candidate.context.graph
        if graph.producers.get(candidate.input(0)) in graph.inputs:
            yield "offload_graph_io_quantization to be 0 at an input of the model"
    elif _is_model_output(candidate):
        yield "offload_graph_io_quantization to be 0 at an output of the model"


def _at_most_four_axes(candidate: Candidate) -> Iterator[str]:
    if (rank := len(candidate.dims())) > 4:
        yield f"at most 4 axes, not {rank}"


def _last_axis(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("axis", -1) not in (-1, len(candidate.dims()) - 1):
        yield "to normalise over the last axis only"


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


def _group_norm(candidate: Candidate) -> Iterator[str]:
    if len(candidate.dims()) < 3:
        yield "at least 3 axes"
    elif candidate.dims(1) != candidate.dims()[1:2]:
        yield "a scale for each channel"


def _lrn(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("size", 1) % 2 == 0:
        yield "an odd size"


def _lstm(candidate: Candidate) -> Iterator[str]:
    if len({*candidate.numbers(4)}) > 1:
        yield "sequences of one length"
    activations = [name.lower() for name in candidate.node.attribute("activations", ())]
    if activations != ["sigmoid", "tanh", "tanh"] * (len(activations) // 3):
        yield "the default activations"
    if candidate.node.attribute("clip"):
        yield "clip to be 0"


def _non_zero(candidate: Candidate) -> Iterator[str]:
    if not are_fixed(candidate.output_dims):
        yield "an output of a static shape"


def _pad(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("mode") == "reflect":
        yield from no_negative_pads(candidate)


def _per_tensor(candidate: Candidate) -> Iterator[str]:
    if prod(candidate.dims(1)) > 1 and not candidate.unpacks_weights:
        yield "one scale for the whole tensor, except on the weights of a quantised layer"


def _reduce(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("noop_with_empty_axes") and candidate.dims(1) in ((), (0,)):
        yield "axes to reduce"
    if candidate.node.op_type == "ReduceL2" and candidate.is_quantised:
        yield "not to be quantised"


def _scatter(candidate: Candidate) -> Iterator[str]:
    is_float = candidate.dtype() in (DType.FLOAT, DType.FLOAT16)
    if is_float and candidate.node.attribute("reduction", "none") != "none":
        yield "integers for a reduction"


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


_RULES: Rules = {
    EVERY_OPERATOR: (_tensors,),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), (_per_tensor, _inside_the_model)),
    **dict.fromkeys(("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"), (_reduce,)),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), (_last_axis,)),
    "BatchNormalization": (_at_most_four_axes,),
    "Cast": (_cast,),
    "Clip": (_clip,),
    "Einsum": (_einsum,),
    "GroupNormalization": (_group_norm,),
    "LRN": (_lrn, _at_most_four_axes),
    "LSTM": (_lstm,),
    "NonZero": (_non_zero,),
    "Pad": (_pad,),
    "Resize": (_resize, _spatial_only),
    "ScatterElements": (_scatter,),
    "SimplifiedLayerNormalization": (_at_most_four_axes, _last_axis),
    "Upsample": (_spatial_only,),
}
PROVIDER = Provider("qnn", _RULES)


class _FusingPlacement(Placement):
    def _fused(self) -> set[Node]:
        return fused_nodes(self.graph, self.origins)


def check(context: Context, versions: Sequence[str]) -> None:
    report_fallbacks(_FusingPlacement(context, "qnn", {"": PROVIDER}))
