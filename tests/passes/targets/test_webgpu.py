"""The WebGPU target. Each expectation is what the two real providers did."""

import pytest

from tests.passes.targets.test_providers import graph, reasons
from tests.passes.targets.verdicts import objections

JS = " in the JavaScript provider"
ATTENTION = "float[1,4,8] x, float[8,24] w, float[24] b, int32[1,4] mask"
BRANCHES = """y = If(c) <then_branch = a () => (float[4] t) { t = Relu(x) },
                         else_branch = b () => (float[4] e) { e = Neg(x) }>"""
LOOP = """y = Loop(n, "", x) <body = b (int64 i, bool c, float[4] v) => (bool c, float[4] w) {
    w = Relu(v) }>"""
GATHER = "y = com.microsoft.GatherBlockQuantized<block_size=64>(x, i, s)"

CASES = [
    (graph("y = Relu(x)", "float16[4] x"), 17, []),
    (graph("y = Conv(x, x)", "float[1,1,2,2,2] x"), 17, []),
    (graph("y = Cast<to=7>(x)"), 17, ["Cast does not take int64" + JS]),
    (graph("y = Max(x, x)"), 17, ["Max is not supported" + JS]),
    (graph("y = EyeLike(x)", "float[2,2] x"), 17, ["EyeLike is not supported"]),
    (graph("t = Relu(x)\n y = Identity(t)"), 17, []),
    (graph("y = Identity(x)"), 17, ["Identity is not supported" + JS]),
    (graph("t = Dropout(x)\n y = Relu(t)"), 17, []),
    (graph("t = Relu(x)\n y = Dropout(t)"), 17, ["Dropout is not supported"]),
    (graph("t, m = Dropout(x)\n y = Where(m, t, x)"), 17, ["Dropout is not supported"]),
    (
        graph("y = SequenceConstruct(c)", "float x", "float[1] c = {1}"),
        17,
        ["SequenceConstruct is not supported"],
    ),
    (graph(BRANCHES, "float[4] x, bool c"), 21, []),
    (graph(BRANCHES, "float[4] x, bool c"), 23, ["If has no kernel for its version 23"]),
    (graph(LOOP, "float[4] x, int64 n"), 17, ["Loop is not supported"]),
    (graph("y = com.microsoft.Attention<num_heads=2>(x, w, b)", ATTENTION), 17, []),
    (
        graph("y = com.microsoft.Attention<num_heads=2>(x, w, b, mask)", ATTENTION),
        17,
        ["Attention needs its input mask_index to be omitted in the native provider"],
    ),
    (graph(GATHER, "uint4[8,32] x, int64[2] i, float[8,1] s"), 21, []),
    (
        graph(GATHER, "uint8[8,32] x, int64[2] i, float[8,1] s"),
        21,
        ["com.microsoft.GatherBlockQuantized does not take uint8" + JS],
    ),
    (graph("y = com.microsoft.Inverse(x)"), 17, ["com.microsoft.Inverse is not supported"]),
]


@pytest.mark.parametrize(("text", "opset", "expected"), CASES)
def test_what_falls_back(text, opset, expected):
    assert reasons(text, "webgpu", opset) == expected


def test_an_opset_that_the_browser_does_not_load_is_a_warning():
    assert not objections(graph("y = Relu(x)"), "webgpu", 26)
    assert objections(graph("y = Relu(x)"), "webgpu", 27) == [
        "warning[target-version] opset 27 of ai.onnx is too new for onnxruntime-web 1.31"
    ]
