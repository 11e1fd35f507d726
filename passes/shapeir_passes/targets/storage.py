"""External data that the spec allows and onnxruntime refuses."""

from collections.abc import Iterable, Iterator

from onnx import TensorProto

from shapeir.plugin import Node
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.operands import TAKE_SHAPES, shape_operands
from shapeir_passes.targets.survey import Objection, Survey

_ALWAYS = "0"
_READ_SINCE = {"OneHot": "1.21"}
_READ_AT_ANY_RANK = ("Reshape",)
_KEYS = ("location", "offset", "length", "checksum", "prepacked")
_HELP = "save it with `size_threshold=1024`, which keeps small tensors in the model"


def storage_objections(survey: Survey) -> Iterator[tuple[Node, Objection, str]]:
    """Yield each objection with its node, and the first release that has it."""
    graph = survey.graph
    external = [node for node in graph.stored if _external(node)]
    if not external and not any(map(_external, _one_of_each_form(graph.operators("Constant")))):
        return
    for node in survey.standard(*TAKE_SHAPES):
        for name in shape_operands(node):
            # onnx's inference reads these before any external data is loaded.
            is_read = node.op_type in _READ_AT_ANY_RANK or graph.shape(node.inputs[0]).has_rank
            source = graph.producers.get(name)
            if is_read and source and not source.declared and _external(source):
                phrase = f"{node.op_type} cannot take a shape operand from external data"
                since = _READ_SINCE.get(node.op_type, _ALWAYS)
                yield node, Objection(TARGET_LIMIT, phrase, _HELP), since
                break
    for node in external:
        tensor = _external(node)
        keys = (str(entry.key) for entry in tensor.external_data) if tensor else ()
        if not all(key.startswith(_KEYS) for key in keys) and graph.readers(node.outputs[0]):
            yield (
                node,
                Objection(TARGET_LIMIT, "external data cannot have keys of its own"),
                _ALWAYS,
            )


def _one_of_each_form(nodes: Iterable[Node]) -> Iterable[Node]:
    return {node.operation: node for node in nodes}.values()


def _external(node: Node) -> TensorProto | None:
    is_constant = node.op_type == "Constant" and node.proto.attribute
    tensor = node.proto.attribute[0].t if is_constant else node.proto
    is_external = isinstance(tensor, TensorProto) and tensor.data_location == TensorProto.EXTERNAL
    return tensor if is_external else None
