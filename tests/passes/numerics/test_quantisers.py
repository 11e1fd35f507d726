"""Quantisation that destroys a tensor, in each form that a quantiser writes."""

import numpy as np
import pytest

from tests import oracle
from tests.notation import model
from tests.passes.numerics.test_spellings import findings, table, warnings

STORED = """float fine = {0.02}, float zero = {0}, float one = {1}, uint8 z = {128}, int8 wz = {0},
    uint8 top = {255}, int8[2,2] w = {10, -40, 127, 5}, int8[2,2] half_empty = {10, -40, 0, 0},
    int8[2,1,1,1] kernel = {10, 127}, int64[4] image = {1, 1, 2, 2}, int64[2] flat = {2, -1}"""


def build(body, constants):
    header = "g (float[2,2] x, bool[2,2] keep) => (float[?,?] y)"
    return model(f"{header} <{STORED}, {constants}> {{ {body} }}")


@pytest.mark.parametrize(
    "body",
    [
        "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)",
        "d = DequantizeLinear(w, s)  y = MatMul(x, d)",
        "c = Identity(s)  q = QuantizeLinear(x, c, z)  y = DequantizeLinear(q, c, z)",
        "q = QuantizeLinear(x, fine, z)  p = QLinearMatMul(q, fine, z, w, fine, wz, s, z)"
        "  y = DequantizeLinear(p, s, z)",
        "q = QuantizeLinear(x, fine, z)  p = com.microsoft.QLinearSigmoid(q, fine, z, s, z)"
        "  y = DequantizeLinear(p, s, z)",
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, s)",
    ],
)
@pytest.mark.parametrize("scale", ["inf", "nan", "0", "0.02"])
def test_a_scale_that_is_no_step(body, scale):
    proto = build(body, f"float s = {{{scale}}}")
    assert warnings(proto) == (set() if scale == "0.02" else {"unusable-scale"})
    assert len(findings(proto)) <= 1


@pytest.mark.parametrize(
    ("weights", "scale", "is_faulty"),
    [("w", "0", True), ("w", "nan", True), ("half_empty", "inf", True), ("half_empty", "0", False)],
)
def test_the_scale_of_one_channel(weights, scale, is_faulty):
    body = f"d = DequantizeLinear<axis = 0>({weights}, s)  y = MatMul(x, d)"
    found = findings(build(body, f"float[2] s = {{0.1, {scale}}}"))
    assert ["for some channel" in finding.message for finding in found] == [True] * is_faulty


@pytest.mark.parametrize(
    "body",
    [
        "d = DequantizeLinear(b, fine)  y = Add(x, d)",
        "i = Reshape(x, image)  q = QuantizeLinear(i, fine, z)"
        "  c = QLinearConv(q, fine, z, kernel, fine, wz, fine, z, b)"
        "  d = DequantizeLinear(c, fine, z)  y = Reshape(d, flat)",
        "q = QuantizeLinear(x, fine, z)  y = com.microsoft.QGemm(q, fine, z, w, fine, wz, b)",
        "q = QuantizeLinear(x, fine, z)  p = MatMulInteger(q, w)  t = Add(b, p)"
        "  y = Cast<to = 1>(t)",
    ],
)
@pytest.mark.parametrize("bias", [2**31 - 1, -(2**31), 75_000_000])
def test_a_bias_at_the_limit(body, bias):
    proto = build(body, f"int32[2] b = {{2500, {bias}}}")
    assert warnings(proto) == (set() if bias == 75_000_000 else {"saturated-bias"})


RESTORED = "q = QuantizeLinear(m, s, top)  y = DequantizeLinear(q, s, top)"
BIAS = "b = Where(keep, zero, low)"


@table(
    [
        f"{BIAS}  m = Add(x, b)  {RESTORED}",
        f"m = Where(keep, x, low)  {RESTORED}",
        f"f = Cast<to = 1>(keep)  n = Sub(one, f)  b = Mul(n, low)  t = Tanh(x)  a = Add(b, t)"
        f"  m = Identity(a)  {RESTORED}",
        f"{BIAS}  p = QuantizeLinear(b, s, top)  d = DequantizeLinear(p, s, top)"
        f"  m = Add(x, d)  {RESTORED}",
        f"{BIAS}  p = QuantizeLinear(b, s, top)  a = QuantizeLinear(x, fine, z)"
        "  q = com.microsoft.QLinearAdd(a, fine, z, p, s, top, s, top)"
        "  y = DequantizeLinear(q, s, top)",
    ],
    [f"{BIAS}  p = QuantizeLinear(b, s, top)  d = DequantizeLinear(p, s, top)  y = Add(x, d)"],
)
@pytest.mark.parametrize("fill", [-1e4, -1e9, -3.4e38])
def test_scores_that_share_a_scale_with_their_mask(body, is_faulty, fill):
    proto = build(body, f"float low = {{{fill}}}, float s = {{{-fill / 255}}}")
    feeds = {"x": np.full((2, 2), -2, np.float32), "keep": np.ones((2, 2), bool)}
    assert oracle.session(proto).run(None, feeds)[0].any() != is_faulty
    assert warnings(proto) == ({"shared-scale"} if is_faulty else set())


def test_large_values_may_have_a_large_step():
    assert not findings(build(f"m = Add(x, x)  {RESTORED}", "float s = {250}"))
