"""Each fault in several spellings, with sound twins. A real run confirms each verdict."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from shapeir.plugin import Code
from shapeir_passes.numerics import MODULES
from tests import oracle
from tests.notation import check, model

CODES = {
    code.name for module in MODULES for code in vars(module).values() if isinstance(code, Code)
}
CONSTANTS = """<float zero = {0}, float one = {1}, float low = {-inf}, float big = {-1e9},
    float tiny = {1e-12}, float small = {1e-4}, float16 h0 = {0}, float16 h1 = {15360},
    float16 h2 = {16384}, float16 half = {14336}, float16 minus_half = {47104},
    float16 eps = {1678}, float16 hlow = {64512}, float step = {2.5}, float fine = {0.004},
    uint8 z = {0}, int64 i0 = {0}, int64 i1 = {1}, int64 i4 = {4}, int64[1] first = {0},
    int64[1] last = {-1}, int64[2] square = {4, 4},
    float16[4] gain = {15360, 15360, 15360, 15360}>"""
INPUTS = "float[4,4] x, float16[4,4] h, bool[4,4] keep, int64[4,4] ids, int64[4,1] lengths"
POSITIONS = "c = Range(i0, i4, i1)  r = Unsqueeze(c, last)"


def build(body, result="float", opset=21):
    return model(f"g ({INPUTS}) => ({result}[?,?] y) {CONSTANTS} {{ {body} }}", opset)


def feeds(value):
    """Return data whose first row is all padding."""
    keep = np.tril(np.ones((4, 4), bool), -1)
    data = np.full((4, 4), value)
    integers = {"ids": keep.astype(np.int64), "lengths": np.arange(4, dtype=np.int64)[:, None]}
    return {"x": data.astype(np.float32), "h": data.astype(np.float16), "keep": keep, **integers}


def evaluate(proto, value):
    """Run in onnx's evaluator, which keeps float16 between nodes as a GPU does."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(proto).run(None, feeds(value))[0]


def findings(proto, **options):
    report = check(proto, **options)
    assert report.ok, report.findings
    return [finding for finding in report.findings if finding.code in CODES]


def warnings(proto, **options):
    return {found.code for found in findings(proto, **options) if found.severity == "warning"}


def table(faulty, sound):
    rows = [(body, True) for body in faulty] + [(body, False) for body in sound]
    return pytest.mark.parametrize(("body", "is_faulty"), rows)


