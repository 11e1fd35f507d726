import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapeir
from tests import command, oracle
from tests.notation import check, model

X = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4)
ROLL, BACK = "Transpose<perm=[1,2,0]>", "Transpose<perm=[2,0,1]>"


def left(body, outputs="y", **feeds):
    """Return the operators that remain, having checked that the results are the same."""
    declared = ", ".join(f"float[?,?,?] {name}" for name in outputs.split())
    inputs = "float[2,3,4] x" + ", bool c" * bool(feeds)
    before = shapeir.infer(model(f"g ({inputs}) => ({declared}) {{ {body} }}"))
    after = shapeir.infer(before, passes="remove-transposes")
    onnx.checker.check_model(after, full_check=True)
    np.testing.assert_equal(*(oracle.run(each, {"x": X, **feeds}) for each in (after, before)))
    report = shapeir.check(after)
    assert not [each for each in report.findings if each.code.startswith("declared")]
    return " ".join(node.op_type for node in report.graph.operators())


@pytest.mark.parametrize(
    ("body", "outputs", "remaining"),
    [
        ("t = Transpose<perm=[0,1,2]>(x) y = Relu(t)", "y", "Relu"),
        ("y = Transpose<perm=[0,1,2]>(x)", "y", "Identity"),
        ("t = Transpose(x) r = Relu(t) y = Transpose(r)", "y", "Relu"),
        (f"a = {ROLL}(x) b = {ROLL}(a) r = Neg(b) y = {ROLL}(r)", "y", "Neg"),
        (f"a = Transpose(x) b = {ROLL}(a) y = {BACK}(b)", "y", "Transpose"),
        (f"a = Transpose(x) b = {ROLL}(a) c = {BACK}(b) d = Transpose(c) y = Abs(d)", "y", "Abs"),
        (f"t = {ROLL}(x) b = {BACK}(t) y = Abs(b)", "y t", "Transpose Abs"),
        (f"t = {ROLL}(x) a = {BACK}(t) b = {BACK}(t) y = Add(a, b)", "y", "Add"),
        (f"t = {ROLL}(x) r = Relu(t) y = {BACK}(r)", "y r", "Transpose Relu Transpose"),
        (f"t = {ROLL}(x) r = Softmax(t) y = {BACK}(r)", "y", "Transpose Softmax Transpose"),
        (f"t = {ROLL}(x) y = {ROLL}(t)", "y", "Transpose Transpose"),
    ],
)
def test_only_what_does_nothing_is_removed(body, outputs, remaining):
    assert left(body, outputs) == remaining


@pytest.mark.parametrize("taken", [True, False])
def test_subgraphs_are_cleaned_and_what_they_capture_is_kept(taken):
    body = f"""t = {ROLL}(x) r = Relu(t) z = {BACK}(r)
      y = If(c) <
        then_branch = a () => (float[?,?,?] p) {{ u = Transpose(r) p = Transpose(u) }},
        else_branch = b () => (float[?,?,?] q) {{ q = Neg(r) }}>"""
    assert left(body, "y z", c=np.array(taken)).count("Transpose") == 2


steps = st.sampled_from([ROLL, BACK, "Transpose", "Transpose<perm=[0,1,2]>", "Neg", "Softmax"])


@given(
    st.lists(
        st.tuples(steps, st.sampled_from([0, 0, 0, 1, 2]), st.booleans()), min_size=1, max_size=9
    )
)
def test_any_tree_of_transposes_keeps_its_results(nodes):
    names, lines, outputs = ["x"], [], []
    for index, (operator, back, is_output) in enumerate(nodes):
        lines.append(f"t{index} = {operator}({names[max(index - back, 0)]})")
        names.append(f"t{index}")
        outputs += names[-1:] * (is_output or index == len(nodes) - 1)
    moving = [line for line in lines if "Transpose" in line and "[0,1,2]" not in line]
    assert left(" ".join(lines), " ".join(outputs)).count("Transpose") <= len(moving)


def test_a_faulty_transpose_is_left_to_be_reported():
    text = "g (float[2,3,4] x) => (float[?,?] y) { y = Transpose<perm=[0,1]>(x) }"
    assert [f.code for f in check(text, passes="remove-transposes").findings] == [
        "invalid-permutation"
    ]


def test_it_is_off_until_asked_for_and_then_saves(tmp_path):
    text = "g (float[2,3] x) => (float[2,3] y) { t = Transpose(x) r = Relu(t) y = Transpose(r) }"
    assert [each.code for each in check(text).findings] == ["cancelling-transposes"]
    (note,) = check(text, passes="remove-transposes").findings
    assert note.message == "removed 2 Transposes that did nothing"
    source, out = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model(text), source)
    assert command.shapeir("infer", source, "--passes", "remove-transposes", "-o", out).status == 0
    assert [node.op_type for node in onnx.load(out).graph.node] == ["Relu"]
    assert onnx.load(source) == model(text)
