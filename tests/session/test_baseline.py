import json
from dataclasses import replace
from pathlib import Path

import pytest

import shapeir as package
from shapeir import Finding, Severity
from shapeir.session.baseline import accepted_by, entries_for
from tests.command import shapeir
from tests.gated import BROKEN, BROKEN_TWICE, GOOD, UNKNOWN, WARNED, named, nodes
from tests.released.live import HERE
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

    assert accepted_by(entries_for(map(finding, old)), [*map(finding, new)]).positions == accepted


def accepts(old, new):
    return accepted_by(entries_for(old), [new]).positions == {0}


OPSET = "the model imports ai.onnx 99, but the installed onnx ends at 29"
PIECES = "on qnn, the accelerator runs 1 of 8 nodes, in 2 pieces"
TOO_NEW = "on onnxruntime 1.16 and 1.17, IR version 10 is too new"


@pytest.mark.parametrize(
    ("code", "old", "new", "same"),
    [
        ("newer-opset", OPSET, "onnx knows ai.onnx up to 29, and this model needs 99", True),
        ("newer-opset", OPSET, OPSET.replace("29", "30"), True),
        ("newer-opset", OPSET, OPSET.replace("99", "100"), False),
        ("newer-opset", OPSET, "onnx knows ai.onnx up to 29, and this model needs 990", False),
        ("newer-opset", OPSET, "onnx knows ai.onnx.ml up to 5, and this model needs 99", False),
        ("graph-pieces", PIECES, "qnn takes 2 pieces, with 1 of the 8 nodes", True),
        ("graph-pieces", PIECES, "nnapi takes 2 pieces, with 1 of the 8 nodes", False),
        ("graph-pieces", PIECES, "on qnn, the accelerator runs 2 of 8 nodes, in 1 piece", True),
        ("graph-pieces", PIECES, "on qnn, the accelerator runs 2 of 8 nodes, in 3 pieces", False),
        ("target-version", TOO_NEW, "onnxruntime 1.16 and 1.17 cannot read IR version 10", True),
        ("target-version", TOO_NEW, "onnxruntime 1.16 and 1.17 cannot read opset 10", False),
        ("house-rule", "the licence is missing", "the author is missing", False),
    ],
)
def test_a_finding_about_the_whole_model_may_be_reworded(code, old, new, same):
    before, after = (Finding(code, Severity.ERROR, message) for message in (old, new))
    assert accepts([before], after) is same
    assert not accepts([replace(before, severity=Severity.WARNING)], after)


def test_every_released_message_about_a_whole_model_may_be_reworded():
    stored = json.loads((HERE / "project" / "baseline.json").read_text())["models"]
    whole = [entry for found in stored.values() for entry in found if entry["node"] is None]
    assert len(whole) > 10
    for entry in whole:
        before = Finding(entry["code"], Severity(entry["severity"]), entry["message"])
        turned = " ".join(reversed(before.message.split()))
        assert accepts([before], replace(before, message=turned))


def test_a_finding_may_move_and_change_its_code():
    before = Finding("dim-mismatch", Severity.ERROR, "old words", "reader")
    moved = Finding("input-size", Severity.ERROR, "new words", "input:x", stands_for=(before,))
    assert accepts([before], moved)
    assert accepts([moved], moved)
    assert not accepts([replace(before, node="other")], moved)


def test_a_merged_finding_needs_an_entry_for_each_part():
    parts = tuple(Finding("cycle", Severity.ERROR, "words", node) for node in "abc")
    merged = replace(parts[0], stands_for=parts)
    assert accepted_by(entries_for(parts), [merged]) == ({0}, 0)
    assert not accepts(parts[:2], merged)


def test_strict_raises_the_parts_with_their_finding():
    part = Finding("unchecked-operator", Severity.WARNING, "words", "a")
    raised = replace(part, node="b", severity=Severity.ERROR, stands_for=(part,))
    assert (accepts([part], raised), accepts([raised], raised)) == (False, True)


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
