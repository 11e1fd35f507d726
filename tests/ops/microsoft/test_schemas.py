"""Every rule against onnxruntime's schema, which is all that there is for a GPU's operators."""

import random

import numpy as np
import onnx
import pytest
from hypothesis import settings
from onnxruntime.capi._pybind_state import get_all_operator_schema, get_all_opkernel_def

import shapeir
from shapeir.ops import rule_book
from tests.ops.variations import Case

STANDARD = {(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas_with_history()}
SCHEMAS = {
    (schema.domain, schema.name): schema
    for schema in sorted(get_all_operator_schema(), key=lambda schema: -schema.since_version)
    if (schema.domain, schema.name) not in STANDARD or schema.domain == "ai.onnx.ml"
}
RULES = {key: rule_book().rule(*key, schema.since_version) for key, schema in SCHEMAS.items()}
COVERED = [key for key in sorted(SCHEMAS) if RULES[key]]
NUMBERS = (-1, 0, 1, 1, 2, 2, 2, 3, 4, 16, 1 << 40)


def is_required(parameter):
    return parameter.option.name == "Single"


def test_every_operator_with_a_cpu_kernel_has_a_rule():
    kernels = {(kernel.domain, kernel.op_name) for kernel in get_all_opkernel_def()}
    assert [key for key, found in RULES.items() if key in kernels and not found] == []


def test_every_operator_of_ai_onnx_ml_has_a_rule_at_every_version():
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "ai.onnx.ml":
            assert rule_book().rule(schema.domain, schema.name, schema.since_version), schema.name


@pytest.mark.parametrize("key", [key for key in COVERED if key not in STANDARD], ids=":".join)
def test_a_rule_takes_what_the_schema_allows(key):
    schema, parameters = SCHEMAS[key], RULES[key].parameters
    assert parameters.variadic or len(parameters.inputs) == len(schema.inputs)
    for name, kind in parameters.attributes.items():
        if name in schema.attributes:
            assert kind == int(schema.attributes[name].type), name
    assert set(parameters.required_attributes) <= set(schema.attributes)


def arbitrary_node(schema, rng):
    """Return a node of the right types, with any shapes and any numbers in its attributes."""
    allowed = {
        constraint.type_param_str: constraint.allowed_type_strs
        for constraint in schema.type_constraints
    }
    rank, operands = rng.randrange(5), []
    for formal in schema.inputs:
        options = allowed.get(formal.typeStr, [formal.typeStr])
        preferred = ("float", "int32", "int64", "uint8", "int8", "float16", "bool")
        name = next((name for name in preferred if f"tensor({name})" in options), "float")
        dims = [
            rng.choice((0, 1, 2, 2, 2, 2, 4)) for _ in range(rng.choice((rank, rng.randrange(5))))
        ]
        is_given = is_required(formal) or rng.random() < 0.5
        operands.append(np.ones(dims, "float32" if name == "float" else name) if is_given else None)
    makers = {
        "INT": lambda: rng.choice(NUMBERS),
        "INTS": lambda: rng.choices(NUMBERS, k=rng.randrange(5)),
        "FLOAT": lambda: 1.0,
        "FLOATS": lambda: [1.0] * rng.randrange(1, 4),
        "STRING": lambda: "",
        "STRINGS": lambda: ["a"],
    }
    attributes = {
        name: makers[attribute.type.name]()
        for name, attribute in sorted(schema.attributes.items())
        if attribute.type.name in makers and (attribute.required or rng.random() < 0.2)
    }
    details = {"opset": schema.since_version, "domain": schema.domain}
    model, _ = Case(schema.name, operands, attributes, **details).model()
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if rng.random() < 0.3:
                dim.dim_param = f"{value.name}_{axis}"
        if rng.random() < 0.1:
            value.type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize("key", COVERED, ids=":".join)
def test_a_rule_judges_any_node_and_never_raises(key):
    rng = random.Random(0)
    for _ in range(settings().max_examples // 10):
        model = arbitrary_node(SCHEMAS[key], rng)
        report = shapeir.check(model)
        assert not report.coverage.without_rule, (report.findings, onnx.printer.to_text(model))
        result = report.graph.type_of("y0")
        if report.ok and isinstance(result, shapeir.TensorShape) and result.is_static:
            assert min(result, default=0) >= 0, onnx.printer.to_text(model)
