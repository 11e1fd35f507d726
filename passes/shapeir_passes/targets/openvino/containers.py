"""OpenVINO has only tensors. It unrolls the sequences whose length it knows, and has no maps."""

from collections.abc import Iterator

from shapeir.plugin import Inference, MapType, Node, SequenceType, TensorShape, Type, innermost
from shapeir_passes.targets.candidate import Candidate, Rules
from shapeir_passes.targets.codes import TARGET_DTYPE, TARGET_LIMIT
from shapeir_passes.targets.openvino.rules import are_dynamic, is_computed, maker
from shapeir_passes.targets.survey import Objection

_MAP = Objection(
    TARGET_DTYPE, "maps are not supported", "in skl2onnx, pass the option zipmap=False"
)
_RANKLESS = Objection(
    TARGET_LIMIT,
    "an input needs a rank",
    "declare its shape, or reshape the model before compiling",
)
_SEQUENCE = Objection(
    TARGET_DTYPE, "an output cannot be a sequence", "return its tensors one by one, or joined"
)


def port_objections(inference: Inference) -> Iterator[tuple[Node, Objection]]:
    """Yield the objections to inputs and outputs. A sequence that is fed counts as one tensor."""
    graph = inference.graph
    for node in graph.inputs:
        if _holds_map(kind := graph.type_of(node.outputs[0])):
            yield node, _MAP
        elif not innermost(kind).has_rank:
            yield node, _RANKLESS
    for node, name in zip(graph.outputs, graph.main.outputs):
        if _holds_map(kind := graph.type_of(name)):
            yield node, _MAP
        elif isinstance(kind, SequenceType) and _is_built(inference, name):
            yield node, _SEQUENCE


def _holds_map(kind: Type) -> bool:
    while not isinstance(kind, TensorShape | MapType):
        kind = kind.element
    return isinstance(kind, MapType)


def _is_built(inference: Inference, sequence: str) -> bool:
    """Return whether a sequence is surely more than an input that was passed on."""
    makers = (maker(inference.graph, name) for name in inference.control.sources(sequence))
    return any(node and node.is_operator and not node.bodies for node in makers)


def _known_length(candidate: Candidate) -> Iterator[str]:
    graph = candidate.context.graph
    node = maker(graph, candidate.input(0))
    if node in graph.inputs:
        yield "a sequence that the model builds, not an input"
    elif node and node.op_type == "SplitToSequence":
        split = Candidate(candidate.context, node)
        if split.dims(1):
            is_open = are_dynamic(split.dims(1))
        else:
            is_open = is_computed(split, 1) or are_dynamic(split.axis_dim(0))
        if is_open:
            yield "a sequence of a fixed length"


SEQUENCE_RULES: Rules = dict.fromkeys(
    ("ConcatFromSequence", "SequenceAt", "SequenceErase", "SequenceLength"), (_known_length,)
)
