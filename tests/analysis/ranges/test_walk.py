"""What the intervals are. The tests on real values would also pass with intervals too wide."""

from math import inf

import numpy as np
import onnx
import pytest

from shapeir.analysis.ranges import Interval
from shapeir.errors import PluginError
from shapeir.inference import Trait, rule
from tests import oracle
from tests.analysis.ranges.real_values import ranges_of

HEADER = '<ir_version: 10, opset_import: ["" : 21, "acme" : 1]>'


def model(nodes, inputs="float[4, 16] x", functions=""):
    parsed = onnx.parser.parse_model(
        f"{HEADER} g ({inputs}) => (float y) {{ {nodes} }} {functions}"
    )
    parsed.graph.output[0].ClearField("type")
    return parsed


def number(name, value, dtype="float"):
    return f"{name} = Constant<value = {dtype} {{{value}}}>() "


@pytest.mark.parametrize(
    ("nodes", "given", "expected"),
    [
        ("y = Identity(x)", None, "any number"),
        ("y = Relu(x)", None, "0.."),
        ("y = Exp(x)", None, "0.."),
        ("y = Exp(x)", (0, 100), "0.99999..3.40282e+38 or inf"),
        ("y = Mul(x, x)", (-2, 3), "0..9"),
        ("y = Sqrt(x)", None, "0.. or NaN"),
        ("y = Reciprocal(x)", (0, 1), "0.99999.. or -inf or inf"),
        ("r = Sqrt(x) n = IsNaN(r) a = Abs(x) y = Where(n, a, r)", None, "0.."),
        ("r = Sqrt(x) n = IsNaN(x) a = Abs(x) y = Where(n, a, r)", None, "0.. or NaN"),
        ("r = Reciprocal(x) n = IsInf(r) y = Where(n, x, r)", (0, 1), "0.."),
        ("y = Softmax(x)", None, "0..1"),
        ("y = Cast<to = 10>(x)", None, "any number"),
        ("y = Cast<to = 10>(x)", (0, 65519), "0..65504"),
        ("y = Cast<to = 10>(x)", (0, 65520), "0..65504 or inf"),
        ("y = Cast<to = 10>(x)", (-1e9, -1e8), "-inf"),
        ("y = Cast<to = 10>(x)", (1e-12, 1e-8), "0"),
        ("y = Cast<to = 2>(x)", (0.5, 200.5), "0..200"),
        ("y = Cast<to = 2>(x)", (0, 256), "0..255"),
        (number("m", "-inf") + "y = Mul(x, m)", (0, 1), "NaN or -inf"),
        (number("m", "-inf") + "s = Add(x, m) y = Softmax(s)", None, "0..1 or NaN"),
        (number("c", 5) + "b = Less(x, c) y = Where(b, x, c)", (0, 1), "0..1"),
        (number("a", 0) + number("b", 6) + "y = Clip(x, a, b)", None, "0..6"),
        (number("s", 100) + "y = QuantizeLinear(x, s)", (0, 1), "0"),
        (number("k", 1, "int64") + "b = Cast<to = 7>(x) y = CumSum(b, k)", (0, 1), "0..16"),
        ("i = ArgMax<axis = 1>(x) b = Cast<to = 7>(x) y = Gather<axis = 1>(b, i)", (1, 2), "1..2"),
        ("y = ArgMax<axis = 1>(x)", None, "0..15"),
        ("y = ReduceMax(x)", (-1, 2), "-1..2"),
        ("y = acme.Unknown(x)", (0, 1), "any number"),
        ("r = Sqrt(x) y = acme.Unknown(r)", None, "any number or NaN or -inf or inf"),
    ],
)
def test_interval(nodes, given, expected):
    ranges = ranges_of(model(nodes), **({"x": given} if given else {}))
    assert str(ranges.of("y")) == expected


@pytest.mark.parametrize(
    ("nodes", "low", "high"),
    [
        ("y = ReduceSum(x)", -64, 128),
        ("y = ReduceMean(x)", -1, 2),
        ("t = Transpose(x) y = MatMul(x, t)", -32, 64),
        ('y = Einsum<equation = "ij,kj->i">(x, x)', -128, 256),
        ("y = LayerNormalization(x, x)", -8, 8),
        ("y = Gelu(x)", -0.17, 2),
    ],
)
def test_interval_with_room_for_rounding(nodes, low, high):
    found = ranges_of(model(nodes), x=(-1, 2)).of("y")
    assert found.is_finite
    assert found[:2] == pytest.approx((low, high), rel=0.02)


BRANCHES = """y = If(c) <
    then_branch = t () => (float[4] a) { a = Abs(x) },
    else_branch = e () => (float[4] b) { b = Add(x, x) }>"""


