"""Each model is converted, and then run with every float16 tensor rounded, on other data."""

import json
from importlib import util

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeir
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.float16 import conversion
from shapeir.commands.verify.runtime import new_runtime
from shapeir.commands.verify.sessions import rounded_run
from shapeir.errors import OptionError
from tests import command
from tests.notation import check, model

RANDOM = np.random.default_rng(3)
WEIGHT = (RANDOM.standard_normal((8, 8)) / 3).astype(np.float32)
X = RANDOM.standard_normal((5, 8)).astype(np.float32)


def graph(nodes, constants="", inputs="float[N,8] x", outputs="float[N,8] y", rest=""):
    """Return a model in which `h` is `x` after a layer with the weight `w`."""
    proto = model(f"g ({inputs}) => ({outputs}) <{constants}> {{ h = MatMul(x, w) {nodes} }}{rest}")
    proto.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return proto


def run(source, feeds):
    with new_runtime() as runtime:
        return rounded_run(runtime, check(source).inference)(feeds)["y"]


def narrow(path):
    """Return the tensors that are float16."""
    found = check(onnx.load(path)).graph
    return {name for name in found.producers if str(found.shape(name).dtype) == "float16"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def assert_converts(proto, out, feeds=None, meant=None, **options):
    """Convert a model, compare it with what is meant, and return its float16 tensors."""
    shapeir.fix(proto, out, float16=True, **options)
    feeds = feeds or {"x": X}
    actual, expected = run(onnx.load(out), feeds), run(meant or proto, feeds)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=0.01, atol=0.01 * abs(expected).max())
    assert not [found for found in shapeir.check(out).findings if "float16" in found.code]
    return narrow(out)


@pytest.mark.parametrize(
    "nodes", ["y = ReduceL2(h)", "y = Mul(h, h)  v = ReduceMean(y)  z = Sqrt(v)"]
)
def test_the_squares_of_a_norm_stay_in_a_node_that_has_no_name_and_gives_an_output(nodes, out):
    outputs = "float[?,?] y, float[1,1] z" if "z" in nodes else "float[1,1] y"
    assert_converts(graph(nodes, inputs="float[5,8] x", outputs=outputs), out)


@pytest.mark.parametrize(
    ("nodes", "constants", "wide"),
    [
        ("y = Relu(h)", "", ""),
        ("a = Mul(h, k)  b = Relu(a)  y = Div(b, k)", "float k = {1e5}", "a b"),
        ("a = Mul(h, k)  b = Relu(a)  y = Div(b, k)", "float k = {1e-7}", "a b"),
        ("a = Mul(h, k)  b = Mul(a, a)  y = Sqrt(b)", "float k = {200}", "b"),
        ("a = Relu(h)  b = Add(a, e)  y = Div(a, b)", "float e = {1e-12}", "b"),
        ("a = Mul(h, k)  b = Softmax(a)  y = Log(b)", "float k = {8}", "b"),
        ("a = Mul(h, k)  y = LpNormalization(a)", "float k = {300}", "y"),
        ("a = Add(h, j)  b = Add(a, k)  y = Relu(b)", "float j = {-3e4}, float k = {3e4}", "a"),
        ("y = Clip(h, low, high)", "float low = {-3.4e38}, float high = {1}", "low"),
    ],
)
def test_only_what_float16_cannot_hold_stays(nodes, constants, wide, out):
    found = assert_converts(graph(nodes, constants), out)
    assert "w" in found
    assert found.isdisjoint(wide.split())


def test_an_epsilon_survives_though_no_run_needed_it(out):
    nodes = "a = Abs(h)  b = Add(a, e)  c = Sqrt(b)  d = Reciprocal(c)  y = Mul(h, d)"
    feeds = {"x": X * np.float32([[0], [1], [1], [1], [1]])}
    assert_converts(graph(nodes, "float e = {1e-12}"), out, feeds, inputs={"x": X})


def test_positions_stay_exact_at_sizes_that_no_run_had(out):
    nodes = """s = Shape<end = 1>(x)  n = Squeeze(s)  r = Range(zero, n, one)  f = Cast<to = 1>(r)
        u = Unsqueeze(f, last)  a = Mul(u, k)  t = Sin(a)  y = Mul(h, t)"""
    constants = "int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}, float k = {0.7}"
    assert "w" in assert_converts(graph(nodes, constants), out, {"x": np.tile(X, (1000, 1))})


def test_a_sum_along_a_dynamic_axis_stays(out):
    nodes = "a = Abs(h)  s = ReduceSum(a, first)  y = Div(s, k)"
    proto = graph(nodes, "int64[1] first = {0}, float k = {100}", outputs="float[1,8] y")
    assert_converts(proto, out, {"x": np.tile(X, (40_000, 1))}, inputs={"x": X})


