import gzip
import json
import random
import re
from pathlib import Path

import pytest

from shapeir.findings import Code, Severity
from shapeir.reports import github, markdown, sarif
from shapeir.session.gate import Gate
from shapeir.session.summary import Summary
from tests.reports.test_formats import uri, valid_sarif

ERROR, WARNING, INFO = (Code(f"some-{level}", "a summary", level) for level in Severity)


def summary(name, code, count, message=lambda: "wrong", **gate):
    findings = [code.at(f"n{index}", message()) for index in range(count)]
    return Summary(Path(name), verdict=Gate(**gate).judge(findings, None), codes=[code])


def annotated(text, level):
    return re.findall(rf"^::{level} (?:file=(.*?),)?title", text, re.M)


@pytest.mark.parametrize(
    ("code", "level"), [(ERROR, "error"), (WARNING, "warning"), (INFO, "notice")]
)
def test_ten_annotations_fit_and_more_are_counted_and_logged(code, level):
    assert annotated(github.render([summary("a", code, 10)]), level) == ["a"] * 10
    text = github.render([summary("a", code, 6), summary("b", code, 5)])
    assert annotated(text, level) == [*"aaaaabbbb", ""]
    assert f"::2 more {level}s in the log" in text
    assert len(re.findall(rf"^{level}\[{code.name}\] in [ab]: wrong$", text, re.M)) == 2


def test_one_model_does_not_hide_the_others():
    unread = Summary(Path("c"), "is empty")
    text = github.render([summary("a", ERROR, 50), summary("b", WARNING, 1), unread])
    assert annotated(text, "error") == [*"aaaaaaaac", ""]
    assert annotated(text, "warning") == ["b"]


def test_warnings_that_fail_a_model_come_first():
    strict = summary("b", WARNING, 8, fail_on=Severity.WARNING)
    text = github.render([summary("a", WARNING, 20), strict])
    assert annotated(text, "warning") == [*"abbbbbbbb", ""]


def test_errors_come_first_so_that_the_limit_of_a_job_drops_the_least():
    models = [summary("a", INFO, 12), summary("b", WARNING, 12), summary("c", ERROR, 12)]
    levels = re.findall(r"^::(\w+)", github.render(models), re.M)
    assert levels == ["error"] * 10 + ["warning"] * 10 + ["notice"] * 10


@pytest.mark.parametrize("letter", ["x", "%", "\N{GRINNING FACE}", "\x1b"])
def test_a_long_annotation_keeps_its_help_and_is_whole_in_the_log(letter):
    finding = ERROR.at("node", letter * 5000 + "end", help="do this")
    model = Summary(Path("a"), verdict=Gate().judge([finding], None), codes=[ERROR])
    command, logged, *_ = github.render([model]).splitlines()
    message = command.split("::", 2)[2].replace("%0A", "\n").replace("%25", "%")
    assert len(message.encode("utf-16-le")) <= 2 * 4096
    assert message.endswith("…\nat: node\nhelp: do this")
    assert logged.startswith("error[") and logged.endswith("end")


def test_a_logged_finding_is_no_command():
    text = github.render([summary("::a", ERROR, 12, lambda: "x\n::error::forged ##[error]")])
    assert len(re.findall(r"^\s*::", text, re.M)) == 10 and "##[" not in text


def test_sarif_keeps_the_most_severe_of_all_models():
    models = [summary("a", INFO, 3), summary("b", WARNING, 5000), summary("c", ERROR, 2)]
    (run,) = json.loads(sarif.render(models))["runs"]
    assert [*map(uri, run["results"])] == ["b"] * 4998 + ["c"] * 2
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == [ERROR.name, WARNING.name]
    (note,) = run["invocations"][0]["toolExecutionNotifications"]
    assert "2 warnings and 3 notes" in note["message"]["text"]


def test_sarif_fits_the_size_of_an_upload(monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_GZIP_BYTES", 20_000)
    noise = random.Random(0)
    text = sarif.render([summary("a", ERROR, 40, lambda: noise.randbytes(1000).hex())])
    run = valid_sarif(text)
    assert len(gzip.compress(text.encode())) <= 20_000 and 0 < len(run["results"]) < 40
    assert f"{40 - len(run['results'])} errors" in text


def test_markdown_fits_a_job_summary_and_keeps_what_failed():
    passed = [summary(f"m{index}", WARNING, 1, lambda: "w" * 100_000) for index in range(12)]
    text = markdown.render([*passed, summary("last", ERROR, 1, lambda: "e" * 100_000)])
    assert len(text) < 2**20 and "### last" in text
    assert text.endswith("4 models: 4 passed\n")


def test_a_long_description_is_cut():
    run = valid_sarif(sarif.render([summary("a", Code("long", "short", reason="ab" * 900), 1)]))
    assert len(run["tool"]["driver"]["rules"][0]["fullDescription"]["text"]) == 1024
