"""What the Core ML provider asks of a node, in the ML Program format."""

from collections.abc import Iterator, Sequence

from shapeir.plugin import Context
from shapeir_passes.targets.candidate import (
    Candidate,
    Rules,
    are_fixed,
    divides,
    no_literal_zero,
    no_negative_pads,
    one_of,
)
from shapeir_passes.targets.fallbacks import report_fallbacks
from shapeir_passes.targets.placement import Placement, Provider

_MAX_RANK = 5
_MAX_CONV_DIM = 16384


def _older_format(candidate: Candidate) -> Iterator[str]:
    yield "the NeuralNetwork format"


def _output_rank(candidate: Candidate) -> Iterator[str]:
    if (rank := len(candidate.output_dims)) > _MAX_RANK:
        yield f"an output of at most {_MAX_RANK} axes, not {rank}"


def _batch_norm(candidate: Candidate) -> Iterator[str]:
    # One that follows a Conv is folded into its weights first.
    if (rank := len(candidate.dims())) != 4 and not candidate.made_by("Conv"):
        yield f"X to have rank 4, not {rank}"


def _clip(candidate: Candidate) -> Iterator[str]:
    low, high = candidate.clip_range()
    if low is not None and low == high:
        yield "min and max to differ"


def _concat(candidate: Candidate) -> Iterator[str]:
    if len(candidate.node.inputs) < 2:
        yield "at least 2 inputs"


def _conv(candidate: Candidate) -> Iterator[str]:
    output = candidate.output_dims if candidate.node.op_type != "ConvTranspose" else ()
    dims = (*candidate.dims(0), *candidate.dims(1), *output)
    if any(isinstance(dim, int) and dim > _MAX_CONV_DIM for dim in dims):
        yield f"every dim to be at most {_MAX_CONV_DIM:,}"


def _conv_transpose(candidate: Candidate) -> Iterator[str]:
    if len({*candidate.node.attribute("pads", ())}) > 1:
        yield "the same padding on every side"


