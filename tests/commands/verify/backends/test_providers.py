import shutil
from pathlib import Path

import onnxruntime
import pytest

import shapeir as api
from shapeir.errors import ShapeirError
from tests.command import shapeir
from tests.notation import model
from tests.optional import needs_webgpu
from tests.saving import found, saved

DET = "g (float[n,3,3] x) => (float[n] y) { a = Tanh(x) [det] d = Det(a) y = Sigmoid(d) }"
INSTALLED = onnxruntime.get_available_providers()


@pytest.fixture
def software_adapter(monkeypatch):
    """Use the Vulkan driver for the CPU that comes with Chromium."""
    chromium = Path(shutil.which("chromium") or "/").resolve()
    folders = (chromium.parent, chromium.parent.parent / "lib/chromium")
    drivers = [path for folder in folders for path in folder.glob("vk_swiftshader_icd.json")]
    if not drivers:
        pytest.skip("needs Chromium's SwiftShader")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(drivers[0]))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers[0].parent), prepend=":")
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")


@pytest.mark.parametrize("name", ["onnxruntime", "CPUExecutionProvider", "cpu"])
def test_a_provider_has_the_name_of_its_target_and_its_own(verify, name):
    result = verify(DET, "--runtime", name)
    runtime = result.json["runtime"]
    assert (result.status, runtime["name"], runtime["agrees"]) == (0, "onnxruntime", True)
    assert (len(runtime["nodes_on_runtime"]), runtime["nodes_on_cpu"]) == (3, [])


@pytest.mark.skipif("AzureExecutionProvider" not in INSTALLED, reason="it takes no standard node")
def test_it_does_not_pass_if_every_node_stays_on_the_cpu(verify):
    result = verify(DET, "--runtime", "AzureExecutionProvider")
    assert (result.status, found(result)) == (2, ["error not-verified"])
    runtime = result.json["runtime"]
    assert (runtime["agrees"], len(runtime["nodes_on_cpu"])) == (None, 3)


@pytest.mark.skipif("CUDAExecutionProvider" in INSTALLED, reason="it is installed")
def test_a_missing_runtime_gets_the_command_that_installs_it():
    with pytest.raises(ShapeirError, match=r"cuda is not installed: .*install onnxruntime-gpu"):
        api.verify(model(DET, 21), runtime="cuda")


def test_an_unknown_name_gets_the_list_of_names():
    with pytest.raises(ShapeirError, match="no runtime 'gpu': the names are openvino, webgpu"):
        api.verify(model(DET, 21), runtime="gpu")


def test_it_is_refused_beside_a_reference():
    with pytest.raises(ShapeirError, match="run verify once for each"):
        api.verify(model(DET, 21), model(DET, 21), runtime="onnxruntime")


@needs_webgpu
def test_a_transformer_agrees_on_webgpu(transformer, software_adapter):
    result = api.verify(transformer, runtime="webgpu", dim=["batch=1..2", "length=1..20"])
    runtime = result.verification.runtime
    assert result.ok and runtime.agreement.agrees
    assert "Softmax" in {node.op_type for node in runtime.on_backend}


@needs_webgpu
def test_a_node_that_webgpu_leaves_to_the_cpu_is_listed(tmp_path, software_adapter):
    result = shapeir("verify", saved(tmp_path / "model.onnx", DET), "--runtime", "webgpu")
    assert result.status == 0
    assert "nodes that webgpu left to the CPU\n  Det  1  det\n" in result.out
    assert "it took 2 of 3 nodes" in result.out
