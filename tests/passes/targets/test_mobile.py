"""The conditions that the builders of Core ML, NNAPI and QNN put on each operator."""

import pytest

from shapeir_passes.targets.mobile import coreml, nnapi
from tests.notation import check
from tests.passes.targets.test_providers import graph, reasons
from tests.passes.targets.verdicts import findings

X, MATRIX = "float[1,2,4,4] x", "float[4,4] x"
NEW_OPERATORS = "a = HardSigmoid(x) b = Sin(a) c = Cos(b) d = Ceil(c) y = Tile(d, k)"
FLOOR = 'nearest_mode="floor", coordinate_transformation_mode="asymmetric"'
QDQ = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {} y = QuantizeLinear(t, s, z)"
UINT8, INT8 = "float s = {1}, uint8 z = {0}", "float s = {1}, int8 z = {0}"
WEIGHTS = "int8[2,2,1,1] w = {1,1,1,1}, float[2] ws = {1,2}, int32[2] b = {0,0}"
QDQ_CONV = QDQ.format(
    "f = DequantizeLinear<axis=0>(w, ws) g = DequantizeLinear<axis=0>(b, ws) t = Conv(d, f, g)"
)
SCATTER = 'y = ScatterElements<reduction="add">(x, i, x)'
PADS = "int64[8] k = {0,1,0,0,0,0,0,0}"


def scales(*values):
    return f"float[4] k = {{{','.join(map(str, values))}}}"


def einsum(equation, inputs):
    return graph(f'y = Einsum<equation="{equation}">(x, w)', inputs)


