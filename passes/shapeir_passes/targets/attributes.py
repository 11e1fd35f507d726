"""Attributes that the spec allows and onnxruntime's CPU kernels refuse."""

from collections.abc import Callable, Iterator, Mapping

from shapeir.plugin import Node
from shapeir_passes.targets.catalogue import Release
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.survey import Objection, Survey


def attribute_objections(survey: Survey, release: Release) -> Iterator[tuple[Node, Objection]]:
    """Yield what a release refuses. No release refuses less than the newest."""
    for node in survey.standard(*_NEEDS):
        lifted = _LIFTED_IN.get(node.op_type)
        if not (lifted and release.is_at_least(lifted)):
            advice = lifted and f"onnxruntime {lifted} has no such limit"
            for need in _NEEDS[node.op_type](node):
                yield node, Objection(TARGET_LIMIT, f"{node.op_type} needs {need}", advice)


def _recurrence(node: Node) -> Iterator[str]:
    if node.attribute("layout"):
        yield "layout to be 0, with the sequence before the batch"


def _pooling(node: Node) -> Iterator[str]:
    window = node.attribute("kernel_shape", ())
    if any(pad >= size for pad, size in zip(node.attribute("pads", ()), window * 2)):
        yield "pads smaller than its window"


def _local_response(node: Node) -> Iterator[str]:
    if node.attribute("size", 1) % 2 == 0:
        yield "an odd size"
    if min(node.attribute("alpha", 1), node.attribute("beta", 1)) <= 0:
        yield "a positive alpha and beta"


def _norm(node: Node) -> Iterator[str]:
    if node.attribute("p", 2) not in (1, 2):
        yield "p to be 1 or 2"


def _resize(node: Node) -> Iterator[str]:
    mode, antialias = node.attribute("mode", "nearest"), node.attribute("antialias")
    if antialias and mode == "nearest":
        yield "the linear or cubic mode for antialias"
    if node.attribute("exclude_outside") and mode != "cubic" and not antialias:
        yield "the cubic mode or antialias for exclude_outside"


def _fourier(node: Node) -> Iterator[str]:
    if node.attribute("inverse") and node.attribute("onesided"):
        yield "onesided to be 0 for an inverse transform"


def _rotary(node: Node) -> Iterator[str]:
    if node.attribute("rotary_embedding_dim", 0) > 0 and not node.attribute("num_heads"):
        yield "num_heads when rotary_embedding_dim is given"


_NEEDS: Mapping[str, Callable[[Node], Iterator[str]]] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrence),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pooling),
    "DFT": _fourier,
    "LRN": _local_response,
    "LpNormalization": _norm,
    "Resize": _resize,
    "RotaryEmbedding": _rotary,
}
_LIFTED_IN = {"DFT": "1.25", "RotaryEmbedding": "1.24"}
