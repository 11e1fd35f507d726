"""`infer` runs only the passes that can change what it returns."""

from dataclasses import dataclass

import pytest

import shapeir
from shapeir.plugin import Pass
from shapeir_passes.runtime_support import RuntimeSupport
from tests.notation import model

RELU = "g (float[n] x) => (float[?] y) { y = Relu(x) }"


@pytest.fixture
def ran(monkeypatch):
    names = []
    monkeypatch.setattr(RuntimeSupport, "run", lambda source, context: names.append(source.name))
    return names


def test_a_pass_that_only_reports_runs_in_check_alone(ran):
    written = shapeir.infer(model(RELU))
    assert written.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n"
    assert ran == []
    shapeir.check(model(RELU))
    assert ran == ["runtime-support"]


def test_with_a_plugin_every_default_pass_runs(ran):
    @dataclass(frozen=True)
    class Own(Pass[None]):
        """Notes that it ran."""

        def run(self, context):
            ran.append(self.name)

    shapeir.infer(model(RELU), plugin=[Own])
    assert sorted(ran) == ["own", "runtime-support"]
