"""Models in which onnxruntime's CPU provider hides what float16 does to a square."""

import numpy as np
import onnx.parser
import pytest

import shapeir
from shapeir.analysis.shapes import Sizes
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.verifying import Comparer
from shapeir.commands.verify.runtime import new_runtime
from shapeir.commands.verify.sessions import model_run, rounded_run
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.files import read_model
from tests.notation import model

ROOT = "q = Mul(h, h)  r = Sqrt(q)"
SPELLINGS = [
    ROOT,
    "q = Mul(h, h)  i = Identity(q)  r = Sqrt(i)",
    "g = com.microsoft.FastGelu(h)  q = Mul(g, g)  w = com.microsoft.Gelu(q)  r = Sqrt(w)",
    "r = local.Root(h)",
    """r = If(yes) <then_branch = t () => (float16[n] a) { q = Mul(h, h)  a = Sqrt(q) },
        else_branch = e () => (float16[n] a) { q = Neg(h)  a = Abs(q) }>""",
    """r = Loop(one, yes, h) <body = b (int64 i, bool go, float16[n] e) => (bool on, float16[n] a)
        { on = Identity(go)  q = Mul(e, e)  a = Sqrt(q) }>""",
    """r = Scan(h) <num_scan_inputs = 1,
        body = b (float16 e) => (float16 a) { q = Mul(e, e)  a = Sqrt(q) }>""",
    """s = SequenceConstruct(h)
       m = SequenceMap(s) <body = b (float16[n] e) => (float16[n] a) { q = Mul(e, e)  a = Sqrt(q) }>
       r = ConcatFromSequence<axis = 0>(m)""",
]
LARGE = {"x": np.array([300, 200], np.float32)}


def narrow(nodes):
    return parsed(f"h = Cast<to = 10>(x)  {nodes}  y = Cast<to = 1>(r)")


def parsed(nodes):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17, "local": 1, "com.microsoft": 1]>
        g (float[n] x) => (float[n] y) <bool yes = {{1}}, int64 one = {{1}}> {{ {nodes} }}
        <domain: "local", opset_import: ["": 17]> Root (h) => (r) {{ {ROOT} }}""")


@pytest.mark.parametrize("nodes", SPELLINGS)
def test_a_rounded_run_overflows_where_a_plain_one_does_not(nodes):
    inference = shapeir.check(narrow(nodes)).inference
    with new_runtime() as runtime:
        assert np.isfinite(model_run(runtime, inference.graph)(LARGE)["y"]).all()
        assert rounded_run(runtime, inference)(LARGE)["y"].tolist() == [np.inf, 200]


@pytest.mark.parametrize("nodes", [ROOT, SPELLINGS[3], SPELLINGS[6]])
def test_an_overflow_is_found_without_a_reference(nodes):
    findings = shapeir.verify(narrow(nodes), inputs=LARGE).findings
    assert [(found.code, found.severity) for found in findings] == [("not-finite", "error")]


def test_a_divisor_that_vanishes_is_found_without_a_reference():
    vanishing = narrow("q = Mul(h, h)  r = Div(h, q)")
    [found] = shapeir.verify(vanishing, inputs={"x": np.array([1e-4], np.float32)}).findings
    assert (found.code, found.node) == ("not-finite", "Div:r")


@pytest.mark.parametrize("is_reference", [False, True])
@pytest.mark.parametrize(("size", "ok"), [(1, True), (300, False), (1e-4, False)])
def test_both_sides_of_a_comparison_are_rounded(is_reference, size, ok):
    scaled = "a = Sqrt(q)  r = Div(a, h)"
    models = narrow(f"q = Mul(h, h)  {scaled}"), parsed("a = Abs(x)  y = Div(a, x)")
    inputs = {"x": np.full(2, size, np.float32)}
    result = shapeir.verify(*(models[::-1] if is_reference else models), inputs=inputs)
    helps = [found.help for found in result.findings if found.code == "outputs-differ"]
    assert ["hides this on the CPU" in help for help in helps] == ([] if ok else [True])


@pytest.mark.parametrize(
    "nodes",
    ["t = Transpose(h)  r = MatMul(h, t)", "r = Gemm<transB = 1>(h, h)", "r = ReduceSum(h, last)"],
)
def test_a_sum_inside_a_node_is_rounded_only_once(nodes):
    text = f"""g (float16[2,2100] x) => (float16[2,?] y) <int64[1] last = {{1}}>
        {{ h = Abs(x)  {nodes}  y = Abs(r) }}"""
    inference = shapeir.check(model(text)).inference
    with new_runtime() as runtime:
        y = rounded_run(runtime, inference)({"x": np.ones((2, 2100), np.float16)})["y"]
    assert (y == 2100).all()  # a sum in float16 stops at 2048


def test_the_comparison_of_fix_is_rounded():
    original = read_model(parsed("a = Mul(x, x)  h = Cast<to = 10>(a)  y = Cast<to = 1>(h)"))
    hidden = "big = Constant<value_float = 6e4>()  k = Cast<to = 10>(big)  q = Mul(h, h)"
    copy = read_model(
        narrow(f"{hidden}  u = Mul(q, k)  w = Mul(u, k)  d = Div(w, k)  r = Div(d, k)")
    )
    rules = shapeir.check(original.proto).inference.rules
    with pytest.raises(RepairError, match="is inf, not"):
        Comparer(original, original, rules, Tolerance()).outputs(copy, Sizes(), None)
