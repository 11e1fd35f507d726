"""`extract`: the piece computes what the model does, and stands on its own."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeir
from shapeir.files import repacking
from tests import command, oracle
from tests.notation import model

CHAIN = """g (float[N,4] x, float[N,4] z, float[1] spare) => (float[?,4] y) <float[1] w = {2}> {
    a = Relu(x)  b = Mul(a, w)  c = Add(b, z)  d = Concat<axis=0>(c, c)  y = Neg(d) }"""
NESTED = """g (float[N] x, bool c) => (float[N] y) {
    a = Neg(x)  b = local.Outer(a)  e = local.Other(b)
    [choice] y = If(c) <then_branch = t () => (float[N] inner) { inner = Add(a, e) },
                        else_branch = f () => (float[N] other) { other = Abs(e) }> }
    <domain: "local", opset_import: ["": 21, "local": 1]> Outer (p) => (q) { q = local.Inner(p) }
    <domain: "local", opset_import: ["": 21]> Inner (p) => (q) { deep = Abs(p)  q = Exp(deep) }
    <domain: "local", opset_import: ["": 21]> Other (p) => (q) { q = Sin(p) }"""
X = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def piece(text, inputs=(), outputs=(), **options):
    shapeir.extract(model(text), "piece.onnx", inputs, outputs, **options)
    onnx.checker.check_model("piece.onnx", full_check=True)
    assert shapeir.check("piece.onnx").ok
    return onnx.load("piece.onnx")


def dims(values):
    return {
        v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values
    }


def test_the_new_ends_have_their_inferred_shapes():
    cut = piece(CHAIN, ["a"], ["d"])
    assert dims(cut.graph.input) == {"a": ["N", 4], "z": ["N", 4]}
    assert dims(cut.graph.output) == {"d": ["2*N", 4]}
    np.testing.assert_array_equal(oracle.run(cut, {"a": X, "z": X})["d"], np.tile(3 * X, (2, 1)))
    assert dims(piece(CHAIN, "d", dim="N=3").graph.input) == {"d": [6, 4]}


def test_a_size_that_the_data_decides_gets_a_name():
    text = "g (float[N] x) => (int64[?,?] y) { i = NonZero(x)  y = Neg(i) }"
    (size,) = dims(piece(text, ["i"]).graph.input)["i"][1:]
    assert isinstance(size, str)
    assert size != "N"


def test_the_original_ends_are_the_defaults():
    assert [*dims(piece(CHAIN).graph.input)] == ["x", "z", "spare"]
    assert [*dims(piece(CHAIN, outputs=["b"]).graph.input)] == ["x"]
    last = piece(CHAIN, ["c"]).graph
    assert ([*dims(last.input)], [*dims(last.output)], len(last.initializer)) == (["c"], ["y"], 0)


def test_the_command_says_which_inputs_it_kept():
    onnx.save(model(CHAIN), "m.onnx")
    result = command.shapeir("extract", "m.onnx", "-o", "p.onnx", "--from", "a")
    assert result.status == 0
    assert "with 4 of 5 nodes" in result.err
    assert "still needs z of the original inputs" in result.err


def test_one_output_of_a_node_may_be_fed_while_another_is_computed():
    text = "g (float[4] x) => (float[2] y) { a, b = Split<num_outputs=2>(x)  y = Sub(a, b) }"
    feeds = {"a": np.float32([10, 20]), "x": np.float32([1, 2, 3, 4])}
    np.testing.assert_array_equal(oracle.run(piece(text, ["a"]), feeds)["y"], [7, 16])


def test_bodies_keep_what_they_capture_and_call():
    assert [f.name for f in piece(NESTED, outputs=["b"]).functions] == ["Outer", "Inner"]
    cut = piece(NESTED, ["e"])
    assert [node.op_type for node in cut.graph.node] == ["Neg", "If"]
    assert ([*dims(cut.graph.input)], len(cut.functions)) == (["e", "x", "c"], 0)


@pytest.mark.parametrize(
    ("text", "inputs", "outputs", "message"),
    [
        (CHAIN, ["spares"], [], "no tensor 'spares': did you mean 'spare'"),
        (CHAIN, ["d"], ["b"], "cannot cut from 'd': it does not lead to 'b'"),
        (CHAIN, ["a", "c"], [], "cannot cut from 'a': it leads to 'y' only through other"),
        (NESTED, [], ["inner"], r"only inside choice \(If\)"),
        (NESTED, ["deep"], [], r"only inside Outer:b \(Outer\)"),
        (NESTED, [], ["choice"], "'choice' is a node, not a tensor: cut at its result, 'y'"),
        ("g (float[1] x) => (float[1] y) { a = local.F(x)  y = Neg(a) }", ["a"], [], "not known"),
    ],
)
def test_a_cut_that_cannot_be_made_is_explained(text, inputs, outputs, message):
    with pytest.raises(shapeir.ShapeirError, match=message):
        shapeir.extract(model(text), "piece.onnx", inputs, outputs)
    assert not [*Path().iterdir()]


def with_external_weights():
    whole = model(
        """g (float[2,64] x) => (float[2,64] y) {
        a = MatMul(x, u)  b = MatMul(a, v)  y = MatMul(b, w) }"""
    )
    for scale, name in enumerate("uvw", 2):
        array = scale * np.eye(64, dtype=np.float32)
        whole.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(whole, "m.onnx", save_as_external_data=True, location="m.data")


@pytest.mark.parametrize(("limit", "files"), [(1 << 20, 1), (100, 2)])
def test_only_the_needed_external_data_is_written(monkeypatch, limit, files):
    monkeypatch.setattr(repacking, "MAX_INLINE_BYTES", limit)
    with_external_weights()
    Path("out").mkdir()
    shapeir.extract("m.onnx", "out/p.onnx", ["a"])
    sizes = [path.stat().st_size for path in Path("out").iterdir()]
    assert (len(sizes), sum(sizes) // (64 * 64 * 4)) == (files, 2)
    ones = np.ones((2, 64), np.float32)
    np.testing.assert_array_equal(oracle.run(onnx.load("out/p.onnx"), {"a": ones})["y"], 12 * ones)


@pytest.mark.parametrize("output", ["m.onnx", "m.data"])
def test_the_original_is_never_replaced(output):
    with_external_weights()
    before = Path(output).read_bytes()
    assert command.shapeir("extract", "m.onnx", "-o", output, "--to", "a").status == 2
    with pytest.raises(shapeir.ShapeirError, match="cannot write"):
        shapeir.extract("m.onnx", output, outputs=["a"])
    assert Path(output).read_bytes() == before
