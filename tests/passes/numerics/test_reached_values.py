"""inf and NaN that the ranges show, however the graph spells them. A real run confirms each."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.notation import model
from tests.passes.numerics.test_spellings import build, evaluate, findings, table, warnings

NUMBERS = """<float zero = {0}, float one = {1}, float two = {2}, float minus_one = {-1},
    float minus_half = {-0.5}, float sharp = {-100}, float eps = {1e-6}, float ten = {10},
    int64[1] last = {-1}, int64 three = {3}, bool yes = {1},
    float[4,2] w = {30, 1, 40, -2, -5, 1, 10, 0}, float[2] bias = {0.5, -1}>"""


def ranged(body, functions=""):
    return model(f"g (float[2,4] x, bool c) => (float[?,?] y) {NUMBERS} {{ {body} }} {functions}")


def is_ever_non_finite(proto):
    evaluator = ReferenceEvaluator(proto)
    feeds = [
        {"x": np.full((2, 4), number, np.float32), "c": np.array(flag)}
        for number in (-3, -1, 0, 1, 3)
        for flag in (False, True)
    ]
    with np.errstate(all="ignore"):
        return not all(np.isfinite(evaluator.run(None, feed)[0]).all() for feed in feeds)


def branches(condition, then, otherwise, name="y"):
    return f"""{name} = If({condition}) <then_branch = t () => (a_) {{ {then} }},
        else_branch = e () => (b_) {{ {otherwise} }}>"""


def looped(first, step, name="y"):
    return f"""{name} = Loop(three, yes, {first}) <body = b (int64 i, bool go, float[2,4] old)
        => (bool on, float[2,4] new) {{ on = Identity(go)  {step} }}>"""


SHARE = "t = ReduceSum(e, last)  y = Div(e, t)"
POSITIVE = "m = ReduceMin<keepdims = 0>(x)  k = Greater(m, zero)"
DEEP = "d0 = Mul(x, sharp) " + " ".join(f"d{n + 1} = Neg(d{n})" for n in range(200))


@table(
    [
        f"z = Mul(x, sharp)  e = Exp(z)  {SHARE}",
        "z = Mul(x, sharp)  e = Exp(z)  t = ReduceSum(e, last)  r = Reciprocal(t)  y = Mul(e, r)",
        "z = Mul(x, sharp)  e = Exp(z)  s = Add(e, one)  y = Log(s)",
        "z = Mul(x, sharp)  e = Exp(z)  s = Add(e, one)  y = Div(e, s)",
        f"z = Mul(x, sharp)  e = Pow(ten, z)  {SHARE}",
        "z = Mul(x, sharp)  y = Cosh(z)",
        "z = Mul(x, sharp)  s = Sigmoid(z)  y = Log(s)",
        "z = Mul(x, sharp)  h = Cast<to = 10>(z)  q = Mul(h, h)  y = Cast<to = 1>(q)",
        f"{DEEP}  e = Exp(d200)  {SHARE}",
        f"p = MatMul(x, w)  z = Add(p, bias)  e = Exp(z)  {SHARE}",
        f"z = Gemm(x, w, bias)  e = Exp(z)  {SHARE}",
        "y = Div(one, x)",
        "y = Reciprocal(x)",
        "y = Pow(x, minus_one)",
        "a = Abs(x)  y = Pow(a, minus_half)",
        "a = Relu(x)  t = Transpose(a)  y = Log(t)",
        "y = Sqrt(x)",
        "y = Pow(x, eps)",
        "y = Acos(x)",
        "a = Sub(x, one)  y = Div(x, a)",
        "k = GreaterOrEqual(x, zero)  l = Log(x)  y = Where(k, l, zero)",
        branches("c", "a_ = Reciprocal(x)", "b_ = Identity(x)"),
        branches("c", "a_ = Mul(x, sharp)", "b_ = Identity(x)", "z") + f" e = Exp(z)  {SHARE}",
        looped("x", "z = Mul(old, sharp)  e = Exp(z)  new = Add(old, e)"),
    ],
    [
        f"z = Mul(x, sharp)  m = ReduceMax(z, last)  u = Sub(z, m)  e = Exp(u)  {SHARE}",
        "z = Mul(x, sharp)  m = ReduceMax(z, last)  u = Sub(z, m)  e = Exp(u)"
        "  t = ReduceSum(e, last)  l = Log(t)  y = Sub(u, l)",
        f"z = Mul(x, sharp)  u = Clip(z, minus_one, ten)  e = Exp(u)  {SHARE}",
        f"e = Exp(x)  {SHARE}",
        f"z = Gemm<alpha = 0.1>(x, w, bias)  e = Exp(z)  {SHARE}",
        f"z = MatMul(x, w)  m = ReduceMax(z, last)  u = Sub(z, m)  e = Exp(u)  {SHARE}",
        "z = Mul(x, sharp)  e = Exp(z)  s = Add(e, one)  y = Reciprocal(s)",
        "z = Mul(x, sharp)  e = Exp(z)  s = Add(e, one)  l = Log(s)  k = Greater(z, ten)"
        "  y = Where(k, z, l)",
        "z = Mul(x, sharp)  e = Exp(z)  y = Min(e, ten)",
        "a = Abs(x)  s = Add(a, eps)  y = Pow(s, minus_half)",
        "a = Max(x, eps)  y = Log(a)",
        "k = Greater(x, zero)  l = Log(x)  y = Where(k, l, zero)",
        "k = Equal(x, zero)  s = Where(k, one, x)  y = Div(one, s)",
        "r = Sqrt(x)  k = IsNaN(r)  y = Where(k, zero, r)",
        "r = Reciprocal(x)  k = IsInf(r)  y = Where(k, zero, r)",
        "q = Mul(x, x)  y = Sqrt(q)",
        "l = Log(x)  t = Erf(l)  k = Less(t, two)  y = Where(k, t, x)",
        "q = Mul(x, x)  n = Div(minus_one, q)  y = Exp(n)",
        POSITIVE + branches("k", "a_ = Log(x)", "b_ = Identity(x)"),
        looped("x", "new = Tanh(old)"),
    ],
)
def test_a_given_range_that_reaches_inf_or_nan(body, is_faulty):
    proto = ranged(body)
    assert is_ever_non_finite(proto) == is_faulty
    assert warnings(proto, value={"x": "-3..3"}) == ({"non-finite-value"} if is_faulty else set())
    assert not findings(proto)


def test_the_finding_names_the_node_and_the_value_that_shows_it():
    function = """<domain: "local", opset_import: ["" : 21]>
        grow (a, b) => (e) { z = Mul(a, b)  e = Exp(z) }"""
    (found,) = findings(
        ranged(f"e = local.grow(x, sharp)  {SHARE}", function), value={"x": "-3..3"}
    )
    assert found.message == "Exp gives inf in float32 for 300"
    assert found.cause == "that happens where 'x' is -3"


def test_a_row_of_zeros_in_a_norm_is_an_info():
    proto = ranged("r = ReduceL2(x, last)  y = Div(x, r)")
    assert [found.severity for found in findings(proto, value={"x": "-3..3"})] == ["info"]
    assert not findings(proto, value={"x": "1..3"})


@pytest.mark.parametrize(
    "softmax",
    [
        "e = Exp(s)  t = ReduceSum(e, last)  r = Reciprocal(t)  y = Mul(e, r)",
        "e = Exp(s)  t = ReduceSum(e, last)  n = Neg(one)  r = Pow(t, n)  y = Mul(r, e)",
        'e = Exp(s)  t = Einsum<equation = "ij->i">(e)  u = Unsqueeze(t, last)  y = Div(e, u)',
        "t = ReduceLogSumExp(s, last)  u = Sub(s, t)  y = Exp(u)",
        "l = LogSoftmax(s)  y = Exp(l)",
        "u0 = Identity(s) "
        + " ".join(f"u{n + 1} = Identity(u{n})" for n in range(100))
        + " y = Softmax(u100)",
        "m = ReduceMax<keepdims = 0>(lengths)  c = Greater(m, i1) "
        + branches("c", "a_ = Identity(s)", "b_ = Identity(x)", "u")
        + " y = Softmax(u)",
    ],
)
@pytest.mark.parametrize(("fill", "is_faulty"), [("low", True), ("zero", False)])
def test_a_masked_row_in_any_softmax(softmax, fill, is_faulty):
    proto = build(f"s = Where(keep, x, {fill})  {softmax}")
    assert np.isnan(evaluate(proto, 1)).any() == is_faulty
    assert warnings(proto) == ({"masked-row-is-nan"} if is_faulty else set())


@pytest.mark.parametrize(
    "body",
    [
        "g = Add(a, e)  d = Mul(g, half)  y = Div(h, d)",
        "g = Sum(e, a)  t = Transpose(g)  d = Div(t, h2)  r = Sqrt(d)  y = Reciprocal(r)",
        "m = ReduceMean(a, last)  g = Add(m, e)  l = Log(g)  y = Add(h, l)",
        "s = Mul(e, h2)  g = Add(a, s)  y = Div(h, g)",
        "k = Equal(a, h0)  g = Where(k, e, a)  y = Div(h, g)",
        "p = MatMul(h, h)  b = Abs(p)  g = Add(b, e)  y = Div(p, g)",
        "g = Add(a, e)  w = Cast<to = 1>(g)  d = Div(x, w)  y = Cast<to = 10>(d)",
    ],
)
@pytest.mark.parametrize(("epsilon", "is_faulty"), [("tiny", True), ("small", False)])
def test_an_epsilon_that_vanishes_on_the_way(body, epsilon, is_faulty):
    proto = build(f"e = Cast<to = 10>({epsilon})  a = Abs(h)  {body}", "float16")
    assert np.isfinite(evaluate(proto, 0)).all() != is_faulty
    assert warnings(proto) == ({"float16-epsilon"} if is_faulty else set())


@pytest.mark.parametrize(
    "squares",
    [
        'w = Einsum<equation = "ni,ni->n">(t, t)  v = Unsqueeze(w, last)',
        "p = Transpose(t)  w = MatMul(t, p)  v = ReduceMax(w, last)",
        "v = Gemm<transB = 1>(t, t)",
        "a = Abs(t)  q = Mul(a, a)  v = MatMul(q, gain)",
        "n = Identity(t)  q = Mul(t, n)  w = ReduceSum(q, last)  v = Mul(w, half)",
    ],
)
@pytest.mark.parametrize(("values", "is_faulty"), [("Identity", True), ("Tanh", False)])
def test_squares_in_a_product(squares, values, is_faulty):
    proto = build(f"t = {values}(h)  {squares}  r = Sqrt(v)  y = Div(t, r)", "float16")
    assert evaluate(proto, 800).any() != is_faulty
    assert warnings(proto) == ({"float16-square"} if is_faulty else set())


def test_two_infinite_masks_that_are_subtracted():
    proto = build(
        "a = Where(keep, x, low)  p = Equal(ids, i0)  b = Where(p, low, x)  y = Sub(a, b)"
    )
    assert np.isnan(evaluate(proto, 1)).any()
    assert warnings(proto) == {"non-finite-value"}
