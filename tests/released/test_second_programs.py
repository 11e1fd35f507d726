"""Programs that were written for the second release (55bf42b). Fix shapeir, never the programs."""

import copy
import pickle

import numpy as np
import onnx
import pytest

import shapeir
from shapeir.plugin import Interval
from shapeir.testing import assert_finding, assert_shapes
from tests.command import shapeir as command
from tests.released.live import MODELS, PROGRAMS, SECOND

ACME = PROGRAMS / "axes_and_ranges.py"
CNN, BAKED = MODELS / "cnn.onnxtxt", MODELS / "cnn_baked_batch.onnxtxt"
BLOCK = MODELS / "transformer_block.onnxtxt"


def graph(body, constants=""):
    head = '<ir_version: 9, opset_import: ["": 18, "acme": 1]>'
    signature = "g (float[batch,6] x) => (float[?,?] y)"
    return onnx.parser.parse_model(f"{head} {signature} <{constants}> {{ {body} }}")


def operators(proto):
    return [node.op_type for node in proto.graph.node]


@pytest.mark.parametrize(
    ("node", "independent"),
    [
        ("acme.Crop<axis = 1, start = 2>", True),
        ("acme.ScaledRelu<factor = 2.0>", True),
        ("acme.AlongRow", True),
        ("acme.AcrossRows", False),
        ("acme.Double", None),
    ],
)
def test_axes_and_traits_decide_the_batch(node, independent):
    batch = shapeir.check(graph(f"[own] y = {node}(x)"), plugin=ACME).batch
    assert (batch.dim, batch.independent) == ("batch", independent)
    assert independent or (batch.node == "own" and batch.reason)


def test_a_fold():
    model = graph("s = Shape(x)\n d = acme.Double(s)\n y = ConstantOfShape(d)")
    assert_shapes(model, {"y": "[2 * batch, 12]"}, plugin=ACME)


def test_ranges_and_what_a_pass_reads():
    body = "c = Clip(x, low, high)\n scaled = acme.ScaledRelu<factor = 2.0>(c)\n y = Relu(scaled)"
    loaded = shapeir.load(graph(body, "float low = {-1}, float high = {3}"))
    assert shapeir.PassManager(["read"], plugins=[ACME]).run(loaded).result("read") == {
        "range": (0, 6),
        "uses": [("Clip", 1)],
        "constant": (True, 0, -1),
        "producer": "ScaledRelu",
        "is_input": True,
        "holds": [True, False, None],
        "batch": "batch",
        "clips": 1,
    }


def test_an_interval():
    a = Interval.of(0, 6)
    found = [a | Interval.of(8), a + 1, a - a, a * 2, a / 2, abs(a - 7), a.maximum(2), a.minimum(2)]
    expected = [(0, 8), (1, 7), (-6, 6), (0, 12), (0, 3), (1, 7), (2, 6), (0, 2)]
    np.testing.assert_allclose([(each.low, each.high) for each in found], expected, atol=1e-6)
    assert 0 in a and 7 not in a and a.is_finite and not (a.nan or a.minus_inf or a.plus_inf)
    assert a.through(np.tanh).high == pytest.approx(np.tanh(6))
    assert a.widened(1e-5).high > 6


def test_a_fusion_with_weights():
    constants = "float[6,1] w = {1, 2, 3, 4, 5, 6}, float a = {2}, float b = {5}"
    model = graph("t = MatMul(x, w)\n u = Mul(a, t)\n y = Mul(u, b)", constants)
    proto = shapeir.infer(model, plugin=PROGRAMS / "fold_scale.py", passes="fold-scale")
    (weights,) = map(onnx.numpy_helper.to_array, proto.graph.initializer)
    assert (operators(proto), [*weights.flat]) == (["MatMul"], [10, 20, 30, 40, 50, 60])


def test_an_operator_with_several_outputs_is_inserted():
    proto = shapeir.infer(graph("y = Identity(x)"), plugin=ACME, passes="split-and-join")
    assert operators(proto) == ["Split", "Concat"]


