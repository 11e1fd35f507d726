"""Each case is a reference, and the edit that puts a fault into it."""

import numpy as np
import pytest
from onnx import numpy_helper

import shapeir
from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import relative_error
from shapeir.commands.verify.divergence.locating import locate
from shapeir.commands.verify.divergence.pairing import Pair, pair_by_values
from shapeir.commands.verify.recording import Recording, record
from tests.notation import check, model
from tests.saving import saved

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 8)).astype(np.float32)
WEIGHTS = {"w": RANDOM.standard_normal((8, 8)) / 3, "b": RANDOM.standard_normal(8) / 10}


def built(nodes, functions="", **changed):
    """Return a model from `x` to `y` that has the weights `w`, `b` and `one`."""
    proto = model(f"g (float[8,8] x) => (float[8,8] y) {{ {nodes} }} {functions}")
    for name, array in {**WEIGHTS, "one": np.ones(8), **changed}.items():
        proto.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return proto


def divergence(ours, theirs):
    ours, theirs = (check(built(m) if isinstance(m, str) else m).inference for m in (ours, theirs))
    with record(ours, {"x": X}) as actual, record(theirs, {"x": X}) as expected:
        flows = Dataflow(actual, ours, "y"), Dataflow(expected, theirs, "y")
        return locate(*flows, pair_by_values(*flows))


def blamed(ours, theirs):
    return [node.key for node in divergence(ours, theirs).nodes]


def differs(ours, theirs, **options):
    result = shapeir.verify(ours, against=theirs, inputs={"x": X}, **options)
    (finding,) = (finding for finding in result.findings if finding.code == "outputs-differ")
    return finding


LAYER = "p = MatMul(x, w)  [bias] q = Add(p, b)  [act] r = Tanh(q)  y = Add(r, x)"
RENAMED = "k = MatMul(x, w)  [shift] l = Add(k, b)  [curve] m = Tanh(l)  y = Add(m, x)"


def test_equal_runs_do_not_part():
    assert divergence(LAYER, RENAMED) is None


def test_the_finding_has_both_nodes_both_tensors_and_both_errors():
    finding = differs(built(LAYER.replace("Tanh", "Softsign")), built(RENAMED))
    assert (finding.node, finding.related) == ("act", ())
    assert finding.cause.startswith("'r' is 31%")
    assert finding.cause.endswith(
        "% off the reference's 'm' from Tanh curve; before it, the two are equal"
    )


def test_a_baseline_from_before_nodes_were_named_still_matches():
    finding = differs(built(LAYER.replace("Tanh", "Softsign")), built(RENAMED))
    assert [(old.node, old.message) for old in finding.stands_for] == [(None, finding.message)]


def test_a_zeroed_bias_does_not_pass_as_the_twin_of_its_input():
    found = divergence(built(LAYER, b=np.zeros(8)), RENAMED)
    assert [node.key for node in found.nodes] == ["initializer:b", "bias"]
    assert found.weight.pair.theirs.tensor == "b"


def test_swapped_operands_are_no_fault_of_the_weight():
    nodes = "e = Exp(x)  [ratio] r = Div({})  y = Tanh(r)"
    assert blamed(nodes.format("one, e"), nodes.format("e, one")) == ["ratio"]


def test_a_second_normalisation_does_not_clear_the_first():
    nodes = """[first] n = LayerNormalization<epsilon={}>(x, one)
        m = LayerNormalization(n, one)  p = MatMul(m, w)  y = Add(p, n)"""
    assert blamed(nodes.format(0.1), nodes.format(1e-5)) == ["first"]


def test_a_wrong_permutation_is_not_hidden_by_equal_values():
    nodes = "e = Tanh(x)  [turn] t = Transpose<perm=[{}]>(e)  s = Sin(t)  y = MatMul(s, w)"
    assert blamed(nodes.format("0,1"), nodes.format("1,0")) == ["turn"]


def test_transposed_twins_clear_their_nodes():
    turned = """t = Transpose(x)  v = Transpose(w)  p = MatMul(v, t)  s = Sin(p)
        u = Transpose(s)  a = Add(u, b)  [act] y = Softsign(a)"""
    assert blamed(turned, "p = MatMul(x, w)  s = Sin(p)  a = Add(s, b)  y = Tanh(a)") == ["act"]


