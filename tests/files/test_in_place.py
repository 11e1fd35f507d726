"""Windows does not replace an open file, so a model is closed before it is saved over."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapeir
from shapeir.files import read_model, write_model
from shapeir.files.converting import Converter
from shapeir.tensor import DType
from tests.command import shapeir as command
from tests.notation import model

WEIGHTS = np.arange(4096, dtype=np.float32)


@pytest.fixture
def path(tmp_path):
    proto = model("g (float[1,4096] x) => (float[?,?] y) { t = Add(x, w) y = Mul(t, v) }")
    for name, array in (("w", WEIGHTS), ("v", -WEIGHTS)):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(proto, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def handles(path):
    return sum(os.path.realpath(link) == str(path) for link in Path("/proc/self/fd").iterdir())


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs a list of open files")
@pytest.mark.parametrize(
    "write",
    [
        lambda path: command("infer", path, "-o", path),
        lambda path: shapeir.infer(path, output=path),
        lambda path: shapeir.save(shapeir.check(path).graph, path),
    ],
)
def test_no_handle_is_open_at_the_replace(path, monkeypatch, write):
    seen, replace = [], Path.replace

    def watched(draft, target):
        if target == path:
            seen.append(handles(path))
        return replace(draft, target)

    held = read_model(path)
    assert handles(path) == 1
    del held
    monkeypatch.setattr(Path, "replace", watched)
    write(path)
    assert seen == [0]


def test_weights_are_read_from_the_new_file_and_dropped_ones_are_refused(path):
    file, edited = read_model(path), onnx.ModelProto()
    edited.CopyFrom(file.proto)
    del edited.graph.initializer[0]
    write_model(file, edited, path)
    assert np.array_equal(file.array(file.proto.graph.initializer[1]), -WEIGHTS)
    saved = path.read_bytes()
    with pytest.raises(shapeir.ShapeirError, match="was saved over"):
        write_model(file, file.proto, path)
    assert path.read_bytes() == saved


def test_weights_are_found_again_behind_one_that_was_converted(path):
    file, edited = read_model(path), onnx.ModelProto()
    edited.CopyFrom(file.proto)
    converter = Converter(file, DType.FLOAT16, lambda array: array.astype(np.float16))
    edited.graph.initializer[0].CopyFrom(converter.converted(file.proto.graph.initializer[0]))
    write_model(converter.file_of(edited), edited, path)
    assert np.array_equal(file.array(file.proto.graph.initializer[1]), -WEIGHTS)


def test_a_failed_replace_leaves_the_model_usable(path, monkeypatch):
    def refuse(draft, target):
        raise PermissionError(13, "in use")

    file = read_model(path)
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(shapeir.ShapeirError, match="cannot write"):
        write_model(file, file.proto, path)
    assert np.array_equal(file.array(file.proto.graph.initializer[0]), WEIGHTS)