TAKEN = {
    "coreml": [
        graph(NEW_OPERATORS, "float[1,8,4,4] x", "int64[4] k = {1,1,1,1}"),
        graph("y = Reshape(x, k)", X, "int64[1] k = {-1}"),
        graph("y = Gather(x, k)", X, "int64 k = {0}"),
        graph("t = Relu(x) y = Cast<to=6>(t)"),
        graph("y = Where(c, x, x)", f"{X}, bool[4] c"),
        graph("y = HardSwish(x)"),
        graph("y = Pad(x, k)", X, PADS),
        graph(f"y = Resize<{FLOOR}>(x, e, k)", X, f"float[0] e = {{}}, {scales(1, 1, 2, 2)}"),
        graph('y = Resize<mode="linear">(x, , k)', X, scales(1, 1, 0.5, 0.5)),
        graph("y = PRelu(x, k)", X, "float[2,1,1] k = {1,2}"),
    ],
    "nnapi": [
        graph("y = Gemm<transB=1>(x, w)", "float[1,8] x, float[4,8] w"),
        graph("y = Gather(e, i)", "float[100,8] e, int32[1,4] i"),
        graph("y = MatMul(x, x)"),
        graph("y = Clip(x, a, b)", X, "float a = {0}, float b = {6}"),
        graph("y, z = Split<axis=1>(x)"),
        graph(f"y = Resize<{FLOOR}>(x, , k)", X, scales(1, 1, 2, 2)),
        graph(QDQ_CONV, X, f"{UINT8}, {WEIGHTS}"),
    ],
    "qnn": [
        graph("t = Softplus(x) y = Selu(t)"),
        graph("r = Relu(x) " + QDQ_CONV.replace("(x,", "(r,"), X, f"{INT8}, {WEIGHTS}"),
        graph("y = Max(x, x, x)"),
        graph("y = Gemm<beta=0.0>(x, x, c)", f"{MATRIX}, float c"),
        graph("y = ReduceSum<noop_with_empty_axes=1>(x, k)", X, "int64[1] k = {1}"),
        graph("t = Cast<to=7>(x) u = Add(t, t) y = Cast<to=1>(u)"),
        graph("t = Dropout(x) y = Relu(t)"),
        graph("y = Resize(x, , k)", X, scales(1, 1, 2, 2)),
        einsum("ij,jk->ik", "float[2,3] x, float[3,4] w"),
        einsum("bid,bjd->bij", "float[1,2,3] x, float[1,4,3] w"),
        einsum("bhwc,hkc->bhwk", "float[1,2,3,4] x, float[2,5,4] w"),
        einsum("bchq,bkhc->bkhq", "float[1,2,3,4] x, float[1,5,3,2] w"),
    ],
}
REFUSED = {
    "coreml": [
        (graph("y = Reshape(x, k)", "float[n,s,8] x, int64[4] k"), "shape to be constant"),
        (graph("y = Reshape(x, k)", "float[n,8] x", "int64[1] k = {-1}"), "a static shape"),
        (graph("y = Flatten(x)"), "the NeuralNetwork format"),
        (graph("y = Gather(x, k)", "float[n,8] x", "int64 k = {0}"), "for a scalar index"),
        (graph("y = Gather(x, k)", f"{X}, int64[1,1,1] k"), "at most 5 axes, not 6"),
        (graph("y = MatMul(x, v)", f"{MATRIX}, float[4] v"), "neither to be a vector"),
        (graph("y = Conv(x, w)", "float[1,1,16385] x, float[1,1,3] w"), "at most 16,384"),
        (graph("y = Pow(x, k)", X, "int64 k = {2}"), "the same type"),
        (graph('y = Pad<mode="reflect">(x, k)', X, PADS), "last two axes"),
        (graph("y = Resize(x, , k)", X, scales(1, 1, 2, 2)), "nearest_mode to be floor"),
        (graph(f"y = Resize<{FLOOR}>(x, , k)", X, scales(1, 1, 1.5, 2)), "whole factors"),
        (graph(f"y = Resize<{FLOOR}>(x, , k)", X, scales(1, 2, 2, 2)), "last two axes"),
        (graph("y = PRelu(x, k)", X, "float[4] k = {1,2,3,4}"), "[C, 1, 1]"),
        (graph("y = LayerNormalization(x, w)", f"{X}, float[4] w"), "Scale to be constant"),
        (graph("y, z = Split(x, k)", "float[n] x", "int64[2] k = {1,1}"), "a static size"),
        (graph("y = Where(c, x, x)", "int64[4] x, bool[4] c"), "does not take int64"),
    ],
    "nnapi": [
        (graph("y = Gather(e, i)", "float[100,8] e, int64[1,4] i"), "int32 or constant"),
        (graph("y = Gemm(x, x)", MATRIX), "or transB to be 1"),
        (graph("y = Gemm<transB=1>(x, x, x)", MATRIX), "C to be one row"),
        (graph("y = MatMul(x, x)", MATRIX), "B to be constant"),
        (graph("y = MatMul(x, w)", f"{X}, float[4,4] w"), "same leading dims"),
        (graph("y = Relu(x)", "float16[4] x"), "does not take float16"),
        (graph("y = Add(x, x)", "float[1,1,1,1,1] x"), "at most 4 axes, not 5"),
        (graph("y = Cast<to=7>(x)"), "not int64"),
        (graph("y = Clip(x, a)", X, "float a = {1}"), "the range 0 to 6"),
        (graph("y = Max(x, x, x)"), "2 inputs, not 3"),
        (graph("y = MaxPool<kernel_shape=[2,2], ceil_mode=1>(x)"), "ceil_mode to be 0"),
        (graph("y, z = Split<axis=2>(x, k)", X, "int64[2] k = {1,3}"), "equal size"),
        (graph("y = Resize(x, , k)", X, scales(1, 1, 2, 2)), "to be asymmetric"),
        (graph("y = QuantizeLinear(x, s, z)", X, INT8), "uint8, not int8"),
        (graph(QDQ.format("t = Tanh(d)"), X, UINT8), "not to be quantised"),
    ],
    "qnn": [
        (graph("y = ReduceProd(x)"), "is not supported"),
        (
            graph("y = GatherND<batch_dims=1>(x, i)", f"{MATRIX}, int64[4,1] i"),
            "batch_dims to be 0",
        ),
        (graph(SCATTER, f"{MATRIX}, int64[4,4] i"), "integers for a reduction"),
        (
            graph("y = InstanceNormalization<epsilon=0.0>(x, k, k)", X, "float[2] k = {1,2}"),
            "take epsilon=0",
        ),
        (graph("y = Sum(x)"), "one input alone"),
        (graph("y = Add(x, x)", "int8[4] x"), "does not take int8"),
        (graph("y = Neg(x)", "int32[4] x"), "does not take int32"),
        (graph("y = Pow(x, k)", X, "int64 k = {2}"), "does not take int64"),
        (graph("y = Cast<to=7>(x)"), "an int64 output of the model"),
        (graph("y = Reshape(x, k)", X, "int64[6] k = {1,1,1,2,4,4}"), "at most 5 axes, not 6"),
        (graph("y = Relu(x)", "float[0,3] x"), "not empty"),
        (graph("y = Clip(x, a, b)", X, "float a = {2}, float b = {1}"), "at most max"),
        (graph("t = Relu(x) y = Dropout(t)"), "Dropout is not supported"),
        (graph("y, m = LayerNormalization(x, w)", f"{X}, float[4] w"), "Mean to be omitted"),
        (graph("y = QuantizeLinear(x, s, z)", X, UINT8), "at an input of the model"),
        (graph("y = NonZero(x)"), "an output of a static shape"),
        (graph("y = Gemm<alpha=2.0>(x, x)", MATRIX), "alpha to be 1"),
        (graph("y = LayerNormalization<axis=0>(x, x)", MATRIX), "last axis only"),
        (graph("y = LRN<size=2>(x)"), "an odd size"),
        (graph("y = MaxPool<kernel_shape=[1,1,1]>(x)", "float[1,1,2,2,2] x"), "rank 5"),
        (graph("y = Resize(x, , k)", X, scales(1, 2, 2, 2)), "keep the batch and the channels"),
        (graph("y = QuantizeLinear(x, s)", X, "float[2] s = {1,2}"), "one scale"),
        (einsum("ij,jk->ki", "float[2,3] x, float[3,4] w"), "one matrix product"),
    ],
}


