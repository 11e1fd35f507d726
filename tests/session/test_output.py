"""No writer replaces a file that the run reads, or puts a report in place of a model."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeir as package
from shapeir.errors import ShapeirError
from tests.command import shapeir
from tests.gated import GOOD, plugin
from tests.notation import model
from tests.saving import saved

WRITERS = ("check", "report", "contract", "infer")
READ = ("weights.bin", "shapeir.toml", "baseline.json", "rules/house.py", "rules/house_limits.py")


def with_weights(path, location):
    proto = model("g (float[N,64] x) => (float[?,?] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((64, 64), np.float32), "w"))
    onnx.save(proto, path, save_as_external_data=True, location=location)


def contents():
    files = (path for path in Path().rglob("*") if "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in files if path.is_file()}


def assert_refused(*arguments):
    before = contents()
    result = shapeir(*arguments)
    assert (result.status, contents()) == (2, before), result.err
    assert "cannot write" in result.err
    return result.err


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_weights("m.onnx", "weights.bin")
    house = Path(plugin("rules/house.py", "pass"))
    house.write_text(f"import house_limits\n{house.read_text()}")
    Path("rules/house_limits.py").write_text("RANK = 4\n")
    Path("baseline.json").write_text('{"version": 1, "models": {}}')
    Path("shapeir.toml").write_text('plugin = "rules/house.py"\nbaseline = "baseline.json"\n')


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("file", READ)
def test_no_command_replaces_what_it_reads(command, file):
    assert_refused(command, "m.onnx", "-o", file)


@pytest.mark.parametrize("file", READ)
def test_no_call_replaces_what_it_reads(file):
    before = contents()
    with pytest.raises(ShapeirError, match="cannot write"):
        package.infer("m.onnx", file, config="shapeir.toml")
    with pytest.raises(ShapeirError, match="cannot write"):
        package.save(package.check("m.onnx", config="shapeir.toml").graph, file)
    assert contents() == before


@pytest.mark.parametrize("command", ["check", "infer"])
@pytest.mark.parametrize("file", ["weights.bin", "shapeir.toml"])
def test_every_spelling_of_a_path_is_the_same_file(command, file):
    Path("link").symlink_to(file)
    Path("here").symlink_to(".")
    os.link(file, "hard")
    for spelling in ("link", "hard", f"here/{file}", f"rules/../{file}", Path(file).absolute()):
        assert_refused(command, "m.onnx", "-o", spelling)


@pytest.mark.parametrize("command", ["check", "report", "contract"])
@pytest.mark.parametrize("name", ["other.onnx", "other.bak", "other.json", "other.textproto"])
def test_a_report_replaces_no_model(command, name):
    saved(name, GOOD)
    assert "would replace the model" in assert_refused(command, "m.onnx", "-o", name)


@pytest.mark.parametrize("command", WRITERS)
def test_the_weights_of_another_model_are_kept(command):
    with_weights("other.onnx", "other.data")
    assert "weights of other.onnx" in assert_refused(command, "m.onnx", "-o", "other.data")


def test_the_weights_of_a_damaged_model_are_kept():
    Path("m.onnx").write_bytes(Path("m.onnx").read_bytes()[:-30])
    assert "weights of m.onnx" in assert_refused("check", "m.onnx", "-o", "weights.bin")


def test_a_model_in_memory_keeps_the_weights_that_it_names():
    before = contents()
    with pytest.raises(ShapeirError, match="cannot write"):
        package.infer(onnx.load("m.onnx", load_external_data=False), "weights.bin")
    assert contents() == before


@pytest.mark.parametrize("flags", [["check"], ["check", "--jobs", "2"], ["contract"]])
def test_a_file_that_a_pass_opens_is_kept(flags):
    Path("limits.txt").write_text("4")
    reader = plugin("rules/house.py", "open('limits.txt').close()")
    assert "a plugin's file" in assert_refused(*flags, "m.onnx", "-o", "limits.txt")
    assert shapeir(*flags, "m.onnx", "--plugin", reader, "-o", "out.json").status == 0


def test_a_new_baseline_is_no_report_and_no_model():
    update = ("check", "m.onnx", "--update-baseline", "--baseline")
    assert_refused(*update, "new.json", "-o", "./new.json")
    assert_refused(*update, "new.onnx")


@pytest.mark.parametrize("command", WRITERS)
def test_an_earlier_output_is_replaced(command):
    name = "out.onnx" if command == "infer" else "out.json"
    assert [shapeir(command, "m.onnx", "-o", name).status for _ in range(2)] == [0, 0]


def test_a_model_and_a_baseline_may_replace_themselves():
    weights = Path("weights.bin").read_bytes()
    assert shapeir("infer", "m.onnx", "-o", "m.onnx").status == 0
    package.save(package.load("m.onnx"), "m.onnx")
    assert shapeir("check", "m.onnx", "--update-baseline").status == 0
    assert onnx.load("m.onnx").graph.initializer[0].raw_data == weights
