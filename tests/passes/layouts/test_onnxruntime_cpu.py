import os
from pathlib import Path

import onnx
import pytest

import shapeir
from tests.passes.layouts.nchwc import actual, predicted, with_weights
from tests.passes.layouts.networks import Network

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
SEEDS = range(200 if os.environ.get("SHAPEIR_LONG") else 60)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_network_is_laid_out_as_onnxruntime_does(seed):
    model = Network(seed).model()
    assert predicted(model) == actual(model)


@pytest.mark.parametrize("name", ["shufflenet", "squeezenet"])
def test_a_real_network_is_laid_out_as_onnxruntime_does(name):
    model = LIGHT / f"light_{name}.onnx"
    assert predicted(model) == actual(model)


def between_convs(body, source="float[1,32,8,8] x", functions=""):
    text = f"""g ({source}) => (float[?,?,?,?] y)
        <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}, float zero = {{0}},
         int64[4] sizes = {{1, 32, 16, 16}}>
        {{ a = Conv(x, u)\n{body}\ny = Conv(b, v) }}\n{functions}"""
    return with_weights(text, dict.fromkeys("uvw", (32, 32, 1, 1)))


@pytest.mark.parametrize(
    "body",
    [
        "d = Div(a, root) e = Erf(d) f = Add(e, one) g = Mul(a, f) b = Mul(g, half)",
        "d = Div(a, root) e = Erf(d) f = Add(e, one) g = Mul(a, half) b = Mul(g, f)",
        "d = Div(a, half) e = Erf(d) f = Add(e, one) g = Mul(a, f) b = Mul(g, half)",
        "m = Mul(a, root) s = Sigmoid(m) b = Mul(a, s)",
        "r = Relu(a) b = Clip(r, zero, one)",
        "r = Relu(a) b = LeakyRelu(r)",
        "r = Relu(a) b = Add(r, zero)",
        "b = Dropout(a)",
        "e = Elu(a) f = Elu(a) g = Conv(e, w) h = Conv(f, u) b = Add(g, h)",
        "b, i = MaxPool<kernel_shape=[2,2]>(a)",
        "b = AveragePool<kernel_shape=[3,3], ceil_mode=1, count_include_pad=1>(a)",
        "g = GlobalAveragePool(x) b = Add(a, g)",
        'b = Resize<mode="linear">(a, "", "", sizes)',
        "s = Shape(a) c = ConstantOfShape(s) b = Add(a, c)",
    ],
)
def test_what_is_fused_first(body):
    model = between_convs(body)
    assert predicted(model) == actual(model)


@pytest.mark.parametrize("other", ["Conv(x, w)", "Conv(a, w)"])
def test_open_sizes_are_equal_only_along_a_blocked_chain(other):
    model = between_convs(f"c = {other} b = Mul(a, c)", "float[1,32,H,W] x")
    assert predicted(model) == actual(model)


def test_a_function_is_opened_up():
    function = """<domain: "local", opset_import: ["": 21]>
        Block (p, k) => (q) { c = Conv(p, k) q = LeakyRelu(c) }"""
    model = between_convs("b = local.Block(a, w)", functions=function)
    assert predicted(model) == actual(model)


def test_no_layout_crosses_into_a_subgraph():
    body = """b = If(c) <then_branch = t () => (float[1,32,8,8] p) { p = Conv(a, w) },
        else_branch = e () => (float[1,32,8,8] q) { q = MaxPool<kernel_shape=[1,1]>(a) }>"""
    model = between_convs(body, "float[1,32,8,8] x, bool c")
    assert predicted(model) == actual(model)


def test_a_weight_that_a_caller_may_replace_keeps_its_conv_plain():
    model = between_convs("b = Conv(a, w)", "float[1,32,8,8] x, float[32,32,1,1] w")
    assert predicted(model) == actual(model)
    assert predicted(model).plain


@pytest.mark.parametrize(
    ("engine", "stored", "reorders"),
    [
        ("onnxruntime-avx512", [32, 32, 48, 24, 24], 1),
        ("onnxruntime-avx2", [24, 24, 40, 24, 24], 3),
    ],
)
def test_each_block_size_pads_its_own_way(engine, stored, reorders):
    text = """g (float[1,3,32,32] x) => (float[?,?,?,?] e) {
        a = Conv(x, wa) b = Conv<group=20>(a, wb) c = Conv(b, wc) d = Conv(c, wd)
        e = MaxPool<kernel_shape=[2,2]>(d) }"""
    weights = {"wa": (20, 3, 3, 3), "wb": (20, 1, 3, 3), "wc": (35, 20, 1, 1), "wd": (24, 35, 3, 3)}
    report = shapeir.check(with_weights(text, weights), engine=engine)
    assert [report.graph.shape(name).padded_dims[1] for name in "abcde"] == stored
    assert len(report.passes.result("layout-padding").reorders) == reorders
