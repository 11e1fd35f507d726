import numpy as np
import pytest

import shapeir
from tests.notation import model

CONSTANTS = "<float big = {1e30}, float low = {2}, float zero = {0}, int64 trips = {2}>"
X = np.array([[1, 0]], "f")
LOOP = """y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[1,2] v)
    => (bool more, float[1,2] w) { more = Identity(go)  u = Neg(v)  [grow] w = Mul(u, big) }>"""
YES = "yes = Constant<value = bool {1}>()"


def found(nodes, x=X):
    proto = model(f"g (float[1,2] x) => (float[1,2] y) {CONSTANTS} {{ {nodes} }}")
    for tensor in proto.graph.initializer:
        if tensor.name == "low":
            tensor.float_data[:] = [-np.inf]  # the oldest onnx cannot parse it
    findings = shapeir.verify(proto, inputs={"x": x}).findings
    return [f"{finding.severity} {finding.code} {finding.node}" for finding in findings]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("n = Neg(x)  [root] r = Sqrt(n)  y = Tanh(r)", "error not-finite root"),
        ("[log] l = Log(x)  y = Mul(l, zero)", "error not-finite log"),
        ("m = Add(x, low)  [soft] y = Softmax(m)", "error not-finite soft"),
        (f"{YES}  {LOOP}", "error not-finite grow"),
        (
            "b = Mul(x, big)  [square] q = Mul(b, b)  g = Add(q, big)  y = Div(x, g)",
            "warning not-finite square",
        ),
    ],
)
def test_the_first_node_is_named(nodes, expected):
    assert found(nodes) == [expected]


@pytest.mark.parametrize(
    "nodes",
    [
        "keep = Greater(x, zero)  m = Where(keep, x, low)  y = Softmax(m)",
        "keep = Greater(x, zero)  y = Where(keep, x, low)",
        "l = Log(x)  y = Softmax(l)",
        "d = Div(x, x)  bad = IsNaN(d)  y = Where(bad, zero, d)",
    ],
)
def test_what_does_no_harm_is_no_fault(nodes):
    assert found(nodes) == []


def test_a_nan_that_was_fed_is_not_the_models_fault():
    assert found("y = Tanh(x)", np.array([[np.nan, 1]])) == []
