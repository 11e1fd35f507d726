"""What the native WebGPU provider asks of a node besides a kernel, which no probe shows."""

from collections.abc import Iterator

from shapeir_passes.targets.candidate import Candidate, Rules

_ATTENTION_STATE = {3: "mask_index", 4: "past", 6: "past_sequence_length"}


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


RULES: Rules = {"Attention": (_stateless_attention,)}
