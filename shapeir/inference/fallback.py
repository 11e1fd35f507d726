"""What can be known of an operator that has no rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnx
from onnx import helper, shape_inference

from shapeir.dims import Dim
from shapeir.findings.operators import UNCHECKED_OPERATOR
from shapeir.graph.annotation import TypeWriter
from shapeir.graph.declarations import read_type
from shapeir.graph.loading import detached_body
from shapeir.inference.op import Op
from shapeir.inference.schemas import Schema
from shapeir.inference.values import UNKNOWN, Value
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import innermost

_ONNX_ERRORS = (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)


def infer_without_rule(op: Op) -> Sequence[Type | Value]:
    """Expand the schema's function body, or else ask onnx, or else admit that nothing is known."""
    schema = op._binding.schema
    kinds = [value.type if value else UNKNOWN for value in op._values]
    if schema and (function := _function_of(op, schema, kinds)):
        return _expand(op, function)
    domain = f" of {op._node.domain}" if op._node.domain else ""
    found = _ask_onnx(op, schema, kinds) if schema else []
    lack = "its inputs are not checked" if found else "its outputs are unknown"
    op.warn(f"{domain} has no shape rule, so {lack}".lstrip(), UNCHECKED_OPERATOR)
    return found


def _function_of(op: Op, schema: Schema, kinds: Sequence[Type]) -> onnx.FunctionProto | None:
    source = schema.source
    plain: list[int] = source.function_opset_versions  # type: ignore[attr-defined]
    dependent: list[int] = source.context_dependent_function_opset_versions  # type: ignore[attr-defined]
    version = max((each for each in (*plain, *dependent) if each <= op.opset), default=None)
    if version in plain:
        data = source.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    elif version and all(innermost(v.type).dtype for v in op._values if v):
        types = [TypeWriter().proto(kind).SerializeToString() for kind in kinds]
        try:
            data = source.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, op._node.proto.SerializeToString(), types
            )
        except (*_ONNX_ERRORS, RuntimeError):
            return None
    else:
        return None
    function = onnx.FunctionProto.FromString(data)
    for name, attribute in source.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.append(attribute.default_value)
            function.attribute_proto[-1].name = name
    return function if function.node else None


def _expand(op: Op, function: onnx.FunctionProto) -> list[Value]:
    """Run the body, and put what its nodes need or lack down to the operator itself."""
    scope, node = op._scope, op._node
    body = detached_body(op._sweep.graph, function, node)
    marks = len(scope.requirements), len(scope.errors), len(scope.warnings)
    results = op._sweep.run(body, scope)
    for index in range(marks[0], len(scope.requirements)):
        scope.requirements[index] = replace(scope.requirements[index], node=node)
    # How onnx spells the body is no fault of the model's.
    unchecked = [each for each in scope.warnings[marks[2] :] if each.code is UNCHECKED_OPERATOR]
    scope.warnings[marks[2] :] = unchecked
    for faults, start in ((scope.errors, marks[1]), (scope.warnings, marks[2])):
        faults[start:] = [
            replace(each, node=node, operands=(), message=f"inside {node.op_type}, {each.message}")
            for each in faults[start:]
        ]
    op._shareable = False
    return results


def _as_constant(name: str, value: Value) -> onnx.TensorProto | None:
    numbers = [each for each in value.elements or () if isinstance(each, int | float)]
    if not numbers or len(numbers) != value.shape.elements():
        return None
    dims = [dim for dim in value.shape if isinstance(dim, int)]
    return helper.make_tensor(name, value.shape.dtype, dims, numbers)


def _ask_onnx(op: Op, schema: Schema, kinds: Sequence[Type]) -> list[Type]:
    proto = op._node.proto
    writer = TypeWriter()
    types = {name: writer.proto(kind) for name, kind in zip(proto.input, kinds) if name}
    constants = {
        name: tensor
        for name, value in zip(proto.input, op._values)
        if value and (tensor := _as_constant(name, value))
    }
    known: dict[int | str | None, Dim] = {
        writer.size(dim): dim
        for kind in kinds
        if isinstance(kind, TensorShape) and kind.has_rank
        for dim in kind
    }

    def dim_of(_: int, size: int | str | None) -> Dim:
        return size if isinstance(size, int) else (size and known.get(size)) or op.unknown()

    try:
        found = shape_inference.infer_node_outputs(schema.source, proto, types, constants)
    except (*_ONNX_ERRORS, RuntimeError, TypeError):
        return []
    return [read_type(found[name], dim_of) if name in found else UNKNOWN for name in proto.output]
