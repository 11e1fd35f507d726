"""No written model reads the weights of another."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import shapeir
from shapeir.errors import ShapeirError
from shapeir.files import data_files, read_model, write_model
from tests.files.samples import external, hub_cache, returning, saved, weight
from tests.files.test_writing import DATA, listing, result, rewrite, with_data

OTHER = DATA[::-1]
WRITERS = {
    "fix": shapeir.fix,
    "infer": shapeir.infer,
    "save": lambda model, out: shapeir.save(shapeir.load(model), out),
}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture(params=["hard links", "no hard links"])
def any_file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)


def at_once(monkeypatch, models, out):
    """Write the models so that each finds the folder empty. Return the copies that were written."""
    barrier, publish = Barrier(len(models), timeout=30), data_files.DataFiles.publish

    def together(files):
        barrier.wait()
        publish(files)

    monkeypatch.setattr(data_files.DataFiles, "publish", together)
    with ThreadPoolExecutor(len(models)) as pool:
        runs = [pool.submit(rewrite, model, out / f"{at}.onnx") for at, model in enumerate(models)]
    assert all(isinstance(run.exception(), ShapeirError | None) for run in runs)
    return {at: run.result() for at, run in enumerate(runs) if not run.exception()}


@pytest.mark.usefixtures("any_file_system")
@pytest.mark.parametrize("location", ["w.bin", "data/w.bin"])
def test_of_two_runs_at_once_with_different_weights_one_fails(tmp_path, out, monkeypatch, location):
    models = [with_data(tmp_path / name, location) for name in "ab"]
    (tmp_path / "b" / location).write_bytes(OTHER)
    ((at, copy),) = at_once(monkeypatch, models, out).items()
    assert result(copy) == (DATA, OTHER)[at]
    assert {*listing(out)} - {"data"} == {copy.name, location}


def test_two_runs_at_once_share_equal_weights(tmp_path, out, monkeypatch):
    copies = at_once(monkeypatch, [with_data(tmp_path / "a")] * 2, out)
    assert [*map(result, copies.values())] == [DATA, DATA]
    assert listing(out) == ["0.onnx", "1.onnx", "w.bin"]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_copy_without_weights_does_not_adopt_those_in_the_folder(tmp_path, out, writer):
    model = saved(returning(external(location="w.bin")), tmp_path / "m.onnx")
    (out / "w.bin").write_bytes(OTHER)
    with pytest.raises(ShapeirError, match=r"missing, and the copy would read the 'w\.bin'"):
        WRITERS[writer](model, out / "m.onnx")
    assert listing(out) == ["w.bin"]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_copy_without_weights_does_not_get_those_of_a_later_run(tmp_path, out, writer):
    rewrite(saved(returning(external(location="w.bin")), tmp_path / "m.onnx"), out / "first.onnx")
    model = with_data(tmp_path / "b")
    with pytest.raises(ShapeirError, match=r"first\.onnx there lacks its 'w\.bin'"):
        WRITERS[writer](model, out / "second.onnx")
    assert listing(out) == ["first.onnx"]
    WRITERS[writer](model, out / "first.onnx")
    assert result(out / "first.onnx") == DATA


def test_a_data_file_is_not_written_through_a_link(tmp_path, out):
    (out / "w.bin").symlink_to("other.bin")
    assert result(rewrite(with_data(tmp_path / "a"), out / "m.onnx")) == DATA
    assert listing(out) == ["m.onnx", "w.bin"]


def test_writing_in_a_hub_cache_leaves_the_blobs_and_gives_a_model_that_loads(tmp_path):
    link = hub_cache(tmp_path, returning(external(location="w.bin")), DATA)
    blobs = {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()}
    file = read_model(link)
    file.proto.doc_string = "edited"
    write_model(file, file.proto, link)
    assert {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()} == blobs
    assert not any(path.is_symlink() for path in link.parent.iterdir())
    assert result(link) == DATA


def test_inline_weights_are_still_there_after_their_link_is_replaced(tmp_path):
    blob = saved(returning(weight(size=600_000)), tmp_path / "blob")
    (tmp_path / "m.onnx").symlink_to(blob)
    file = read_model(tmp_path / "m.onnx")
    file.proto.producer_name = "moves every later byte"
    for name in ("m.onnx", "again.onnx"):
        write_model(file, file.proto, tmp_path / name)
        assert result(tmp_path / name) == result(blob)