def _depth_to_space(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("mode") == "CRD" and not are_fixed(candidate.dims()):
        yield "a static shape in CRD mode"


def _gather(candidate: Candidate) -> Iterator[str]:
    data = candidate.dims()
    if not candidate.dims(1) and not (are_fixed(data) and len(data) < _MAX_RANK):
        yield "static data of at most 4 axes for a scalar index"


def _gather_nd(candidate: Candidate) -> Iterator[str]:
    for depth in candidate.dims(1)[-1:]:
        if isinstance(depth, int) and not are_fixed(candidate.dims()[:depth]):
            yield "a static size on each axis that it indexes"


def _gemm(candidate: Candidate) -> Iterator[str]:
    columns = candidate.output_dims[-1:]
    if candidate.dims(2) not in ((), (1,), columns, (1, *columns)):
        yield "C to be one value or one row"


def _grid_sample(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    if attribute("padding_mode") == "reflection" and not attribute("align_corners"):
        yield "align_corners for reflection padding"


def _matmul(candidate: Candidate) -> Iterator[str]:
    if (len(candidate.dims(0)) == 1) != (len(candidate.dims(1)) == 1):
        yield "both operands or neither to be a vector"


def _pad(candidate: Candidate) -> Iterator[str]:
    rank, pads = len(candidate.dims()), candidate.numbers(1)
    if not rank:
        yield "at least 1 axis"
    elif candidate.node.attribute("mode") == "reflect":
        axes = candidate.numbers(3) or [*range(rank)]
        if any(pad and axis % rank < rank - 2 for axis, pad in zip(axes * 2, pads)):
            yield "to reflect on the last two axes only"


def _pow(candidate: Candidate) -> Iterator[str]:
    base, exponent = candidate.shape(0).dtype, candidate.shape(1).dtype
    if base and exponent and base != exponent:
        yield "both inputs to have the same type"


def _prelu(candidate: Candidate) -> Iterator[str]:
    channels, slope = candidate.dims()[-3:-2], candidate.dims(1)
    if not are_fixed(channels):
        yield "a static number of channels"
    elif all(dim == 1 for dim in slope):
        if channels == (1,):
            yield "more than 1 channel for a single slope"
    elif slope[1:] != (1, 1):
        yield "a single slope, or one of shape [C, 1, 1]"


def _reshape(candidate: Candidate) -> Iterator[str]:
    if not candidate.dims() or candidate.shape(1).is_empty:
        yield "its input and its output not to be scalars"


def _resize(candidate: Candidate) -> Iterator[str]:
    mode, mapping, rounding = candidate.resize_modes()
    has_sizes = bool(candidate.input(3))
    if mode == "nearest":
        yield from one_of("nearest_mode", rounding, "floor")
        allowed = ["asymmetric"]
    else:
        allowed = ["half_pixel", "align_corners", *["asymmetric"] * has_sizes]
        if 1 not in candidate.output_dims[-2:]:  # where it is the same as half_pixel
            allowed.append("pytorch_half_pixel")
    yield from one_of("coordinate_transformation_mode", mapping, *allowed)
    if any(axis < len(candidate.dims()) - 2 for axis in candidate.resized_axes()):
        yield "to resize the last two axes only"
    if not has_sizes:
        yield from _resize_scales(candidate)


def _resize_scales(candidate: Candidate) -> Iterator[str]:
    dims = candidate.dims()
    if not (dims and are_fixed(dims[-2:])):
        yield "a static height and width, or sizes in place of scales"
        return
    axes = [axis % len(dims) for axis in candidate.node.attribute("axes", range(len(dims)))]
    given = dict(zip(axes, candidate.numbers(2)))
    scales = [given.get(axis, 1) for axis in range(len(dims))]
    if any(scale != 1 for scale in scales[:-2]):
        yield "to resize the last two axes only"
    grows = all(scale >= 1 and scale % 1 == 0 for scale in scales[-2:])
    if not (grows or all(map(divides, dims[-2:], scales[-2:]))):
        yield "to grow both axes, or to shrink both, by whole factors"


def _not_empty(candidate: Candidate) -> Iterator[str]:
    shape = candidate.context.graph.shape
    if any(shape(name).has_rank and shape(name).is_empty for name in candidate.node.outputs):
        yield "outputs that are not empty"


def _softmax(candidate: Candidate) -> Iterator[str]:
    if (candidate.node.opset or 13) < 13 and not are_fixed(candidate.dims()):
        yield "a static shape before opset 13"


def _split(candidate: Candidate) -> Iterator[str]:
    is_listed_or_counted = candidate.input(1) or (candidate.node.opset or 0) >= 18
    if is_listed_or_counted and len(candidate.node.outputs) < 2:
        yield "at least 2 outputs"
    elif is_listed_or_counted and not are_fixed(candidate.axis_dim(0)):
        yield "a static size on its axis"


def _tile(candidate: Candidate) -> Iterator[str]:
    if any(count < 1 for count in candidate.numbers(1)):
        yield "repeats of at least 1"


_RULES: Rules = {
    "BatchNormalization": (_batch_norm,),
    "Clip": (_clip,),
    "Concat": (_concat,),
    "Conv": (_conv,),
    "ConvTranspose": (_conv, _conv_transpose),
    "DepthToSpace": (_depth_to_space,),
    "Flatten": (_older_format,),
    "FusedConv": (_conv,),
    "Gather": (_gather, _output_rank),
    "GatherND": (_gather_nd,),
    "Gemm": (_gemm,),
    "GridSample": (_grid_sample,),
    "LRN": (_older_format,),
    "MatMul": (_matmul,),
    "PRelu": (_prelu,),
    "Pad": (no_negative_pads, _pad),
    "Pow": (_pow,),
    "Reshape": (_reshape, _output_rank, no_literal_zero),
    "Resize": (_resize,),
    "Shape": (_not_empty,),
    "Slice": (_not_empty,),
    "Softmax": (_softmax,),
    "Split": (_split, _not_empty),
    "Tile": (_tile,),
    "Unsqueeze": (_output_rank,),
}
PROVIDER = Provider("coreml", _RULES)


def check(context: Context, versions: Sequence[str]) -> None:
    report_fallbacks(Placement(context, "coreml", {"": PROVIDER}))
