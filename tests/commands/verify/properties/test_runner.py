from unittest.mock import Mock

import numpy as np
import pytest

import shapeir
from shapeir.analysis.contract.samples import SampleKind
from shapeir.commands.verify.properties import runner
from shapeir.commands.verify.properties.experiments import Experiment, Plan
from shapeir.commands.verify.trials import Trial
from shapeir.findings.runs import FUTURE_LEAK
from tests.notation import model

CONSTANTS = "<int64[1] time = {1}, int64 axis = {1}, float step = {0.25}>"
X = np.random.default_rng(0).standard_normal((1, 6, 32)).astype(np.float32)


def network(nodes, outputs="y"):
    declared = ", ".join(f"float[batch,t,32] {name}" for name in outputs)
    return model(f"g (float[batch,t,32] x) => ({declared}) {CONSTANTS} {{ {nodes} }}")


@pytest.fixture
def found(monkeypatch):
    """Return the findings of a test that the first three positions are the same in two runs."""

    def parts(first, others):
        if (places := first.along("x", 1)) is None:
            return None
        early = [place.index < 3 for place in places]
        return first.where(*early), others[0].where(*early)

    def findings(nodes, first=X, second=None, outputs="y", **plan):
        second = np.concatenate([X[:, :3], X[:, 3:] * 3], 1) if second is None else second
        trial = Trial(SampleKind.SMALL, {"t": 6})
        experiment = Experiment(trial, {"x": first}, lambda run: run({"x": second}), parts, "so")
        made = Plan("causality", FUTURE_LEAK, "it leaks", [experiment], **plan)
        monkeypatch.setattr(runner, "TESTS", [lambda subject: [made]])
        return shapeir.verify(network(nodes, outputs)).findings

    return findings


def test_a_difference_that_does_not_last_is_not_blamed(found):
    (finding,) = found("""[heals] m = ReduceMean(x, time)  zero = Sub(m, m)  a = Add(x, zero)
        [leaks] s = Softmax<axis=1>(a)  y = Tanh(s)""")
    assert (finding.code, finding.node, finding.severity) == ("future-leak", "leaks", "warning")
    assert "so at t=6, output 'y' differs by" in finding.message


def test_a_named_property_is_an_error(found):
    (finding,) = found("y = Softmax<axis=1>(x)", is_named=True)
    assert finding.severity == "error"
    assert found("y = CumSum(x, axis)", is_named=True) == []


@pytest.mark.parametrize(
    ("nodes", "plan"), [("y = Relu(x)", {"reason": "of this"}), ("y = RandomNormalLike(x)", {})]
)
def test_a_named_test_that_is_not_made_does_not_pass(found, nodes, plan):
    assert found(nodes, **plan) == []
    (finding,) = found(nodes, is_named=True, **plan)
    assert (finding.code, finding.severity) == ("not-verified", "error")


def test_a_value_that_falls_on_another_step_is_rounding(found):
    nodes = "a = Abs(x)  q = QuantizeLinear(a, step)  y = DequantizeLinear(q, step)"
    first, second = X.copy(), X.copy()
    first[0, 0, 0], second[0, 0, 0] = 0.1249999, 0.1250001
    assert found(nodes, first, second) == []


@pytest.mark.parametrize(("before", "leaks"), [("Identity", False), ("Softmax<axis=1>", True)])
def test_a_kernel_that_rounds_its_own_input_is_rounding(found, monkeypatch, before, leaks):
    spy = Mock(wraps=runner.find_break)
    monkeypatch.setattr(runner, "find_break", spy)
    packed = ", ".join(map(str, np.random.default_rng(0).integers(0, 256, 32 * 16)))
    nodes = f"""[before] a = {before}(x)
        w = Constant<value = uint8[32,1,16] {{{packed}}}>()
        s = Constant<value = float[32] {{{", ".join(["0.1"] * 32)}}}>()
        y = com.microsoft.MatMulNBits<K=32, N=32, bits=4, block_size=32, accuracy_level=4>(a, w, s)
    """
    first, second = X.copy(), np.concatenate([X[:, :3], X[:, 3:] * 3], 1)
    first[0, 0, :2], second[0, 0, :2] = (12.7, 0.0499999), (12.7, 0.0500001)  # steps of 0.1
    blamed = [f.node for f in found(nodes, first, second) if f.code == "future-leak"]
    assert blamed == ["before"] * leaks
    if not spy.called:
        pytest.skip("this CPU has no kernel that rounds the input")


def test_rounding_is_recorded_once_for_all_outputs(found, monkeypatch):
    spy = Mock(wraps=runner.find_break)
    monkeypatch.setattr(runner, "find_break", spy)
    nodes = "a = Abs(x)  q = QuantizeLinear(a, step)  y = DequantizeLinear(q, step)  z = Neg(y)"
    first, second = X.copy(), X.copy()
    first[0, 0, 0], second[0, 0, 0] = 0.1249999, 0.1250001
    assert (found(nodes, first, second, outputs="yz"), spy.call_count) == ([], 1)


def test_a_scale_that_follows_the_data_is_a_leak(found):
    nodes = "[scales] q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)"
    assert ("future-leak", "scales") in [(f.code, f.node) for f in found(nodes)]
