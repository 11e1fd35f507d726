"""What every known release of onnxruntime refuses. It is asked on every check, so it is cheap."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from shapeir.plugin import Code, Context, Graph, Node, TensorShape, Type
from shapeir_passes.targets.attributes import attribute_objections
from shapeir_passes.targets.calls import Call, call_of, onnx_schema
from shapeir_passes.targets.catalogue import Release, catalogue
from shapeir_passes.targets.codes import IR_VERSION, NO_KERNEL, OPSET_VERSION, UNSUPPORTED_FORM
from shapeir_passes.targets.forms import form_objections
from shapeir_passes.targets.kernels import Kernels
from shapeir_passes.targets.runtime import (
    ir_objections,
    is_removable,
    is_too_new,
    opset_objections,
    unimported_functions,
)
from shapeir_passes.targets.storage import storage_objections
from shapeir_passes.targets.survey import Objection, Survey

Refusal = tuple[Code, Node | None, Objection]


def refusals(context: Context) -> Iterator[Refusal]:
    """Yield each objection that all releases share, with the code of its warning."""
    graph, releases = context.graph, catalogue().releases
    survey, newest = Survey(context, "onnxruntime"), releases[-1]
    yield from ((IR_VERSION, None, found) for found in ir_objections(graph, newest))
    yield from ((OPSET_VERSION, None, found) for found in opset_objections(graph, newest))
    yield from _missing_kernels(survey)
    for node, objection in (*unimported_functions(graph), *attribute_objections(survey, newest)):
        yield NO_KERNEL, node, objection
    for node, objection, since in storage_objections(survey):
        if _readers(graph)[-1].is_at_least(since):
            yield NO_KERNEL, node, objection
    yield from ((UNSUPPORTED_FORM, *found) for found in form_objections(survey))


def _readers(graph: Graph) -> Sequence[Release]:
    """Return the releases that read the model's versions, newest first, or else the newest."""
    releases = catalogue().releases
    return [
        release
        for release in reversed(releases)
        if not any(ir_objections(graph, release)) and not any(opset_objections(graph, release))
    ] or releases[-1:]


def _missing_kernels(survey: Survey) -> Iterator[Refusal]:
    graph, inference = survey.graph, survey.context.inference
    kernels, newest = Kernels(), catalogue().releases[-1]
    without_dims = cache(lambda value: value and _without_dims(value.type))

    def form(node: Node) -> Hashable:
        """Return what the nodes that get one answer share."""
        return node.operation, *map(without_dims, map(inference.values.get, node.inputs))

    for op_type, nodes in graph.by_type.items():
        examples = () if op_type == "Constant" else inference.distinct(nodes)  # an initializer
        forms = {form(node): node for node in examples if not node.is_function_call}
        refused = {key: _refusal(kernels, graph, node) for key, node in forms.items()}
        for node in filter(survey.is_judged, nodes if any(refused.values()) else ()):
            objection = refused.get(form(node))
            if objection and not (objection.is_late and is_removable(node, survey.context, newest)):
                yield NO_KERNEL, node, objection


def _refusal(kernels: Kernels, graph: Graph, node: Node) -> Objection | None:
    """Return the newest release's objection to a node, if no release can run it."""
    if catalogue().plainly_runs(node, graph.type_of):
        return None
    call, newest = call_of(graph, node), catalogue().releases[-1]
    if not _is_onnxruntimes(call, newest) or is_too_new(call, newest):
        return None
    objection = kernels.objection(call, newest)
    if objection is None or not objection.is_error:
        return None
    answers = (kernels.objection(call, release) for release in _readers(graph))
    return objection if all(answer and answer.is_error for answer in answers) else None


def _is_onnxruntimes(call: Call, release: Release) -> bool:
    """Return False for an operator that a custom operator library may bring."""
    is_standard = onnx_schema(call.domain, call.op_type, call.opset) is not None
    return is_standard or catalogue().signature(call, release) is not None


def _without_dims(kind: Type) -> Hashable:
    return (kind.dtype, kind.has_rank) if isinstance(kind, TensorShape) else kind
