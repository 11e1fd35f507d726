"""No rule may raise, whatever the attributes and shapes that its schema lets through."""

import os
import random

import numpy as np
import onnx
import pytest
from onnx import defs, helper, numpy_helper

import shapeir
from shapeir.analysis.ranges import value_ranges
from shapeir.tensor import TensorShape

TRIES = 300 if os.environ.get("SHAPEIR_LONG") else 4
NUMBERS = [0, 1, 1, 1, 2, 2, 2, 3, 4, -1, -2, 2**31, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 0.5, 1.0, 2.0, 2.0, -1.0, 1e38, float("inf"), float("nan")]
DIMS = [0, 1, 1, 2, 2, 2, 3, 4, "N", "N", "M", 2**40]
WORDS = ["", "SAME_UPPER", "VALID", "none", "not_larger", "ij,jk", "...", "gguf:q4_0", "TF"]
KINDS = defs.OpSchema.AttrType
SCHEMAS = [
    schema
    for schema in sorted(defs.get_all_schemas(), key=lambda found: found.name)
    if not schema.domain and not schema.deprecated
    if all(
        "tensor(float)" in formal.types or "seq" not in str(formal.types)
        for formal in schema.inputs
    )
    if all(attribute.type != KINDS.GRAPH for attribute in schema.attributes.values())
]


def some(rng, choices):
    return rng.choices(choices, k=rng.choice([1, 1, 2, 2, 2, 3, 4]))


def attributes(rng, schema):
    for name, formal in sorted(schema.attributes.items()):
        pool = {"INT": NUMBERS, "FLOAT": FLOATS, "STRING": WORDS}.get(formal.type.name.rstrip("S"))
        if pool and (formal.required or rng.random() < 0.25):
            yield name, some(rng, pool) if formal.type.name.endswith("S") else rng.choice(pool)


def add_operand(rng, graph, name, formal, rank):
    words = sorted(kind[7:-1].upper() for kind in formal.types if kind.startswith("tensor"))
    word = next((usual for usual in ("FLOAT", "INT64", "UINT8") if usual in words), words[0])
    if word in ("FLOAT", "INT64") and rng.random() < (0.7 if word == "INT64" else 0.2):
        values = np.array(some(rng, FLOATS if word == "FLOAT" else NUMBERS))
        values = values.astype(np.float32 if word == "FLOAT" else np.int64)
        graph.initializer.append(numpy_helper.from_array(rng.choice([values, values[0]]), name))
        return
    rank = rng.choice([rank, rank, rank, 0, 1, 1, 2, 3, None])
    dims = None if rank is None else rng.choices(DIMS, k=rank)
    graph.input.append(helper.make_tensor_value_info(name, getattr(onnx.TensorProto, word), dims))


def garbage(rng, schema):
    graph, rank, names = helper.make_graph([], "g", [], []), rng.choice([2, 3, 4, 4]), []
    for slot, formal in enumerate(schema.inputs):
        is_omitted = formal.option.name == "Optional" and rng.random() < 0.5
        names.append("" if is_omitted else f"x{slot}")
        if not is_omitted:
            add_operand(rng, graph, names[-1], formal, rank)
    graph.node.append(helper.make_node(schema.name, names, ["y"], **dict(attributes(rng, schema))))
    graph.output.add(name="y")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", schema.since_version)])


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)
def test_a_rule_refuses_garbage_without_raising(schema):
    rng = random.Random(schema.name)
    for _ in range(TRIES):
        model = garbage(rng, schema)
        report = shapeir.check(model)
        text = onnx.printer.to_text(model.graph)
        assert not [f.message for f in report.findings if f.code == "unchecked-operator"], text
        report.inference.axes(report.graph.producers["y"])  # the axes must not raise either
        report.graph.graph["passes"].analyses.get(value_ranges).of("y")  # nor the ranges
        y = report.graph.type_of("y")
        if isinstance(y, TensorShape) and y.has_rank:
            assert all(dim >= 0 for dim in y if isinstance(dim, int)), text
