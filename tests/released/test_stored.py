"""Files that release 0.1.0 wrote or read. Never write them again: users cannot either."""

import json

import pytest

import shapeir as package
from tests.command import shapeir
from tests.released.live import HERE

PROJECT = HERE / "project"
BASELINE = json.loads((PROJECT / "baseline.json").read_text())["models"]
CONTRACTS = {
    "cnn": "cnn",
    "speech": "speech",
    "tied": "tied",
    "tied_valued": "tied",
    "transformer_block": "transformer_block",
    "transformer_block_bounded": "transformer_block",
    "unet": "unet",
}


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.chdir(PROJECT)


@pytest.fixture
def empty_baseline(tmp_path):
    (tmp_path / "empty.json").write_text('{"version": 1, "models": {}}')
    return tmp_path / "empty.json"


def codes(findings):
    return {finding.code for finding in findings}


@pytest.mark.parametrize("model", BASELINE)
def test_the_config_still_gives_the_findings_and_the_baseline_accepts_them(model, empty_baseline):
    released = {entry["code"] for entry in BASELINE[model]}
    report = package.check(model, config="released.toml", baseline=empty_baseline, select=released)
    assert released <= codes(report.findings)
    left = package.check(model, config="released.toml").findings
    assert [finding for finding in left if finding.code in released] == []


def test_the_settings_that_give_no_finding_apply(empty_baseline):
    def check(model):
        return package.check(model, config="released.toml", baseline=empty_baseline)

    assert check("models/cnn.onnxtxt").graph.shape("stem_out").padded_dims == (1, 32, 112, 112)
    assert check("models/unet.onnxtxt").graph.shape("image").layout == package.Layout.N16CX
    assert [finding.node for finding in check("faulty/high_rank.onnxtxt").findings] == ["six"]
    assert not check("faulty/unused_input.onnxtxt").ok


def breaks(old, new):
    result = shapeir("diff", f"contracts/{old}.json", new, "--format", "json")
    errors = {item["code"] for item in result.json["findings"] if item["severity"] == "error"}
    assert result.status == bool(errors)
    return errors


@pytest.mark.parametrize("contract", CONTRACTS)
def test_a_saved_contract_passes_its_own_model(contract):
    assert breaks(contract, f"models/{CONTRACTS[contract]}.onnxtxt") == set()


@pytest.mark.parametrize(
    ("contract", "old", "new", "errors"),
    [
        ("tied", "{1, 196}", "{1, 49}", {"contract-narrowed"}),
        ("tied", "total,4] mask", "past,4] mask", {"contract-narrowed", "formula-changed"}),
        ("tied", "NonZero(x)", "NonZero(image)", {"formula-changed"}),
        ("tied", "best", "finest", {"output-changed"}),
        ("tied", "cache", "memory", {"input-changed"}),
        ("tied", "batch size", "rows", set()),
        ("tied", ",new,", ",3,", {"contract-narrowed"}),
        ("transformer_block", "{512, 384}", "{256, 384}", {"contract-narrowed"}),
        ("transformer_block_bounded", "{512, 384}", "{256, 384}", set()),
        ("transformer_block_bounded", "{512, 384}", "{255, 384}", {"contract-narrowed"}),
    ],
)
def test_a_saved_contract_still_judges_a_change(contract, old, new, errors, tmp_path):
    text = (PROJECT / "models" / f"{CONTRACTS[contract]}.onnxtxt").read_text()
    assert old in text
    (tmp_path / "new.onnxtxt").write_text(text.replace(old, new))
    assert breaks(contract, tmp_path / "new.onnxtxt") == errors
