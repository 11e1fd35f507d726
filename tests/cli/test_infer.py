import numpy as np
import onnx
import pytest

import shapeir as api
from tests.command import shapeir
from tests.oracle import run
from tests.saving import saved

PAIRS = """g (float[batch,n] x) => (float[batch,?,2] y) <int64[3] s = {0, -1, 2}>
    { h = Relu(x)  y = Reshape(h, s) }"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def written(path):
    graph = onnx.load(path).graph
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def test_the_table_and_the_json(tmp_path):
    path = saved(tmp_path / "m.onnx", PAIRS)
    assert shapeir("infer", path).out.splitlines()[-1].endswith("float32  [batch, n//2, 2]")
    last = shapeir("infer", path, "--format", "json").json["tensors"][-1]
    assert last == {"name": "y", "dtype": "float32", "shape": ["batch", "n//2", 2]}


def test_pinned_dims_make_every_shape_static(tmp_path, out):
    result = shapeir("infer", saved(tmp_path / "m.onnx", PAIRS), "--dim", "batch=1,n=6", "-o", out)
    assert (result.status, result.out, result.err) == (0, "", "")
    shapes = written(out)
    assert [shapes[name] for name in "xhy"] == [[1, 6], [1, 6], [1, 3, 2]]
    assert run(onnx.load(out), {"x": np.ones((1, 6), "f")})["y"].shape == (1, 3, 2)


def test_a_dim_that_the_given_ones_decide_is_pinned_too(tmp_path, out):
    text = "g (float[2,a] x, float[b,2] w) => (float[2,2] y) { y = MatMul(x, w) }"
    result = shapeir("infer", saved(tmp_path / "m.onnx", text), "--dim", "a=5", "-o", out)
    assert (result.err, written(out)["w"]) == ("", [5, 2])


def test_what_is_still_not_static_is_said(tmp_path, out):
    text = "g (float[batch,n] x) => (int64[?,?] y) { y = NonZero(x) }"
    result = shapeir("infer", saved(tmp_path / "m.onnx", text), "--dim", "batch=1", "-o", out)
    assert (result.status, out.exists()) == (0, True)
    assert result.err.splitlines() == [
        "not static: n (pin with --dim)",
        "not static: nonzero_0 at NonZero:y (decided by data)",
    ]


@pytest.mark.parametrize("sizes", [{"dim": "n=5"}, {"dim": "n=2..8"}, {"shape": "x:1x2x3"}])
def test_a_size_that_is_refused_writes_nothing(tmp_path, out, sizes):
    path = saved(tmp_path / "m.onnx", PAIRS)
    out.write_text("earlier")
    ((flag, value),) = sizes.items()
    result = shapeir("infer", path, f"--{flag}", value, "-o", out)
    assert result.status == 1
    assert "error[" in result.err
    with pytest.raises(api.ShapeirError, match="does not work at the given sizes"):
        api.infer(path, output=out, **sizes)
    assert out.read_text() == "earlier"


def test_without_given_sizes_a_fault_does_not_stop_the_writing(tmp_path, out):
    path = saved(tmp_path / "m.onnx", PAIRS.replace("batch,n", "batch,5"))
    assert shapeir("infer", path, "-o", out).status == 1
    assert written(out)["h"] == ["batch", 5]
    api.infer(path, output=tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == out.read_bytes()


def test_external_data_is_copied_to_another_folder(tmp_path):
    proto = onnx.load(
        saved(tmp_path / "m.onnx", "g (float[n,64] x) => (float[?,?] y) { y = MatMul(x, w) }")
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f"), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "copy").mkdir()
    out = tmp_path / "copy" / "m.onnx"
    assert shapeir("infer", tmp_path / "m.onnx", "--dim", "n=1", "-o", out).status == 0
    x = np.arange(64, dtype="f")[None]
    assert np.array_equal(run(onnx.load(out), {"x": x})["y"], x)
