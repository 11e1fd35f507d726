"""Asking for targets, listing them, and adding one in a plugin."""

import subprocess
import sys

import onnx
import pytest

from shapeir.errors import OptionError
from shapeir_passes.targets import ONNXRUNTIME, QNN, TENSORRT
from shapeir_passes.targets.selection import select
from tests.command import shapeir
from tests.notation import model

KNOWN = (ONNXRUNTIME, TENSORRT, QNN)


@pytest.fixture
def path(tmp_path):
    onnx.save(model("g (float[4] x) => (float[4] y) { y = Relu(x) }", 22), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize(
    ("texts", "versions"),
    [
        (["onnxruntime==1.20"], ["1.20"]),
        (["onnxruntime==1.20.1"], ["1.20"]),
        (["onnxruntime==1.20.*"], ["1.20"]),
        (["onnxruntime~=1.20.0"], ["1.20"]),
        ([" OnnxRuntime == 1.20 "], ["1.20"]),
        (["onnxruntime>=1.18.1,<1.21"], ["1.18", "1.19", "1.20"]),
        (["onnxruntime>1.18,<=1.21,!=1.20"], ["1.19", "1.21"]),
        (["onnxruntime==1.20", "onnxruntime==1.17", "onnxruntime==1.20"], ["1.17", "1.20"]),
        (["tensorrt>=9.3,<10.3"], ["9.3", "10.0", "10.1", "10.2"]),
        (["tensorrt==10"], ["10.0"]),
        (["tensorrt>=8.2,<9"], ["8.2", "8.5", "8.6"]),
        (["tensorrt==12.3.1"], ["12.3"]),
        (["tensorrt==8.6.1.6"], ["8.6"]),
        (["onnxruntime>1.18.0,<1.20"], ["1.18", "1.19"]),
        (["onnxruntime>1.18.1,<1.20.0"], ["1.18", "1.19"]),
        (["onnxruntime>=1.18,<1.19.1"], ["1.18", "1.19"]),
        (["onnxruntime>=1.18,<=1.19.0"], ["1.18", "1.19"]),
        (["onnxruntime>=1.18,<1.20,!=1.18.0"], ["1.18", "1.19"]),
        (["onnxruntime>=1.18,<1.20,!=1.18.*"], ["1.19"]),
        (["onnxruntime>=1.18.1,<=1.18"], ["1.18"]),
        (["onnxruntime~=1.18.1"], ["1.18"]),
        (["onnxruntime==1.20.0rc1"], ["1.20"]),
        (["onnxruntime==1.20.1.dev3"], ["1.20"]),
        (["qnn"], []),
    ],
)
def test_versions(texts, versions):
    assert [*select(texts, KNOWN).values()] == [versions]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onnxrutime==1.20", "did you mean 'onnxruntime'"),
        ("", "there is no target ''"),
        ("onnxruntime", "needs a version"),
        ("onnxruntime<1.20", "needs a version to start from"),
        ("onnxruntime==1.2", "shapeir knows 1.16 to"),
        ("onnxruntime>=1.15", "no data"),
        ("onnxruntime>=9.9", "no data"),
        ("onnxruntime>=1.20,<1.19", "no data"),
        ("onnxruntime>1.20.2,<1.20.1", "no data"),
        ("onnxruntime=1.20", "cannot read"),
        ("onnxruntime==new", "cannot read"),
        ("onnxruntime===new", "cannot read"),
        ("tensorrt>=10,<9", "shapeir knows 8.5 to 11.1"),
        ("qnn==2", "has no versions"),
    ],
)
def test_what_cannot_be_checked_is_refused(text, message):
    with pytest.raises(OptionError, match=message):
        select([text], KNOWN)


def test_exit_statuses(path):
    assert shapeir("check", path, "--target", "onnxruntime==1.21", "--target", "qnn").status == 0
    assert shapeir("check", path, "--target", "onnxruntime>=1.20", "--target", "qnn").status == 1
    refused = shapeir("check", path, "--target", "onnxruntime==1.15")
    assert refused.status == 2
    assert "no data for 'onnxruntime==1.15'" in refused.err


def test_the_listing():
    listed = {each["name"]: each for each in shapeir("targets", "--format", "json").json["targets"]}
    assert [*listed] == [
        "onnxruntime",
        "tensorrt",
        "cuda",
        "openvino",
        "webgpu",
        "coreml",
        "qnn",
        "nnapi",
    ]
    assert listed["onnxruntime"]["versions"][:2] == ["1.16", "1.17"]
    assert "8.5 to 11.1" in shapeir("targets").out


PLUGIN = """
from shapeir.plugin import Code, Target

NO_RELU = Code("no-relu", "The first chip has no Relu.")

def check(context, versions):
    for node in context.graph.operators("Relu") if "1" in versions else ():
        context.report(NO_RELU, node, "chip 1 has no Relu")

CHIP = Target("chip", "Our own chip.", check, versions=("1", "2"))
BROKEN = Target("broken", "It raises.", lambda context, versions: 1 / 0)
"""


def test_a_plugin_adds_a_target(path, tmp_path):
    plugin = tmp_path / "chips.py"
    plugin.write_text(PLUGIN)
    results = [
        shapeir("check", path, "--plugin", plugin, "--target", name)
        for name in ("chip==2", "chip>=1", "broken")
    ]
    assert [each.status for each in results] == [0, 1, 2]
    assert "chip 1 has no Relu" in results[1].out
    assert "the target broken failed: ZeroDivisionError" in results[2].err
    assert "Our own chip." in shapeir("targets", "--plugin", plugin).out
    assert shapeir("check", path, "--target", "chip==2").status == 2


def test_neither_a_plain_check_nor_a_target_imports_the_runtime(path):
    script = """if True:
        import sys, shapeir
        shapeir.check(sys.argv[1])
        print("onnxruntime" in sys.modules)
        shapeir.check(sys.argv[1], target="onnxruntime==1.21")
        print("onnxruntime" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.split() == ["False", "False"]
