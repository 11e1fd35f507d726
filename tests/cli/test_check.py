import json
from pathlib import Path

import pytest

from shapeir.session import many_models
from tests.command import shapeir
from tests.gated import BROKEN, EVEN, GOOD, WARNED, plugin
from tests.saving import saved


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (("a", GOOD), ("b", BROKEN), ("c", WARNED), ("d", EVEN)):
        saved(f"zoo/{name}.onnx", text)


def errors(result):
    return [each["error"] for each in result.json["models"]]


def test_the_worst_status_wins_and_every_model_is_reported():
    assert shapeir("check", "zoo/a.onnx", "zoo/c.onnx").status == 0
    assert shapeir("check", "zoo").status == 1
    result = shapeir("check", "gone.onnx", "zoo")
    assert (result.status, result.err) == (2, "shapeir: gone.onnx: no such file\n")
    assert result.out.endswith("5 models: 3 passed, 1 failed, 1 not checked\n")


def test_a_folder_without_models_exits_2_even_beside_good_ones():
    Path("empty").mkdir()
    result = shapeir("check", "empty", "zoo/a.onnx")
    assert (result.status, "empty: holds no model" in result.err) == (2, True)


def test_jobs_give_the_same_output_with_a_plugin_that_prints():
    rule = plugin("rule.py", "print(name); context.report(RULE, None, name)")
    one, three = (
        shapeir("check", "zoo", "--plugin", rule, "--format=json", "-j", n) for n in (1, 3)
    )
    assert one.out == three.out
    assert [m["findings"][0]["code"] for m in three.json["models"]].count("house-rule") == 3


@pytest.mark.parametrize(
    ("action", "message"),
    [("os._exit(0)", "died with status 0"), ("os.kill(os.getpid(), 9)", "died of signal 9")],
)
def test_a_worker_that_dies_costs_only_its_own_model(action, message):
    dies = plugin("dies.py", f"if name in ('a.onnx', 'b.onnx'): {action}")
    result = shapeir("check", "zoo", "--plugin", dies, "--jobs", 2, "--format", "json")
    assert result.status == 2
    assert [each and message in each for each in errors(result)] == [True, True, None, None]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_plugin_that_raises_or_exits_is_no_pass(jobs):
    result = shapeir("check", "zoo/a.onnx", "--plugin", plugin("bad.py", "1 / 0"), "-j", jobs)
    assert result.status == 2
    assert 'bad.py", line' in result.err and "ZeroDivisionError" in result.err
    leaves = plugin("leaves.py", "sys.exit(0)")
    assert shapeir("check", "zoo/a.onnx", "--plugin", leaves, "-j", jobs).status == 2


@pytest.mark.parametrize("flags", [("--select", "cycles"), ("-j2", "--ignore=x"), ("-j", "0")])
def test_a_bad_option_is_said_once(flags):
    result = shapeir("check", "zoo", *flags)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_bug_of_ours_costs_only_its_own_model(monkeypatch):
    read = many_models.read_model
    monkeypatch.setattr(
        many_models, "read_model", lambda path: {}[0] if path.stem == "b" else read(path)
    )
    result = shapeir("check", "zoo", "--format", "json")
    assert (result.status, [*map(bool, errors(result))]) == (2, [False, True, False, False])
    assert "please report it as a bug: KeyError" in result.err


def test_a_report_goes_to_a_file_and_the_verdicts_to_stderr():
    result = shapeir("check", "zoo", "--format", "json", "-o", "report.json")
    assert (result.status, result.out) == (1, "")
    assert "zoo/b.onnx: failed with 1 error" in result.err
    assert json.loads(Path("report.json").read_text())["ok"] is False
    shapeir("check", "zoo", "-o", "report.txt")
    assert Path("report.txt").read_text() == shapeir("check", "zoo").out
    assert shapeir("check", "zoo/a.onnx", "-o", "missing/report.txt").status == 2


@pytest.mark.parametrize("output", ["zoo/b.onnx", "bare", "shapeir.toml", "baseline.json"])
def test_a_report_never_replaces_a_model_or_a_setting(output):
    Path("shapeir.toml").write_text('baseline = "baseline.json"')
    shapeir("check", saved("bare", GOOD), "--update-baseline")
    before = Path(output).read_bytes()
    assert shapeir("check", "-o", output, "bare").status == 2
    assert Path(output).read_bytes() == before
