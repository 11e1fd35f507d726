"""`shapeir fix`: its report, its files, and how the stages work together."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from shapeir.commands.fix.dynamic import repair as batching
from tests.command import shapeir

HEADER = '<ir_version: 8, opset_import: ["": 18, "local": 1], metadata_props: ["owner": "us"]>'
FLATTEN = """g (float[N,2,3] x) => (float[N,6] y) <int64[1] rest = {-1}, float[N,2,3] r> {
    r = Relu(x)  n = Shape<end=1>(r)  t = Concat<axis=0>(n, rest)  y = Reshape(r, t) }"""
STATIC = """g (float[1,2,3] x) => (float[1,6] y) <int64[2] t = {1, 6}, float[1,2,3] r> {
    r = Relu(x)  y = Reshape(r, t) }"""
NEEDLESS = "g (float[N,6] x) => (float[N,6] y) { t = Transpose<perm=[0,1]>(x) y = Neg(t) }"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fix(text, *flags):
    onnx.save(onnx.parser.parse_model(HEADER + text), "model.onnx")
    return shapeir("fix", "model.onnx", "-o", "out.onnx", *flags)


def declared():
    graph = onnx.load("out.onnx").graph
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def second_run(*flags):
    return shapeir("fix", "out.onnx", "-o", "again.onnx", "--format=json", *flags).json["changes"]


def test_it_lists_the_changes_and_check_marks_them():
    result = fix(NEEDLESS, "--verify")
    assert result.status == 0
    assert "fixed[identity-transpose]: 1 change" in result.out
    assert "verified: the result agrees with the original" in result.out
    assert "`shapeir fix` repairs this" in shapeir("check", "model.onnx").out
    (finding,) = shapeir("check", "model.onnx", "--format=json").json["models"][0]["findings"]
    assert finding["fixable"] is True


def test_an_error_that_is_left_is_listed_and_fails():
    text = "g (float[2,6] x) => (float[2,6] y) { t = Transpose<perm=[0,1]>(x) y = MatMul(t, t) }"
    result = fix(text, "--format=json")
    assert (result.status, result.json["ok"]) == (1, False)
    assert [change["kind"] for change in result.json["changes"]] == ["identity-transpose"]
    assert [finding["severity"] for finding in result.json["findings"]] == ["error"]


def test_many_changes_make_a_short_text():
    links = " ".join(f"t{index + 1} = Transpose<perm=[0,1]>(t{index})" for index in range(300))
    result = fix(f"g (float[N,6] t0) => (float[N,6] t300) {{ {links} }}")
    assert "and 292 more" in result.out
    assert len(result.out.splitlines()) < 20


def test_the_input_is_never_the_output(tmp_path):
    fix(NEEDLESS)
    before = (tmp_path / "model.onnx").read_bytes()
    (tmp_path / "link.onnx").symlink_to("model.onnx")
    for name in ("model.onnx", "link.onnx"):
        result = shapeir("fix", "model.onnx", "-o", name)
        assert (result.status, "the model itself" in result.err) == (2, True)
    assert (tmp_path / "model.onnx").read_bytes() == before


@pytest.mark.parametrize("is_external", [False, True])
def test_weights_metadata_and_functions_survive(is_external, tmp_path):
    model = onnx.parser.parse_model(
        HEADER
        + """g (float[N,512] x) => (float[N,512] y) {
            t = Transpose<perm=[0,1]>(x)  y = local.Project(t, w) }
        <domain: "local", opset_import: ["": 18]> Project (a, b) => (c) { c = MatMul(a, b) }"""
    )
    weights = np.random.default_rng(0).random((512, 512), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "model.onnx", save_as_external_data=is_external, location="w.data")
    (tmp_path / "new").mkdir()
    assert shapeir("fix", "model.onnx", "-o", "new/out.onnx", "--fold", "--verify").status == 0
    result = onnx.load("new/out.onnx")
    assert (result.metadata_props, result.functions) == (model.metadata_props, model.functions)
    assert (tmp_path / "new" / "w.data").exists() == is_external
    assert (onnx.numpy_helper.to_array(result.graph.initializer[0]) == weights).all()


def test_pinned_sizes_are_declared_and_a_second_run_changes_nothing():
    assert fix(FLATTEN, "--fold", "--dim", "N=5", "--verify").status == 0
    assert declared() == {"x": [5, 2, 3], "y": [5, 6]}
    assert second_run("--fold") == []


def test_a_misspelt_dim_is_refused(tmp_path):
    result = fix(FLATTEN.replace("N,", "batch,"), "--fold", "--dim", "bacth=2")
    assert (result.status, "batch" in result.err) == (2, True)
    assert not (tmp_path / "out.onnx").exists()


def test_sizes_that_do_not_work_are_refused(tmp_path):
    result = fix(STATIC.replace("[1,", "[N,"), "--fold", "--dim", "N=2")
    assert (result.status, "does not work at the given sizes" in result.err) == (2, True)
    assert not (tmp_path / "out.onnx").exists()


def test_verify_uses_given_values():
    text = "g (float[4,6] x, int64[2] t) => (float[?,?] y) { y = Reshape(x, t) }"
    assert "cannot verify" in fix(text, "--verify").err
    assert fix(text, "--verify", "--value", "t=8,3").status == 0


def test_a_new_batch_is_verified_row_by_row():
    result = fix(STATIC, "--dynamic-batch", "--fold", "--verify", "--format=json").json
    dim = result["batch"]["dim"]
    assert result["batch"]["axes"] == [{"input": "x", "axis": 0}]
    assert "row by row" in result["verified"][0]
    assert {shape[0] for shape in declared().values()} == {dim}
    x = np.ones((3, 2, 3), np.float32)
    assert onnxruntime.InferenceSession("out.onnx").run(None, {"x": x})[0].shape == (3, 6)
    assert second_run("--dynamic-batch", "--fold") == []


def test_a_new_batch_can_be_pinned_at_once():
    assert fix(STATIC, "--dynamic-batch", "--fold", "--shape", "x:4x2x3", "--verify").status == 0
    assert declared()["y"] == [4, 6]


def test_missing_weights_are_named_as_what_stops_a_dynamic_batch(tmp_path):
    model = onnx.parser.parse_model(HEADER + "g (float[1,600] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(600, np.float32), "w"))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").unlink()
    result = shapeir("fix", "model.onnx", "-o", "out.onnx", "--dynamic-batch")
    assert result.status == 2
    assert "'weights.bin', which is missing" in result.err
    assert "--verify" not in result.err


@pytest.mark.parametrize(("dims", "is_batch"), [("batch,2,3", True), ("1,length,3", False)])
def test_a_frozen_dim_points_to_the_repair_only_if_it_is_the_batch(dims, is_batch):
    result = fix(STATIC.replace("1,2,3", dims))
    assert "frozen-dim" in result.out
    assert ("shapeir fix --dynamic-batch" in result.out) == is_batch


@pytest.fixture
def undecided(monkeypatch):
    proving = batching.make_batch_dynamic
    monkeypatch.setattr(
        batching, "make_batch_dynamic", lambda *given: replace(proving(*given), undecided="no rule")
    )


@pytest.mark.usefixtures("undecided")
def test_only_real_runs_settle_an_undecided_proof(tmp_path):
    result = fix(STATIC, "--dynamic-batch")
    assert (result.status, "no rule; add --verify" in result.err) == (2, True)
    assert not (tmp_path / "out.onnx").exists()
    result = fix(STATIC, "--dynamic-batch", "--verify")
    assert (result.status, "only real runs show" in result.out) == (0, True)


def test_real_runs_refuse_rows_that_mix(monkeypatch, tmp_path):
    proving = batching.make_batch_dynamic

    def mixing(graph, *given):
        batch = proving(graph, *given)
        graph.file.proto.graph.node[0].attribute[0].i = 0
        return replace(batch, undecided="no rule")

    monkeypatch.setattr(batching, "make_batch_dynamic", mixing)
    text = "g (float[1,6] x) => (float[1,6] y) { y = Softmax<axis=1>(x) }"
    result = fix(text, "--dynamic-batch", "--verify")
    assert (result.status, "differs from the original" in result.err) == (2, True)
    assert not (tmp_path / "out.onnx").exists()


POSITIONS = """g (float[1,6,2] x, float[1,6,1] mask) => (float[1,12] y)
    <int64[2] t = {1, 12}, float[6,1] steps = {0, 1, 2, 3, 4, 5}> {
    [add] a = Add(x, steps)  m = Mul(a, mask)  y = Reshape(m, t) }"""


def test_the_report_of_a_dynamic_length():
    result = fix(POSITIONS, "--dynamic", "x:-2=seq", "--verify")
    assert result.status == 0
    assert "fixed[formula]: 1 change\n  add  'steps' is now" in result.out
    assert "dynamic: 'seq' is on x:1 and mask:1, and was 6" in result.out
    assert "verified: the result agrees with the original at 1 size" in result.out
    assert "verified: the result also runs at seq=1, " in result.out
    assert "sizes that work\n  seq  any" in result.out


def test_the_json_of_a_dynamic_length():
    report = json.loads(fix(POSITIONS, "--dynamic", "x:1=seq", "--format", "json").out)
    axes = [{"input": "x", "axis": 1}, {"input": "mask", "axis": 1}]
    assert report["dynamic"] == [{"dim": "seq", "was": 6, "axes": axes}]
    assert [made["node"] for made in report["changes"] if made["kind"] == "formula"] == ["add"]
    assert [(line["dims"], line["statement"]) for line in report["contract"]] == [(["seq"], "any")]


def test_a_dynamic_length_is_left_as_it_is_the_second_time():
    fix(POSITIONS, "--dynamic", "x:1=seq")
    again = shapeir("fix", "out.onnx", "-o", "again.onnx", "--dynamic", "x:1=seq")
    assert "dynamic: the given axes are dynamic already" in again.out
    assert onnx.load("again.onnx") == onnx.load("out.onnx")


def test_a_length_and_a_batch_are_freed_verified_and_pinned_to_other_sizes():
    flags = "--dynamic x:1=seq --dynamic-batch --fold --dim seq=9 --dim batch=2 --verify"
    result = fix(POSITIONS, *flags.split())
    assert (result.status, result.out.count("verified: ")) == (0, 3)
    feeds = {"x": np.ones((2, 9, 2), np.float32), "mask": np.ones((2, 9, 1), np.float32)}
    (y,) = onnxruntime.InferenceSession("out.onnx").run(None, feeds)
    assert y.tolist() == [np.arange(1, 10).repeat(2).tolist()] * 2
