"""Files as they arrive give a model, or one line that says why not."""

import codecs
import copy
import gzip
import io
import os
import pickle
import threading
import zipfile

import onnx
import pytest

from shapeir.errors import UnreadableModelError
from shapeir.files import read_model, restore_weights, wire
from tests.files.samples import TEXT, everywhere, external, returning, saved, tiny, weight
from tests.installed import needs

both_ways = pytest.mark.parametrize("weights", [False, True])
LARGE = returning(weight()).SerializeToString()


def refusal(path, weights=False):
    with pytest.raises(UnreadableModelError) as caught:
        read_model(path, weights=weights)
    message = str(caught.value)
    assert message.isprintable() and len(message) < 300 and str(path) not in message
    return message


def as_text(model, name):
    return onnx.serialization.registry.get(name).serialize_proto(model)


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), bytes(5000))
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX", "m", "m.pb", "a b/modèle 模型.bin"])
def test_any_other_name_means_binary(tmp_path, name):
    file = read_model(str(saved(tiny(), tmp_path / name)))
    assert (file.proto, file.path) == (tiny(), tmp_path / name)


@pytest.mark.parametrize(
    ("form", "extension"),
    [
        *[("onnxtxt", each) for each in ("onnxtxt", "ONNXTEXT")],
        *[("json", each) for each in ("json", "OnnxJson")],
        *[("textproto", each) for each in ("textproto", "txtpb", "prototxt", "PBTXT")],
    ],
)
def test_text_is_read_as_windows_saves_it(tmp_path, form, extension):
    path = tmp_path / f"m.{extension}"
    path.write_bytes(codecs.BOM_UTF8 + as_text(tiny(), form).replace(b"\n", b"\r\n"))
    assert read_model(path).proto == tiny()


def test_brackets_in_strings_and_comments_are_not_nesting(tmp_path):
    path = tmp_path / "m.onnxtxt"
    path.write_text(f"# {'(' * 999}\n" + TEXT.replace("<ir", f'<doc_string: "\\"{"{" * 999}", ir'))
    assert len(read_model(path).proto.doc_string) == 1000


def test_a_proto_is_used_as_it_is():
    model = tiny()
    assert read_model(model).proto is model
    assert read_model(model).path is None
    assert "no graph" in refusal(onnx.ModelProto(ir_version=10))


def test_weights_stay_in_the_file_unless_asked_for(tmp_path):
    model = everywhere(weight)
    path = saved(model, tmp_path / "m.onnx")
    assert read_model(path, weights=True).proto == model
    file = copy.deepcopy(read_model(path))
    assert file.proto.ByteSize() < weight().ByteSize()
    path.unlink()
    restore_weights(file, file.proto)
    assert file.proto == model


def test_a_file_cannot_forge_a_marker(tmp_path):
    marked = read_model(saved(returning(weight()), tmp_path / "first.onnx")).proto
    marked.graph.initializer.append(weight("other"))
    file = read_model(saved(marked, tmp_path / "second.onnx"))
    assert file.array(file.proto.graph.initializer[0]) is None
    restore_weights(file, file.proto)
    assert file.proto == marked


