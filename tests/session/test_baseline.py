import json
from dataclasses import replace
from pathlib import Path

import pytest

import shapeir as package
from shapeir import Finding, Severity
from shapeir.plugin import Code
from shapeir.session.baseline import Baseline, Entry, accepted_by, entries_for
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


def stored(code, message):
    """Return the entry that version 1 has for a finding about the whole model."""
    return Entry(code, None, Severity.ERROR, message).upgraded()


def reworded(code, node=None, **facts):
    return Code(code, "A fault.").at(node, "other words", facts=facts)


OPSET = "the model imports ai.onnx 99, but the installed onnx ends at 29"
PIECES = "on qnn, the accelerator runs 5 of 1,008 nodes, in 3 pieces"
SPLIT = {"target": "qnn", "taken": 5, "nodes": 1008, "pieces": 3}
TOO_NEW = "on onnxruntime 1.16 and 1.17, IR version 10 is too new"
OLD_RUNTIMES = {"target": "onnxruntime", "releases": "1.16 and 1.17"}
OLDEST = "onnxruntime 1.18 is the oldest release that loads the model"


@pytest.mark.parametrize(
    ("code", "old", "facts", "same"),
    [
        ("newer-opset", OPSET, {"domain": "ai.onnx", "opset": 99}, True),
        ("newer-opset", OPSET, {"domain": "ai.onnx", "opset": 99, "added_later": 1}, True),
        ("newer-opset", OPSET, {"domain": "ai.onnx", "opset": 29}, False),
        ("newer-opset", OPSET, {"domain": "ai.onnx.ml", "opset": 99}, False),
        ("graph-pieces", PIECES, SPLIT, True),
        ("graph-pieces", PIECES, SPLIT | {"taken": 10, "pieces": 2}, True),
        ("graph-pieces", PIECES, SPLIT | {"taken": 4}, False),
        ("graph-pieces", PIECES, SPLIT | {"taken": 6, "pieces": 10}, False),
        ("graph-pieces", PIECES, SPLIT | {"nodes": 9}, False),
        ("graph-pieces", PIECES, SPLIT | {"target": "nnapi"}, False),
        ("target-version", TOO_NEW, OLD_RUNTIMES | {"ir_version": 10}, True),
        ("target-version", TOO_NEW, OLD_RUNTIMES | {"opset": 10, "domain": "ai.onnx"}, False),
        ("oldest-release", OLDEST, {"oldest": "1.18", "as_far_as": "", "fails_on": ""}, True),
        ("oldest-release", OLDEST, {"oldest": "1.18", "as_far_as": "", "fails_on": "1.20"}, False),
        ("house-rule", "the licence is missing", {}, False),
        ("house-rule", "the licence is missing", {"key": "author"}, False),
    ],
)
def test_the_facts_in_a_message_of_version_1_identify_its_finding(code, old, facts, same):
    entry, found = stored(code, old), [reworded(code, **facts)]
    assert bool(accepted_by([entry], found).positions) is same
    assert not accepted_by([replace(entry, severity=Severity.WARNING)], found).positions


@pytest.mark.parametrize("node", [None, "a"])
def test_facts_tell_two_findings_at_one_place_apart(node):
    licence, author = (reworded("no-metadata", node, key=key) for key in ("licence", "author"))
    entries = entries_for([replace(licence, message="the licence is missing")])
    assert accepted_by(entries, [author, licence]) == ({1}, 0)
    assert accepted_by(entries, [author]) == (set(), 1)


@pytest.mark.parametrize("folder", [HERE / "project", HERE / "second"], ids=["first", "second"])
def test_released_entries_accept_their_findings_in_any_words(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name, entries in Baseline.read(folder / "baseline.json").models.items():
        if whole := [entry for entry in entries if entry.node is None]:
            accepted = package.check(name, config="released.toml").verdict.accepted
            found = [replace(each, message="other words") for each in accepted if not each.node]
            assert len(accepted_by(whole, found).positions) == len(found) > 0, name


def test_an_update_of_version_1_keeps_every_other_entry():
    Path("baseline.json").write_bytes((HERE / "second" / "baseline.json").read_bytes())
    before = Baseline.read(Path("baseline.json")).models
    assert shapeir("check", "models/broken.onnx", *UPDATE).status == 0
    written = json.loads(Path("baseline.json").read_text())
    assert written["version"] == 2
    assert written["models"]["faulty/ir_version.onnxtxt"][0]["facts"] == {"ir_version": "99"}
    assert Baseline.read(Path("baseline.json")).models.items() > before.items()


def test_the_sample_of_version_2():
    Path("baseline.json").write_bytes(SAMPLE.with_name("baseline-2.json").read_bytes())
    line = ("check", "models", *BASELINE, "--target")
    assert "passed; 3 errors in the baseline" in shapeir(*line, "onnxruntime==1.16").out
    assert shapeir(*line, "onnxruntime==1.17").status == 1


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
        ('{"version": 3}', "of version 3"),
        ('{"version": 1, "ok": true, "models": []}', "not a file that --update-baseline wrote"),
        ('{"version": 1, "models": {"m": [{"code": 1}]}}', "in 'm[0].code', expected 'str'"),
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
