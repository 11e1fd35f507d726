"""A tensor's value is read wherever it lies, and its faults are those of onnxruntime."""

import math

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from shapeir.files import read_model
from shapeir.files.model_file import ARRAY_DTYPES, MAX_CONSTANT_BYTES
from shapeir.tensor import DType
from tests.files.samples import external, hub_cache, returning, saved, weight
from tests.installed import is_older, needs

DATA = np.arange(8, dtype=np.float32)
FLOAT, INT4, INT64, STRING = DType.FLOAT, DType.INT4, DType.INT64, DType.STRING


def inspect(path):
    """Return the fault and the value of a model's initializer, the same with weights or without."""
    answers = []
    for file in (read_model(path), read_model(path, weights=True)):
        tensor = file.proto.graph.initializer[0]
        array = file.array(tensor)
        fault = file.data_fault(tensor, math.prod(tensor.dims), tensor.data_type)
        answers.append((fault, None if array is None else array.tolist()))
    assert answers[0] == answers[1]
    return answers[0]


def runs(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        onnxruntime.InferenceSession(path, options).run(None, {})
    except Exception:
        return False
    return True


@pytest.mark.parametrize("size", [5, 20_001])
@pytest.mark.parametrize("dtype", [each for each in DType if each not in (0, STRING)], ids=str)
def test_every_dtype_is_read_from_every_place(tmp_path, dtype, size):
    if is_older("onnx", "1.24") and (dtype not in ARRAY_DTYPES or "COMPLEX" in dtype.name):
        pytest.skip("onnx 1.24: arrays of every type")
    array = (np.arange(size) % 2 + (dtype == DType.FLOAT8E8M0)).astype(
        helper.tensor_dtype_to_np_dtype(dtype)
    )
    raw = numpy_helper.from_array(array, "w")
    outside = external(size, location="w.bin", offset=3)
    outside.data_type = dtype
    (tmp_path / "w.bin").write_bytes(b"..." + raw.raw_data)
    for tensor in (raw, helper.make_tensor("w", dtype, [size], array), outside):
        assert inspect(saved(returning(tensor), tmp_path / "m.onnx")) == (None, array.tolist())


@pytest.mark.parametrize(
    "array", [np.array(["é" * 5000, ""], object), np.float32(2), np.zeros((0, 3))], ids=np.ndim
)
def test_strings_scalars_and_empty_tensors_are_read(tmp_path, array):
    path = saved(returning(numpy_helper.from_array(np.asarray(array), "w")), tmp_path / "m.onnx")
    assert inspect(path) == (None, array.tolist())


def test_varints_are_counted_across_chunks(tmp_path):
    tensor = TensorProto(name="w", dims=[120_000], data_type=INT64, int64_data=[-1] * 120_000)
    assert inspect(saved(returning(tensor), tmp_path / "m.onnx")) == (None, [-1] * 120_000)


@pytest.mark.parametrize("excess", [0, 1])
def test_a_large_tensor_has_no_value(tmp_path, excess):
    path = saved(returning(weight(size=MAX_CONSTANT_BYTES // 4 + excess)), tmp_path / "m.onnx")
    fault, value = inspect(path)
    assert fault is None
    assert (value is None) == bool(excess)


@pytest.mark.parametrize(
    "fields",
    [
        {"dims": [-1], "data_type": FLOAT, "float_data": [1]},
        {"dims": [0, 2**62, 2**62], "data_type": FLOAT},
        {"data_type": 0, "raw_data": b"1"},
        {"data_type": 999, "raw_data": b"1"},
        {"data_type": STRING, "string_data": [b"\xff"]},
    ],
)
def test_a_senseless_tensor_has_no_value(tmp_path, fields):
    assert inspect(saved(returning(TensorProto(**fields)), tmp_path / "m.onnx"))[1] is None


@pytest.mark.parametrize(
    ("size", "dtype", "data", "expected"),
    [
        (4, FLOAT, {}, "holds 0 values, but its dims and type need 4"),
        (4, FLOAT, {"raw_data": bytes(12)}, "holds 12 bytes, but its dims and type need 16"),
        (4, FLOAT, {"raw_data": bytes(8000)}, "holds 8,000 bytes"),
        (4, FLOAT, {"float_data": [0] * 2000}, "holds 2,000 values"),
        (5000, FLOAT, {"int32_data": [0] * 5000}, "holds 0 values"),
        (5000, INT64, {"int64_data": [300] * 4999}, "holds 4,999 values"),
        (4, FLOAT, {"raw_data": b"", "float_data": [0] * 4}, "holds 0 bytes"),
        (4, FLOAT, {"raw_data": bytes(16), "float_data": [0]}, "both raw_data and float_data"),
        (0, FLOAT, {"raw_data": bytes(4)}, "need 0"),
        (5, INT4, {"int32_data": [0] * 5}, "need 3"),
        (2, STRING, {"string_data": [b"1"]}, "holds 1 value,"),
        (1, STRING, {"raw_data": b"12345678"}, "strings as raw data"),
    ],
)
def test_inline_data_must_fit_its_dims(tmp_path, size, dtype, data, expected):
    tensor = TensorProto(name="w", dims=[size], data_type=dtype, **data)
    path = saved(returning(tensor), tmp_path / "m.onnx")
    fault, value = inspect(path)
    assert expected in fault.message and not fault.external
    assert fault.fatal == (value is None) == (not runs(path))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "model"
    (folder / "sub").mkdir(parents=True)
    for path in (folder / "w.bin", folder / "sub/w.bin", tmp_path / "outside.bin"):
        path.write_bytes(DATA.tobytes())
    for name, target in {"in": "sub/w.bin", "out": "../outside.bin", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    return folder


@pytest.mark.parametrize(
    "entries",
    [
        {"location": "w.bin", "length": 16, "offset": 0, "checksum": "0"},
        {"location": "w.bin", "length": 0},
        *({"location": each} for each in ("./w.bin", "sub/w.bin", "sub/../w.bin", "in")),
    ],
    ids=str,
)
def test_sound_external_data_is_read(folder, entries):
    path = saved(returning(external(**entries)), folder / "m.onnx")
    assert inspect(path) == (None, [0, 1, 2, 3])
    assert runs(path)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({}, "names no file"),
        ({"location": "gone.bin"}, "'gone.bin', which is missing"),
        ({"location": "sub"}, "not a file"),
        ({"location": "loop"}, "cannot be read"),
        ({"location": "a\0b"}, "no file name"),
        ({"location": "/w.bin"}, "absolute path"),
        ({"location": "C:\\w.bin"}, "absolute path"),
        ({"location": "../outside.bin"}, "is a file outside"),
        ({"location": "out"}, "is a link to a file outside"),
        ({"location": "w.bin", "offset": 17}, "needs 33 bytes of 'w.bin', which has only 32"),
        ({"location": "w.bin", "length": 20}, "has 20 bytes of external data, but needs 16"),
        ({"location": "w.bin", "offset": -4}, "offset '-4'"),
        ({"location": "w.bin", "length": "16.0"}, "length '16.0'"),
    ],
    ids=str,
)
@needs("onnxruntime", "1.32", "older ones follow links out of the folder")
def test_unsound_external_data_is_a_fault(folder, entries, expected):
    path = saved(returning(external(**entries)), folder / "m.onnx")
    fault, value = inspect(path)
    assert expected in fault.message
    assert (fault.external, fault.fatal, value, runs(path)) == (True, True, None, False)


def test_a_repeated_key_is_fatal_but_an_unknown_one_is_not(folder):
    tensor = external(location="w.bin", basepath="x")
    fault, value = inspect(saved(returning(tensor), folder / "m.onnx"))
    assert "'basepath'" in fault.message and not fault.fatal and value == [0, 1, 2, 3]
    tensor.external_data[1].key = "location"
    fault, value = inspect(saved(returning(tensor), folder / "m.onnx"))
    assert "twice" in fault.message and fault.fatal and value is None


def test_the_links_of_a_hugging_face_cache_are_fine(tmp_path):
    path = hub_cache(tmp_path, returning(external(location="w.bin")), DATA.tobytes())
    assert inspect(path) == (None, [0, 1, 2, 3])
    assert read_model(path).path == path
    assert runs(path)


def test_without_a_path_external_data_is_not_judged():
    tensor = external(location="gone.bin")
    file = read_model(returning(tensor))
    assert file.data_fault(tensor, 4, FLOAT) is None
    assert file.array(tensor) is None
