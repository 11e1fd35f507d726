"""The target `webgpu`, and what its providers ask besides kernels, which no probe shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeir.plugin import Context, Graph, Severity
from shapeir_passes.targets.candidate import Candidate
from shapeir_passes.targets.catalogue import catalogue
from shapeir_passes.targets.fallbacks import report_fallbacks
from shapeir_passes.targets.placement import Placement, Provider
from shapeir_passes.targets.runtime import ir_objections, opset_objections
from shapeir_passes.targets.survey import Objection
from shapeir_passes.targets.tables import read_table

_ATTENTION_STATE = {3: "mask_index", 4: "past", 6: "past_sequence_length"}


def _version_objections(graph: Graph) -> Iterator[Objection]:
    """Yield why onnxruntime-web, which holds the JavaScript provider, does not load a model."""
    release = catalogue().release(read_table("webgpu-js")["release"])
    for objection in (*ir_objections(graph, release), *opset_objections(graph, release)):
        phrase = f"{objection.phrase} for onnxruntime-web {release.name}"
        yield replace(objection, phrase=phrase, severity=Severity.WARNING)


def _stateless_attention(candidate: Candidate) -> Iterator[str]:
    node = candidate.node
    if node.domain != "com.microsoft":
        return
    for slot, name in _ATTENTION_STATE.items():
        if candidate.input(slot):
            yield f"its input {name} to be omitted"
    if any(node.outputs[1:]):
        yield "its output present to be omitted"
    if node.attribute("past_present_share_buffer"):
        yield "past_present_share_buffer to be 0"


_BUILDS = {
    "native": Provider("webgpu-native", {"Attention": (_stateless_attention,)}),
    "JavaScript": Provider("webgpu-js", {}),
}


def check(context: Context, versions: Sequence[str]) -> None:
    placement = Placement(context, "webgpu", _BUILDS, sizes_stay_on_cpu=True)
    for objection in _version_objections(context.graph):
        placement.survey.add(None, objection)
    report_fallbacks(placement)
