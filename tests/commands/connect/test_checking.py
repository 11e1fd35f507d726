import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from shapeir.cli import main

ENCODER = """(float[batch,n,8] x) => (float[batch,?,8] hidden)
    <int64[1] a = {0}, int64[1] z = {9223372036854775807}, int64[1] t = {1}, int64[1] s = {2}>
    { hidden = Slice(x, a, z, t, s) }"""
DECODER = """(float[batch,n,8] memory, float[batch,1,1] gain) => (float[batch,n,8] y)
    <int64 zero = {0}, int64 one = {1}> {
    shape = Shape(memory)  n = Gather(shape, one)  at = Range(zero, n, one)
    rows = Gather(table, at)  sum = Add(memory, rows)  y = Mul(sum, gain) }"""
STEP = """(float[batch,n,8] x, float[batch,past,8] p0, float[batch,past,8] p1)
    => (float[batch,?,8] q0, float[?,?,?] q1, float[?,8] rows) <int64 zero = {0}, int64 one = {1}> {
    q0 = Concat<axis=1>(p0, x)  q1 = %s  shape = Shape(q0)  n = Gather(shape, one)
    at = Range(zero, n, one)  rows = Gather(table, at) }"""
PAIR = ("A.onnx", "B.onnx", "--connect", "A.onnx:hidden=B.onnx:memory")


def save(path, graph, opset=17, functions="", **options):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>'
    model = parser.parse_model(f"{header} g {graph} {functions}")
    if "table" in graph:
        table = numpy_helper.from_array(np.zeros((512, 8), np.float32), "table")
        model.graph.initializer.append(table)
    onnx.save(model, path, **options)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("A.onnx", ENCODER, opset=11)
    save("B.onnx", DECODER)


@pytest.fixture
def check(capsys):
    def run(*arguments):
        status = main(["check", *arguments, "--format", "json"])
        out, err = capsys.readouterr()
        return status, json.loads(out)["models"][0] if out else err

    return run


def statements(chain):
    return {tuple(line["dims"]): line["statement"] for line in chain["contract"]}


def test_the_contract_is_in_the_inputs_that_are_left(check):
    status, chain = check(*PAIR, "--strict")
    assert status == 0
    assert statements(chain) == {("batch",): "any", ("n",): "1..1024"}


@pytest.mark.parametrize(
    ("flag", "status"),
    [
        ("--dim=n=1..1024", 0),
        ("--dim=A.onnx:n=1..1025", 1),
        ("--shape=x:2x1024x8", 0),
        ("--shape=A.onnx:x:2x1025x8", 1),
    ],
)
def test_given_sizes_reach_the_last_model(check, flag, status):
    found, chain = check(*PAIR, flag)
    assert found == status
    assert [finding["node"] for finding in chain["findings"]] == ["B.onnx > Gather:rows"] * status


@pytest.mark.parametrize(
    ("declared", "code"),
    [
        ("double[b,n,8]", "dtype-mismatch"),
        ("seq(float[b,n,8])", "dtype-mismatch"),
        ("float[b,n]", "rank-mismatch"),
        ("float[b,n,9]", "dim-mismatch"),
    ],
)
def test_an_output_must_fit_the_input(check, declared, code):
    save("B.onnx", f"({declared} memory) => ({declared} y) {{ y = Identity(memory) }}")
    status, chain = check(*PAIR)
    assert status == 1
    assert [(f["code"], f["node"]) for f in chain["findings"]] == [(code, "B.onnx > input:memory")]


def test_equal_names_in_two_models_are_two_dims(check):
    save("B.onnx", "(float[b,m,8] memory, float[n] v) => (float[n] y) { y = Neg(v) }")
    assert check(*PAIR, "--dim", "A.onnx:n=3,B.onnx:n=4")[0] == 0
    assert "write A.onnx:n or B.onnx:n" in check(*PAIR, "--dim", "n=3")[1]


def test_a_name_in_one_model_ties_a_fed_input_to_another(check):
    save("B.onnx", "(float[b,m,8] memory, float[m] v) => (float[m] y) { y = Neg(v) }")
    assert check(*PAIR, "--dim", "n=8,m=4")[0] == 0
    assert check(*PAIR, "--dim", "n=8,m=8")[0] == 1


def test_a_cache_limits_the_length_of_both_steps(check):
    save("D.onnx", STEP % "Concat<axis=1>(p1, x)")
    steps = ("D.onnx", "--connect", "D.onnx:q*=D.onnx:p*")
    assert check(*steps, "--dim", "past=0,n=511,next:n=1")[0] == 0
    status, chain = check(*steps, "--dim", "past=0,n=512,next:n=1")
    assert (status, chain["findings"][0]["node"]) == (1, "D.onnx (next step) > Gather:rows")


