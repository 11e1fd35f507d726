"""A Git LFS pointer is named as such, whichever file it stands for."""

from pathlib import Path

import pytest

from tests.command import shapeir
from tests.files.samples import external, returning, saved
from tests.notation import model

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 4096\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(model("g (float[N] x) => (float[N] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    saved(returning(external(location="w.bin")), tmp_path / "external.onnx")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("w.bin", "check external.onnx"),  # the pointer is long enough to pass for the tensor
        ("w.bin", "verify external.onnx"),
        ("w.bin", "verify m.onnx --against external.onnx"),
        ("a.npz", "verify m.onnx --inputs a.npz"),
        ("a.onnx", "verify m.onnx --against a.onnx"),
        ("a.pbtxt", "check m.onnx --triton a.pbtxt"),
        ("a.json", "check m.onnx --baseline a.json"),
        ("a.json", "check m.onnx --baseline a.json --update-baseline"),
        ("a.json", "diff a.json m.onnx"),
        ("a.toml", "check m.onnx --config a.toml"),
        ("shapeir.toml", "check m.onnx"),
        ("a.py", "check m.onnx --plugin a.py"),
    ],
)
def test_a_pointer_is_named(name, line, line_end):
    Path(name).write_text(POINTER, newline=line_end)
    result = shapeir(*line.split())
    assert result.status != 0
    assert "Git LFS pointer" in result.out + result.err


def test_a_pointer_is_not_copied_as_weights():
    Path("w.bin").write_text(POINTER)
    Path("out").mkdir()
    shapeir("infer", "external.onnx", "-o", "out/m.onnx")
    assert [path.name for path in Path("out").iterdir()] == ["m.onnx"]
