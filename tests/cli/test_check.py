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
    assert result.out.splitlines()[-3:] == [
        "5 models: 3 passed, 1 failed, 1 not checked",
        "  failed       zoo/b.onnx",
        "  not checked  gone.onnx",
    ]


@pytest.mark.parametrize("jobs", [1, 2])
def test_several_models_get_a_line_each_with_their_findings_below_it(jobs):
    lines = shapeir("check", "zoo", "-j", jobs).out.splitlines()
    assert [line for line in lines if line[:1].strip()] == [
        "zoo/a.onnx: passed",
        "zoo/b.onnx: failed with 1 error",
        "zoo/c.onnx: passed with 1 warning",
        "zoo/d.onnx: passed",
        "4 models: 3 passed, 1 failed",
    ]
    assert lines[2].startswith("  error[")
    assert lines[lines.index("zoo/c.onnx: passed with 1 warning") + 1].startswith("  warning[")
    assert lines[-4:] == ["zoo/d.onnx: passed", "", lines[-2], "  failed  zoo/b.onnx"]


def test_one_model_keeps_its_contract():
    assert "sizes that work" in shapeir("check", "zoo/d.onnx").out


def test_the_names_at_the_end_follow_the_gate():
    strict = shapeir("check", "zoo", "--fail-on", "warning").out
    assert strict.endswith("  failed  zoo/b.onnx\n  failed  zoo/c.onnx\n")
    shapeir("check", "zoo", "--baseline", "known.json", "--update-baseline")
    lines = shapeir("check", "zoo", "--baseline", "known.json").out.splitlines()
    assert lines[1] == "zoo/b.onnx: passed; 1 error in the baseline"
    assert lines[4:] == ["", "4 models: 4 passed"]


def test_a_text_file_says_why_a_model_was_not_checked():
    shapeir("check", "gone.onnx", "zoo/a.onnx", "-o", "out.txt")
    assert Path("out.txt").read_text().startswith("gone.onnx: not checked: no such file\nzoo/a")


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_traceback_is_printed_once_for_each_place(jobs):
    errs = shapeir("check", "zoo", "--plugin", plugin("bad.py", "{}[name]"), "-j", jobs).err
    assert errs.count("Traceback") == 1
    assert "KeyError: 'a.onnx'" in errs and "KeyError: 'd.onnx'" in errs
    two = plugin("two.py", "(lambda: 1 / 0)() if name == 'c.onnx' else {}[name]")
    assert shapeir("check", "zoo", "--plugin", two, "-j", jobs).err.count("Traceback") == 2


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