@pytest.mark.parametrize(
    ("target", "text"), [(target, text) for target, texts in TAKEN.items() for text in texts]
)
def test_taken(target, text):
    assert check(text, 17).ok
    assert reasons(text, target) == []


@pytest.mark.parametrize(
    ("target", "text", "need"), [(target, *row) for target, rows in REFUSED.items() for row in rows]
)
def test_refused(target, text, need):
    assert check(text, 17, target=target).ok
    (fallback,) = (found for found in findings(text, target) if found.code == "cpu-fallback")
    assert need in fallback.message


@pytest.mark.parametrize("target", ["coreml", "nnapi"])
def test_a_builder_may_not_serve_an_old_opset(target):
    assert reasons(graph("y, z = Split<axis=1>(x)"), target, 11) == [
        "Split is not supported before opset 13"
    ]


@pytest.mark.parametrize("found", [coreml.PROVIDER, nnapi.PROVIDER], ids=["coreml", "nnapi"])
def test_every_condition_is_on_an_operator_that_has_a_builder(found):
    assert {*found.rules, *found.since, *found.operator_types} <= found.builders


NUMBERS = "float r = {1.4142135}, float q = {0.70710678}, float one = {1}, float h = {0.5}"
GATE = "b = Erf(a) c = Add(b, one)"
LAYER_NORM = """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, r)
    v = ReduceMean<axes=[-1]>(p) a = Add(v, h) s = Sqrt(a) n = Div(d, s) y = Mul(n, q)"""
SHUFFLE = "a = Reshape(x, s) b = Transpose<perm=[0,1,3,2,4,5]>(a) y = Reshape(b, t)"
INTEGER_LAYER = """q, s, z = DynamicQuantizeLinear(x) m = MatMulInteger(q, w, z) c = Cast<to=1>(m)
    k = Mul(s, h) y = Mul(c, k)"""


def shuffle(batch):
    sizes = f"int64[6] s = {{{batch},2,4,2,4,4}}, int64[3] t = {{-1,16,4}}"
    return graph(SHUFFLE, f"float[{batch},8,8,4] x", sizes)


@pytest.mark.parametrize(
    "text",
    [
        graph(f"a = Div(x, r) {GATE} d = Mul(x, c) y = Mul(d, h)", X, NUMBERS),
        graph(f"a = Div(x, r) {GATE} d = Mul(x, h) y = Mul(d, c)", X, NUMBERS),
        graph(f"a = Mul(x, q) {GATE} d = Mul(h, c) y = Mul(x, d)", X, NUMBERS),
        graph(LAYER_NORM, X, NUMBERS),
        graph(INTEGER_LAYER, "float[4,2] x", "int8[2,2] w = {1,2,3,4}, float h = {0.5}"),
        graph("q, s, z = DynamicQuantizeLinear(x) d = DequantizeLinear(q, s, z) y = Neg(d)"),
        shuffle(1),
    ],
)
def test_qnn_takes_a_group_that_it_fuses(text):
    assert reasons(text, "qnn") == []


@pytest.mark.parametrize(
    "body",
    [
        f"a = Div(x, r) {GATE} y = Mul(x, c)",
        f"a = Mul(q, x) {GATE} d = Mul(x, c) y = Mul(d, h)",
        f"a = Div(x, r) {GATE} n = Neg(x) d = Mul(n, c) y = Mul(d, h)",
        f"a = Div(x, r) {GATE} d = Mul(x, c) e = Mul(d, h) y = Add(e, b)",
    ],
)
def test_qnn_leaves_an_erf_that_is_not_in_a_gelu(body):
    assert reasons(graph(body, X, NUMBERS), "qnn") == ["Erf is not supported"]


def test_qnn_leaves_a_group_that_does_not_fit():
    assert "Transpose does not take an input of rank 6" in reasons(shuffle(2), "qnn")
    computed = graph(INTEGER_LAYER, "float[4,2] x, int8[2,2] w", "float h = {0.5}")
    assert "MatMulInteger is not supported" in reasons(computed, "qnn")
