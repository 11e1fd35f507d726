import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.command import shapeir
from tests.gated import EVEN
from tests.saving import saved

A, B, C = ALL = ["m/a.onnx", "m/b.onnx", "other/c.onnx"]
CONFIG = """
[[overrides]]
models = ["b.onnx"]
baseline = "ci/accepted"

[[overrides]]
models = ["other"]
plugin = ["ci/rules.py"]
"""
PLUGIN = "from shapeir.plugin import Layout\nfrom block import SIZE\nL = Layout('N24CX', SIZE)\n"


def git(*arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ALL:
        saved(path, EVEN)
    model = onnx.load(A)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(999, "f"), "spare"))
    model.graph.node.append(onnx.helper.make_node("Neg", ["spare"], ["negated"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("negated", 1, [999]))
    onnx.save(model, A, save_as_external_data=True, location="any name")
    Path("ci").mkdir()
    for name, text in {
        "shapeir.toml": CONFIG,
        "ci/accepted": '{"version": 1, "models": {}}',
        "ci/rules.py": PLUGIN,
        "ci/block.py": "SIZE = 24",
        "ci/unrelated.py": "",
        "m/README": "",
    }.items():
        Path(name).write_text(text)
    git("init")
    git("add", ".")
    git("commit", "-m", "start")
    saved("m/untracked.onnx", EVEN)


def checked(*files):
    result = shapeir("check", "--changed", "--format", "json", *files)
    return result.status, [model["path"] for model in result.json["models"]]


@pytest.mark.parametrize(
    ("files", "models"),
    [
        ([B], [B]),
        (["m/any name"], [A]),
        ([A, "m/any name", "ci/accepted"], [A, B]),
        (["ci/rules.py"], [C]),
        (["ci/block.py"], [C]),
        (["shapeir.toml"], ALL),
        ([".pre-commit-config.yaml"], ALL),
        (["m", "shapeir.toml"], [A, B]),
        (["m/README", "ci/unrelated.py"], []),
        ([], []),
    ],
)
def test_the_models_that_read_a_changed_file_are_checked(files, models):
    assert checked(*files) == (0, models)


def test_deleted_weights_fail_their_model():
    git("mv", "m/any name", "m/moved")
    assert checked("m/moved") == (1, [A])


def test_a_deleted_model_is_not_checked():
    git("rm", B)
    assert checked() == (0, [])


def test_a_model_under_another_name_is_checked():
    Path(B).rename("b.pb")
    assert checked("b.pb") == (0, ["b.pb"])


def test_a_broken_plugin_stops_the_commit():
    Path("ci/block.py").write_text("SIZE = (")
    assert shapeir("check", "--changed", "ci/block.py").status == 2


def test_it_needs_a_repository():
    Path(".git").rename("gone")
    result = shapeir("check", "--changed", B)
    assert result.status == 2 and "Git repository" in result.err


def test_a_chain_is_refused():
    result = shapeir("check", "--changed", "--connect", f"{A}:y={B}:x", A)
    assert result.status == 2 and "leave out --changed" in result.err


def test_without_the_flag_a_model_is_needed():
    result = shapeir("check")
    assert result.status == 2 and "no model was given" in result.err
