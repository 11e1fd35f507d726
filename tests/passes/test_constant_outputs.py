import pytest

from tests.notation import check

CONSTANTS = """<float[4,1] w = {1, -1, 2, 0.5}, float[4] v = {1, 2, 3, 4},
  float[4] zeros = {0, 0, 0, 0},
  float[1] gain = {2}, float[1] bias = {0.5}, float zero = {0}, float one = {1}, float two = {2},
  float half = {0.5}, float three = {3}, int64[1] time = {1}, int64[1] last = {-1}>"""


def found(text, **options):
    report = check(text, **options)
    assert report.ok, report.findings
    return [(f.severity, f.node) for f in report.findings if f.code == "constant-output"]


def pooled(steps):
    """A model that weighs `x` by `k`, which `steps` compute from the scores `s`."""
    return f"""g (float[N,T,4] x) => (float[N,4] y) {CONSTANTS} {{
      s = MatMul(x, w)  {steps}
      weighted = Mul(x, k)  y = ReduceSum<keepdims=0>(weighted, time) }}"""


@pytest.mark.parametrize(
    "steps",
    [
        "[n] k = Softmax<axis=-1>(s)",
        "[n] l = LogSoftmax<axis=2>(s)  k = Exp(l)",
        "[n] k = Hardmax(s)",
        "[n] a = ArgMax<axis=2>(s)  k = Cast<to=1>(a)",
        "[n] k = LayerNormalization(s, gain, bias)",
        "e = Exp(s)  t = ReduceSum(e, last)  [n] k = Div(e, t)",
        "e = Exp(s)  t = ReduceSum(e, last)  r = Reciprocal(t)  [n] k = Mul(e, r)",
        "m = ReduceMax(s, last)  d = Sub(s, m)  e = Exp(d)  t = ReduceSum(e, last)  "
        "[n] k = Div(e, t)",
        "e = Exp(s)  t = ReduceSum(e, last)  r = Div(one, t)  [n] k = Mul(r, e)",
        "m = ReduceMean(s, last)  [n] k = Sub(s, m)",
        "[n] z = Mul(s, zero)  k = Add(z, one)",
        "c = Identity(s)  [n] k = Sub(s, c)",
        "p = Sigmoid(s)  [n] k = Clip(p, two, three)",
        "p = Sigmoid(s)  u = Identity(p)  [n] b = Greater(u, two)  k = Cast<to=1>(b)",
        "b = Greater(s, zero)  [n] k = Where(b, one, one)",
        "a = Abs(s)  m = Neg(a)  [n] k = Relu(m)",
    ],
)
def test_a_node_with_one_value_cuts_the_data_off(steps):
    assert found(pooled(steps)) == [("warning", "n")]


@pytest.mark.parametrize(
    "steps",
    [
        "k = Softmax<axis=1>(s)",
        "a = ArgMax<axis=1>(s)  k = Cast<to=1>(a)",
        "e = Exp(s)  t = ReduceSum(e, time)  k = Div(e, t)",
        "e = Exp(s)  t = ReduceSum(e, time)  r = Reciprocal(t)  k = Mul(e, r)",
        "p = Sigmoid(s)  b = Greater(p, half)  k = Cast<to=1>(b)",
        "z = Mul(x, zero)  o = Add(z, one)  k = Mul(o, s)",
        "part = Gather<axis=2>(x, time)  z = Sub(part, part)  k = Add(z, s)",
        "a = Mul(x, zero)  z = Mul(a, zero)  k = Add(z, s)",
        "b = IsNaN(s)  k = Where(b, zero, one)",
        "b = Equal(s, s)  k = Cast<to=1>(b)",
        "k = Mul(s, zeros)",
        "filled = ConstantOfShape(time)  k = Mul(s, filled)",
        "a = ArgMax<axis=2>(s)  c = Cast<to=1>(a)  k = Add(c, s)",
        "unused = Softmax(s)  k = Relu(s)",
    ],
)
def test_sound_twins_and_idioms_are_quiet(steps):
    assert found(pooled(steps)) == []


def test_a_size_of_1_that_the_user_gave_is_no_fault():
    assert found(pooled("k = Softmax<axis=1>(s)"), dim="T=1") == []
    assert found(pooled("[n] k = Softmax<axis=2>(s)"), dim="N=1") == [("warning", "n")]


def test_attention_over_one_key_is_quiet_unless_the_sum_has_other_terms():
    one_key = """g (float[N,T,4] q, float[N,4,1] k, float[N,1,4] v) => (float[N,T,4] y) {
      s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v) }"""
    wrong_axis = """g (float[N,T,4] k, float[N,4,1] q) => (float[N,1,4] y) {
      s = MatMul(k, q)  [n] p = Softmax(s)  t = Transpose<perm=[0,2,1]>(p)  y = MatMul(t, k) }"""
    assert found(one_key) == []
    assert found(wrong_axis) == [("warning", "n")]