def test_a_difference_that_ends_is_not_the_fault():
    nodes = "a = Add(x, {})  s = Softmax(a)  [act] y = {}(s)"
    theirs = built(nodes.format("b", "Cos"), b=np.full(8, 2.0))
    assert blamed(nodes.format("one", "Sin"), theirs) == ["act"]


def test_only_what_leads_to_the_output_can_be_at_fault():
    nodes = "unused = {0}(x)  e = Exp(x)  [act] y = {0}(e)"
    assert blamed(nodes.format("Sin"), nodes.format("Cos")) == ["act"]


def test_a_sine_in_place_of_the_cosine_has_the_wrong_twin():
    nodes = "s = Sin(x)  [cos] c = {}(x)  p = Mul(s, b)  q = Mul(c, x)  y = Add(p, q)"
    assert blamed(nodes.format("Sin"), nodes.format("Cos"))[0] == "cos"


def test_nodes_that_values_cannot_tell_apart_are_all_named():
    ours = "e = Sin(x)  [gate] s = Sigmoid(e)  [product] h = Mul(e, s)  y = MatMul(h, w)"
    finding = differs(built(ours), built("e = Sin(x)  h = Gelu(e)  y = MatMul(h, w)"))
    assert (finding.node, *finding.related) == ("gate", "product")
    assert "values do not tell which of gate and product" in finding.cause


def test_a_wrong_activation_against_a_fused_one():
    ours = "[linear] p = MatMul(x, w)  [act] h = Elu(p)  y = MatMul(h, w)"
    fused = 'h = com.microsoft.FusedGemm<activation="Relu">(x, w)  y = MatMul(h, w)'
    assert blamed(ours, fused)[0] == "act"


def test_inside_a_branch():
    nodes = """yes = Constant<value=bool{{1}}>()  h = If(yes) <
        then_branch = t () => (float[8,8] o) {{ e = Exp(x)  [act] a = {0}(e)  o = Neg(a) }},
        else_branch = f () => (float[8,8] u) {{ u = {0}(x) }}>  y = MatMul(h, w)"""
    assert blamed(nodes.format("Sin"), nodes.format("Cos")) == ["act"]


def test_inside_a_loop_the_trip_is_found():
    nodes = """n = Constant<value=int64{{4}}>()  h = Loop(n, "", x) <
        body = l (int64 i, bool go, float[8,8] s) => (bool on, float[8,8] o) {{
            on = Identity(go)  f = Cast<to=1>(i)  top = Constant<value=float{{{}}}>()
            [limit] k = Min(f, top)  a = Add(s, k)  o = Sin(a) }}>  y = MatMul(h, w)"""
    found = divergence(nodes.format(1), nodes.format(9))
    assert ("limit" in [node.key for node in found.nodes], found.start.pair.ours.trips) == (
        True,
        (2,),
    )


def test_inside_a_function_against_its_inlined_form():
    function = """<domain: "local", opset_import: ["": 21]>
        F (i) => (o) { e = Exp(i)  [act] a = Sin(e)  o = Neg(a) }"""
    ours = built("h = local.F(x)  y = MatMul(h, w)", function)
    (node,) = divergence(ours, "e = Exp(x)  a = Cos(e)  h = Neg(a)  y = MatMul(h, w)").nodes
    assert (node.op_type, node.owner.op_type) == ("Sin", "F")


def half(nodes):
    """Return nodes from `h0` to `h9`, computed in float16."""
    return f"h0 = Cast<to=10>(x)  v = Cast<to=10>(w)  {nodes}  y = Cast<to=1>(h9)"


CHAIN = "  ".join(
    f"[n{n}] h{n + 1} = " + (f"Tanh(h{n})" if n % 2 else f"MatMul(h{n}, v)") for n in range(9)
)


def test_rounding_has_no_single_start():
    finding = differs(
        built(half(CHAIN)), built(half(CHAIN).replace("to=10", "to=1")), rtol=0, atol=1e-6
    )
    assert "no single start" in finding.cause
    assert len(finding.related) > 1


def test_a_fault_among_rounding_is_a_jump():
    ours = half(CHAIN.replace("Tanh(h5)", "Softsign(h5)"))
    assert blamed(ours, half(CHAIN).replace("to=10", "to=1")) == ["n5"]


