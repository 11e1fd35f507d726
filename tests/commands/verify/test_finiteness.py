import numpy as np
import pytest

import shapeir
from tests.notation import model

CONSTANTS = "<float big = {1e30}, float low = {2}, float zero = {0}, int64 trips = {2}>"
ROOT = "n = Neg(x)  [root] r = Sqrt(n)"
SCALE = "s = Constant<value_float = 0.5>()"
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
        f"{ROOT}  s = Shape(r)  y = Reshape(x, s)",
        f"{ROOT}  y = CastLike(x, r)",
        "d = Div(x, zero)  k = Greater(d, x)  y = Cast<to = 1>(k)",
        "d = Div(x, x)  bad = IsNaN(d)  y = Where(bad, zero, d)",
    ],
)
def test_what_does_no_harm_is_no_fault(nodes):
    assert found(nodes) == []


@pytest.mark.parametrize(
    "nodes",
    [
        "q = QuantizeLinear(r, s)  y = DequantizeLinear(q, s)",
        "c = Clip(r, zero, s)  q = QuantizeLinear(c, s)  y = DequantizeLinear(q, s)",
        "k = Less(x, big)  w = Where(k, r, x)  i = Cast<to = 3>(w)  y = Cast<to = 1>(i)",
        "q, by, at = DynamicQuantizeLinear(r)  y = DequantizeLinear(q, by, at)",
        "i = Cast<to = 6>(r)  y = Cast<to = 1>(i)",
        "i = ArgMax<axis = 1>(r)  f = Cast<to = 1>(i)  y = Add(x, f)",
    ],
)
def test_a_nan_that_becomes_an_integer_is_hidden(nodes):
    assert found(f"{ROOT}  {SCALE}  {nodes}") == ["warning not-finite root"]


def test_a_nan_lives_on_in_an_8_bit_float():
    assert found(f"{ROOT}  e = Cast<to = 17>(r)  y = Cast<to = 1>(e)") == ["error not-finite root"]


def test_a_nan_in_a_weight_that_is_quantised_is_hidden():
    proto = model(
        """g (float[2] x) => (float[2] y) <float[2] w = {1, 2}, float s = {0.5}> {
        q = QuantizeLinear(w, s)  d = DequantizeLinear(q, s)  y = Mul(x, d) }"""
    )
    proto.graph.initializer[0].float_data[0] = np.nan
    (finding,) = shapeir.verify(proto).findings
    assert finding.message == "'w' holds NaN, and QuantizeLinear hides that from the outputs"


def test_a_nan_that_was_fed_is_not_the_models_fault():
    assert found("y = Tanh(x)", np.array([[np.nan, 1]])) == []
