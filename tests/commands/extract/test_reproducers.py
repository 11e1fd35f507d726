"""`--reproducer`: each piece is small, and its command gives the finding again."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapeir
from shapeir.session.options import Options
from tests import command
from tests.notation import model

HEADS = """g (float[N,S,8] x) => (float[?,?,?,?] y) <int64[2] heads = {3, 4}> {
    a = Relu(x)  b = Tanh(a)  s = Shape<end=2>(x)  t = Concat<axis=0>(s, heads)
    [split] r = Reshape(b, t)  y = Neg(r) }"""
HALVES = """g (float[N] x) => (float[?,2] y) <int64[2] t = {-1, 2}> {
    a = Relu(x)  [pairs] r = Reshape(a, t)  y = Neg(r) }"""
LAYERS = """g (float[N,4] x) => (float[N,4] y) <float[4] w = {1, 2, 3, 4}> {
    a = Tanh(x)  b = Mul(a, w)  c = Exp(b)  [layer] d = %s  e = Mul(d, w)  y = Sin(e) }"""
ERRORS = [
    code
    for code in Options().manager().registry.codes.values()
    if code.name in ("duplicate-tensor", "cycle", "tensor-data", "declared-type", "missing-type")
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def repeated(result, code=None):
    """Run the command of the only reproducer, and return the operators and flags of its piece."""
    (finding,) = (finding for finding in result.findings if finding.reproducer)
    words = shlex.split(finding.reproducer.command)
    again = command.shapeir(*words[1:], "--format=json").json
    found = again["models"][0]["findings"] if words[1] == "check" else again["findings"]
    assert (code or finding.code, finding.node) in [(f["code"], f["node"]) for f in found]
    assert {*Path("out").iterdir()} == {*finding.reproducer.files}
    flags = [word for word in words if word.startswith("--")]
    return [node.op_type for node in onnx.load(words[2]).graph.node], flags


def test_a_computed_shape_becomes_a_constant():
    assert repeated(shapeir.check(model(HEADS), reproducer="out")) == (["Reshape"], [])


@pytest.mark.parametrize("code", ERRORS, ids=lambda code: code.name)
def test_a_fault_of_structure_survives_the_cut(code):
    assert repeated(shapeir.check(model(code.example), reproducer="out"))[1] == []


@pytest.mark.parametrize("size", ["N=7", "N=6..9"])
def test_the_failing_size_is_declared(size):
    report = shapeir.check(model(HALVES), dim=size, reproducer="out")
    assert repeated(report, "reshape-size") == (["Reshape"], [])
    (value,) = onnx.load(report.findings[0].reproducer.files[0]).graph.input
    assert value.type.tensor_type.shape.dim[0].dim_value in (7, 9)


def test_a_range_of_values_stays_a_flag_and_other_flags_go():
    text = """g (int64[N] ids) => (float[N] y) <float[3] table = {1, 2, 3}> {
        e = Gather(table, ids)  y = Neg(e) }"""
    report = shapeir.check(model(text), value="ids=0..5", weights=True, reproducer="out")
    assert repeated(report) == (["Gather"], ["--value"])


def test_a_broken_property_keeps_its_batch():
    report = shapeir.check(model(LAYERS % "Softmax<axis=0>(c)"), batch="N", reproducer="out")
    assert repeated(report)[0] == ["Softmax"]


def test_a_fault_in_a_body_takes_its_owner():
    text = """g (float[3] x) => (float[3] y) { a = Neg(x)  b = local.F(a)  y = Neg(b) }
        <domain: "local", opset_import: ["": 21]> F (p) => (q) { q = Softmax<axis=2>(p) }"""
    assert repeated(shapeir.check(model(text), reproducer="out")) == (["F"], [])


def test_a_nan_comes_with_the_tensor_that_gave_it():
    feeds = {"x": np.float32([[-1, 1, 2, 3]])}
    result = shapeir.verify(model(LAYERS % "Log(b)"), inputs=feeds, reproducer="out")
    assert repeated(result) == (["Log"], ["--inputs"])
    (arrays,) = Path("out").glob("*.npz")
    np.testing.assert_allclose(np.load(arrays)["b"], np.tanh(feeds["x"]) * [1, 2, 3, 4], 1e-5)


def test_a_failed_run_comes_with_the_tensors_before_the_failure():
    text = """g (float[N] x) => (float[N] y) <float[3] table = {1, 2, 3}> {
        a = Exp(x)  i = Cast<to=7>(a)  [look] e = Gather(table, i)  y = Neg(e) }"""
    result = shapeir.verify(model(text), inputs={"x": [0.0, 4.0]}, reproducer="out")
    assert repeated(result) == (["Gather"], ["--inputs"])


def test_a_difference_comes_with_the_piece_of_a_reference_that_has_other_names():
    reference = model("""g (float[N,4] x) => (float[N,4] y) <float[4] v = {1, 2, 3, 4}> {
        d = Tanh(x)  p = Mul(d, v)  q = Exp(p)  c = Softsign(q)  b = Mul(c, v)  y = Sin(b) }""")
    result = shapeir.verify(model(LAYERS % "Sigmoid(c)"), reference, reproducer="out")
    operators, flags = repeated(result)
    assert (operators[0], flags) == ("Sigmoid", ["--against", "--inputs"])
    assert "Sin" not in operators
    (theirs,) = Path("out").glob("*.reference.onnx")
    assert [node.op_type for node in onnx.load(theirs).graph.node] == ["Softsign", *operators[1:]]


def test_an_input_that_only_the_reference_reads_stays():
    text = "g (float[4] x, float[4] z) => (float[4] y) { a = Exp(x)  y = Add(a, %s) }"
    result = shapeir.verify(model(text % "a"), model(text % "z"), reproducer="out")
    assert repeated(result)[0][-1] == "Add"
    assert "z" in np.load(*Path("out").glob("*.npz"))


def test_a_model_that_does_not_load_shrinks_to_the_node_that_is_refused():
    text = "g (bfloat16[2] x) => (bfloat16[2] y) { a = Identity(x)  b = Erf(a)  y = Identity(b) }"
    assert repeated(shapeir.verify(model(text), reproducer="out"))[0] == ["Erf"]


def test_it_says_why_there_is_none():
    result = shapeir.verify(model(LAYERS % "Abs(c)"), lambda feeds: feeds["x"], reproducer="out")
    assert "not an ONNX model" in result.findings[0].reproducer.reason
    assert shapeir.check(model(LAYERS % "Abs(c)"), reproducer="out").ok
    assert not Path("out").exists()


def test_damaged_weights_cost_only_the_reproducer():
    faulty = model(LAYERS % "Abs(c)")
    faulty.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones(4, "f"), "w"))
    onnx.save(faulty, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    Path("data").write_bytes(b"short")
    (finding,) = shapeir.check("m.onnx", reproducer="out").findings
    assert finding.code == "external-data"
    assert "which has only 5" in finding.reproducer.reason


@pytest.mark.parametrize("jobs", [1, 2])
def test_no_file_is_replaced(jobs):
    for folder, heads in (("a", "3"), ("b", "5")):
        Path(folder).mkdir()
        onnx.save(model(HEADS.replace("3", heads)), f"{folder}/model.onnx")
    Path("out").mkdir()
    (mine := Path("out/model.reshape-size.split.onnx")).write_text("mine")
    for _ in range(2):
        result = command.shapeir("check", "a", "b", "--reproducer=out", "--format=json", "-j", jobs)
        pieces = {m["findings"][0]["reproducer"]["files"][0] for m in result.json["models"]}
        assert (result.status, len(pieces), len([*Path("out").iterdir()])) == (1, 2, 5)
    assert mine.read_text() == "mine"
    assert command.shapeir("check", "a", "--reproducer", mine).status == 2


def test_names_from_the_model_stay_text():
    faulty = model(HEADS)
    faulty.graph.node[4].name = "../$(x) 'y'\n"
    report = shapeir.check(faulty, reproducer="out")
    assert report.findings[0].reproducer.command == "shapeir check out/model.reshape-size.x_y.onnx"


def test_the_command_does_not_read_the_config_of_the_project():
    onnx.save(model(HALVES), "m.onnx")
    Path("shapeir.toml").write_text('shape = ["x:7"]\n')
    lines = command.shapeir("check", "m.onnx", "--reproducer", "out").out.splitlines()
    (words,) = (shlex.split(line) for line in lines if line.startswith("  repeat "))
    assert "error[reshape-size]" in command.shapeir(*words[2:]).out
