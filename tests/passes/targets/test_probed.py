"""The probes, against a runtime whose limits are known, and the reader of what they find."""

import json
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

from shapeir_passes.targets.calls import make_call
from shapeir_passes.targets.probed import Probed


def toy(data):
    """Take Pad from opset 11 on, for float32 with constant pads, in any mode but wrap."""
    from probing.child import Verdict

    model = onnx.load_from_string(data)
    (node,), kind = model.graph.node, model.graph.input[0].type.tensor_type.elem_type
    if kind == TensorProto.INT8:
        if model.opset_import[0].version == 21:
            raise SystemExit  # as a crash does, it ends the process
        return Verdict(None)
    stored = {each.name for each in model.graph.initializer}
    is_taken = node.op_type == "Pad" and stored & {*node.input[1:2]} and kind == TensorProto.FLOAT
    return Verdict(bool(is_taken) and all(each.s != b"wrap" for each in node.attribute))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("probed") / "toy.json"
    path.write_text(
        json.dumps({"limits": {"Pad": [["one_output"]]}, "probed": {"Abs": [[6, 13, False]]}})
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "scripts")
        from probing.refresh import refresh

        arguments = ["Pad", "Erf", "--file", str(path)]
        refresh("toy", "a toy", toy, types_by_version=False, arguments=arguments)
    return json.loads(path.read_text())


def answer(table, op_type, dtype="float", opset=21, is_constant=True, **attributes):
    inputs = (dtype, "int64")[: 1 + (op_type == "Pad" and opset >= 11)]
    node = helper.make_node(op_type, ["x", "pads"][: len(inputs)], ["y"], **attributes)
    call = make_call(node, "", op_type, opset, inputs, (dtype,))
    return Probed(table["probed"]).answer(call, [False, is_constant], 4)


@pytest.mark.parametrize(
    ("op_type", "form", "refusal"),
    [
        ("Pad", {}, None),
        ("Pad", {"mode": "edge", "opset": 13}, None),
        ("Pad", {"dtype": "double"}, "does not take float64"),
        ("Pad", {"mode": "wrap"}, "needs mode to be constant, edge or reflect, not wrap"),
        ("Pad", {"is_constant": False}, "needs pads to be constant"),
        ("Pad", {"opset": 10}, "has no kernel for its version 2"),
        ("Erf", {}, "is not supported"),
    ],
)
def test_the_probes_find_each_limit(table, op_type, form, refusal):
    found = answer(table, op_type, **form)
    assert (found.refusal, found.is_known) == (refusal, True)


@pytest.mark.parametrize(("op_type", "dtype"), [("Relu", "float"), ("Pad", "int8")])
def test_what_was_not_probed_or_crashed_is_unknown(table, op_type, dtype):
    found = answer(table, op_type, dtype)
    assert (found.refusal, found.is_known) == (None, False)


def test_a_refresh_keeps_hand_written_limits_and_other_operators(table):
    assert table["limits"] == {"Pad": [["one_output"]]}
    assert [*table["probed"]] == ["Abs", "Erf", "Pad"]