@table(
    [
        "s = Where(keep, x, low)",
        "n = Not(keep)  s = Where(n, low, x)",
        "b = Where(keep, zero, low)  t = Identity(b)  a = Add(x, t)  s = Div(a, step)",
        "p = Equal(ids, i0)  b = ConstantOfShape<value = float[1] {-inf}>(square)"
        "  s = Where(p, b, x)",
        "f = Cast<to = 1>(ids)  b = Log(f)  s = Add(x, b)",
        "f = Cast<to = 1>(ids)  n = Sub(one, f)  p = Cast<to = 9>(n)  s = Where(p, low, x)",
        "up = Constant<value_float = inf>()  b = Where(keep, zero, up)  s = Sub(x, b)",
        "n = Cast<to = 10>(big)  m = Where(keep, h, n)  s = Cast<to = 1>(m)",
        "f = Cast<to = 1>(keep)  n = Sub(one, f)  b = Mul(n, big)  m = Cast<to = 10>(b)"
        "  a = Add(h, m)  s = Cast<to = 1>(a)",
        f"{POSITIONS}  k = Less(c, lengths)  s = Where(k, x, low)",
        f"{POSITIONS}  k = LessOrEqual(c, r)  a = And(k, keep)  s = Where(a, x, low)",
        f"{POSITIONS}  k = LessOrEqual(c, r)  a = Where(keep, x, low)  s = Where(k, a, low)",
        f"{POSITIONS}  k = Less(c, r)  s = Where(k, x, low)",
        "m = Constant<value_float = -3e38>()  b = Where(keep, zero, m)  a = Add(x, b)"
        "  p = Equal(ids, i0)  d = Where(p, m, zero)  s = Add(a, d)",
        "m = Constant<value_float = -3e38>()  b = Where(keep, x, m)  s = Mul(b, step)",
        "e = Expand(low, square)  b = Trilu(e)  s = Add(x, b)",
    ],
    [
        "s = Where(keep, x, big)",
        "m = Constant<value_float = -3e38>()  b = Where(keep, x, m)  e = Expand(m, square)"
        "  d = Trilu(e, i1)  s = Add(b, d)",
        "m = Where(keep, x, low)  s = Max(m, big)",
        "m = Where(keep, x, low)  s = Concat<axis = 1>(m, x)",
        "e = Expand(low, square)  b = Trilu(e, i1)  s = Add(x, b)",
        "e = Expand(one, square)  t = Trilu<upper = 0>(e)  p = Equal(t, zero)"
        "  s = Where(p, low, x)",
        "e = Expand(big, square)  b = Trilu(e, i1)  n = Cast<to = 10>(b)  a = Add(h, n)"
        "  s = Cast<to = 1>(a)",
        f"{POSITIONS}  k = LessOrEqual(c, r)  s = Where(k, x, low)",
        f"{POSITIONS}  k = Greater(c, r)  s = Where(k, low, x)",
        f"{POSITIONS}  k = LessOrEqual(c, lengths)  s = Where(k, x, low)",
        f"{POSITIONS}  d = Equal(c, r)  k = Or(keep, d)  s = Where(k, x, low)",
        "top = ReduceMax(x, last)  p = Less(x, top)  s = Where(p, low, x)",
    ],
)
@pytest.mark.parametrize(
    "softmax",
    [
        "y = Softmax(s)",
        "most = ReduceMax(s, last)  u = Sub(s, most)  v = Exp(u)"
        "  w = ReduceSum(v, last)  y = Div(v, w)",
    ],
)
def test_a_mask_that_can_empty_a_row(body, is_faulty, softmax):
    proto = build(f"{body}  {softmax}")
    assert np.isnan(evaluate(proto, 1)).any() == is_faulty
    assert warnings(proto) == ({"masked-row-is-nan"} if is_faulty else set())


@table(
    ["f = Cast<to = 1>(keep)  y = Mul(w, f)", "n = IsNaN(w)  c = Where(n, zero, w)  y = Add(c, w)"],
    [
        "n = IsNaN(w)  y = Where(n, zero, w)",
        "n = Equal(w, w)  y = Where(n, w, zero)",
        "y = Where(keep, w, zero)",
        "o = MatMul(w, x)  n = IsNaN(o)  y = Where(n, zero, o)",
    ],
)
def test_a_nan_that_is_replaced(body, is_faulty):
    proto = build(f"s = Where(keep, x, low)  w = Softmax(s)  {body}")
    assert np.isnan(oracle.session(proto).run(None, feeds(1))[0]).any() == is_faulty
    assert bool(warnings(proto)) == is_faulty


def test_the_standard_attention_is_an_info_as_onnxruntime_guards_it():
    body = """m = Where(keep, zero, low)  u = Unsqueeze(x, first)  q = Unsqueeze(u, first)
        o = Attention(q, q, q, m)  y = Reshape(o, square)"""
    assert [found.severity for found in findings(build(body, opset=23))] == ["info"]


def test_a_bias_of_fused_attention():
    call = 'com.microsoft.MultiHeadAttention<num_heads = 1>(q, q, q, "", "", m)'
    proto = build(f"""b = Where(keep, zero, low)  c = Unsqueeze(b, first)  m = Unsqueeze(c, first)
        q = Unsqueeze(x, first)  o = {call}  y = Squeeze(o, first)""")
    assert np.isnan(oracle.session(proto).run(None, feeds(1))[0]).any()
    assert warnings(proto) == {"masked-row-is-nan"}


