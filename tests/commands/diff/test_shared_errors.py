"""What the old model had too is no break."""

import pytest

from tests.command import shapeir
from tests.saving import found, saved

RULE = """
from shapeir.plugin import Code, as_pass

BANNED = Code("banned", "We do not ship this operator.")


@as_pass
def ban(context):
    for node in context.graph.operators("Relu", "Tanh"):
        context.report(BANNED, node, f"{node.op_type} is banned")
"""


def model(body):
    return f"g (float[n] x) => (float[n] y) {{ {body} }}"


@pytest.mark.parametrize("from_contract", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "breaks", "shared"),
    [
        ("[a] y = Relu(x)", "[a] y = Relu(x)", [], 1),
        ("[a] y = Relu(x)", "[renamed] y = Relu(x)", [], 1),
        ("[a] y = Relu(x)", "[b] t = Relu(x) [a] y = Relu(t)", ["b"], 1),
        ("[a] y = Relu(x)", "[b] y = Tanh(x)", ["b"], 0),
        ("[a] y = Neg(x)", "[a] y = Relu(x)", ["a"], 0),
        ("[a] y = Relu(x)", "[a] y = Neg(x)", [], 0),
    ],
)
def test_only_a_new_error_is_a_break(tmp_path, from_contract, old, new, breaks, shared):
    (tmp_path / "rule.py").write_text(RULE)
    flags = ("--plugin", tmp_path / "rule.py")
    before, after = saved(tmp_path / "a.onnx", model(old)), saved(tmp_path / "b.onnx", model(new))
    if from_contract:
        shapeir("contract", before, "-o", tmp_path / "a.json", *flags)
        before = tmp_path / "a.json"
    result = shapeir("diff", before, after, "--format", "json", *flags)
    errors = [item["node"] for item in result.json["findings"] if item["code"] == "banned"]
    assert (result.status, errors, result.json["in_old_model"]) == (bool(breaks), breaks, shared)
    assert ("the old model had too" in shapeir("diff", before, after, *flags).out) == bool(shared)


def test_a_model_that_stops_working_still_fails(diff):
    result = diff(model("[a] y = Relu(x)"), model("[a] y = Softmax<axis=3>(x)"))
    assert (result.status, found(result)) == (1, ["error contract-narrowed"])


def test_a_new_error_fails_beside_an_old_model_that_never_worked(diff):
    old = model("[a] y = Softmax<axis=3>(x)")
    result = diff(old, model("[b] y = Flatten<axis=5>(x)"))
    assert result.status == 1 and "error axis-range" in found(result)
    assert diff(old, old).status == 0
