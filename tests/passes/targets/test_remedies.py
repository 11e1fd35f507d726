"""Each remedy is carried out, and the model is then checked again."""

import json
import re
import shlex

import onnx
import pytest

from shapeir import check
from tests.command import shapeir
from tests.notation import model

FLATTEN = """g (float[batch,3,length] x) => (float[?,?] y) <int64[1] rest = {-1}> {
    rows = Shape<end=1>(x)
    target = Concat<axis=0>(rows, rest)
    flat = Reshape(x, target)
    a = Relu(flat)
    b = Sigmoid(a)
    y = Hardmax(b) }"""
IDS = """g (int64[2,4] ids) => (float[2,4] y) <int64 limit = {7}> {
    low = Less(ids, limit)
    y = Cast<to=1>(low) }"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, opset=17, name="m.onnx"):
    onnx.save(model(text, opset) if isinstance(text, str) else text, name)
    return name


def found(path, target, code="cpu-fallback", **options):
    findings = check(path, target=target, **options).findings
    return [finding for finding in findings if finding.code == code]


def follow(finding):
    """Run the command in a finding's help, and return the file that it wrote."""
    program, *words = shlex.split(re.search("`(.*)`", finding.help)[1])
    result = shapeir(*words)
    assert (program, result.status) == ("shapeir", 0), result.err
    return words[-1]


@pytest.mark.parametrize("target", ["coreml", "nnapi"])
def test_pinning_comes_first_with_the_count_that_the_command_gives(target):
    first, *_ = check(saved(FLATTEN), target=target).findings
    before, after = map(int, re.search(r"from (\d+) to (\d+)", first.help).groups())
    assert first.code == "graph-pieces" and before > after == 1
    assert [finding.node for finding in found(follow(first), target)] == ["Hardmax:y"]


def test_a_node_that_pinning_leaves_gets_a_remedy_of_its_own():
    helps = {finding.node: finding.help for finding in found(saved(FLATTEN), "coreml")}
    assert "shapeir fix m.onnx --fold --dim batch=1" in helps["Reshape:flat"]
    assert helps["Hardmax:y"].startswith("write it with other operators")


def test_a_quantised_operator_without_a_kernel_points_to_the_quantisation():
    text = "g (float[4] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }"
    (finding,) = found(saved(text), "coreml")
    assert "before quantisation" in finding.help


def test_the_sizes_work_and_keep_to_those_that_were_given():
    text = "g (float[n,k] x) => (y) <int64[3] s = {0, 7, -1}> { y = Reshape(x, s) }"
    (finding,) = found(saved(text), "nnapi", dim="n=5")
    assert "--dim n=5 " in finding.help
    assert not found(follow(finding), "nnapi")


@pytest.mark.parametrize("name", ["a b", "$(x);'", "a,b", "-n", "a=b", "past + 1", " n"])
def test_names_pass_through_a_shell(name):
    proto = model("g (float[n,4] x) => (y) { y = Relu(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    (finding,) = found(saved(proto, name="it's mine.onnx"), "nnapi")
    assert not found(follow(finding), "nnapi")


def test_pinning_is_not_advised_for_sizes_that_come_from_the_data():
    text = """g (float[4] x, bool[4] keep) => (y) { some = Compress(x, keep)
        y = Relu(some) }"""
    helps = {finding.node: finding.help for finding in found(saved(text), "nnapi")}
    assert "depend on the data" in helps["Relu:y"]
    assert found("m.onnx", "nnapi", "graph-pieces")[0].help is None


def test_int64_that_fits_points_to_the_command_that_narrows_it():
    first, *_ = found(saved(IDS), "webgpu")
    assert "--int32" in first.help
    assert not found(follow(first), "webgpu")


@pytest.mark.parametrize(
    "text",
    [
        IDS.replace("Less", "Mul"),  # the product may not fit
        """g (bool[n] a) => (float[1] y) { ones = Cast<to=7>(a)
            sum = ReduceSum(ones)
            y = Cast<to=1>(sum) }""",  # the ones fit, but their reader needs int64
        "g (int64[4] a) => (int64[8] y) { y = Concat<axis=0>(a, a) }",  # an output keeps its type
    ],
)
def test_int64_that_the_command_would_keep_does_not_point_to_it(text):
    first, *_ = found(saved(text), "webgpu")
    assert first.help.startswith("export this part with int32 in place of int64")


def test_another_type_is_named_only_if_it_is_taken():
    text = "g (double[4] x) => (y) { y = Relu(x) }"
    (finding,) = found(saved(text), "nnapi")
    assert "float32 in place of float64" in finding.help
    assert not found(saved(text.replace("double", "float")), "nnapi")
    (finding,) = found(
        saved(text.replace("Relu", "Tanh").replace("[4]", "[1,1,1,1,1,4]")), "coreml"
    )
    assert "in place of" not in finding.help


def test_a_version_without_a_kernel_points_to_an_opset_that_has_one():
    text = "g (float[1,2,4,4] x) => (y) { y = AveragePool<kernel_shape=[2,2]>(x) }"
    (finding,) = found(saved(text, 22), "webgpu")
    opset = int(re.search(r"export at opset (\d+), where it has a kernel$", finding.help)[1])
    assert not found(saved(text, opset), "webgpu")


def test_a_baseline_of_the_last_release_still_accepts_them(tmp_path):
    entries = [
        ("cpu-fallback", "Relu:y", "shapes must be static, but they are dynamic, so the CPU runs"),
        ("graph-pieces", None, "the accelerator runs 0 of 1 node, in 0 pieces"),
    ]
    stored = [
        {"code": code, "node": node, "severity": "warning", "message": f"on nnapi, {message}"}
        for code, node, message in entries
    ]
    (tmp_path / "b.json").write_text(json.dumps({"version": 1, "models": {"m.onnx": stored}}))
    saved("g (float[n,4] x) => (float[n,4] y) { y = Relu(x) }")
    flags = "check", "m.onnx", "--target=nnapi", "--fail-on=warning"
    assert (shapeir(*flags).status, shapeir(*flags, "--baseline=b.json").status) == (1, 0)
