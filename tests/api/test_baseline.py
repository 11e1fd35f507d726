import json
from pathlib import Path

import pytest

import shapeir as package
from shapeir import Finding, Severity
from shapeir.api.baseline import Entry, accepted_by
from tests.command import shapeir
from tests.gated import BROKEN, BROKEN_TWICE, GOOD, UNKNOWN, WARNED, named, nodes
from tests.saving import saved

SAMPLE = Path(__file__).parent / "samples" / "baseline-1.json"
BASELINE = ("--baseline", "baseline.json")
UPDATE = (*BASELINE, "--update-baseline")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("models/broken.onnx", BROKEN)


def entries():
    models = json.loads(Path("baseline.json").read_text())["models"]
    return {
        name: [(each["code"], each["node"]) for each in found] for name, found in models.items()
    }


def test_a_new_finding_of_the_same_code_still_fails():
    assert shapeir("check", "models", *UPDATE).status == 0
    assert "passed; 1 error in the baseline" in shapeir("check", "models", *BASELINE).out
    report = package.check(saved("models/broken.onnx", BROKEN_TWICE), baseline="baseline.json")
    assert (report.ok, nodes(report)) == (False, [("dim-mismatch", "another")])


def test_another_model_is_not_covered():
    shapeir("check", "models", *UPDATE)
    assert shapeir("check", saved("other/broken.onnx", BROKEN), *BASELINE).status == 1


def test_it_works_from_any_folder_and_after_a_move(tmp_path, monkeypatch):
    saved("old/models/m.onnx", BROKEN)
    shapeir("check", tmp_path / "old/models", "--baseline", "old/b.json", "--update-baseline")
    Path("old").rename("new")
    Path("link").symlink_to("new")
    assert shapeir("check", "link/models/m.onnx", "--baseline", "new/b.json").status == 0
    monkeypatch.chdir("new/models")
    assert shapeir("check", "m.onnx", "--baseline", "../b.json").status == 0


def test_updating_keeps_the_entries_of_other_models_and_of_unreadable_ones():
    for name in ("fixed", "damaged"):
        saved(f"models/{name}.onnx", WARNED)
    shapeir("check", "models", *UPDATE)
    saved("models/fixed.onnx", GOOD)
    assert "1 entry of the baseline no longer found" in shapeir("check", "models", *BASELINE).out
    Path("models/damaged.onnx").write_text("<html>")
    assert shapeir("check", "models/fixed.onnx", "models/damaged.onnx", *UPDATE).status == 2
    assert [*entries()] == ["models/broken.onnx", "models/damaged.onnx"]


def test_updating_under_select_neither_adds_nor_drops_other_codes():
    shapeir("check", "models", *UPDATE)
    saved("models/broken.onnx", BROKEN_TWICE)
    shapeir("check", "models", "--select", "cycle", *UPDATE)
    assert entries() == {"models/broken.onnx": [("dim-mismatch", "product")]}


def test_only_a_strict_baseline_accepts_a_gap_under_strict():
    path = saved("unknown.onnx", UNKNOWN)
    shapeir("check", path, *UPDATE)
    assert shapeir("check", path, "--strict", *BASELINE).status == 1
    shapeir("check", path, "--strict", *UPDATE)
    assert shapeir("check", path, "--strict", *BASELINE).status == 0
    assert shapeir("check", path, "--fail-on", "warning", *BASELINE).status == 0


def test_names_that_are_not_text_come_back():
    path = saved("odd\udce9.onnx", named("a\udce9\n\\b"))
    shapeir("check", path, *UPDATE)
    assert shapeir("check", path, *BASELINE).status == 0


@pytest.mark.parametrize(
    ("old", "new", "accepted"),
    [
        (["n a"], ["n b"], {0}),
        (["n b"], ["n a", "n b"], {1}),
        (["n a", "n a"], ["n a", "n a", "n a"], {0, 1}),
        (["- a"], ["- b"], set()),
        (["- a"], ["- a"], {0}),
    ],
)
def test_each_entry_accepts_one_finding(old, new, accepted):
    def finding(text):
        node, message = text.split()
        return Finding("cycle", Severity.ERROR, message, None if node == "-" else node)

    assert accepted_by([Entry.of(finding(each)) for each in old], [*map(finding, new)]) == accepted


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("folder", ["models/", "models\\\\", ".\\\\models\\\\"])
def test_the_sample_also_as_windows_saves_it(encoding, folder):
    text = SAMPLE.read_text().replace("models/", folder)
    Path("baseline.json").write_text(text, encoding, newline="\r\n")
    assert shapeir("check", "models", *BASELINE).status == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ('{"version": 2}', "of version 2"),
        ('{"version": 1, "ok": true, "models": []}', "not a file that --update-baseline wrote"),
        ('{"version": 1, "models": {"m": [{"code": 1}]}}', "not a file that"),
        ("[]", "not a file that"),
    ],
)
def test_another_file_is_refused_and_left_whole(text, message):
    Path("baseline.json").write_text(text)
    result = shapeir("check", "models", *UPDATE)
    assert (result.status, message in result.err) == (2, True)
    assert Path("baseline.json").read_text() == text


def test_a_baseline_must_be_named_and_exist():
    for flags, message in ((BASELINE, "--update-baseline"), (UPDATE[2:], "--baseline FILE")):
        result = shapeir("check", "models", *flags)
        assert (result.status, message in result.err) == (2, True)
