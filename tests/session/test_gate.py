import pytest

from shapeir import ShapeirError
from tests.command import shapeir
from tests.gated import BROKEN, EVEN, GOOD, UNKNOWN, WARNED, nodes, plugin
from tests.notation import check
from tests.saving import saved

BY_DATA = """g (float[n] x, float[m] w) => (float[?,?] y) {
    found = NonZero(x)
    cast = Cast<to=1>(found)
    [add] y = Add(cast, w)
}"""
UNRANKED = "g (float[] x) => (float[] y) { [first] t = Relu(x) y = Neg(t) }"
BROKEN_AND_EVEN = """g (float[batch,width] x, float[2,3] m) => (float[?,?,?] y, float[?,?] z)
    <int64[3] s = {0, -1, 2}> { y = Reshape(x, s) z = MatMul(m, m) }"""


@pytest.mark.parametrize(
    ("text", "options", "ok", "codes"),
    [
        (WARNED, {}, True, ["unsorted-nodes"]),
        (WARNED, {"fail_on": "warning"}, False, ["unsorted-nodes"]),
        (WARNED, {"fail_on": "info"}, False, ["unsorted-nodes"]),
        (WARNED, {"fail_on": "warning", "ignore": "unsorted-nodes"}, True, []),
        (WARNED, {"strict": True}, True, ["unsorted-nodes"]),
        (BROKEN, {"select": ["cycle"]}, True, []),
        (BROKEN, {"select": "cycle, dim-mismatch"}, False, ["dim-mismatch"]),
        (BROKEN, {"select": "dim-mismatch", "ignore": "dim-mismatch"}, True, []),
        (BROKEN, {"strict": True}, False, ["dim-mismatch"]),
        (GOOD, {"strict": True, "fail_on": "info"}, True, []),
        (UNKNOWN, {}, True, ["unchecked-operator"]),
        (UNKNOWN, {"ignore": "unchecked-operator"}, True, []),
        (UNRANKED, {}, True, []),
        (BY_DATA, {}, True, []),
    ],
)
def test_what_is_reported_and_what_fails(text, options, ok, codes):
    report = check(text, **options)
    assert (report.ok, [each.code for each in report.findings]) == (ok, codes)


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        (UNKNOWN, ("unchecked-operator", "secret")),
        (UNRANKED, ("unresolved-tensor", "first")),
        (BY_DATA, ("undecided-condition", "add")),
    ],
)
def test_strict_fails_where_a_gap_starts_whatever_is_selected(text, gap):
    for options in ({}, {"select": "cycle"}, {"ignore": gap[0]}):
        report = check(text, strict=True, **options)
        assert (report.ok, nodes(report)) == (False, [gap])


def test_strict_fails_on_a_newer_opset():
    report = check(GOOD, opset=999, strict=True)
    assert (report.ok, nodes(report)) == (False, [("newer-opset", None), ("opset-version", None)])


def test_strict_sees_what_an_ignored_error_leaves_unknown():
    text = "g (float[4] x) => (float[4] y) { [add] y = Add(x, bias) }"
    assert check(text, ignore="undefined-tensor").ok
    report = check(text, ignore="undefined-tensor", strict=True)
    assert not report.ok and ("unresolved-tensor", "add") in nodes(report)


def test_a_range_is_not_passed_when_an_ignored_error_kept_it_from_being_judged(tmp_path):
    path = saved(tmp_path / "m.onnx", BROKEN_AND_EVEN)
    assert shapeir("check", path, "--ignore", "dim-mismatch").status == 0
    result = shapeir("check", path, "--ignore", "dim-mismatch", "--dim", "width=2..9")
    assert result.status == 2
    assert "the range of width was not checked" in result.out


def test_nor_is_a_budget_or_a_range_whose_pass_is_skipped():
    report = check(BROKEN, ignore="dim-mismatch", budget=1)
    assert (report.ok, nodes(report)) == (False, [("undecided-budget", None)])
    report = check(EVEN, dim="width=2..9", skip="input-contract")
    assert not report.ok and ("undecided-range", None) in nodes(report)


@pytest.mark.parametrize(
    "flags", [(), ("--strict",), ("--select", "cycle"), ("--baseline", "b", "--update-baseline")]
)
def test_nothing_hides_that_a_check_asked_for_was_not_made(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    gives_up = plugin("gives_up.py", code="unchecked=True")
    result = shapeir("check", saved("m.onnx", GOOD), "--plugin", gives_up, *flags)
    assert result.status == 2
    assert "m.onnx: not checked with 1 error" in result.out


def test_a_fault_outweighs_what_is_undecided(tmp_path):
    gives_up = plugin(tmp_path / "gives_up.py", code="unchecked=True")
    assert shapeir("check", saved(tmp_path / "m.onnx", BROKEN), "--plugin", gives_up).status == 1


def test_a_plugin_s_code_can_be_ignored(tmp_path):
    path, rule = saved(tmp_path / "m.onnx", EVEN), plugin(tmp_path / "rule.py")
    result = shapeir("check", path, "--plugin", rule, "--ignore", "house-rule")
    assert (result.status, "passed; 1 error ignored" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "dim-mismach"}, "did you mean 'dim-mismatch'"),
        ({"ignore": ["frozen_dim"]}, "did you mean 'frozen-dim'"),
        ({"fail_on": "warnings"}, "did you mean 'warning'"),
        ({"ignore": "undecided-range"}, "cannot be ignored"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ShapeirError, match=message):
        check(GOOD, **options)
