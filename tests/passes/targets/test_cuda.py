"""The CUDA target, and the script that makes its table."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.notation import check
from tests.passes.targets.test_providers import FLATTENING, graph, reasons
from tests.passes.targets.verdicts import findings, note

SCRIPT = Path(__file__).parents[3] / "scripts" / "refresh_cuda.py"
IMAGE = "float[1,2,4,4] x, float[2,2,3,3] w"


def recurrent(op_type, attributes, extra=""):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type]
    inputs = f"float[5,1,1] x, float[1,{gates},1] w, float[1,3] p"
    return graph(f"y = {op_type}<hidden_size=1{attributes}>(x, w, w{extra})", inputs)


@pytest.mark.parametrize(
    "text",
    [
        graph("y = Conv<pads=[0,0,1,1]>(x, w)", IMAGE),
        graph("y = ConvTranspose<pads=[1,1,1,1]>(x, w)", IMAGE),
        graph("y = Add(x, x)", "int64[4] x"),
        graph("y = NonMaxSuppression(b, s)", "float[1,4,4] b, float[1,1,4] s"),
        recurrent("LSTM", ', activations=["Sigmoid","Tanh","tanh"]'),
        recurrent("GRU", ", linear_before_reset=1"),
        recurrent("RNN", ""),
    ],
)
def test_what_stays_on_the_gpu(text):
    assert not reasons(text, "cuda")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (graph("y = Det(x)"), "Det is not supported"),
        (graph("y = ArgMax(x)", "int32[4] x"), "ArgMax does not take int32"),
        (graph("y = Cast<to=8>(x)"), "Cast does not take string"),
        (
            graph("y = ArgMin<select_last_index=1>(x)"),
            "ArgMin needs select_last_index to be 0, not 1",
        ),
        (
            graph("y = ConvTranspose<pads=[0,0,1,1]>(x, w)", IMAGE),
            "ConvTranspose needs the same padding at both ends of an axis",
        ),
        (
            graph('y = ConvTranspose<auto_pad="SAME_UPPER">(x, w)', IMAGE),
            "ConvTranspose needs auto_pad to be NOTSET or VALID, not SAME_UPPER",
        ),
        (recurrent("GRU", ""), "GRU needs linear_before_reset to be 1"),
        (recurrent("RNN", ', activations=["Relu"]'), "RNN needs its default activations, not Relu"),
        (recurrent("LSTM", ", clip=1.0"), "LSTM needs its attribute clip to be omitted"),
        (recurrent("LSTM", "", ', "", "", "", "", p'), "LSTM needs its input P to be omitted"),
    ],
)
def test_a_reason(text, expected):
    assert reasons(text, "cuda") == [expected]


def test_a_function_is_inlined_only_if_the_cpu_has_no_kernel_for_it():
    assert not reasons(graph("y = Mish(x)"), "cuda", 18)
    assert reasons(graph("y = Celu(x)"), "cuda") == ["Celu is not supported"]


def test_a_version_without_a_kernel_falls_back():
    text = graph("y = MaxPool<kernel_shape=[2,2]>(x)")
    assert not reasons(text, "cuda", 21)
    assert reasons(text, "cuda", 22) == ["MaxPool has no kernel for its version 22"]


def test_a_version_that_is_newer_than_the_table_is_unchecked():
    found = findings(graph("y = Cast<to=6>(x)"), "cuda", 28)
    assert {each.code for each in found} == {"graph-pieces", "target-unchecked"}
    assert not reasons(graph("y = Relu(x)"), "cuda", 28)


def test_arithmetic_on_sizes_is_no_fallback():
    assert note(FLATTENING, "cuda").severity == "info"
    largest = graph("s = Shape(x)\n y = ArgMax(s)", "float[n,m] x")
    assert not reasons(largest, "cuda")


def test_the_report_says_that_the_provider_was_not_run():
    found = check(graph("y = Relu(x)"), 17, target="cuda").findings
    (caveat,) = (each for each in found if each.code == "target-data")
    assert "not compared with a run" in caveat.message


DOCUMENT = """## Operators implemented by CPUExecutionProvider
|**Operator Domain:** *ai.onnx*||||
|Det|*in* X:**T**|22+|**T** = tensor(float)|
## Operators implemented by CUDAExecutionProvider
|**Operator Domain:** *ai.onnx*||||
|Pow|*in* X:**T**|15+|**T** = tensor(float), tensor(int32)<br/> **T1** = tensor(float)|
|||[13, 14]|**T** = tensor(float)|
|||12|**T** = seq(tensor(bool))|
|**Operator Domain:** *com.microsoft*||||
|Gelu|*in* X:**T**|1+|**T** = tensor(float)|
## Operators implemented by DmlExecutionProvider
|Abs|*in* X:**T**|13+|**T** = tensor(float)|
"""


def test_the_script_reads_the_cuda_section_alone(tmp_path):
    document, output = tmp_path / "OperatorKernels.md", tmp_path / "cuda.json"
    document.write_text(DOCUMENT)
    command = [sys.executable, SCRIPT, document, "1.30.0", "--output", output]
    subprocess.run(command, check=True, capture_output=True)
    table = json.loads(output.read_text())
    assert (table["release"], table["opset"]) == ("1.30", 22)
    assert table["type_lists"] == ["float int32", "float", "seq(tensor(bool))"]
    assert table["operators"] == {
        "NonMaxSuppression": [[10, 10, {}], [11, None, {}]],
        "Pow": [[15, None, {"T": 0, "T1": 1}], [13, 14, {"T": 1}], [12, 12, {"T": 2}]],
        "com.microsoft::Gelu": [[1, None, {"T": 1}]],
    }


def test_integers_are_not_sent_to_float16():
    found = check(graph("y = ArgMax(x)", "int32[4] x"), target=["cuda"]).findings
    assert [finding.help for finding in found if finding.code == "cpu-fallback"] == [
        "cast to float32 or float64 around it, if that holds its numbers exactly"
    ]
