from pathlib import Path
from xml.etree import ElementTree

import pytest

import shapeir
from shapeir.files import read_model
from tests.command import shapeir as command
from tests.reports.test_formats import uri, valid_sarif

MODELS = Path(__file__).parents[3] / "models"
OLD, NEW, BROKEN = (MODELS / f"cnn{end}.onnxtxt" for end in ("", "_baked_batch", "_wrong_channels"))


def test_diff_gives_what_the_command_prints(tmp_path):
    printed = command("diff", OLD, NEW, "--format", "json").json["findings"]
    command("contract", OLD, "-o", tmp_path / "old.json")
    protos = [read_model(path, weights=True).proto for path in (OLD, NEW)]
    for old, new in ((OLD, NEW), (tmp_path / "old.json", str(NEW)), protos):
        result = shapeir.diff(old, new)
        assert not result.ok and result.findings[0].code == "contract-narrowed"
        assert [found.message for found in result.findings] == [f["message"] for f in printed]


def test_diff_takes_options():
    assert shapeir.diff(OLD, NEW, dim={"batch": 1}).ok
    assert shapeir.diff(OLD, NEW, ignore="contract-narrowed,formula-changed").ok


def test_diff_names_the_file_that_it_cannot_use(tmp_path):
    with pytest.raises(shapeir.ShapeirError, match=r"gone\.onnx"):
        shapeir.diff(tmp_path / "gone.onnx", NEW)
    command("contract", OLD, "-o", tmp_path / "old.json")
    with pytest.raises(shapeir.ShapeirError, match="is a saved contract"):
        shapeir.diff(OLD, tmp_path / "old.json")


@pytest.mark.parametrize("arguments", [("diff", OLD, NEW), ("verify", BROKEN)])
def test_the_formats_for_ci(arguments):
    code = command(*arguments, "--format", "json").json["findings"][0]["code"]
    names = ("sarif", "junit", "github", "markdown")
    sarif, junit, github, markdown = results = [command(*arguments, "--format", n) for n in names]
    assert [result.status for result in results] == [1] * 4
    run = valid_sarif(sarif.out)
    assert run["results"][0]["ruleId"] == code
    assert code in {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert uri(run["results"][0]).endswith(arguments[-1].name)
    assert code in ElementTree.fromstring(junit.out).find(".//failure").text
    assert github.out.startswith("::error file=") and f"title=shapeir {code}::" in github.out
    assert f"| error | {code} |" in markdown.out


@pytest.mark.parametrize("arguments", [("diff", "gone.json", NEW), ("verify", "gone.onnx")])
def test_an_unreadable_file_still_gives_a_report(arguments):
    result = command(*arguments, "--format", "junit")
    assert result.status == 2
    assert "no such file" in ElementTree.fromstring(result.out).find(".//error").get("message")
