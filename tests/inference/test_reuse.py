"""Reusing the outcome of an identical node saves time, and changes no result."""

import random
from pathlib import Path

import pytest

import shapeir
from shapeir.inference.records import Scope
from shapeir.inference.sweep import Sweep
from tests.findings.test_codes import CODES
from tests.notation import model
from tests.ops.random_graphs.control_flow import ControlFlowBuilder

ROOT = Path(__file__).parents[2]
FILES = sorted([*ROOT.glob("tests/cases/*/model.onnxtxt"), *ROOT.glob("models/*.onnxtxt")])
EXAMPLES = {name: code.example for name, code in CODES.items() if code.example}
RANDOM_GRAPHS = 150


class NoReuse(dict):
    """Keeps only the keys made of tensor names: two searches of one tensor find the same count."""

    def __setitem__(self, key, outcome):
        if key[1:] and all(isinstance(part, str) for part in key[1:]):
            super().__setitem__(key, outcome)


def switch_off_reuse(monkeypatch):
    initialize = Scope.__init__

    def without_memo(scope, *arguments, **keywords):
        initialize(scope, *arguments, **keywords)
        scope.memo = NoReuse()

    monkeypatch.setattr(Scope, "__init__", without_memo)


def results(source):
    report = shapeir.check(source)
    shapes = {key: node.shapes for key, node in report.graph.by_key.items()}
    return shapes, report.findings, report.contract.lines, report.contract.is_partial


def assert_same_without_reuse(source, monkeypatch):
    reusing = results(source)
    switch_off_reuse(monkeypatch)
    assert results(source) == reusing


def test_the_switch_makes_identical_nodes_run_again(monkeypatch):
    computed, compute = [], Sweep._compute

    def counting(sweep, node, scope):
        computed.append(node.outputs[0])
        return compute(sweep, node, scope)

    monkeypatch.setattr(Sweep, "_compute", counting)
    twice = model("g (float[n] x) => (float[n] y) { t = Relu(x) y = Relu(t) }")
    shapeir.check(twice)
    assert set(computed) == {"t"}
    switch_off_reuse(monkeypatch)
    shapeir.check(twice)
    assert set(computed) == {"t", "y"}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model(path, monkeypatch):
    assert_same_without_reuse(path, monkeypatch)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_of_a_code(name, monkeypatch):
    assert_same_without_reuse(model(EXAMPLES[name]), monkeypatch)


@pytest.mark.parametrize("seed", range(RANDOM_GRAPHS))
def test_a_random_graph(seed, monkeypatch):
    program = ControlFlowBuilder(random.Random(seed)).build()
    assert_same_without_reuse(model(program.text()), monkeypatch)