def test_an_overflow_that_the_cpu_hides_fails():
    nodes = half("""k = Constant<value=float{300}>()  c = Cast<to=10>(k)  a = Mul(h0, c)
        [square] s = Mul(a, a)  m = ReduceMean(s)  r = Sqrt(m)  h9 = Div(a, r)""")
    finding = differs(built(nodes), built(nodes.replace("to=10", "to=1")))
    assert (finding.severity, finding.node) == ("error", "square")


def test_a_scale_that_destroys_a_tensor():
    ours = """s = Constant<value=float{50}>()  z = Constant<value=int8{0}>()  p = MatMul(x, w)
        [quantise] q = QuantizeLinear(p, s, z)  d = DequantizeLinear(q, s, z)  y = Tanh(d)"""
    assert blamed(ours, "p = MatMul(x, w)  y = Tanh(p)")[0] == "quantise"


def test_a_reference_with_no_graph():
    inference = check(built(LAYER.replace("Tanh", "Softsign"))).inference
    with record(inference, {"x": X}) as actual, Recording() as expected:
        linear = X @ WEIGHTS["w"] + WEIGHTS["b"]
        expected.add("linear", linear)
        expected.add("out", np.tanh(linear) + X)
        flows = Dataflow(actual, inference, "y"), Dataflow(expected, output="out")
        found = locate(*flows, pair_by_values(*flows))
    assert (found.nodes[0].key, found.start.pair.theirs.tensor) == ("act", "out")


def test_one_graph_on_two_feeds_with_pairs_from_the_caller():
    inference = check(built("e = Sin(x)  [mix] s = Softmax<axis=0>(e)  y = Tanh(s)")).inference
    other = np.concatenate([X[:1], X[1:] + 1])
    with record(inference, {"x": X}) as first, record(inference, {"x": other}) as second:
        pairs = {
            e: Pair(e, e, relative_error(first.array(e)[0], second.array(e)[0])) for e in first
        }
        found = locate(Dataflow(first, inference, "y"), Dataflow(second, inference, "y"), pairs)
    assert [node.key for node in found.nodes] == ["mix"]


def test_json_has_the_errors_along_the_graph(verify, tmp_path):
    text = (
        "g (float[8,8] x) => (float[8,8] y) {{ [e] p = Exp(x)  [act] q = {}(p)  [n] y = Neg(q) }}"
    )
    result = verify(text.format("Sin"), "--against", saved(tmp_path / "r.onnx", text.format("Cos")))
    found = result.json["divergence"]
    assert (found["nodes"], found["weight"]) == (["act"], None)
    assert [(step["tensor"], step["error"] > 0) for step in found["steps"]][:2] == [
        ("x", False),
        ("p", False),
    ]
    assert found["start"] in found["steps"]


def test_default_optimisation_names_the_nodes_that_it_changes():
    whole = model("""g (int64[8] a, int64[8] b) => (float[8] y) <int64 one = {1}> {
        [invert] r = Div(one, a)  [times] m = Mul(r, b)  c = Cast<to=1>(m)  y = Sqrt(c) }""")
    result = shapeir.verify(whole, inputs={"a": np.arange(2, 10), "b": np.arange(8) ** 3 + 20})
    found = [finding for finding in result.findings if finding.code == "outputs-differ"]
    if not found:
        pytest.skip("this onnxruntime does not turn 1 / a * b into b / a for integers")
    assert found[0].node == "invert"
    assert "the optimised model's" in found[0].cause


def test_a_fault_that_optimisation_hides_is_still_an_error():
    text = """g (int64[8] a, int64[8] b) => (float[8] y) <int64 one = {{1}}>
        {{ {}  c = Cast<to=1>(m)  y = Sqrt(c) }}"""
    ours = model(text.format("[invert] r = Div(one, a)  m = Mul(r, b)"))
    inputs = {"a": np.arange(2, 10), "b": np.arange(8) ** 3 + 20}
    result = shapeir.verify(ours, against=model(text.format("m = Div(b, a)")), inputs=inputs)
    assert [f.node for f in result.findings if f.severity == "error"] == ["invert"]


def test_a_tensor_of_another_size_does_not_share_a_uniform_twin():
    start = "a = Abs(x)  u = Sign(a)  m = Mul(u, u)"
    ours = f"{start}  top = ReduceMax(u)  s = Mul(top, b)  k = Mul(m, x)  y = Add(k, s)"
    steps = divergence(ours, f"{start}  y = Mul(m, x)").steps
    assert steps and all(step.pair.ours.shape == step.pair.theirs.shape for step in steps)