def test_given_values_can_rule_out_an_empty_row():
    proto = build(f"{POSITIONS}  k = Less(c, lengths)  s = Where(k, x, low)  y = Softmax(s)")
    assert not warnings(proto, value={"lengths": "1..4"})


def test_a_fault_in_each_layer_is_one_finding_also_through_functions():
    proto = model("""g (float[N,T] x, bool[N,T] keep) => (float[N,T] y) {
        a = local.hide(x, keep)  b = Softmax(a)
        c = local.hide(x, keep)  d = Softmax(c)  y = Add(b, d) }
        <domain: "local", opset_import: ["" : 21]>
        hide (x, keep) => (y) { low = Constant<value_float = -inf>()  y = Where(keep, x, low) }""")
    (found,) = findings(proto)
    assert "'keep'" in found.cause
    assert "1 more node" in found.cause


@table(
    [
        "f = Cast<to = 10>(keep)  y = Mul(f, hlow)",
        f"{POSITIONS}  k = Greater(c, r)  f = Cast<to = 10>(k)  e = Expand(hlow, square)"
        "  t = Trilu(e)  y = Mul(t, f)",
        "f = Cast<to = 10>(ids)  n = Sub(h1, f)  e = Expand(hlow, square)  y = Mul(e, n)",
        "f = Cast<to = 10>(keep)  n = CastLike(big, h)  y = Mul(f, n)",
        "b = Where(keep, h0, hlow)  f = Cast<to = 10>(ids)  y = Mul(b, f)",
        "f = Cast<to = 1>(keep)  b = Mul(low, f)  y = Cast<to = 10>(b)",
    ],
    [
        "b = Where(keep, h0, hlow)  y = Mul(b, half)",
        "f = Cast<to = 10>(keep)  b = Mul(f, hlow)  y = Where(keep, b, h0)",
    ],
)
def test_zero_times_inf(body, is_faulty):
    proto = build(body, "float16")
    assert np.isnan(evaluate(proto, 1)).any() == is_faulty
    assert warnings(proto) == ({"zero-times-inf"} if is_faulty else set())


@table(
    [
        "n = Cast<to = 10>(big)  y = Div(h, n)",
        "e = Expand(big, square)  n = CastLike(e, h)  y = Add(h, n)",
        "e = ConstantOfShape<value = float[1] {1e5}>(square)  n = Cast<to = 10>(e)  y = Sub(n, h)",
        "w = Where(keep, x, big)  y = Cast<to = 10>(w)",
        "c = Constant<value_int = 100000>()  n = Cast<to = 10>(c)  y = Div(h, n)",
        "n = Cast<to = 10>(tiny)  y = Mul(h, n)",
        "y = Div(h, hlow)",
    ],
    [
        "n = Cast<to = 10>(big)  y = Max(h, n)",
        "n = Cast<to = 10>(tiny)  y = Add(h, n)",
        "n = Cast<to = 10>(small)  y = Mul(h, n)",
    ],
)
def test_a_constant_that_float16_cannot_hold(body, is_faulty):
    proto = build(body, "float16")
    result = evaluate(proto, 100)
    assert (np.isinf(result).any() or not result.any()) == is_faulty
    assert warnings(proto) == ({"float16-constant"} if is_faulty else set())


@pytest.mark.parametrize(
    "body",
    [
        "g = Add(a, e)  r = Sqrt(g)  y = Div(h, r)",
        "g = Max(e, a)  r = Expand(g, square)  y = Div(h, r)",
        "g = Clip(a, e)  r = Reciprocal(g)  y = Mul(h, r)",
        "g = Add(e, a)  r = Pow(g, minus_half)  y = Mul(h, r)",
        "g = Add(a, e)  y = Log(g)",
    ],
)
@pytest.mark.parametrize(
    ("epsilon", "is_faulty"),
    [("Identity(h0)", True), ("Cast<to = 10>(tiny)", True), ("CastLike(small, h)", False)],
)
def test_an_epsilon_that_vanishes(body, epsilon, is_faulty):
    proto = build(f"e = {epsilon}  a = Abs(h)  {body}", "float16")
    assert np.isfinite(evaluate(proto, 0)).all() != is_faulty
    assert warnings(proto) == ({"float16-epsilon"} if is_faulty else set())


