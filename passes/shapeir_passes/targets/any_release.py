"""What every known release of onnxruntime refuses. It is asked on every check, so it is cheap."""

from collections.abc import Hashable, Iterator, Sequence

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
    without_sizes,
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
    for node, objection in (*unimported_functions(graph), *attribute_objections(survey)):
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
    graph, kernels, newest = survey.graph, Kernels(), catalogue().releases[-1]
    as_loaded = without_sizes(survey.context.inference)
    for nodes in _by_operator_and_types(survey):
        call = call_of(graph, nodes[0])
        if not _is_onnxruntimes(call, newest) or is_too_new(call, newest):
            continue
        objection = kernels.objection(call, newest)
        if objection is None or not objection.is_error:
            continue
        answers = (kernels.objection(call, release) for release in _readers(graph))
        if all(answer and answer.is_error for answer in answers):
            for node in filter(survey.is_judged, nodes):
                if not (objection.is_late and is_removable(node, as_loaded(), newest)):
                    yield NO_KERNEL, node, objection


def _is_onnxruntimes(call: Call, release: Release) -> bool:
    """Return False for an operator that a custom operator library may bring."""
    is_standard = onnx_schema(call.domain, call.op_type, call.opset) is not None
    return is_standard or catalogue().signature(call, release) is not None


def _by_operator_and_types(survey: Survey) -> Iterator[list[Node]]:
    """Yield the operators in groups that get one answer. Equal values are one object."""
    value = survey.context.inference.value
    by_values: dict[Hashable, list[Node]] = {}
    for op_type, nodes in survey.graph.by_type.items():
        for node in () if op_type == "Constant" else nodes:  # it becomes an initializer
            by_values.setdefault((node.operation, *map(value, node.inputs)), []).append(node)
    by_types: dict[Hashable, list[Node]] = {}
    for nodes in by_values.values():
        first = nodes[0]
        if not first.is_function_call:
            types = (name and _without_dims(value(name).type) for name in first.inputs)
            by_types.setdefault((first.operation, *types), []).extend(nodes)
    yield from by_types.values()


def _without_dims(kind: Type) -> Hashable:
    return (kind.dtype, kind.has_rank) if isinstance(kind, TensorShape) else kind
