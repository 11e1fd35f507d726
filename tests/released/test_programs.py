"""Programs that were written for release 0.1.0. Fix shapeir, never the programs."""

import pickle
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import onnx
import pytest

import shapeir
from shapeir import DType, EnumMask, Layout, Permutation, Severity, TensorShape, plugin
from shapeir.testing import assert_finding, assert_shapes, assert_valid
from tests.command import shapeir as command
from tests.released.live import MODELS, PROGRAMS

CNN, SPEECH, MIX = MODELS / "cnn.onnxtxt", PROGRAMS / "speech.onnxtxt", PROGRAMS / "mix.onnxtxt"
EVERY = PROGRAMS / "every_member.py"


def test_a_plugins_own_tests(monkeypatch):
    monkeypatch.syspath_prepend(PROGRAMS)
    monkeypatch.delitem(sys.modules, "custom_operator", raising=False)
    program = runpy.run_path(str(PROGRAMS / "acme_checks.py"))
    del sys.modules["custom_operator"]
    tests = [test for name, test in program.items() if name.startswith("test_")]
    assert len(tests) == 3
    for test in tests:
        test()


def test_a_rule_adds_to_the_contract():
    rules = PROGRAMS / "custom_operator.py"
    assert_valid(SPEECH, plugin=rules, strict=True, dim="frames=32")
    assert_finding(SPEECH, "invalid-size", node="fold", plugin=rules, dim="frames=30")


def test_a_rewrite():
    plugins = [PROGRAMS / "custom_operator.py", PROGRAMS / "rewrite.py"]
    proto = shapeir.infer(SPEECH, plugin=plugins, passes="expand-hard-swish")
    assert [node.op_type for node in proto.graph.node] == ["FoldTime", "HardSigmoid", "Mul"]


def test_the_other_edits():
    proto = shapeir.infer(MIX, plugin=EVERY, passes="scale", options={"scale": {"factor": 3.0}})
    assert [node.op_type for node in proto.graph.node] == ["Mix", "Mul", "Relu", "Exp"]
    assert onnx.numpy_helper.to_array(proto.graph.initializer[-1]) == 3


def test_a_target():
    assert_finding(CNN, "no-relu", plugin=PROGRAMS / "chip.py", target="chip>=1")
    assert_valid(CNN, plugin=PROGRAMS / "chip.py", target="chip==2")


def test_a_sparse_network():
    rules, model = PROGRAMS / "minkowski_operators.py", PROGRAMS / "minkowski_unet.onnxtxt"
    report = shapeir.check(model, plugin=rules, dim="points=100000")
    maps = report.passes.result("sparse-networks").kernel_maps
    assert report.ok
    assert sorted((len(found.layers), found.rows) for found in maps) == [(1, 100000), (2, 100000)]


def test_what_a_pass_reads_and_reports():
    report = shapeir.check(MIX, plugin=EVERY, passes="survey")
    assert report.passes.result("survey") == {
        "node": ("mix", "Mix", "acme", ["x", "weights", "shape"], ["mixed", "kept"]),
        "attributes": {"kernel": 4},
        "shapes": ["[rows, 2]", "[rows, 2]"],
        "elements": [3, 4],
        "constant": [1, 2],
        "readers": ["relu"],
        "operators": ["relu", "neg"],
        "ancestors": {"input:x", "initializer:weights", "initializer:shape"},
        "accepts": [True, False, True, False],
        "notes": {"shape": [3, 4]},
    }
    (odd,) = (finding for finding in report.findings if finding.code == "odd")
    assert (odd.severity, odd.node, odd.related) == ("info", "mix", ("relu",))
    assert (odd.message, odd.cause, odd.help, odd.source) == ("odd", "cause", "help", None)


def test_a_rule_refuses_a_node():
    text = MIX.read_text()
    assert not shapeir.check(onnx.parser.parse_model(text.replace("=4", "=3")), plugin=EVERY).ok
    assert_shapes(text, {"y": "[rows, 2]"}, plugin=EVERY)


def test_an_engine_and_a_count():
    graph = shapeir.check(CNN, plugin=EVERY, engine="npu").graph
    assert [graph.shape(name).padded_dims[1] for name in ("stem_out", "body_act")] == [20, 48]
    cost = command("cost", MIX, "--plugin", EVERY, "--dim", "rows=8", "--format", "json")
    assert cost.json["macs"] == 16


