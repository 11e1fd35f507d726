"""What the WebGPU providers ask of a model besides kernels, which no probe shows."""

from collections.abc import Iterator
from dataclasses import replace

from shapeir.plugin import Graph, Severity
from shapeir_passes.targets.candidate import Candidate, Rules
from shapeir_passes.targets.catalogue import catalogue
from shapeir_passes.targets.runtime import ir_objections, opset_objections
from shapeir_passes.targets.survey import Objection
from shapeir_passes.targets.tables import read_table

_ATTENTION_STATE = {3: "mask_index", 4: "past", 6: "past_sequence_length"}


def version_objections(graph: Graph) -> Iterator[Objection]:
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


NATIVE_RULES: Rules = {"Attention": (_stateless_attention,)}
