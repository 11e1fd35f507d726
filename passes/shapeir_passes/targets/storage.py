"""External data that the spec allows and onnxruntime refuses."""

from collections.abc import Iterator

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
    stored = [node for node in graph.stored if _is_external(node.proto)]
    constants = graph.operators("Constant")
    examples = survey.context.inference.distinct(constants)
    forms = {node.operation for node in examples if _holds_external(node)}
    sources = (
        [*stored, *(node for node in constants if node.operation in forms)] if forms else stored
    )
    external = {name for node in sources if not node.declared for name in node.outputs}
    takers = graph.operators(*TAKE_SHAPES, domain="") if external else ()
    for node in (node for node in takers if not external.isdisjoint(node.inputs)):
        for name in shape_operands(node) if survey.is_judged(node) else ():
            # onnx's inference reads these before any external data is loaded.
            is_read = node.op_type in _READ_AT_ANY_RANK or graph.shape(node.inputs[0]).has_rank
            if is_read and name in external:
                phrase = f"{node.op_type} cannot take a shape operand from external data"
                since = _READ_SINCE.get(node.op_type, _ALWAYS)
                yield node, Objection(TARGET_LIMIT, phrase, _HELP), since
                break
    for node in stored:
        keys = [str(entry.key) for entry in node.proto.external_data[:]]
        if not all(key.startswith(_KEYS) for key in keys) and graph.readers(node.outputs[0]):
            phrase = "external data cannot have keys of its own"
            yield node, Objection(TARGET_LIMIT, phrase), _ALWAYS


def _holds_external(constant: Node) -> bool:
    attributes = constant.proto.attribute
    return bool(attributes) and _is_external(attributes[0].t)


def _is_external(tensor: object) -> bool:
    return isinstance(tensor, TensorProto) and tensor.data_location == TensorProto.EXTERNAL
