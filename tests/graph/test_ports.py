import numpy as np
import pytest

import shapeir
from shapeir.plugin import DType, TensorShape, as_pass, symbol
from tests import oracle
from tests.notation import model

MODEL = """g (float[N,3] x, float[3] bias) => (float[N,?] y) <float[3] bias = {1, 2, 3}> {
  s = Add(x, bias) y = Relu(s) }"""


def test_a_port_has_the_declared_and_the_inferred_type():
    seen = []

    @as_pass
    def look(context):
        for port in (*context.inputs, *context.outputs):
            seen.append((port.node.key, port.type.dims, str(port.declared[0]), port.has_default))

    shapeir.check(model(MODEL), plugin=look, dim={"N": 2})
    assert [row[1:] for row in seen] == [
        ((2, 3), "N", False),
        ((3,), "3", True),
        ((2, 3), "N", False),
    ]
    assert (seen[0][0], seen[2][0]) == ("input:x", "output:y")


def test_a_pass_replaces_inputs_and_outputs():
    @as_pass
    def swap(context):
        edit, bias = context.edit, context.inputs[1]
        shift = edit.add_input("shift", TensorShape([symbol("N"), 1], DType.FLOAT))
        edit.remove_input(bias.node, shift)
        edit.add_output("s", name="sum")
        edit.remove_output("y")

    after = shapeir.infer(model(MODEL), plugin=swap)
    assert [node.op_type for node in after.graph.node] == ["Add"]
    feeds = {"x": np.ones((2, 3), np.float32), "shift": np.full((2, 1), -3, np.float32)}
    assert {name: y.tolist() for name, y in oracle.run(after, feeds).items()} == {
        "sum": [[-2] * 3] * 2
    }


def test_a_new_tensor_needs_a_type_to_be_an_output():
    @as_pass
    def expose(context):
        context.edit.add_output(context.edit.insert(context.inputs[0].node, "Neg", ["x"]))

    with pytest.raises(shapeir.ShapeirError, match="needs a type"):
        shapeir.check(model(MODEL), plugin=expose)