@both_ways
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("m.onnx", b"", "is empty"),
        ("m.json", b"", "is empty"),
        ("m.onnx", LARGE[:100], "truncated"),
        ("m.onnx", LARGE[:5000], "truncated"),
        ("m.onnx", LARGE[:6000].ljust(len(LARGE), b"\0"), "damaged"),
        ("m.onnx", LARGE[:2] + b"\x12\x01x", "no graph"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.onnx", b"\n\n<!DOCTYPE html>" + b" " * 5000, "web page"),
        ("m.onnx", zipped("archive/data.pkl"), "PyTorch"),
        ("m.onnx", pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch"),
        ("m.onnx", pickle.dumps({}, 4), "pickle"),
        ("m.onnx", zipped("model.onnx"), "zip archive"),
        ("m.onnx", gzip.compress(LARGE, mtime=0), "gzip"),
        ("m.onnx", (0x280).to_bytes(8, "little") + b'{"w":', "safetensors"),
        ("m.onnx", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("m.onnx", b"\x14\0\0\0ORTM", "ORT format"),
        ("m.onnx", b"GGUF\3\0\0\0", "GGUF"),
        ("m.pb", b"\n\x10\n\1x\x12\x0bPlaceholder", "TensorFlow graph"),
        ("m.pb", weight().SerializeToString(), "one ONNX tensor"),
        ("m.pb", onnx.helper.make_tensor("t", 7, [2], [8, 1]).SerializeToString(), "one ONNX"),
        ("m.onnx", b"Entry not found", "not an ONNX model"),
        ("m.onnx", TEXT.encode(), "end in .onnxtxt"),
        ("m.onnx", as_text(tiny(), "json"), "end in .json"),
        ("m.json", LARGE, "end in .onnx"),
        ("m.json", b'{"hidden_size": 384}', "hidden_size"),
        ("m.json", b"[1]", "not a model in ONNX JSON"),
        ("m.onnxtxt", TEXT.encode("utf-16"), "UTF-16"),
        ("m.onnxtxt", TEXT.replace("tiny", "é").encode("latin-1"), "not UTF-8"),
        ("m.onnxtxt", TEXT.replace("=>", "\x1b").encode(), "line: 3"),
        ("m.onnxtxt", TEXT.replace("21", "9" * 99).encode(), "not a model in ONNX text"),
        ("m.prototxt", b'name: "LeNet"', "not a model in protobuf text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_what_the_file_is(tmp_path, weights, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert expected in refusal(tmp_path / name, weights)


def nested_graphs(depth):
    content = bytes(wire.header(2, 5000) + b"g" * 5000)
    for number in (6, 5, 1) * depth + (7,):
        content = wire.header(number, len(content)) + content
    return content


@both_ways
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.onnx", nested_graphs(34)),
        ("m.onnx", nested_graphs(1000)),
        ("m.onnxtxt", b"<ir_version: 10> g (" + b"seq(" * 100_000),
        ("m.onnxtxt", b"<ir_version: 10> g () => () {" + b"y = If <a = g () => () {" * 50_000),
        ("m.onnxtxt", b"g (" + b"seq(" * 60 + b"float" + b")" * 60 + b" x) => () {}"),
        ("m.json", b'{"graph":' + b'{"node":[{"attribute":[{"g":' * 10_000),
        (
            "m.json",
            b'{"graph":' + b'{"node":[{"attribute":[{"g":' * 40 + b"{}" + b"}]}]}" * 40 + b"}",
        ),
        ("m.txtpb", b"graph {" + b"node { attribute { g {" * 40 + b"}" * 121),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@needs("protobuf", "7", "older ones may not say that depth is why they refuse")
def test_deep_nesting_is_refused(tmp_path, weights, name, content):
    (tmp_path / name).write_bytes(content)
    assert "nested deeper" in refusal(tmp_path / name, weights)


@both_ways
def test_nesting_up_to_the_limit_is_read(tmp_path, weights):
    (tmp_path / "m.onnx").write_bytes(nested_graphs(33))
    assert read_model(tmp_path / "m.onnx", weights=weights).proto.graph.node


@pytest.mark.parametrize(("head", "expected"), [(LARGE, "2 GiB"), (b"GGUF", "GGUF")], ids=len)
def test_a_file_past_2_gib_is_refused_unread(tmp_path, head, expected):
    path = tmp_path / "m.onnx"
    path.write_bytes(head)
    os.truncate(path, 2**31)
    assert expected in refusal(path)


def test_what_is_not_a_file_is_named(tmp_path):
    (tmp_path / "dangling").symlink_to("gone")
    (tmp_path / "loop").symlink_to("loop")
    assert refusal(tmp_path / "missing.onnx") == "no such file"
    assert "folder" in refusal(tmp_path)
    assert "link to a file that does not exist" in refusal(tmp_path / "dangling")
    assert "symbolic links" in refusal(tmp_path / "loop")
    assert "device" in refusal(os.devnull)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_a_forbidden_file_is_named(tmp_path):
    path = saved(tiny(), tmp_path / "m.onnx")
    path.chmod(0)
    assert refusal(path) == "cannot be read: permission denied"


@both_ways
def test_a_pipe_is_read_and_has_no_folder(tmp_path, weights):
    model = returning(external(location="w.bin"))
    model.graph.initializer.append(weight("inline", 100_000))
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[model.SerializeToString()], daemon=True).start()
    file = read_model(pipe, weights=weights)
    restore_weights(file, file.proto)
    assert file.proto == model
    assert file.data_fault(file.proto.graph.initializer[0], 4, 1) is None


def test_a_traceback_names_the_file(tmp_path):
    with pytest.raises(UnreadableModelError, match="no such file") as caught:
        read_model(tmp_path / "absent.onnx")
    assert caught.value.__notes__ == [f"while reading {tmp_path / 'absent.onnx'}"]
