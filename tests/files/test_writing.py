"""A written model has all of its weights, and no file is lost or half written."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

from shapeir.errors import ShapeirError
from shapeir.files import read_model, write_model
from tests.files.samples import everywhere, external, hub_cache, returning, saved, tiny, weight

DATA = np.arange(4, dtype=np.float32).tobytes()


def rewrite(path, out):
    out.parent.mkdir(exist_ok=True)
    file = read_model(path)
    write_model(file, file.proto, out)
    return out


def result(path):
    return onnxruntime.InferenceSession(path).run(None, {})[0].tobytes()


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def with_data(folder, location="w.bin"):
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    (folder / location).write_bytes(DATA)
    return saved(returning(external(location=location)), folder / "m.onnx")


def test_an_unchanged_model_is_written_byte_for_byte(tmp_path):
    path = saved(everywhere(weight), tmp_path / "m.onnx")
    assert rewrite(path, tmp_path / "out.onnx").read_bytes() == path.read_bytes()


def test_weights_follow_their_tensors_through_edits_onto_the_input_itself(tmp_path):
    def edited(model):
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        moved = copy.graph.initializer.pop()
        moved.name = "renamed"
        for _ in range(2):
            copy.graph.node.append(onnx.helper.make_node("Constant", [], ["c"], value=moved))
        return copy

    model = returning(weight(size=600_000))
    path = saved(model, tmp_path / "m.onnx")
    file = read_model(path)
    for _ in range(2):
        write_model(file, edited(file.proto), path)
        assert onnx.load(path) == edited(model)


def test_a_source_that_was_overwritten_meanwhile_is_refused(tmp_path):
    path = saved(returning(weight()), tmp_path / "m.onnx")
    file = read_model(path)
    saved(returning(weight(size=2001, first=5)), path)
    (tmp_path / "out.onnx").write_bytes(b"earlier")
    with pytest.raises(ShapeirError, match="changed since it was read"):
        write_model(file, file.proto, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == b"earlier"
    assert listing(tmp_path) == ["m.onnx", "out.onnx"]
    assert file.array(file.proto.graph.initializer[0]) is None


@pytest.mark.parametrize("extension", ["onnxtxt", "JSON", "txtpb"])
def test_an_extension_selects_a_text_format(tmp_path, extension):
    path = saved(returning(weight()), tmp_path / "m.onnx")
    out = rewrite(path, tmp_path / f"out.{extension}")
    assert "Cast" in out.read_text()
    file = read_model(out)
    assert file.array(file.proto.graph.initializer[0]).tobytes() == weight().raw_data


def test_text_that_would_lose_a_tensor_is_refused(tmp_path):
    model = tiny()
    model.graph.sparse_initializer.add(values=weight(size=1), dims=[4])
    with pytest.raises(ShapeirError, match="ONNX text cannot hold"):
        write_model(read_model(model), model, tmp_path / "out.onnxtxt")
    assert listing(tmp_path) == []


@pytest.mark.parametrize("extension", ["onnxtxt", "json", "txtpb"])
def test_a_name_that_is_not_utf8_is_kept_or_refused(tmp_path, extension):
    path = tmp_path / "m.onnx"
    path.write_bytes(tiny().SerializeToString().replace(b"tiny", "tiné".encode("latin-1")))
    assert rewrite(path, tmp_path / "out.onnx").read_bytes() == path.read_bytes()
    with pytest.raises(ShapeirError, match="cannot hold"):
        rewrite(path, tmp_path / f"out.{extension}")


@pytest.mark.parametrize("location", ["w.bin", "data/deep/w.bin"])
def test_external_data_is_copied_to_another_folder_once(tmp_path, location):
    path = with_data(tmp_path / "a", location)
    assert result(rewrite(path, tmp_path / "b/out.onnx")) == DATA
    copied = (tmp_path / "b" / location).stat()
    assert result(rewrite(path, tmp_path / "b/again.onnx")) == DATA
    assert os.path.samestat((tmp_path / "b" / location).stat(), copied)


def test_external_data_is_found_wherever_a_tensor_is(tmp_path):
    names = []

    def new_tensor():
        names.append(f"{len(names)}.bin")
        (tmp_path / names[-1]).write_bytes(DATA)
        return external(location=names[-1])

    rewrite(saved(everywhere(new_tensor), tmp_path / "m.onnx"), tmp_path / "b/out.onnx")
    assert listing(tmp_path / "b") == sorted([*names, "out.onnx"])


def test_nothing_is_copied_within_a_folder(tmp_path):
    assert result(rewrite(with_data(tmp_path), tmp_path / "out.onnx")) == DATA
    assert listing(tmp_path) == ["m.onnx", "out.onnx", "w.bin"]


def test_data_is_copied_out_of_a_hugging_face_cache_but_not_within_one(tmp_path):
    path = hub_cache(tmp_path / "hub", returning(external(location="w.bin")), DATA)
    assert result(rewrite(path, tmp_path / "b/out.onnx")) == DATA
    with pytest.raises(ShapeirError, match="choose another folder"):
        rewrite(path, path.with_name("out.onnx"))


@pytest.mark.parametrize("other", [b"short", bytes(16)])
def test_a_different_file_is_never_overwritten(tmp_path, other):
    path = with_data(tmp_path / "a")
    (tmp_path / "w.bin").write_bytes(other)
    (tmp_path / "out.onnx").write_bytes(b"earlier")
    with pytest.raises(ShapeirError, match=r"a different 'w\.bin' is already there"):
        rewrite(path, tmp_path / "out.onnx")
    assert (tmp_path / "w.bin").read_bytes() == other
    assert (tmp_path / "out.onnx").read_bytes() == b"earlier"


def test_the_model_never_replaces_its_own_data(tmp_path):
    with pytest.raises(ShapeirError, match="external data has that name"):
        rewrite(with_data(tmp_path), tmp_path / "w.bin")
    assert (tmp_path / "w.bin").read_bytes() == DATA


def test_data_from_outside_the_folder_is_never_copied(tmp_path):
    (tmp_path / "a").mkdir()
    path = with_data(tmp_path / "a", "../w.bin")
    with pytest.raises(ShapeirError, match=r"tensor 'w' .* outside the model's folder"):
        rewrite(path, tmp_path / "b/out.onnx")
    assert listing(tmp_path / "b") == []
    assert rewrite(path, tmp_path / "a/out.onnx").read_bytes() == path.read_bytes()


def test_a_model_without_its_weights_is_still_written(tmp_path):
    path = saved(returning(external(location="gone.bin")), tmp_path / "m.onnx")
    assert rewrite(path, tmp_path / "b/out.onnx").read_bytes() == path.read_bytes()


def test_a_failure_withdraws_the_copies_already_made(tmp_path):
    path = with_data(tmp_path / "a", "first/w.bin")
    with_data(tmp_path / "a", "blocked/w.bin")
    model = returning(external(location="first/w.bin"))
    model.graph.initializer.append(external(location="blocked/w.bin"))
    (tmp_path / "b").mkdir()
    (tmp_path / "b/blocked").touch()
    with pytest.raises(ShapeirError, match="cannot write"):
        rewrite(saved(model, path), tmp_path / "b/out.onnx")
    assert listing(tmp_path / "b") == ["blocked"]


def test_a_sparse_file_keeps_its_content_and_its_holes(tmp_path):
    path = with_data(tmp_path / "a")
    source, copy = tmp_path / "a/w.bin", tmp_path / "b/w.bin"
    with source.open("r+b") as stream:
        stream.seek(8 << 20)
        stream.write(b"middle")
        stream.truncate(16 << 20)
    rewrite(path, tmp_path / "b/out.onnx")
    assert copy.read_bytes() == source.read_bytes()
    assert copy.stat().st_blocks <= source.stat().st_blocks + (3 << 20) // 512
    with copy.open("r+b") as stream:
        stream.seek(4 << 20)
        stream.write(b"in what the source has as a hole")
    with pytest.raises(ShapeirError, match="a different"):
        rewrite(path, tmp_path / "b/out.onnx")
