"""Files as users end up with them, all derived from one small valid model."""

import codecs
import gzip
import hashlib
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
HUGE = 10**10  # 80 GB as int64.
WEIGHT = np.arange(64, dtype=np.float32).reshape(8, 8)
MARKUP = {
    "x": '<b>x</b> &amp; "y" </td>',
    "biased": "\x1b[31mred\x1b[0m\nsecond line",
    "product": "[/bold] {0} %s",
    "bias": "a|b `c` *d* [e](f)",
    "add": "[red]<i>add</i>\x1b[1m",
}


class Collection:
    """Writes files under one folder and remembers the `expect` and `cause` of each."""

    def __init__(self, root):
        self.root = root
        self.expected = {}

    def write(self, name, data):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def expect(self, name, expect, cause):
        self.expected[name] = expect, cause

    def add(self, name, data, expect, cause):
        self.write(name, data if isinstance(data, bytes) else data.SerializeToString())
        self.expect(name, expect, cause)


def clean(opset=OPSET, ir_version=8):
    """Return `y = Relu(Reshape(x @ weight + bias, [0, 0, 2, 4]))`."""
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "weight"], ["product"], "matmul"),
            helper.make_node("Add", ["product", "bias"], ["biased"], "add"),
            helper.make_node("Reshape", ["biased", "target"], ["heads"], "reshape"),
            helper.make_node("Relu", ["heads"], ["y"], "relu"),
        ],
        "clean",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", "sequence", 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 4)],
        [
            numpy_helper.from_array(WEIGHT, "weight"),
            numpy_helper.from_array(np.ones(8, np.float32), "bias"),
            numpy_helper.from_array(np.array([0, 0, 2, 4], np.int64), "target"),
        ],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)


def renamed(names):
    model = clean()
    graph = model.graph
    for item in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        item.name = names.get(item.name, item.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model


def with_dims(*dims):
    """Return the clean model with its dynamic input dimensions spelled differently."""
    model = clean()
    for dim, value in zip(model.graph.input[0].type.tensor_type.shape.dim, dims, strict=False):
        setattr(dim, "dim_value" if isinstance(value, int) else "dim_param", value)
    return model


def with_external(location, index=0):
    """Return the clean model with one initializer's data expected at `location`."""
    model = clean()
    tensor = model.graph.initializer[index]
    for key, value in {"location": location, "offset": 0, "length": len(tensor.raw_data)}.items():
        tensor.external_data.add(key=key, value=str(value))
    tensor.data_location = TensorProto.EXTERNAL
    tensor.ClearField("raw_data")
    return model


def with_huge(op_type, *operands, **attributes):
    """Return the clean model plus the first element of a huge constant int64 vector."""
    model = clean()
    graph = model.graph
    names = [f"operand_{index}" for index in range(len(operands))]
    for name, value in zip([*names, "zero"], [*operands, [0]], strict=True):
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.int64), name))
    graph.node[-1].output[0] = "activated"
    graph.node.extend(
        [
            helper.make_node(op_type, names, ["huge"], "make_huge", **attributes),
            helper.make_node("Gather", ["huge", "zero"], ["first"], "gather"),
            helper.make_node("Cast", ["first"], ["offset"], "cast", to=TensorProto.FLOAT),
            helper.make_node("Add", ["activated", "offset"], ["y"], "shift"),
        ]
    )
    return model