def test_a_repair(tmp_path):
    model, plugin = graph("[sum] y = Sum(x, x)"), PROGRAMS / "repair.py"
    assert assert_finding(model, "no-sum", plugin=plugin).fixable
    (change,) = shapeir.fix(model, tmp_path / "out.onnx", plugin=plugin, verify=True)
    assert (change.kind, change.node, change.message) == ("no-sum", "sum", "replaced Sum with Add")
    assert operators(onnx.load(tmp_path / "out.onnx")) == ["Add"]


def test_a_dynamic_batch_and_folding(tmp_path):
    dynamic, static = tmp_path / "dynamic.onnx", tmp_path / "static.onnx"
    assert shapeir.fix(BAKED, dynamic, dynamic_batch=True)
    assert shapeir.check(dynamic, dim="batch=1..8").ok
    shapeir.fix(graph("s = Shape(x)\n y = Reshape(x, s)"), static, fold=True, dim={"batch": 2})
    assert shapeir.check(static).graph.shape("y").dims == (2, 6)
    assert "Shape" not in operators(onnx.load(static))


def test_verify(tmp_path):
    model, x = graph("y = Relu(x)"), np.full((2, 6), -1, np.float32)
    np.savez(tmp_path / "x.npz", x=x)
    inputs = [{"x": x}, tmp_path / "x.npz"]
    assert shapeir.verify(model, lambda feeds: np.maximum(feeds["x"], 0), inputs=inputs).ok
    result = shapeir.verify(model, against=graph("y = Abs(x)"), rtol=1e-3, atol=1e-3)
    assert not result.ok and result.findings[0].code == "outputs-differ"
    assert [*shapeir.verify(model, precision="float16").node_block_list] == []


def test_diff():
    result = shapeir.diff(CNN, BAKED)
    assert not result.ok and result.findings[0].code == "contract-narrowed"
    assert shapeir.diff(CNN, BAKED, dim={"batch": 1}).ok


def test_cost_and_layout():
    cost = shapeir.check(BLOCK, dim={"sequence": 512}).cost
    assert (cost.parameter_bytes, cost.largest("batch", "2GiB")) == (2_913_884, 80)
    assert cost.operators[0].nodes and cost.heaviest[0].node and cost.heaviest[0].op_type
    sizes = {"image": [1, 3, 224, 224]}
    layout = shapeir.check(CNN, shape=sizes, engine="onnxruntime-avx512").layout
    tensor, reorder = layout.tensors[0], layout.reorders[0]
    assert tensor.name and tensor.shape.padded_dims and tensor.padded_bytes >= tensor.bytes
    assert reorder.tensor and reorder.bytes and reorder.source != reorder.target


def test_values_ties_and_copies():
    report = shapeir.check(SECOND / "models" / "lookup.onnxtxt")
    assert report.contract.values["ids"].stop == 8
    assert pickle.loads(pickle.dumps(report)).contract.values == report.contract.values
    assert copy.deepcopy(report.graph).shape("y").rank == report.graph.copy().shape("y").rank == 3
    tied = shapeir.check(PROGRAMS / "lm.onnxtxt", dim={"past": "2 * sequence", "sequence": 4})
    assert tied.graph.shape("present_key")[1] == 12


def test_a_chain(monkeypatch):
    monkeypatch.chdir(PROGRAMS)
    chain = (
        "encoder.onnxtxt decoder.onnxtxt --connect encoder.onnxtxt:hidden=decoder.onnxtxt:memory"
    )
    runs = [command("check", *chain.split(), "--dim", f"length={size}") for size in (1024, 1025)]
    assert [run.status for run in runs] == [0, 1]
    cache = "lm.onnxtxt:present_*=lm.onnxtxt:past_*"
    assert command("check", "lm.onnxtxt", "--connect", cache).status == 0


def test_serving(tmp_path):
    sizes, config = ("--dim", "batch=1..16"), tmp_path / "config.pbtxt"
    flags = command("contract", BLOCK, *sizes, "--format", "trtexec").out
    assert flags == "--minShapes=tokens:1x1 --optShapes=tokens:8x256 --maxShapes=tokens:16x512\n"
    assert command("contract", BLOCK, *sizes, "--format", "triton", "-o", config).status == 0
    assert "max_batch_size: 16" in config.read_text()
    assert shapeir.check(BLOCK, triton=config, batch="batch").ok
