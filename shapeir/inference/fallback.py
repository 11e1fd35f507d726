"""What can be known of an operator that has no rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper, shape_inference

from shapeir.dims import Dim
from shapeir.findings.operators import UNCHECKED_OPERATOR
from shapeir.graph import Node
from shapeir.graph.declarations import read_type
from shapeir.graph.loading import detached_body
from shapeir.graph.type_writer import TypeWriter
from shapeir.inference.op import Op
from shapeir.inference.operands import Site
from shapeir.inference.records import Fault
from shapeir.inference.schemas import Schema
from shapeir.inference.values import UNKNOWN, Value
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import innermost

_ONNX_ERRORS = (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)


def infer_without_rule(op: Op) -> Sequence[Type | Value]:
    """Expand the schema's function body, or else ask onnx, or else admit that nothing is known."""
    site = op.site
    schema = site.binding.schema
    kinds = [value.type if value else UNKNOWN for value in site.values]
    if schema and (function := _function_of(site, schema, kinds)):
        return _expand(site, op.node, function)  # reading `op.node` keeps the outcome unshared
    domain = f" of {site.node.domain}" if site.node.domain else ""
    found = _ask_onnx(op, schema, kinds) if schema else []
    lack = "its inputs are not checked" if found else "its outputs are unknown"
    op.warn(f"{domain} has no shape rule, so {lack}".lstrip(), UNCHECKED_OPERATOR)
    return found


def _function_of(site: Site, schema: Schema, kinds: Sequence[Type]) -> onnx.FunctionProto | None:
    source: Any = schema.source  # onnx's stubs lack what concerns function bodies
    plain = source.function_opset_versions
    versions = (*plain, *source.context_dependent_function_opset_versions)
    version = max((version for version in versions if version <= site.binding.opset), default=None)
    if version in plain:
        data = source.get_function_with_opset_version(version)
    elif version and all(innermost(value.type).dtype for value in site.values if value):
        types = [TypeWriter().proto(kind).SerializeToString() for kind in kinds]
        try:
            data = source.get_context_dependent_function_with_opset_version(
                version, site.node.proto.SerializeToString(), types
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


def _expand(site: Site, node: Node, function: onnx.FunctionProto) -> list[Value]:
    """Run the body, and put what its nodes need or lack down to `node` itself."""

    def adopted(fault: Fault) -> Fault:
        message = f"inside {node.op_type}, {fault.message}"
        return replace(fault, node=node, operands=(), message=message)

    scope = site.scope
    needs, errors, warnings = len(scope.requirements), len(scope.errors), len(scope.warnings)
    results = site.sweep.run(detached_body(site.sweep.graph, function, node), scope)
    scope.requirements[needs:] = [
        replace(requirement, node=node) for requirement in scope.requirements[needs:]
    ]
    scope.errors[errors:] = map(adopted, scope.errors[errors:])
    # How onnx spells the body is no fault of the model's.
    unchecked = [fault for fault in scope.warnings[warnings:] if fault.code is UNCHECKED_OPERATOR]
    scope.warnings[warnings:] = map(adopted, unchecked)
    return results


def _as_constant(name: str, value: Value) -> onnx.TensorProto | None:
    numbers = [element for element in value.elements or () if isinstance(element, int | float)]
    if not numbers or len(numbers) != value.shape.elements():
        return None
    dims = [dim for dim in value.shape if isinstance(dim, int)]
    return helper.make_tensor(name, value.shape.dtype, dims, numbers)


def _ask_onnx(op: Op, schema: Schema, kinds: Sequence[Type]) -> list[Type]:
    site = op.site
    proto = site.node.proto
    writer = TypeWriter()
    types = {name: writer.proto(kind) for name, kind in zip(proto.input, kinds) if name}
    constants = {
        name: tensor
        for name, value in zip(proto.input, site.values)
        if value and (tensor := _as_constant(name, value))
    }
    known: dict[int | str | None, Dim] = {
        writer.size(dim): dim
        for kind in kinds
        if isinstance(kind, TensorShape) and kind.has_rank
        for dim in kind
    }

    def dim_of(_: int, size: int | str | None) -> Dim:
        if isinstance(size, int):
            return size
        return known[size] if size and size in known else op.unknown()

    try:
        found = shape_inference.infer_node_outputs(schema.source, proto, types, constants)
    except (*_ONNX_ERRORS, RuntimeError, TypeError):
        return []
    return [read_type(found[name], dim_of) if name in found else UNKNOWN for name in proto.output]
