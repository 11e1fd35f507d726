"""Attributes and scales that the spec allows and onnxruntime's CPU kernels refuse."""

from collections.abc import Iterator

from shapeir.plugin import Node
from shapeir_passes.targets.candidate import Candidate, Rules, certain
from shapeir_passes.targets.catalogue import Release
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.forms import interpolated
from shapeir_passes.targets.survey import Objection, Survey


def attribute_objections(survey: Survey, release: Release) -> Iterator[tuple[Node, Objection]]:
    """Yield what a release refuses. No release refuses less than the newest."""
    for node in survey.standard(*_NEEDS):
        lifted = _LIFTED_IN.get(node.op_type)
        if not (lifted and release.is_at_least(lifted)):
            advice = lifted and f"onnxruntime {lifted} has no such limit"
            for need in certain(Candidate(survey.context, node), _NEEDS[node.op_type]):
                yield node, Objection(TARGET_LIMIT, f"{node.op_type} needs {need}", advice)


def _recurrence(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("layout"):
        yield "layout to be 0, with the sequence before the batch"


def _pooling(candidate: Candidate) -> Iterator[str]:
    window = candidate.node.attribute("kernel_shape", ())
    if any(pad >= size for pad, size in zip(candidate.node.attribute("pads", ()), window * 2)):
        yield "pads smaller than its window"


def _local_response(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("size", 1) % 2 == 0:
        yield "an odd size"
    if min(candidate.node.attribute("alpha", 1), candidate.node.attribute("beta", 1)) <= 0:
        yield "a positive alpha and beta"


def _norm(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("p", 2) not in (1, 2):
        yield "p to be 1 or 2"


def _resize(candidate: Candidate) -> Iterator[str]:
    mode, antialias = candidate.resize_modes()[0], candidate.node.attribute("antialias")
    if antialias and mode == "nearest":
        yield "the linear or cubic mode for antialias"
    if candidate.node.attribute("exclude_outside") and mode != "cubic" and not antialias:
        yield "the cubic mode or antialias for exclude_outside"


def _constant_scales(candidate: Candidate) -> Iterator[str]:
    if candidate.resize_modes()[0] != "nearest" and (scales := candidate.numbers("scales")):
        rank = len(candidate.dims())
        axes = zip(candidate.node.attribute("axes", range(rank)), scales)
        scaled = {axis + rank if axis < 0 else axis for axis, scale in axes if scale != 1}
        yield from interpolated(candidate, scaled)


def _fourier(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("inverse") and candidate.node.attribute("onesided"):
        yield "onesided to be 0 for an inverse transform"


def _rotary(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    if attribute("rotary_embedding_dim", 0) > 0 and not attribute("num_heads"):
        yield "num_heads when rotary_embedding_dim is given"


_NEEDS: Rules = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), (_recurrence,)),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), (_pooling,)),
    "DFT": (_fourier,),
    "LRN": (_local_response,),
    "LpNormalization": (_norm,),
    "Resize": (_resize, _constant_scales),
    "RotaryEmbedding": (_rotary,),
    "Upsample": (_constant_scales,),
}
_LIFTED_IN = {"DFT": "1.25", "RotaryEmbedding": "1.24"}