MASKED = "m = Where(mask, zero, low)  a = Add(h, m)  b = Add(a, m)"
WITH_MASK = "float[N,8] x, bool[N,8] mask"


def test_a_mask_needs_no_float32_and_gives_no_nan(out):
    proto = graph(f"{MASKED}  y = Softmax(b)", "float zero = {0}, float low = {-1e9}", WITH_MASK)
    mask = np.arange(8) < np.array([[8], [3], [1], [5], [2]])
    assert {"m", "a", "b"} <= assert_converts(proto, out, {"x": X, "mask": mask})
    assert np.isfinite(run(onnx.load(out), {"x": X * 30, "mask": mask & False})).all()


def test_a_fill_that_reaches_an_output_keeps_its_value(out):
    proto = graph(f"{MASKED}  y = Identity(b)", "float zero = {0}, float low = {-1e9}", WITH_MASK)
    seen = {"x": X, "mask": np.ones((5, 8), bool)}
    assert_converts(proto, out, {"x": X, "mask": X > 0}, inputs=seen)


FILLS = {
    "an attribute": "k = Constant<value_float: float = @low>()",
    "beside an attribute": "k = Constant<value_float = -3.4e38>()"
    "  u = Constant<value_float: float = @low>()",
    "a constant": "k = Constant<value_float = -3.4e38>()",
    "of a shape": "s = Shape(a)  k = ConstantOfShape<value = float[1] {-3.4e38}>(s)",
}


def with_fill(fill, nodes):
    function = f"""<domain: "local", opset_import: ["" : 21]>
        Fill <low> (a, m) => (b) {{ {FILLS[fill]}  b = Where(m, a, k) }}"""
    nodes = f"f = local.Fill<low = -3.4e38>(h, mask)  {nodes}"
    proto = graph(nodes, inputs=WITH_MASK, rest=function)
    proto.opset_import.add(domain="local", version=1)
    return proto


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", FILLS)
def test_a_fill_in_a_function_is_raised(fill, out):
    mask = np.arange(8) < np.array([[8], [3], [1], [5], [2]])
    assert "f" in assert_converts(with_fill(fill, "y = Softmax(f)"), out, {"x": X, "mask": mask})
    assert np.isfinite(run(onnx.load(out), {"x": X, "mask": mask & False})).all()


@pytest.mark.parametrize("fill", FILLS)
def test_a_fill_is_raised_only_for_the_call_that_forgets_it(fill, out):
    nodes = "p = Softmax(f)  y = local.Fill<low = -3.4e38>(p, mask)"
    seen = {"x": X, "mask": np.ones((5, 8), bool)}
    assert_converts(with_fill(fill, nodes), out, {"x": X, "mask": X > 0}, inputs=seen)


@pytest.mark.parametrize("reduction", ["add", "mul", "max"])
@pytest.mark.parametrize("operator", ["ScatterND", "ScatterElements"])
def test_a_node_that_loads_in_float16_and_does_not_run_stays(operator, reduction, out):
    nodes = f'u = Tanh(h)  s = {operator}<reduction = "{reduction}">(h, i, u)  y = MatMul(s, w)'
    width = 1 if operator == "ScatterND" else 8
    indices = f"int64[5,{width}] i = {{{','.join(row for row in '00314' for _ in range(width))}}}"
    found = assert_converts(graph(nodes, indices, "float[5,8] x", "float[5,8] y"), out)
    assert "h" in found
    assert ("s" in found) == ((operator, reduction) == ("ScatterElements", "max"))


def test_float32_starts_where_the_error_does(out):
    nodes = "a = Add(h, k)  b = Sub(a, k)  c = Relu(b)  y = Tanh(c)"
    found = assert_converts(graph(nodes, "float k = {1000}"), out)
    assert "a" not in found
    assert "c" in found


def test_a_copy_that_stays_wrong_is_refused(out, monkeypatch):
    monkeypatch.setattr(conversion, "_MOST_ROUNDS", 0)
    with pytest.raises(RepairError, match=r"is off by .*; the error starts at Sub:y"):
        shapeir.fix(graph("a = Add(h, k)  y = Sub(a, k)", "float k = {1000}"), out, float16=True)
    assert not out.exists()


def test_a_branch_that_never_ran_stays(out):
    nodes = """t = ReduceMax<keepdims = 0>(x)  c = Greater(t, far)
        y = If(c) <then_branch = a () => (float[N,8] p) { q = Mul(x, x)  p = Sqrt(q) },
                   else_branch = b () => (float[N,8] r) { r = Relu(h) }>"""
    assert "r" in assert_converts(graph(nodes, "float far = {500}"), out, {"x": X * 1000})