def test_if_joins_the_branches_that_can_run():
    either = model(BRANCHES, "float[4] x, bool c")
    assert ranges_of(either, x=(-3, 1)).of("y") == Interval(-6, 3)
    decided = model(number("c", 1, "bool") + BRANCHES, "float[4] x")
    assert ranges_of(decided, x=(-3, 1)).of("y") == Interval(0, 3)


def test_each_call_of_a_function_has_its_own_interval():
    function = '<domain: "acme", opset_import: ["" : 21]> Twice (a) => (b) { b = Add(a, a) }'
    ranges = ranges_of(model("h = acme.Twice(x) y = acme.Twice(h)", functions=function), x=(0, 1))
    assert (ranges.of("y"), ranges.of("h")) == (Interval(0, 4), Interval(0, 2))


def loop(step, name="y", first="x"):
    return f"""{name}, {name}_all = Loop(n, "", {first}) <
        body = b (int64 {name}_i, bool {name}_go, float[4] {name}_s)
            => (bool {name}_on, float[4] {name}_t, float[4] {name}_u) {{
            {name}_on = Identity({name}_go) {step} {name}_u = Identity({name}_t) }}>"""


@pytest.mark.parametrize("asked_first", ["y", "y_t", "y_s"])
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("y_t = Neg(y_s)", Interval(-2, 2)),
        ("y_t = Add(y_s, x)", Interval(1, inf)),
        ("f = Cast<to = 1>(y_i) y_t = Max(f, x)", Interval(1, 8)),
        ("d = Sub(y_s, x) y_t = Sqrt(d)", Interval(0, 2, nan=True)),
        (loop("z_t = Add(z_s, y_s)", "z", "y_s") + " y_t = Neg(z)", Interval()),
    ],
)
def test_a_loop_is_covered_in_every_iteration(step, expected, asked_first):
    looping = model(loop(step), "float[4] x, int64 n")
    ranges = ranges_of(looping, x=(1, 2), n=(0, 9))
    ranges.of(asked_first)
    assert ranges.of("y") == expected
    looping.graph.output.add(name="y_all")
    real = oracle.run(looping, {"x": np.linspace(1, 2, 4, dtype=np.float32), "n": np.array(9)})
    assert all(value in ranges.of(name) for name in real for value in real[name].ravel())


def test_a_tensor_that_no_iteration_hands_on_keeps_its_operands():
    looping = model(loop("m = Neg(x) v = Add(y_s, m) y_t = Neg(y_s)"), "float[4] x, int64 n")
    assert ranges_of(looping, x=(1, 2)).of("v") == Interval(-4, 1)


def test_scan_reads_its_inputs_and_carries_its_state():
    scan = """last, y = Scan(s, x) <num_scan_inputs = 1, body = b (float[16] old, float[16] row)
        => (float[16] new, float[16] out) { new = Max(old, row) out = Neg(new) }>"""
    ranges = ranges_of(model(scan, "float[16] s, float[4, 16] x"), s=(0, 0), x=(-1, 5))
    assert (ranges.of("y"), ranges.of("last")) == (Interval(-5, 0), Interval(0, 5))


def test_a_long_chain_needs_no_recursion():
    chain = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(3001))
    ranges = ranges_of(model(f"t0 = Relu(x) {chain} y = Identity(t3001)"))
    assert ranges.of("y") == Interval(-inf, 0)


def custom(**declared):
    return [rule("Custom", domain="acme", **declared)(lambda op, x: x)]


def test_a_plugin_gives_ranges_and_is_asked_only_on_demand():
    asked = []

    def scaled(op, x, *, factor: int):
        asked.append(factor)
        return x * factor

    nodes = "a = acme.Custom<factor = 3>(x) b = acme.Custom<factor = 5>(a) y = Shape(b)"
    ranges = ranges_of(model(nodes), custom(ranges=scaled), x=(1, 2))
    assert (ranges.of("y"), asked) == (Interval(4, 16), [])
    assert (ranges.of("a"), asked) == (Interval(3, 6), [3])


def test_a_plugin_that_copies_may_pad():
    ranges = ranges_of(model("y = acme.Custom(x)"), custom(traits=Trait.COPIES), x=(1, 2))
    assert ranges.of("y") == Interval(0, 2)


@pytest.mark.parametrize("function", [lambda op, x: 1 / 0, lambda op, x: (0, 1)])
def test_a_plugin_that_fails_is_blamed(function):
    with pytest.raises(PluginError, match="the ranges of Custom failed"):
        ranges_of(model("y = acme.Custom(x)"), custom(ranges=function)).of("y")