def test_the_graph_and_the_pass_manager(tmp_path):
    graph = shapeir.load(CNN)
    outcome = shapeir.PassManager().run(graph)
    assert isinstance(graph, nx.MultiDiGraph)
    assert graph.nodes["head"]["op_type"] == "Gemm"
    assert str(graph.nodes["head"]["shapes"][0]) == "[batch, 10]"
    assert graph.edges["flatten", "head", 0]["tensor"] == "features"
    assert outcome.ran.all_set("shape-inference") and outcome.valid.all_clear("cost")
    assert outcome.timings and not outcome.findings
    assert isinstance(outcome.result("input-contract"), shapeir.Contract)
    shapeir.save(graph, tmp_path / "saved.onnx")
    assert shapeir.infer(tmp_path / "saved.onnx", tmp_path / "static.onnx", dim="batch=1") is None
    assert (
        onnx.load(tmp_path / "static.onnx").graph.output[0].type.tensor_type.shape.dim[0].dim_value
    )


def test_the_contract():
    report = shapeir.check(MODELS / "transformer_block.onnxtxt")
    contract = report.contract
    assert [contract.accepts({"tokens": [1, size]}) for size in (512, 513)] == [True, False]
    assert contract.lines[1].statement == "1..512"
    assert set(contract.example()) == {"batch", "sequence"}
    assert contract.assumptions and not contract.is_partial
    assert report.coverage.resolved == report.coverage.tensors == 25


def test_many_models():
    paths = [CNN, MODELS / "cnn_wrong_channels.onnxtxt", MODELS / "absent.onnx"]
    with ThreadPoolExecutor(1) as executor:
        summaries = pickle.loads(pickle.dumps(shapeir.check_all(paths, executor=executor)))
    assert [(s.path, s.ok, s.checked, bool(s.error), len(s.findings)) for s in summaries] == [
        (paths[0], True, True, False, 0),
        (paths[1], False, True, False, 1),
        (paths[2], False, False, True, 0),
    ]
    with pytest.raises(shapeir.ShapeirError):
        shapeir.check(paths[2])


def test_the_value_types():
    image = TensorShape.parse("1x3x224x224").with_layout(Layout.N16CX)
    assert (image[1], image[-2:], image.padded_dims[1]) == (3, (224, 224), 16)
    assert (image.bytes(), image.bytes(padded=True)) == (602_112, 3_211_264)
    assert TensorShape.parse("640x480x3", image_order=True).dims == (1, 3, 480, 640)
    assert str(TensorShape.parse("[batch, 1]").broadcast(TensorShape([4]))) == "[batch, 4]"
    plain = TensorShape([2, 3, 4], DType.INT8)
    assert (plain.rank, plain.axis(-1), plain.elements(1, 3), plain.strides) == (
        3,
        2,
        12,
        (12, 4, 1),
    )
    assert plain.with_dim(0, 5).permuted((2, 1, 0)).dims == (4, 3, 5)
    assert (plain.coordinates(23), len({plain, plain.with_dims(2, 3, 4)})) == ((1, 2, 3), 1)
    assert plain.is_static and not (plain.is_scalar or plain.is_empty or TensorShape(None).has_rank)
    order = Permutation((1, 2, 0))
    assert (order.apply("abc"), order.then(order.inverse())) == (("b", "c", "a"), (0, 1, 2))
    assert Permutation.fault((0, 0), 2) and not Permutation.fault((1, 0), 2)
    mask = EnumMask("a").set("b")
    assert (mask & EnumMask("b")) | EnumMask("c") == mask.clear("a").set("c")
    assert mask.any_set("a", "c") and mask.any_clear("a", "c")
    assert [*Severity] == ["error", "warning", "info"]


def test_the_functions_for_plugins():
    (n,) = TensorShape.parse("[n]")
    dims = [plugin.product([n, 2]), plugin.total([n, 2]), plugin.ceildiv(n, 2), (n - 1) % 3]
    dims += [plugin.minimum(n, 2), plugin.maximum(n, 2)]
    assert [plugin.evaluate(dim, {"n": 5}) for dim in dims] == [10, 7, 3, 1, 2, 5]
    assert isinstance(n, plugin.Symbol) and plugin.origin_of(n) is plugin.Origin.INPUT
    assert (plugin.counted(2, "node"), plugin.listed(["a", "b"])) == ("2 nodes", "a and b")
    assert plugin.innermost(plugin.SequenceType(TensorShape([2]))).dims == (2,)
    assert "Relu" in plugin.UNARY and "Add" in plugin.BROADCASTING
    report = shapeir.check(MODELS / "transformer_block.onnxtxt")
    assert plugin.worst_case(report.contract, 2 * report.graph.shape("tokens")[1]).bound == 1024
    assert "scores" in [claim.tensor for claim in plugin.claims(shapeir.load(CNN))]
