"""An operator as a runtime looks it up: its name, its opset and the types of its operands."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import onnx
from onnx import defs, helper, inliner, shape_inference

from shapeir.plugin import DType, Graph, MapType, Node, OptionalType, TensorShape, Type, innermost

OMITTED, UNKNOWN = "", "?"
_NEWEST = 2**31 - 1
_ONNX_ERRORS = (
    shape_inference.InferenceError,
    onnx.checker.ValidationError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class Call:
    """Nodes that make equal calls get the same answer. Types are spelt as in onnx's schemas."""

    domain: str
    op_type: str
    opset: int | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[str, ...]
    settings: tuple[bytes, ...]  # the attributes' values, where a function body depends on them
    proto: onnx.NodeProto = field(compare=False)


def call_of(graph: Graph, node: Node) -> Call:
    def spellings(names: list[str]) -> tuple[str, ...]:
        return tuple(spell(graph.type_of(name)) if name else OMITTED for name in names)

    operands = spellings(node.inputs), spellings(node.outputs)
    return _call(node.proto, node.domain, node.op_type, node.opset, *operands)


def _call(
    proto: onnx.NodeProto,
    domain: str,
    op_type: str,
    opset: int | None,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> Call:
    attributes = proto.attribute
    names = tuple(str(each.name) for each in attributes)
    matter = names and _is_function(domain, op_type, opset)
    settings = tuple(each.SerializeToString() for each in attributes) if matter else ()
    return Call(domain, op_type, opset, inputs, outputs, names, settings, proto)


def spell(kind: Type) -> str:
    """Return a type such as `float` or `seq(tensor(float))`, or `UNKNOWN`."""
    if not innermost(kind).dtype:
        return UNKNOWN
    if isinstance(kind, TensorShape):
        return kind.dtype.name.lower()
    inner = kind.value if isinstance(kind, MapType) else kind.element
    held = f"tensor({spell(inner)})" if isinstance(inner, TensorShape) else spell(inner)
    if isinstance(kind, MapType):
        return f"map({kind.key.name.lower()},{held})"
    return f"{'optional' if isinstance(kind, OptionalType) else 'seq'}({held})"


def readable(spelling: str) -> str:
    """Return a type as other messages write it, with `float32` for `float`."""
    return re.sub(r"\b(float|double)\b", lambda name: str(DType.parse(name[0])), spelling)


@lru_cache(maxsize=4096)
def onnx_schema(domain: str, op_type: str, opset: int | None) -> Any:
    """Return the schema that an opset has for an operator, or None."""
    if not (domain + op_type).isascii():
        return None
    try:
        return defs.get_schema(
            op_type, _NEWEST if opset is None else min(max(opset, 0), _NEWEST), domain
        )
    except defs.SchemaError:
        return None


def _is_function(domain: str, op_type: str, opset: int | None) -> bool:
    schema = onnx_schema(domain, op_type, opset)
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def expansion(call: Call, opset: int) -> list[Call] | None:
    """Return the calls that onnxruntime would inline for an operator, or None if it has no body.

    The list is empty if there is a body, but its calls cannot be told.
    """
    if call.domain or not _is_function("", call.op_type, opset):
        return None
    if any(each == UNKNOWN or "(" in each for each in call.inputs):
        return []
    try:
        function = _body(call, opset)
        if not function.node:
            return None
        model = shape_inference.infer_shapes(_inlined(call, function, opset))
    except _ONNX_ERRORS:
        return []
    return [*dict.fromkeys(_calls_in(model.graph, {"": OMITTED}, opset))]


def _body(call: Call, opset: int) -> onnx.FunctionProto:
    schema = onnx_schema("", call.op_type, opset)
    if schema.has_context_dependent_function:
        types = [_type_proto(each).SerializeToString() for each in call.inputs]
        data = schema.get_context_dependent_function(call.proto.SerializeToString(), types)
    else:
        versions = [each for each in schema.function_opset_versions if each <= opset]
        data = schema.get_function_with_opset_version(versions[0]) if versions else b""
    return onnx.FunctionProto.FromString(data)


def _inlined(call: Call, function: onnx.FunctionProto, opset: int) -> onnx.ModelProto:
    inputs = [each and f"input{slot}" for slot, each in enumerate(call.inputs)]
    outputs = [each and f"output{slot}" for slot, each in enumerate(call.outputs)]
    node = helper.make_node(function.name, inputs, outputs, domain="body")
    node.attribute.extend(call.proto.attribute)
    for name, attribute in onnx_schema("", call.op_type, opset).attributes.items():
        if attribute.default_value.type and name not in call.attributes:
            node.attribute.append(attribute.default_value)
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("body", 1)]
    function.domain = "body"
    del function.opset_import[:]
    function.opset_import.extend(imports)
    typed = (
        [helper.make_value_info(name, _type_proto(each)) for name, each in pairs if name]
        for pairs in (zip(inputs, call.inputs), zip(outputs, call.outputs))
    )
    graph = helper.make_graph([node], "body", *typed)
    return inliner.inline_local_functions(
        helper.make_model(graph, opset_imports=imports, functions=[function])
    )


def _type_proto(spelling: str) -> onnx.TypeProto:
    if spelling in (OMITTED, UNKNOWN):
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(DType.parse(spelling), None)


def _calls_in(graph: onnx.GraphProto, outer: Mapping[str, str], opset: int) -> Iterator[Call]:
    types = dict(outer)
    for value in (*graph.input, *graph.value_info, *graph.output):
        types[value.name] = spell(TensorShape(None, DType.of(value.type.tensor_type.elem_type)))
    for node in graph.node:
        inputs, outputs = (
            tuple(types.get(name, UNKNOWN) for name in names) for names in (node.input, node.output)
        )
        if node.op_type != "Constant":
            yield _call(node, node.domain, node.op_type, opset, inputs, outputs)
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _calls_in(attribute.g, types, opset)
