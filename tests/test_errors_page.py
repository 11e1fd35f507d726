"""docs/errors.md quotes real errors, and the command beside each one explains it."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from shapeir.files import read_model
from tests.command import shapeir

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "errors.md").read_text()
QUOTES = re.findall(r"^> (.*)", PAGE, re.M)
# The words of an error, and the command or the finding's code in the next column.
ROWS = dict(re.findall(r"^\| `(.*?)` \| `(.*?)` \|", PAGE, re.M))


def example(name):
    return read_model(ROOT / "models" / f"{name}.onnxtxt").proto


def parsed(graph, ir_version=9):
    header = f'<ir_version: {ir_version}, opset_import: ["": 18, "custom": 1]>'
    return onnx.parser.parse_model(f"{header} graph {graph}")


def image(*shape):
    return np.zeros(shape, np.float32)


def tokens(length, value=0):
    return np.full((1, length), value, np.int64)


def error_of(model, feed=None):
    with pytest.raises(Exception, match="ONNXRuntimeError") as caught:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        session.run(None, {session.get_inputs()[0].name: feed})
    return str(caught.value)


def codes_on(target, model):
    onnx.save(model, "model.onnx")
    result = shapeir("check", "model.onnx", "--target", target)
    return re.findall(r"^error\[(.*?)\]", result.out, re.M)


FAILED_RUNS = {
    "cannot be reshaped": ("cnn_baked_batch", image(2, 3, 32, 32)),
    "Non concat axis": ("unet", image(1, 3, 100, 100)),
    "Attempting to broadcast": ("transformer_block", tokens(600)),
    "out of data bounds": ("transformer_block", tokens(6, 1000)),
    "left operand": ("transformer_block_wrong_transpose", tokens(6)),
}
REFUSED_INPUTS = {
    "Got invalid dimensions for input": ("vit_static", image(2, 16, 4), "axis 0 is now 'batch'"),
    "Invalid rank for input": ("cnn", image(3, 32, 32), "[batch, 3, height, width]"),
    "Unexpected input data type": ("transformer_block", image(1, 6), "int64"),
    "Invalid input shape": ("cnn", image(1, 3, 8, 8), "11 or more"),
}
CUSTOM = parsed("(float[2] x) => (float[2] y) { y = custom.Unknown(x) }")
FAILED_LOADS = {
    "Unsupported model IR version": parsed("(float[2] x) => (float[2] y) { y = Relu(x) }", 99),
    "Could not find an implementation for": parsed(
        "(bfloat16[2] x) => (bfloat16[2] y) { y = Erf(x) }"
    ),
    "is not a registered function/op": CUSTOM,
    "bound to different types": parsed(
        "(float[2] x, float16[2] z) => (float[2] y) { y = Add(x, z) }"
    ),
    "Incompatible dimensions": parsed("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }"),
    "is not a graph input, initializer, or output of a previous node": parsed(
        "(float[2] x) => (float[2] y) { y = Add(x, z) }"
    ),
}
FAILED_PARSES = {
    "Plugin not found, are the plugin name, version, and namespace correct?": CUSTOM,
    "TensorRT does not support UINT8 types for intermediate tensors!": parsed(
        "(float[2] x) => (float[2] y) { z = Cast<to=2>(x) y = Cast<to=1>(z) }"
    ),
    "Axis input must be an initializer!": parsed(
        "(float[2,3] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum(x, axes) }"
    ),
    "This version of TensorRT does not support dilations other than 1.": parsed(
        "(float[1,1,8,8] x) => (float[1,1,6,6] y)"
        "{ y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x) }"
    ),
    "TensorRT does not support the indices output in MaxPool!": parsed(
        "(float[1,1,8,8] x) => (float[1,1,7,7] y, int64[1,1,7,7] indices)"
        "{ y, indices = MaxPool<kernel_shape=[2,2]>(x) }"
    ),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_row_of_the_page_has_a_model():
    assert {*ROWS} == {*REFUSED_INPUTS, *FAILED_LOADS, *FAILED_PARSES}


@pytest.mark.parametrize("quote", QUOTES)
def test_a_failed_run_has_the_quoted_words(quote):
    [(name, feed)] = [run for words, run in FAILED_RUNS.items() if words in quote]
    assert quote in error_of(example(name), feed)


@pytest.mark.parametrize("words", REFUSED_INPUTS)
def test_the_command_explains_a_refused_input(words):
    name, feed, answer = REFUSED_INPUTS[words]
    assert words in error_of(example(name), feed)
    onnx.save(example(name), "model.onnx")
    result = shapeir(*shlex.split(ROWS[words])[1:])
    assert result.status == 0 and answer in result.out


@pytest.mark.parametrize("words", FAILED_LOADS)
def test_a_model_that_does_not_load_gets_the_listed_code(words):
    assert words in error_of(FAILED_LOADS[words])
    assert ROWS[words] in codes_on("onnxruntime==1.32", FAILED_LOADS[words])


def test_incompatible_dimensions_in_a_matmul_get_another_code():
    model = parsed("(float[2,3] x, float[4,5] z) => (float[2,5] y) { y = MatMul(x, z) }")
    assert "Incompatible dimensions" in error_of(model)
    assert codes_on("onnxruntime==1.32", model) == ["dim-mismatch"]


@pytest.mark.parametrize("words", FAILED_PARSES)
def test_a_model_that_tensorrt_refuses_gets_the_listed_code(words):
    assert ROWS[words] in codes_on("tensorrt==10.1", FAILED_PARSES[words])


@pytest.mark.parametrize("command", re.findall(r"\| \[?`shapeir (verify .*?)`", PAGE))
def test_each_real_run_can_be_made(command):
    onnx.save(example("vit_static"), "model.onnx")
    assert shapeir(*shlex.split(command)).status == 0
