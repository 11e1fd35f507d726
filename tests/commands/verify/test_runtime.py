import os
import signal
import sys

import numpy as np
import onnx
import pytest

from shapeir.commands.verify import runtime
from shapeir.commands.verify.runtime import Runtime
from shapeir.files import read_model
from tests.command import shapeir
from tests.installed import needs
from tests.notation import model
from tests.saving import found

RELU = "g (float[n] x) => (float[n] y) { y = Relu(x) }"


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_crash_is_a_finding_and_the_other_runs_go_on(verify, monkeypatch):
    run = Runtime.trace

    def crash_once(self, *arguments):
        monkeypatch.undo()
        os.kill(self._child.process.pid, signal.SIGKILL)
        return run(self, *arguments)

    monkeypatch.setattr(Runtime, "trace", crash_once)
    result = verify(RELU)
    assert (result.status, found(result)) == (1, ["error run-failed"])
    assert "crashed: its process died of signal 9" in result.json["findings"][0]["message"]
    assert [each["result"] for each in result.json["runs"]] == ["failed", "agrees", "agrees"]


@needs("onnx", "1.18", "a first input that is left blank in ONNX text")
def test_a_run_that_never_ends_is_stopped(verify, monkeypatch):
    run = Runtime.trace

    def impatient(self, *arguments):
        monkeypatch.setattr(runtime, "MAX_SECONDS", 0.2)
        return run(self, *arguments)

    monkeypatch.setattr(Runtime, "trace", impatient)
    result = verify("""g (float[2] x) => (float[2] y) <bool yes = {1}> {
        y = Loop(, yes, x) <body = b (int64 i, bool go, float[2] v) => (bool more, float[2] w)
            { more = Identity(go)  w = Neg(v) }>
    }""")
    assert result.status == 2
    assert "takes more than 0.2 seconds" in result.out


def test_without_onnxruntime_it_says_how_to_install_it(verify, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = verify(RELU)
    assert (result.status, result.out) == (2, "")
    assert "pip install onnxruntime" in result.err


@pytest.mark.parametrize("as_links", [False, True])
def test_external_data_is_read_where_it_lies(tmp_path, as_links):
    proto = model("g (float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f"), "w"))
    path = tmp_path / "snapshot" / "model.onnx"
    path.parent.mkdir()
    onnx.save(proto, path, save_as_external_data=True, location="model.data")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate([*path.parent.iterdir()] if as_links else ()):
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")
    before = sorted(tmp_path.rglob("*"))
    result = shapeir("verify", path)
    assert result.status == 0, result
    assert "1 of 1 tensor compared" in result.out
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
@pytest.mark.parametrize("optimised", [False, True])
def test_large_inline_weights_are_read_where_they_lie(tmp_path, link, optimised):
    weight = np.arange(100_000, dtype="f").reshape(2, -1)
    proto = model("g (float[1,2] x) => (float[1,50000] y) <float w = {0}> { y = MatMul(x, w) }")
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(proto, tmp_path / "blob.onnx")
    getattr(path := tmp_path / "model.onnx", link)(tmp_path / "blob.onnx")
    x = np.ones((1, 2), "f")
    with runtime.new_runtime() as running:
        running.load_unchanged(read_model(path), optimised)
        assert np.array_equal(running.outputs({"x": x})["y"], x @ weight)
        assert running._path.stat().st_size < 1000


@needs("onnx", "1.19", "arrays of 4-bit integers")
def test_a_feed_of_4_bit_integers_is_packed():
    text = "g (int4[3] x) => (float[3] y) <float s = {1}> { y = DequantizeLinear(x, s) }"
    x = np.array([1, -2, 3]).astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
    with runtime.new_runtime() as running:
        running.load_unchanged(read_model(model(text)))
        assert running.outputs({"x": x})["y"].tolist() == [1, -2, 3]