def test_caches_that_grow_apart_fail_in_the_next_step(check):
    save("D.onnx", STEP % "Identity(p1)")
    assert check("D.onnx")[0] == 0
    status, chain = check("D.onnx", "--connect", "D.onnx:q*=D.onnx:p*")
    assert status == 1
    assert "the same past in 'p1' and 'p0'" in chain["findings"][0]["message"]


def test_a_cache_that_outgrows_a_fixed_input_fails(check):
    graph = "(float[1,n,8] x, float[1,16,8] p) => (float[1,?,8] q) { q = Concat<axis=1>(p, x) }"
    save("D.onnx", graph)
    status, chain = check("D.onnx", "--connect", "D.onnx:q=D.onnx:p")
    assert status == 1
    assert [finding["node"] for finding in chain["findings"]] == ["D.onnx (next step) > input:p"]


def test_each_model_keeps_its_opset_functions_and_data(check):
    header = '<domain: "local", opset_import: ["" : %d]> F (a) => (b) '
    for folder, opset, body, size in (
        ("a", 11, "Unsqueeze<axes=[0]>(a)", 4),
        ("b", 17, "Neg(a)", 2),
    ):
        Path(folder).mkdir()
        graph = "(float[] x) => (float[] y) { r = Reshape(x, s)  y = local.F(r) }"
        path = f"{folder}/m.onnx"
        save(path, graph, opset, header % opset + f"{{ b = {body} }}")
        model = onnx.load(path)
        model.graph.initializer.append(numpy_helper.from_array(np.array([size, -1]), "s"))
        model.graph.node[1].output[0] = model.graph.output[0].name = "y:0"
        onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    connect = ("--connect", "a/m.onnx:y:0=./b/m.onnx:x")
    status, chain = check("a/m.onnx", "b/m.onnx", *connect, "--shape", "x:12")
    assert (status, chain["outputs"]) == (0, {"b/m.onnx:y:0": "float32 2x6"})


def test_a_fault_of_one_model_is_reported_once(check):
    save("B.onnx", "(float[b,n,8] memory, float[3] v) => (float[] y) { y = Add(memory, v) }")
    _, chain = check(*PAIR)
    errors = [f["node"] for f in chain["findings"] if f["severity"] == "error"]
    assert errors == ["B.onnx > Add:y"]


@pytest.mark.parametrize(
    ("connect", "words"),
    [
        ("A.onnx:hidden", "write it like"),
        ("A.onnx:hidden=C.onnx:memory", "names the model 'C.onnx'"),
        ("A.onnx:hiden=B.onnx:gain", "A.onnx has no output 'hiden'"),
        ("A.onnx:hidden=B.onnx:gian", "B.onnx has no input 'gian'"),
        ("A.onnx:z*=B.onnx:g*", "no output of A.onnx matches"),
        ("A.onnx:h*=B.onnx:gain", "the same number of *"),
        ("B.onnx:y=B.onnx:memory", "is fed twice"),
        ("B.onnx:y=A.onnx:x", "form a cycle"),
    ],
)
def test_a_wrong_connection_is_refused(check, connect, words):
    status, error = check(*PAIR, "--connect", connect)
    assert status == 2
    assert words in error


@pytest.mark.parametrize("name", ["text", "markdown", "junit", "github", "sarif"])
def test_every_format_names_the_model_and_the_node(capsys, name):
    assert main(["check", *PAIR, "--dim", "n=2000", "--format", name]) == 1
    out = capsys.readouterr().out
    assert "Gather:rows" in out
    assert "B.onnx" in out
    assert name != "github" or "::error file=B.onnx" in out


def test_a_baseline_accepts_a_finding_of_the_chain(check):
    failing = (*PAIR, "--dim", "n=2000", "--baseline", "known.json")
    assert check(*failing, "--update-baseline")[0] == 0
    status, chain = check(*failing)
    assert (status, chain["in_baseline"]) == (0, 1)


def test_a_dim_of_the_next_step_has_one_spelling(capsys):
    save("D.onnx", STEP % "Concat<axis=1>(p1, x)")
    assert main(["check", "D.onnx", "--connect", "D.onnx:q*=D.onnx:p*"]) == 0
    out = capsys.readouterr().out
    assert out.count("next:n") == out.count("(next:n)") > 1


@pytest.mark.parametrize(("taken", "status"), [("seq(float[n])", 0), ("float[n]", 1)])
def test_containers_must_fit_at_each_depth(check, taken, status):
    nodes = "s = SequenceConstruct(x)  hidden = Optional(s)"
    save("A.onnx", f"(float[n] x) => (optional(seq(float[n])) hidden) {{ {nodes} }}")
    save("B.onnx", f"(optional({taken}) memory) => (bool y) {{ y = OptionalHasElement(memory) }}")
    assert check(*PAIR)[0] == status