def torch_checkpoint():
    members = {
        "data.pkl": pickle.dumps({}, protocol=2),
        "data/0": WEIGHT.tobytes(),
        "version": b"3\n",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
    return buffer.getvalue()


def safetensors():
    entry = {"dtype": "F32", "shape": WEIGHT.shape, "data_offsets": [0, WEIGHT.nbytes]}
    header = json.dumps({"weight": entry}).encode()
    header += b" " * (-len(header) % 8)
    return struct.pack("<Q", len(header)) + header + WEIGHT.tobytes()


def flatbuffer(identifier):
    """Return a FlatBuffer with an empty root table, followed by the weights."""
    return struct.pack("<I4sHHi", 12, identifier, 4, 4, 4) + WEIGHT.tobytes()


def add_not_models(files):
    data = clean().SerializeToString()
    pointer = (
        "version https://git-lfs.github.com/spec/v1\n"
        f"oid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n"
    )
    page = b"<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head></html>\n"
    tensor = numpy_helper.from_array(WEIGHT, "weight").SerializeToString()
    for name, content, cause in [
        ("empty.onnx", b"", "empty file"),
        ("truncated.onnx", data[: len(data) // 2], "truncated download"),
        ("lfs_pointer.onnx", pointer.encode(), "Git LFS pointer"),
        ("html_page.onnx", page, "HTML error page"),
        ("torch_checkpoint.onnx", torch_checkpoint(), "PyTorch zip checkpoint"),
        ("safetensors.onnx", safetensors(), "safetensors file"),
        ("tflite.onnx", flatbuffer(b"TFL3"), "TFLite model"),
        ("ort_format.onnx", flatbuffer(b"ORTM"), "ORT format model"),
        ("tensor.pb", tensor, "TensorProto, not a model"),
        ("gzipped.onnx.gz", gzip.compress(data, mtime=0), "gzip-compressed model"),
    ]:
        files.add(name, content, "unreadable", cause)


def add_names(files):
    files.add("UPPER.ONNX", clean(), "same", "upper-case extension")
    files.add("no_extension", clean(), "same", "no extension")
    files.add("my models/modèle 模型 (1).onnx", clean(), "same", "spaces and non-ASCII in path")
    model = renamed({"x": "entrée 1", "product": "乘积", "y": "выход 🙂", "add": "加 法"})
    files.add("unicode_names.onnx", model, "same", "spaces and non-ASCII in names")
    latin1 = clean().SerializeToString().replace(b"biased", "biaisé".encode("latin-1"))
    files.add("latin1_names.onnx", latin1, "same", "tensor name is not UTF-8")

    model = renamed(MARKUP)
    files.add("markup_names.onnx", model, "same", "HTML, ANSI and markdown in names")
    bias = model.graph.initializer[1]
    bias.CopyFrom(numpy_helper.from_array(np.ones(7, np.float32), bias.name))
    files.add("markup_names_bad_bias.onnx", model, "finding", "bad broadcast, markup in names")

    model = clean()
    for node in model.graph.node:
        node.ClearField("name")
    files.add("unnamed_nodes.onnx", model, "same", "unnamed nodes")
    model = renamed({"add": "matmul"})
    files.add("duplicate_node_names.onnx", model, "finding", "duplicate node names")


def add_text_formats(files):
    for extension in ("onnxtxt", "json", "textproto"):
        text = onnx.serialization.registry.get(extension).serialize_proto(clean())
        files.add(f"text.{extension}", text, "same", f"{extension} serialisation")
        files.add(f"text_bom.{extension}", codecs.BOM_UTF8 + text, "same", f"{extension}, BOM")
        crlf = text.replace(b"\n", b"\r\n")
        files.add(f"text_crlf.{extension}", crlf, "same", f"{extension}, CRLF")


def add_external_data(files):
    data = WEIGHT.tobytes()
    cases = [
        ("beside", "weights.bin", data, "same", "external data beside the model"),
        ("subfolder", "data/weights.bin", data, "same", "external data in a subfolder"),
        ("missing", "weights.bin", None, "finding", "external data missing"),
        ("short", "weights.bin", data[:100], "finding", "external data too short"),
        ("outside", "../outside.bin", data, "finding", "external data outside the folder"),
    ]
    for label, location, content, expect, cause in cases:
        files.add(f"external_{label}/model.onnx", with_external(location), expect, cause)
        if content is not None:
            files.write(f"external_{label}/{location}", content)

    model = with_external("target.bin", index=2)
    files.add("external_shape/model.onnx", model, "same", "Reshape target in external data")
    files.write("external_shape/target.bin", clean().graph.initializer[2].raw_data)

    snapshot = "hub_cache/snapshots/0123abc"
    (files.root / snapshot).mkdir(parents=True, exist_ok=True)
    blobs = {
        "model.onnx": with_external("model.onnx_data").SerializeToString(),
        "model.onnx_data": data,
    }
    for name, content in blobs.items():
        blob = f"blobs/{hashlib.sha256(content).hexdigest()}"
        files.write(f"hub_cache/{blob}", content)
        link = files.root / snapshot / name
        link.unlink(missing_ok=True)
        try:
            link.symlink_to(Path("..", "..", blob))
        except OSError:
            return
    files.expect(f"{snapshot}/model.onnx", "same", "symlinks as in a Hugging Face cache")


def add_dimensions(files):
    cases = {
        "minus_one": (-1, -1),
        "empty": ("", ""),
        "question_mark": ("?", "?"),
        "spaces": ("batch size", "sequence length"),
        "operators": ("batch-size", "past_length + 1"),
        "not_an_expression": ("batch (N", "lambda"),
        "sympy_names": ("N", "S"),
    }
    for label, dims in cases.items():
        files.add(f"dim_{label}.onnx", with_dims(*dims), "same", f"dynamic dimensions {dims}")


def add_versions(files):
    model = clean(opset=8, ir_version=3)
    for tensor in model.graph.initializer:
        value = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(value)
    files.add("ir3.onnx", model, "same", "IR version 3, initializers listed as inputs")

    model = clean(opset=onnx.defs.onnx_opset_version() + 1)
    files.add("future_opset.onnx", model, "same", "opset newer than installed")

    model = clean()
    model.opset_import[0].domain = "ai.onnx"
    files.add("ai_onnx_import.onnx", model, "same", "domain ai.onnx in the opset import")
    for node in model.graph.node:
        node.domain = "ai.onnx"
    files.add("ai_onnx_nodes.onnx", model, "same", "domain ai.onnx in the import and on nodes")


def add_structure(files):
    model = clean()
    model.graph.node[0].input[0] = "biased"
    files.add("cycle.onnx", model, "finding", "cycle")

    model = clean()
    model.opset_import.append(helper.make_opsetid("local", 1))
    call = helper.make_node("Again", ["a"], ["b"], domain="local")
    function = helper.make_function("local", "Again", ["a"], ["b"], [call], model.opset_import)
    model.functions.append(function)
    model.graph.node[-1].op_type = "Again"
    model.graph.node[-1].domain = "local"
    files.add("recursive_function.onnx", model, "finding", "recursive local function")

    one = numpy_helper.from_array(np.ones(1, np.int64))
    for label, model in {
        "constant_of_shape": with_huge("ConstantOfShape", [HUGE], value=one),
        "range": with_huge("Range", 0, HUGE, 1),
        "expand": with_huge("Expand", [1], [HUGE]),
        "tile": with_huge("Tile", [1], [HUGE]),
    }.items():
        files.add(f"huge_{label}.onnx", model, "same", "constant too large to fold")


def write_all(root):
    """Write every file. Each is the `same` as the clean one, has a `finding` or is `unreadable`."""
    files = Collection(root)
    files.add("clean.onnx", clean(), "same", "the reference model")
    for add in (
        add_not_models,
        add_names,
        add_text_formats,
        add_external_data,
        add_dimensions,
        add_versions,
        add_structure,
    ):
        add(files)
    return files.expected
