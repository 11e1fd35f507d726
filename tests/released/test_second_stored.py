"""Files that the second release (55bf42b) wrote or read. Never write them again."""

import json

import pytest

import shapeir
from tests.command import shapeir as command
from tests.released.live import SECOND

BASELINE = json.loads((SECOND / "baseline.json").read_text())["models"]
MODEL_OF = {"lookup_narrowed": "lookup", "lm_tied": "lm"}
TABLE = "float[8,2] table = {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15}"
HALF_TABLE = "float[4,2] table = {0,1,2,3,4,5,6,7}"


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.chdir(SECOND)


def model_of(contract):
    return SECOND / "models" / f"{MODEL_OF.get(contract, contract)}.onnxtxt"


@pytest.mark.parametrize("model", BASELINE)
def test_the_config_still_gives_the_findings_and_the_baseline_accepts_them(model, tmp_path):
    (tmp_path / "empty.json").write_text('{"version": 1, "models": {}}')
    released = {entry["code"] for entry in BASELINE[model]}
    found = shapeir.check(model, config="released.toml", baseline=tmp_path / "empty.json").findings
    assert released <= {part.code for finding in found for part in (finding, *finding.stands_for)}
    left = shapeir.check(model, config="released.toml").findings
    assert [finding for finding in left if finding.code in released] == []


def test_a_tie_in_the_config_applies():
    graph = shapeir.check("models/lm.onnxtxt", config="released.toml", dim="sequence=4").graph
    assert graph.shape("present_key")[1] == 12


@pytest.mark.parametrize("contract", sorted(path.stem for path in SECOND.glob("contracts/*.json")))
def test_a_saved_contract_passes_its_own_model(contract):
    assert shapeir.diff(f"contracts/{contract}.json", model_of(contract)).ok


@pytest.mark.parametrize(
    ("contract", "old", "new", "errors"),
    [
        ("lookup", TABLE, HALF_TABLE, {"contract-narrowed"}),
        ("lookup_narrowed", TABLE, HALF_TABLE, set()),
        ("served_wrong", "Relu", "Softmax<axis = 0>", {"independence-lost"}),
        ("lm", "[128,8]", "[64,8]", {"contract-narrowed"}),
        ("lm_tied", "[128,8]", "[64,8]", {"contract-narrowed"}),
        ("searched", "(real, real)", "(real)", {"formula-changed"}),
    ],
)
def test_a_saved_contract_still_judges_a_change(contract, old, new, errors, tmp_path):
    text = model_of(contract).read_text()
    assert old in text
    (tmp_path / "new.onnxtxt").write_text(text.replace(old, new))
    findings = shapeir.diff(f"contracts/{contract}.json", tmp_path / "new.onnxtxt").findings
    assert {finding.code for finding in findings if finding.severity == "error"} == errors


def test_a_saved_error_is_not_new():
    line = ("diff", "contracts/outer_output.json", model_of("outer_output"), "--format", "json")
    assert command(*line).json["in_old_model"] == 1