def test_calls_of_one_function_differ(out):
    function = """<domain: "local", opset_import: ["" : 21]>
        Twice (a) => (b) { c = Add(a, a)  b = Relu(c) }"""
    nodes = "p = local.Twice(h)  q = Mul(p, k)  r = local.Twice(q)  y = Div(r, k)"
    proto = graph(nodes, "float k = {1e5}", rest=function)
    proto.opset_import.add(domain="local", version=1)
    found = assert_converts(proto, out)
    assert "p" in found
    assert "r" not in found


def test_real_inputs_decide(out):
    feeds = {"x": X * 1e5}
    assert "h" not in assert_converts(graph("y = Relu(h)"), out, feeds, inputs=[feeds])


def test_a_round_trip_is_mended(out):
    nodes = "a = Mul(h, k)  {}  y = Div(c, k)"
    broken = graph(nodes.format("b = Cast<to = 10>(a)  c = Cast<to = 1>(b)"), "float k = {1e5}")
    meant = graph(nodes.format("c = Identity(a)"), "float k = {1e5}")
    assert "w" in assert_converts(broken, out, meant=meant, verify=True)


def test_a_cast_that_a_converter_forgot_is_mended(out):
    nodes = "n = Cast<to = 10>(h)  c = Greater(h, zero)  f = Cast<to = 1>(c)  a = Mul(n, f)"
    broken = graph(f"{nodes}  y = Cast<to = 1>(a)", "float zero = {0}")
    assert not check(broken).ok
    assert "a" in assert_converts(broken, out, meant=graph("y = Relu(h)"), verify=True)


def test_inputs_and_outputs_of_float16_stay_so(out):
    proto = model("g (float16[N,8] x) => (float16[N,8] y) { a = Mul(x, x)  y = Sqrt(a) }")
    feeds = {"x": (X * 300).astype(np.float16)}
    meant = model("g (float16[N,8] x) => (float16[N,8] y) { y = Abs(x) }")
    assert "a" not in assert_converts(proto, out, feeds, meant, inputs=feeds)


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("y = Relu(h)", ""),
        ("a = Mul(h, k)  b = Relu(a)  y = Div(b, k)", "float k = {1e5}"),
        ("a = Add(h, k)  b = Sub(a, k)  c = Relu(b)  y = Tanh(c)", "float k = {1000}"),
        ("c = Less(x, h)  m = Where(c, low, h)  y = Sigmoid(m)", "float low = {-1e9}"),
    ],
)
def test_a_second_run_changes_nothing(nodes, constants, out):
    assert shapeir.fix(graph(nodes, constants), out, float16=True)
    assert shapeir.fix(out, again := out.with_name("again.onnx"), float16=True) == []
    assert again.read_bytes() == out.read_bytes()


def test_with_the_other_repairs(out):
    nodes = "r = Reshape(h, s)  e = Gather(w, i)  y = Add(r, e)"
    inputs, outputs = "float[1,8] x, int64[1] i", "float[1,8] y"
    proto = graph(nodes, "int64[2] s = {1, 8}", inputs, outputs)
    feeds = {"x": X, "i": np.arange(5)}
    narrow_ids = {"i": np.arange(5, dtype=np.int32)}
    flags = {"dynamic_batch": True, "fold": True, "int32": True, "verify": True}
    shapeir.fix(proto, out, float16=True, inputs=feeds, **flags)
    np.testing.assert_allclose(
        run(onnx.load(out), feeds | narrow_ids), X @ WEIGHT + WEIGHT[:5], atol=0.01
    )
    assert "w" in narrow(out)


def test_the_report_groups_what_stayed(tmp_path, out):
    onnx.save(graph("a = Mul(h, k)  y = Div(a, k)", "float k = {1e5}"), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=X)
    line = ("fix", tmp_path / "m.onnx", "-o", out, "--float16")
    text = command.shapeir(*line).out
    assert "kept[float32]: 2 nodes\n  their values are too large" in text
    assert "give real ones with --inputs" in text
    result = command.shapeir(*line, "--inputs", tmp_path / "in.npz", "--format", "json")
    report = json.loads(result.out)
    assert [group["nodes"] for group in report["kept"]] == [["Mul:a", "Div:y"]]
    assert report["float16"]["given_runs"] == 1


def test_inputs_are_never_ignored(out):
    with pytest.raises(OptionError, match="add --float16 or --verify"):
        shapeir.fix(graph("y = Relu(h)"), out, inputs={"x": X})
    with pytest.raises(shapeir.ShapeirError, match="do not fit"):
        shapeir.fix(graph("y = Relu(h)"), out, verify=True, inputs={"x": X.T})


