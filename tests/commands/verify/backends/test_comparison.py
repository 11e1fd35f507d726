"""Faults that no real runtime has on demand, in a stand-in for OpenVINO."""

import pytest

from shapeir.commands.verify.backends import choosing, comparison
from shapeir.commands.verify.backends.pace import Pace
from tests.saving import found

STAND_IN = """
import os
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime


class Core:
    def read_model(self, model):
        return onnx.load(model) if isinstance(model, str) else onnx.load_from_string(model)

    def compile_model(self, model, device, settings):
        assert settings == dict(INFERENCE_PRECISION_HINT="f32")
        nodes = model.graph.node
        makers = dict((node.output[0], node.op_type) for node in nodes)
        for node in nodes:
            {compiling}
        return Compiled(model)


class Compiled:
    def __init__(self, model):
        self.operators = [node.op_type for node in model.graph.node]
        self.sizes = []
        self.session = onnxruntime.InferenceSession(model.SerializeToString())
        self.inputs = [SimpleNamespace(names={{port.name}}) for port in self.session.get_inputs()]

    def __call__(self, feeds, share_inputs):
        names = (port.name for port in self.session.get_inputs())
        results = self.session.run(None, dict(zip(names, feeds.values())))
        {running}
        return SimpleNamespace(to_tuple=lambda: results)
"""

CHAIN = """g (float[n,8] x) => (float[n,8] y) {
    [first] a = Sin(x)
    [skip] s = Cos(x)
    [second] b = Tanh(a)
    [exp] c = Exp(b)
    [root] d = Sqrt(c)
    [sum] e = Add(d, s)
    [last] y = Softsign(e)
}"""

TO_FLOAT16 = "results = [r.astype(np.float16).astype(r.dtype) for r in results]"


@pytest.fixture
def on_stand_in(verify, tmp_path, monkeypatch):
    def run(*flags, compiling="pass", running="pass"):
        source = STAND_IN.format(compiling=compiling, running=running)
        (tmp_path / "openvino.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return verify(CHAIN, "--runtime", "openvino", *flags)

    return run


def test_a_fault_of_a_fusion_is_put_at_the_nodes_that_are_fused(on_stand_in, tmp_path):
    fused = "node.op_type == 'Sqrt' and makers.get(node.input[0]) == 'Exp'"
    pieces = tmp_path / "pieces"
    result = on_stand_in("--reproducer", pieces, compiling=f"if {fused}: node.op_type = 'Abs'")
    assert (result.status, found(result)) == (1, ["error outputs-differ"])
    assert result.json["divergence"]["nodes"] == ["root", "exp"]
    assert "only when root and exp run together" in result.json["findings"][0]["cause"]
    assert [*pieces.glob("*.onnx")]


def test_a_fault_that_needs_an_earlier_run_of_the_session(on_stand_in):
    stale = "{'Exp', 'Sqrt'} <= {*self.operators} and 1 in self.sizes and self.sizes[-1] > 2"
    running = f"self.sizes.append(len(results[0])); results[-1] += {stale}"
    result = on_stand_in(running=running)
    assert found(result) == ["error outputs-differ"]
    assert result.json["divergence"]["nodes"] == ["root", "exp"]
    assert "only after a run at n=1 in the same session" in result.json["findings"][0]["help"]


def test_a_crash_on_loading_names_the_node(on_stand_in):
    result = on_stand_in(compiling="if node.op_type == 'Exp': os._exit(3)")
    assert (result.status, found(result)) == (1, ["error run-failed"])
    (finding,) = result.json["findings"]
    assert finding["node"] == "exp" and "OpenVINO crashed" in finding["message"]


@pytest.mark.parametrize("when", ["len(results[0]) > 2", "feeds[0].min() < 0"])
def test_a_failure_on_some_inputs_fails(on_stand_in, when):
    result = on_stand_in(running=f"if 'Sin' in self.operators and {when}: raise OSError('lost')")
    assert (result.status, found(result)) == (1, ["error run-failed"])
    (finding,) = result.json["findings"]
    assert finding["node"] == "first" and "but openvino fails: lost" in finding["message"]
    assert result.json["runtime"]["agrees"] is False


def test_results_that_change_from_run_to_run_are_a_difference(on_stand_in):
    result = on_stand_in(compiling="if node.op_type == 'Exp': node.op_type = 'RandomUniformLike'")
    assert found(result) == ["error outputs-differ"]
    assert result.json["findings"][0]["node"] == "exp"


def test_float16_where_it_is_not_expected_is_named_as_the_likely_cause(on_stand_in):
    result = on_stand_in(running=TO_FLOAT16)
    assert found(result) == ["error outputs-differ"]
    assert "no more than float16" in result.json["findings"][0]["help"]


def test_a_backend_that_is_known_for_float16_may_round_but_not_be_wrong(on_stand_in, monkeypatch):
    monkeypatch.setitem(choosing._NARROW_FLOATS, "OpenVINO", "float16")
    assert on_stand_in(running=TO_FLOAT16).status == 0
    wrong = "if node.op_type == 'Sqrt': node.op_type = 'Abs'"
    assert on_stand_in(running=TO_FLOAT16, compiling=wrong).json["findings"][0]["node"] == "root"


def test_a_runtime_that_does_not_start_is_no_fault_of_the_model(on_stand_in):
    result = on_stand_in(compiling="raise OSError('no driver')")
    assert result.status == 2
    assert "is installed, but does not start: no driver" in result.out + result.err


def test_it_names_the_sizes_that_a_slow_runtime_is_spared(on_stand_in, monkeypatch):
    monkeypatch.setattr(Pace, "allows", lambda _, trial: trial.sizes["n"] < 10)
    result = on_stand_in(running="assert len(results[0]) < 10")
    assert (result.status, found(result)) == (0, ["info not-verified"])
    assert "would take more than 5 seconds" in result.json["findings"][0]["message"]


def test_sizes_stop_growing_at_the_limit_of_memory(on_stand_in, monkeypatch):
    monkeypatch.setattr(comparison, "_MAX_TENSOR_BYTES", 10 * 8 * 4)
    assert found(on_stand_in(running="assert len(results[0]) <= 10")) == []
