"""A path or a setting that is empty, endless or absurd gives status 2 and a plain reason."""

import os
from pathlib import Path

import pytest

import shapeir as package
from shapeir.errors import ShapeirError
from tests.command import shapeir
from tests.gated import GOOD
from tests.saving import saved

HUGE = "9" * 5000
FLAGS = ("--shape", "--dim", "--value", "--layout", "--engine", "--budget", "--target", "--fail-on")
PATH_FLAGS = ("--config", "--plugin", "--baseline", "-o")
LIST_FLAGS = ("--select", "--ignore", "--passes", "--skip")
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes and devices")


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("zoo/m.onnx", GOOD)


def refusal(*arguments):
    result = shapeir(*arguments)
    assert result.status == 2, result.err[:300]
    assert result.err and "internal error" not in result.err
    return result.err


@pytest.mark.parametrize(
    "arguments",
    [
        *([command, ""] for command in ("check", "infer", "contract", "cost", "layout", "verify")),
        *([command, "zoo/m.onnx", "-o", ""] for command in ("infer", "contract", "report")),
        *(["check", "zoo", flag, ""] for flag in PATH_FLAGS),
        ["check", "zoo", ""],
        ["diff", "", "zoo/m.onnx"],
        ["diff", "zoo/m.onnx", ""],
        ["verify", "zoo/m.onnx", "--inputs", ""],
    ],
    ids=" ".join,
)
def test_an_empty_path(arguments):
    assert "the path is empty" in refusal(*arguments)


@pytest.mark.parametrize("path", ["", "a\0b.py", "\ud800.py"], ids=ascii)
def test_no_path_in_python(path):
    model = "zoo/m.onnx"
    for call in (
        lambda: package.check(path),
        lambda: package.check_all(path),
        lambda: package.infer(model, path),
        lambda: package.save(package.load(model), path),
        lambda: package.check(model, config=path),
        lambda: package.check(model, plugin=path),
        lambda: package.check(model, baseline=path),
        lambda: package.check_all(model, baseline=path),
    ):
        with pytest.raises(ShapeirError, match=r"is empty|no file name can have"):
            call()


@pytest.mark.parametrize("flag", FLAGS)
def test_an_empty_value(flag):
    refusal("check", "zoo", flag, "")


@pytest.mark.parametrize("flag", [*FLAGS, *PATH_FLAGS, *LIST_FLAGS, "--jobs"])
@pytest.mark.parametrize("value", ["a\0b", HUGE], ids=["nul", "huge"])
def test_an_absurd_value(flag, value):
    refusal("check", "zoo", flag, value)


@pytest.mark.parametrize(
    ("flag", "form"),
    [
        ("--target", "onnxruntime>={}"),
        ("--target", "onnxruntime==1.{}.*"),
        ("--target", "onnxruntime>=1.18,<{}"),
        ("--target", "onnxruntime>=1.18,!=1.{}"),
        ("--dim", "batch={}"),
        ("--dim", "batch=1..{}"),
        ("--shape", "x:{}x2"),
        ("--value", "x={}"),
        ("--budget", "{}GiB"),
        ("--layout", "N{}CX"),
        ("--layout", "step:1x{}"),
    ],
)
def test_a_huge_number(flag, form):
    refusal("check", "zoo", flag, form.format(HUGE))


@pytest.mark.parametrize("key", ["plugin", "baseline", "target", "layout", "engine", "budget"])
@pytest.mark.parametrize("value", ['""', r'"a\u0000b"', f'"{HUGE}"', f"0x{HUGE}"], ids=len)
def test_an_absurd_setting(key, value):
    Path("shapeir.toml").write_text(f"{key} = {value}")
    refusal("check", "zoo")


@pytest.mark.parametrize(
    "text",
    [f"version = 0x{HUGE}", f"dim = {{ batch = 0x{HUGE} }}", '[[overrides]]\nmodels = [""]'],
    ids=["version", "dim", "pattern"],
)
def test_an_absurd_config(text):
    Path("shapeir.toml").write_text(text)
    refusal("check", "zoo")


@needs_pipes
def test_a_pipe_in_a_folder_is_not_opened():
    os.mkfifo("zoo/a.onnx")
    result = shapeir("check", "zoo", "--format", "json")
    assert result.status == 2
    errors = [entry["error"] for entry in result.json["models"]]
    assert errors == ["is a pipe, not a model's file", None]


@needs_pipes
@pytest.mark.parametrize("name", ["shapeir.toml", "pyproject.toml"])
def test_a_pipe_is_not_taken_for_the_nearest_config(name):
    os.mkfifo(name)
    assert "is a pipe" in refusal("check", "zoo")


@needs_pipes
@pytest.mark.parametrize("key", ["plugin", "baseline"])
def test_a_pipe_in_a_setting(key):
    os.mkfifo("pipe.py")
    Path("shapeir.toml").write_text(f'{key} = "pipe.py"')
    assert "is a pipe" in refusal("check", "zoo")


@needs_pipes
def test_an_endless_device():
    for flag in ("--config", "--baseline", "--plugin"):
        assert "is a device" in refusal("check", "zoo", flag, "/dev/zero")
    assert "is a device" in refusal("verify", "zoo/m.onnx", "--inputs", "/dev/zero")
    assert shapeir("check", "zoo", "--config", os.devnull).status == 0


def override(*patterns, setting="dim = { batch = 2 }"):
    Path("shapeir.toml").write_text(f"[[overrides]]\nmodels = {[*patterns]}\n{setting}")


@pytest.mark.parametrize("patterns", [["zo/*.onnx"], ["n.onnx"], ["zoo/*", "zoo/n.onnx"]])
def test_a_misspelt_override_fails_strict(patterns):
    override(*patterns)
    assert shapeir("check", "zoo").status == 0
    for arguments in (["check", "zoo"], ["check", "zoo/m.onnx"], ["diff", *["zoo/m.onnx"] * 2]):
        assert f"{patterns[-1]} matches no model" in refusal(*arguments, "--strict")
    for call in (package.check, package.check_all):
        with pytest.raises(ShapeirError, match="matches no model"):
            call("zoo/m.onnx", config="shapeir.toml", strict=True)


def test_a_misspelt_override_that_is_itself_strict_fails():
    override("zo/*", setting="strict = true")
    assert "matches no model" in refusal("check", "zoo")
    assert shapeir("check", "zoo", "--no-strict").status == 0


@pytest.mark.parametrize("pattern", ["nlp", "nlp/*.onnx", "b.onnx", "**/b.onnx", ".cache/c.json"])
def test_an_override_for_models_outside_this_run_is_no_typo(pattern):
    saved("nlp/b.onnx", GOOD)
    saved(".cache/c.json", GOOD)
    override(pattern)
    assert shapeir("check", "zoo", "--strict").status == 0