@table(
    [
        "a = Abs(x)  g = Add(a, tiny)  n = Cast<to = 10>(g)  y = Div(h, n)",
        "y = LayerNormalization<epsilon = 0.0>(h, gain)",
    ],
    [
        "a = Abs(x)  g = Add(a, tiny)  r = Sqrt(g)  n = Cast<to = 10>(r)  y = Div(h, n)",
        "a = Abs(x)  g = Add(a, tiny)  d = Div(x, g)  y = Cast<to = 10>(d)",
        "a = Abs(h)  b = Add(a, h1)  g = Add(b, h0)  y = Div(h, g)",
    ],
)
def test_where_an_epsilon_is_rounded(body, is_faulty):
    proto = build(body, "float16")
    assert np.isnan(evaluate(proto, 0)).any() == is_faulty
    assert warnings(proto) == ({"float16-epsilon"} if is_faulty else set())


def test_a_fused_norm_that_works_in_float32_keeps_its_epsilon():
    proto = build("y = LayerNormalization<epsilon = 1e-12>(h, gain)", "float16")
    assert np.isfinite(oracle.session(proto).run(None, feeds(0))[0]).all()
    assert not findings(proto)


@table(
    [
        "q = Mul(h, h)  v = ReduceMean(q, last)  g = Add(v, eps)  r = Sqrt(g)  y = Div(h, r)",
        "q = Pow(h, h2)  v = ReduceSum(q, last)  r = Pow(v, minus_half)  y = Mul(h, r)",
        "v = ReduceSumSquare(h, last)  g = Max(v, eps)  r = Sqrt(g)  y = Div(h, r)",
        "q = Mul(h, h)  w = Cast<to = 1>(q)  v = ReduceMean(w, last)  r = Sqrt(v)"
        "  n = Cast<to = 10>(r)  y = Div(h, n)",
        "t = Add(h, h1)  q = Mul(t, t)  v = ReduceMean(q, last)  r = Sqrt(v)  y = Div(t, r)",
        "t = MatMul(h, h)  q = Mul(t, t)  v = ReduceMean(q, last)  r = Sqrt(v)  y = Div(h, r)",
    ],
    [
        "q = Mul(x, x)  v = ReduceMean(q, last)  r = Sqrt(v)  n = Cast<to = 10>(r)  y = Div(h, n)",
        "t = Tanh(h)  q = Mul(t, t)  v = ReduceMean(q, last)  r = Sqrt(v)  y = Div(t, r)",
        "a = Abs(h)  m = ReduceMax(a, last)  t = Div(h, m)  r = ReduceL2(t, last)  y = Div(t, r)",
    ],
)
def test_a_square_in_a_norm(body, is_faulty):
    proto = build(body, "float16")
    assert evaluate(proto, 800).any() != is_faulty
    assert warnings(proto) == ({"float16-square"} if is_faulty else set())


@pytest.mark.parametrize(
    ("before", "options", "severity", "cause"),
    [
        ("t = Cast<to = 10>(x)", {}, "info", "'t' is not proven to stay below that"),
        ("t = Cast<to = 10>(x)", {"value": {"x": "0..800"}}, "warning", "where 'x' is 800"),
        ("n = Cast<to = 10>(x)  t = Cast<to = 10>(n)", {}, "warning", "written for float32"),
        ("t = Neg(h)", {}, "warning", "'t' reaches 65504 where 'h' is -65504"),
    ],
)
def test_a_square_is_a_warning_only_with_evidence(before, options, severity, cause):
    norm = "q = Mul(t, t)  v = ReduceMean(q, last)  g = Add(v, eps)  r = Sqrt(g)  y = Div(t, r)"
    [found] = findings(build(f"{before}  {norm}", "float16"), **options)
    assert (found.code, found.severity) == ("float16-square", severity)
    assert cause in found.cause


