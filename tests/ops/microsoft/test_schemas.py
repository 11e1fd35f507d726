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

STANDARD = {(each.domain, each.name) for each in onnx.defs.get_all_schemas_with_history()}
SCHEMAS = {
    (each.domain, each.name): each
    for each in sorted(get_all_operator_schema(), key=lambda each: -each.since_version)
    if (each.domain, each.name) not in STANDARD or each.domain == "ai.onnx.ml"
}
RULES = {key: rule_book().rule(*key, each.since_version) for key, each in SCHEMAS.items()}
COVERED = [key for key in sorted(SCHEMAS) if RULES[key]]
NUMBERS = (-1, 0, 1, 1, 2, 2, 2, 3, 4, 16, 1 << 40)


def is_required(parameter):
    return parameter.option.name == "Single"


def test_every_operator_with_a_cpu_kernel_has_a_rule():
    kernels = {(each.domain, each.op_name) for each in get_all_opkernel_def()}
    assert [key for key, found in RULES.items() if key in kernels and not found] == []


def test_every_operator_of_ai_onnx_ml_has_a_rule_at_every_version():
    for each in onnx.defs.get_all_schemas_with_history():
        if each.domain == "ai.onnx.ml":
            assert rule_book().rule(each.domain, each.name, each.since_version), each.name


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
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    rank, operands = rng.randrange(5), []
    for each in schema.inputs:
        options = allowed.get(each.typeStr, [each.typeStr])
        preferred = ("float", "int32", "int64", "uint8", "int8", "float16", "bool")
        name = next((name for name in preferred if f"tensor({name})" in options), "float")
        dims = [
            rng.choice((0, 1, 2, 2, 2, 2, 4)) for _ in range(rng.choice((rank, rng.randrange(5))))
        ]
        is_given = is_required(each) or rng.random() < 0.5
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
        name: makers[each.type.name]()
        for name, each in sorted(schema.attributes.items())
        if each.type.name in makers and (each.required or rng.random() < 0.2)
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
