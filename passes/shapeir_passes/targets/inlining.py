"""The function bodies that onnxruntime runs in place of operators that have no kernel."""

from collections.abc import Iterator, Mapping
from itertools import compress, zip_longest

import onnx
from onnx import helper, inliner, shape_inference

from shapeir.plugin import DType, TensorShape
from shapeir_passes.targets.calls import (
    OMITTED,
    UNKNOWN,
    Call,
    Sizes,
    is_function,
    make_call,
    onnx_schema,
    spell,
)

_ONNX_ERRORS = (
    shape_inference.InferenceError,
    onnx.checker.ValidationError,
    RuntimeError,
    ValueError,
)


def expansion(call: Call, opset: int, by_opset: bool) -> list[Call] | None:
    """Return the calls that onnxruntime would inline for an operator, or None if it has no body.

    The list is empty if there is a body, but its calls cannot be told. Unless `by_opset`, the body
    is the one that was written with the operator's version, whatever the model's opset.
    """
    if call.domain or not is_function("", call.op_type, opset):
        return None
    if any(spelling == UNKNOWN or "(" in spelling for spelling in call.inputs):
        return []
    try:
        function = _body(call, opset, by_opset)
        if not function.node:  # some bodies are written for a rank
            is_unranked = None in compress(call.sizes, call.inputs)
            return [] if is_unranked else None
        model = shape_inference.infer_shapes(_inlined(call, function, opset))
    except _ONNX_ERRORS:
        return []
    return [*dict.fromkeys(_calls_in(model.graph, {"": OMITTED}, opset))]


def is_well_formed(call: Call) -> bool:
    """Return whether a call in a body is valid. Some bodies suit only one type, or one opset."""
    schema = onnx_schema(call.domain, call.op_type, call.opset)
    types: dict[str, str] = {}
    known = (pair for pair in zip(schema.inputs, call.inputs) if pair[1] not in (OMITTED, UNKNOWN))
    agree = all(types.setdefault(formal.type_str, kind) == kind for formal, kind in known)
    return agree and all(name in schema.attributes for name in call.attributes)


def _body(call: Call, opset: int, by_opset: bool) -> onnx.FunctionProto:
    schema = onnx_schema("", call.op_type, opset)
    dependent = schema.context_dependent_function_opset_versions
    newest = opset if by_opset else schema.since_version
    versions = [
        version for version in dependent or schema.function_opset_versions if version <= newest
    ]
    if not versions:
        return onnx.FunctionProto()
    if dependent:
        operands = zip_longest(call.inputs, call.sizes)
        types = [_type_proto(*operand).SerializeToString() for operand in operands]
        data = schema.get_context_dependent_function_with_opset_version(
            max(versions), call.proto.SerializeToString(), types
        )
        return onnx.FunctionProto.FromString(data)
    function = onnx.FunctionProto.FromString(schema.get_function_with_opset_version(max(versions)))
    # A body is dropped once any of its operators has changed: Swish loads at opset 24 alone.
    changed = max(onnx_schema("", node.op_type, opset).since_version for node in function.node)
    return onnx.FunctionProto() if by_opset and changed > max(versions) else function


def _inlined(call: Call, function: onnx.FunctionProto, opset: int) -> onnx.ModelProto:
    inputs = [f"input{slot}" if spelling else "" for slot, spelling in enumerate(call.inputs)]
    outputs = [f"output{slot}" if spelling else "" for slot, spelling in enumerate(call.outputs)]
    node = helper.make_node(function.name, inputs, outputs, domain="body")
    node.attribute.extend(call.proto.attribute)
    for name, attribute in onnx_schema("", call.op_type, opset).attributes.items():
        if attribute.default_value.type and name not in call.attributes:
            node.attribute.append(attribute.default_value)
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("body", 1)]
    function.domain = "body"
    del function.opset_import[:]
    function.opset_import.extend(imports)
    fed, returned = (
        [helper.make_value_info(name, _type_proto(spelling)) for name, spelling in pairs if name]
        for pairs in (zip(inputs, call.inputs), zip(outputs, call.outputs))
    )
    graph = helper.make_graph([node], "body", fed, returned)
    return inliner.inline_local_functions(
        helper.make_model(graph, opset_imports=imports, functions=[function])
    )


def _type_proto(spelling: str, sizes: Sizes = None) -> onnx.TypeProto:
    if spelling in (OMITTED, UNKNOWN):
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(DType.parse(spelling), sizes)


def _calls_in(graph: onnx.GraphProto, outer: Mapping[str, str], opset: int) -> Iterator[Call]:
    types = dict(outer)
    for value in (*graph.input, *graph.value_info, *graph.output):
        types[value.name] = spell(TensorShape(None, DType.of(value.type.tensor_type.elem_type)))
    for node in graph.node:
        inputs, outputs = (
            tuple(types.get(name, UNKNOWN) for name in names) for names in (node.input, node.output)
        )
        if node.op_type != "Constant":
            yield make_call(node, node.domain, node.op_type, opset, inputs, outputs)
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _calls_in(attribute.g, types, opset)