def test_reduce_l2_is_an_info_as_onnxruntime_computes_it_in_float32():
    proto = build("r = ReduceL2(h, last)  g = Clip(r, eps)  y = Div(h, g)", "float16")
    assert oracle.session(proto).run(None, feeds(800))[0].all()
    assert [found.severity for found in findings(proto)] == ["info"]


def test_the_square_of_centred_values_is_an_info():
    body = """m = ReduceMean(h, last)  c = Sub(h, m)  q = Pow(c, h2)  v = ReduceMean(q, last)
        g = Add(v, eps)  r = Sqrt(g)  y = Div(c, r)"""
    assert [found.severity for found in findings(build(body, "float16"))] == ["info"]


@table(
    [
        "e = Mul(x, x)  n = Cast<to = 10>(e)  w = Cast<to = 1>(n)  y = Sqrt(w)",
        "e = MatMul(x, x)  n = CastLike(e, h)  t = Transpose(n)  w = CastLike(t, x)  y = Sqrt(w)",
    ],
    [
        "e = Softmax(x)  n = Cast<to = 10>(e)  w = Cast<to = 1>(n)  y = Log(w)",
        "e = Cast<to = 1>(h)  n = Cast<to = 10>(e)  w = Cast<to = 1>(n)  y = Log(w)",
        "r = ReduceL2(x, last)  e = Div(x, r)  n = Cast<to = 10>(e)"
        "  w = Cast<to = 1>(n)  y = Log(w)",
    ],
)
def test_a_round_trip_through_float16(body, is_faulty):
    proto = build(body)
    assert np.isinf(evaluate(proto, 800)).any() == is_faulty
    assert warnings(proto) == ({"float16-round-trip"} if is_faulty else set())


@pytest.mark.parametrize(
    "body",
    [
        "c = Sigmoid(x)  j = Concat<axis = 1>(x, c)  q = QuantizeLinear(j, s, z)",
        "c = Softmax(x)  i = Concat<axis = 0>(x, c)  j = Concat<axis = 0>(x, i)  t = Transpose(j)"
        "  q = QuantizeLinear(t, s)",
        "a = QuantizeLinear(x, fine, z)  c = DequantizeLinear(a, fine, z)"
        "  j = Concat<axis = 1>(x, c)  q = QuantizeLinear(j, s, z)",
        "c = Sigmoid(x)  q = QuantizeLinear(c, s, z)",
        "a = QuantizeLinear(x, step, z)  c = QuantizeLinear(x, fine, z)"
        "  q = com.microsoft.QLinearConcat<axis = 1>(s, z, a, step, z, c, fine, z)",
    ],
)
@pytest.mark.parametrize(("scale", "is_faulty"), [(2.5, True), (0.01, False)])
def test_values_that_a_scale_rounds_away(body, scale, is_faulty):
    proto = build(f"s = Constant<value_float = {scale}>()  {body}  y = DequantizeLinear(q, s, z)")
    small_part = oracle.session(proto).run(None, feeds(600))[0][:, -4:]
    assert small_part.any() != is_faulty
    assert warnings(proto) == ({"shared-scale"} if is_faulty else set())


@pytest.mark.parametrize(("size", "is_faulty"), [(640.0, True), (2.0, False)])
def test_a_scale_that_follows_the_data(size, is_faulty):
    proto = build(f"""size = Constant<value_float = {size}>()  c = Sigmoid(x)  b = Mul(c, size)
        j = Concat<axis = 1>(b, c)  q, s, o = DynamicQuantizeLinear(j)
        y = DequantizeLinear(q, s, o)""")
    assert oracle.session(proto).run(None, feeds(600))[0][:, -4:].any() != is_faulty
    assert warnings(proto) == ({"shared-scale"} if is_faulty else set())
