import shlex

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeir as api
from tests.command import shapeir
from tests.notation import model
from tests.optional import needs_openvino
from tests.saving import found

pytestmark = needs_openvino

ROI_ALIGN = """g (float[1,3,12,12] x) => (float[2,3] y, float[1,3,12,12] a)
    <float[2,4] rois = {0.5,1,9,10, 2,2,7.5,11}, int64[2] rows = {0,0}, int64[2] axes = {2,3}> {
    [before] a = Tanh(x)
    [pool] p = RoiAlign<mode="max", output_height=3, output_width=3>(a, rois, rows)
    [after] s = Sigmoid(p)
    [mean] y = ReduceMean<keepdims=0>(s, axes)
}"""


def test_a_transformer_agrees(transformer):
    # At one size: OpenVINO 2026.5 fuses this attention, and gets it wrong once sizes change.
    result = api.verify(transformer, runtime="openvino", dim=["batch=3", "length=17"])
    assert result.ok and not result.findings
    assert result.verification.runtime.agreement.agrees
    assert 0 < result.figures["y"].largest_error < 1e-4  # so it was not onnxruntime twice


def test_it_names_a_roi_align_that_takes_the_maximum(verify, tmp_path):
    result = verify(ROI_ALIGN, "--runtime", "openvino", "--reproducer", tmp_path / "pieces")
    assert (result.status, found(result)) == (1, ["error outputs-differ"])
    assert result.json["findings"][0]["node"] == "pool"
    assert result.json["divergence"]["nodes"] == ["pool"]
    assert len(result.json["runtime"]["nodes_on_runtime"]) == 4
    (script,) = (tmp_path / "pieces").glob("*.sh")
    again = shapeir(*shlex.split(script.read_text())[1:])
    assert again.status == 1 and "on openvino" in again.out


@pytest.mark.parametrize("flags", [("--outputs", "a"), ("--rtol", "1"), ("--min-cosine", "0.9")])
def test_the_flags_of_a_comparison_apply(verify, flags):
    result = verify(ROI_ALIGN, "--runtime", "openvino", *flags)
    assert (result.status, result.json["runtime"]["agrees"]) == (0, True)


def test_a_node_in_a_branch_is_named_with_external_weights_and_given_inputs(tmp_path):
    proto = model(
        """g (float[1,3,12,12] x, bool flag) => (float[?,3,?,?] y)
        <float[2,4] rois = {0.5,1,9,10, 2,2,7.5,11}, int64[2] rows = {0,0}> {
        a = Mul(x, w)
        y = If(flag) <then_branch = t () => (float[2,3,3,3] s) {
            [pool] p = RoiAlign<mode="max", output_height=3, output_width=3>(a, rois, rows)
            s = Sigmoid(p)
        }, else_branch = e () => (float[1,3,12,12] n) { n = Neg(a) }>
    }""",
        21,
    )
    x, w = np.random.default_rng(0).random((2, 1, 3, 12, 12), np.float32)
    proto.graph.initializer.append(numpy_helper.from_array(w, "w"))
    onnx.save(proto, path := tmp_path / "model.onnx", save_as_external_data=True)
    assert api.verify(path, runtime="openvino", inputs={"x": x, "flag": np.array(False)}).ok
    result = api.verify(path, runtime="openvino", inputs={"x": x, "flag": np.array(True)})
    assert [(each.code, each.node) for each in result.findings] == [("outputs-differ", "pool")]


def test_a_refusal_names_the_node(verify):
    text = "g (float[n,3,3] x) => (float[n] y) { a = Tanh(x) [det] d = Det(a) y = Neg(d) }"
    result = verify(text, "--runtime", "openvino")
    assert (result.status, found(result)) == (1, ["error run-failed"])
    (finding,) = result.json["findings"]
    assert finding["node"] == "det" and "No conversion rule" in finding["message"]


def test_inputs_and_outputs_that_openvino_drops_or_merges(verify):
    text = """g (float[n] unused, float[n] x, int64 k)
        => (float[n] y, float[n] same, float[n] copy, bool[n] sign, int64 twice) {
        y = Relu(x)  same = Identity(y)  copy = Identity(x)  sign = Less(x, y)  twice = Add(k, k)
    }"""
    result = verify(text, "--runtime", "openvino")
    assert (result.status, result.json["runtime"]["agrees"]) == (0, True)
    assert len(result.json["runtime"]["figures"]) == 5


def test_an_output_that_is_a_sequence_is_not_taken_for_a_difference(verify):
    text = "g (float[2,3] x) => (seq(float[1,3]) y) { y = SplitToSequence(x) }"
    result = verify(text, "--runtime", "openvino")
    assert (result.status, found(result)) == (2, ["error not-verified"])


def test_the_telemetry_package_is_never_imported(verify, tmp_path, monkeypatch):
    mark = tmp_path / "imported"
    (tmp_path / "openvino_telemetry.py").write_text(f"open({str(mark)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    result = verify("g (float[4] x) => (float[4] y) { y = Relu(x) }", "--runtime", "openvino")
    assert result.json["runtime"]["agrees"] and not mark.exists()


def test_strings_go_in_and_come_out(verify):
    result = verify("g (string[1] x) => (string[1] y) { y = Identity(x) }", "--runtime", "openvino")
    assert (result.status, result.json["runtime"]["agrees"]) == (0, True)