@pytest.mark.parametrize(
    "text",
    [
        "g () => (int64[3] y) { [n] y = Constant<value_ints=[3, 1, 4]>() }",
        "g (float[4] x) => (int64[3] y) { [n] y = Constant<value_ints=[3, 1, 4]>() }",
        "g (float[4] x) => (int64[2] y) { d = Relu(x)  [n] y = Constant<value_ints=[3, 1]>() }",
        "g (float[N] x) => (float[2] y) <int64[2] p = {3, 1}> { [n] y = CastLike(p, x) }",
        "g (float[N,1] x) => (float[N,1] y) { [n] p = Softmax(x)  y = Sqrt(p) }",
        f"g (float[N,4] x) => (float[N,4] y) {CONSTANTS} {{ s = Shape(x)  [n] y = Expand(v, s) }}",
        "g (float[N,4,1] x, float[4] a) => (float[N,4,1] y) <float[4] b = {1, 2, 3, 4}> "
        "{ [n] y = InstanceNormalization(x, b, b) }",
        """g (float[N,1] x) => (float[N,1] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 21]> F (a) => (b) { [n] b = Softmax(a) }""",
    ],
)
def test_no_output_depends_on_an_input(text):
    ((severity, node),) = found(text)
    assert (severity, node[-1]) == ("warning", "n")


@pytest.mark.parametrize(
    "text",
    [
        "g () => (float[3] y) { y = RandomNormal<shape=[3]>() }",
        "g (float[N,4] x) => (int64[2] y) { y = Shape(x) }",
        "g (float[N] x) => (float[N,N] y) { s = Shape(x)  n = Concat<axis=0>(s, s)  "
        "z = ConstantOfShape(n)  y = EyeLike(z) }",
        "g (float[3,4] x) => (int64[2] y) { r = Relu(x)  y = Shape(r) }",
        "g (float[3,4] x) => (int64 y) { y = Size(x) }",
        "g (int64[2] n) => (float[?,?] y) { y = ConstantOfShape(n) }",
        "g (float[N,4] x) => (float[N,4] y) <int64[2] d = {4, 4}> "
        "{ w = ConstantOfShape(d)  y = MatMul(x, w) }",
    ],
)
def test_generators_shapes_and_filled_weights_are_quiet(text):
    assert found(text) == []


def test_a_constant_beside_other_outputs_is_an_info():
    text = f"""g (float[N,4] x) => (float[N,4] y, float[4] anchors) {CONSTANTS} {{
      y = Tanh(x)  [n] anchors = Identity(v) }}"""
    assert found(text) == [("info", "n")]


@pytest.mark.parametrize(
    ("first", "second", "severities"),
    [
        ("Identity(v)", "Identity(v)", ["warning"]),
        ("Constant<value=float[4] {1, 2, 3, 4}>()", "Identity(v)", ["warning"]),
        ("Identity(v)", "Identity(zeros)", []),
        ("Identity(v)", "Neg(v)", []),
        ("Identity(x)", "Identity(x)", []),
    ],
)
def test_branches_that_give_one_constant(first, second, severities):
    text = f"""g (float[4] x) => (float[4] y) {CONSTANTS} {{
      s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
      y = If(c) <then_branch = a () => (o) {{ o = {first} }},
                 else_branch = b () => (p) {{ p = {second} }}> }}"""
    assert [severity for severity, _ in found(text)] == severities


def test_a_division_of_integers_is_no_reciprocal():
    text = "g (int64[N] x) => (int64[N] y) <int64 one = {1}> { r = Div(one, x)  y = Mul(r, x) }"
    assert found(text) == []


def stateful(state, output, steps):
    return f"""g (float[1,4] x, float[1,4] "{state}") => (float[1,4] y, float[1,4] "{output}")
      <float[1,4] start = {{1, 2, 3, 4}}> {{ s = Identity("{state}")  y = Add(x, s)
      [n] "{output}" = {steps} }}"""


@pytest.mark.parametrize(
    ("state", "output"),
    [
        ("past_key_values.0.key", "present.0.key"),
        ("past", "present"),
        ("conv_in", "conv_out"),
        ("buffer", "next_buffer"),
        ("cache_1", "new_cache_1"),
        ("h0", "hn"),
        ("c", "c_n"),
        ("state", "stateN"),
        ("input_state", "output_state"),
    ],
)
def test_a_state_that_is_never_written(state, output):
    assert found(stateful(state, output, "Identity(s)")) == [("warning", "n")]
    assert found(stateful(state, output, "Identity(start)")) == [("warning", "n")]
    assert found(stateful(state, output, "Tanh(y)")) == []
    assert found(stateful(state, output, "Add(s, start)")) == []


@pytest.mark.parametrize(
    ("state", "output"),
    [
        ("past_key_values.0.encoder.key", "present.0.encoder.key"),
        ("mask", "mask_out"),
        ("input", "output"),
        ("state_0", "next_state_1"),
    ],
)
def test_what_is_handed_on_by_design(state, output):
    assert found(stateful(state, output, "Identity(s)")) == []
