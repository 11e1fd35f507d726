"""Small models that reproduce public bug reports, each with its right answer."""

import json
from pathlib import Path

import pytest

import shapeir
from shapeir.dims import Origin, evaluate, origin_of

CASES = {
    file.parent.name: json.loads(file.read_text())
    for file in sorted(Path(__file__).parent.glob("cases/*/expected.json"))
}


def cases(verdict):
    names = [name for name, expected in CASES.items() if expected["verdict"] == verdict]
    assert names
    return pytest.mark.parametrize("name", names)


def check(name, **options):
    options = CASES[name].get("options", {}) | options
    return shapeir.check(Path(__file__).parent / "cases" / name / "model.onnxtxt", **options)


def names_node(finding, node):
    return node is None or node in (finding.node, *finding.related) or node in finding.message


@cases("valid")
def test_a_valid_model_has_no_error_and_the_shapes_that_it_ran_with(name):
    report = check(name)
    assert report.ok, report.findings
    for run in CASES[name]["runs"]:
        sizes = report.contract.terms.bind({k: v["shape"] for k, v in run["inputs"].items()})
        for tensor, actual in run["tensors"].items():
            shape = report.graph.shape(tensor)
            assert (shape.dtype, shape.rank) == (actual["dtype"], len(actual["shape"]))
            for dim, size in zip(shape, actual["shape"]):
                is_open = CASES[name].get("may_be_partial") and origin_of(dim) is not Origin.INPUT
                assert is_open or evaluate(dim, sizes) == size, (tensor, shape)


@cases("error")
def test_a_broken_model_has_one_error_that_names_the_node(name):
    (error,) = [each for each in check(name).findings if each.severity == "error"]
    assert names_node(error, CASES[name]["node"])
    assert names_node(error, CASES[name].get("cause"))


@cases("flagged")
def test_a_doubtful_model_is_flagged(name):
    assert any(names_node(each, CASES[name]["node"]) for each in check(name).findings)


@cases("conditional")
def test_the_contract_knows_the_sizes_that_work(name):
    report = check(name)
    assert report.ok, report.findings
    assert all(map(report.contract.accepts, CASES[name]["works_at"]))
    assert not any(map(report.contract.accepts, CASES[name]["fails_at"]))
    if "says" in CASES[name]:
        said = {dim: line.statement for line in report.contract.lines for dim in line.dims}
        assert said == CASES[name]["says"]
    if "range" in CASES[name]:
        assert not check(name, dim=CASES[name]["range"]).ok


@cases("quiet")
def test_a_correct_model_gets_no_error_and_no_warning(name):
    assert {finding.severity for finding in check(name).findings} <= {"info"}