def test_the_inputs_are_not_replaced(tmp_path):
    np.savez(path := tmp_path / "in.npz", x=X)
    with pytest.raises(shapeir.ShapeirError, match="a file of inputs"):
        shapeir.fix(graph("y = Relu(h)"), path, float16=True, inputs=path)


def test_without_onnxruntime(out, monkeypatch):
    monkeypatch.setattr(util, "find_spec", lambda name: None)
    with pytest.raises(shapeir.ShapeirError, match="--float16 needs onnxruntime"):
        shapeir.fix(graph("y = Relu(h)"), out, float16=True)


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("y = CumSum(a, zero)", "N,8"),
        ("t = Transpose(a)  y = MatMul(t, a)", "8,8"),
        ('y = Einsum<equation = "nc->c">(a)', "8"),
        ("s = ReduceSum(a, first)  f = Flatten(s)  y = Sqrt(f)", "1,8"),
        (
            """y = Scan(start, a) <num_scan_inputs = 1,
                body = b (float[8] s, float[8] e) => (float[8] t) { t = Add(s, e) }>""",
            "8",
        ),
    ],
)
def test_every_sum_without_a_limit_stays(nodes, shape, out):
    constants = "int64 zero = {0}, int64[1] first = {0}, float[8] start = {0, 0, 0, 0, 0, 0, 0, 0}"
    proto = graph(f"a = Abs(h)  {nodes}", constants, outputs=f"float[{shape}] y")
    feeds = {"x": np.tile(X * 4, (8000, 1))}
    assert "w" in assert_converts(proto, out, feeds, inputs={"x": X})


def test_attention_over_a_dynamic_axis_is_no_open_sum(out):
    nodes = "t = Transpose(h)  p = Softmax(t)  q = Identity(p)  a = MatMul(q, h)  y = Tanh(a)"
    proto = graph(nodes, outputs="float[8,8] y")
    assert "a" in assert_converts(proto, out)


def test_integers_are_features_after_a_layer(out):
    nodes = "x = Cast<to = 1>(i)  h = MatMul(x, w)  a = Relu(h)  b = MatMul(a, w)  y = Relu(b)"
    proto = model(f"g (int64[N,8] i) => (float[N,8] y) {{ {nodes} }}")
    proto.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    assert "b" in assert_converts(proto, out, {"i": (X * 9).astype(np.int64)})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"x": X * np.nan}, "every output NaN"), ({"x": X[:0]}, "are empty"), ({}, "are empty")],
)
def test_inputs_that_show_nothing_are_refused(inputs, message, out):
    with pytest.raises(RepairError, match=message):
        shapeir.fix(graph("y = Tanh(h)"), out, float16=True, inputs=inputs)


def test_the_report_says_what_was_not_given_or_done(tmp_path, out):
    proto = model("g (float[N,8] x, float[N,8] z) => (float[N,8] y) { y = Add(x, z) }")
    onnx.save(proto, tmp_path / "m.onnx")
    np.savez(given := tmp_path / "in.npz", x=X * 1e6)
    text = command.shapeir(
        "fix", tmp_path / "m.onnx", "-o", out, "--float16", "--inputs", given
    ).out
    assert "--inputs lacks z" in text
    assert "no node could be converted" in text
    assert "off by" not in text


def test_each_change_is_listed_once(out):
    nodes = "m = Cast<to = 1>(c)  y = Mul(x, m)"
    broken = model(f"g (bool[N] c, float16[N] x) => (float16[N] y) {{ {nodes} }}")
    assert shapeir.fix(broken, out, float16=True).count(conversion.UNDONE) == 1


def test_an_unnamed_node_is_reported_as_the_original_knows_it(tmp_path, out):
    proto = model("""g (float16[N,8] x) => (float16[N,8] y) <float16 k = {23552}>
        { big = Mul(x, k)  huge = Mul(big, k)  less = Div(x, k)  y = Mul(huge, less) }""")
    onnx.save(proto, path := tmp_path / "half.onnx")
    text = command.shapeir("fix", path, "-o", out, "--float16", "--format", "json").out
    assert '"Mul:y"' in text and "y_float32" not in text


def test_external_data_that_is_not_loaded_is_named(tmp_path, out):
    path = tmp_path / "m.onnx"
    onnx.save(graph("y = Relu(h)"), path, save_as_external_data=True, size_threshold=0)
    with pytest.raises(shapeir.ShapeirError, match="'w' has external data that is not") as raised:
        shapeir.fix(onnx.load(path, load_external_data=False), out, float16=True)
    assert "shapeir-" not in str(raised.value) and not out.exists()
