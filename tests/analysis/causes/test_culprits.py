"""The cause of a finding, as data."""

import json

import pytest

import shapeir
from shapeir.findings import Finding, Severity
from shapeir.plugin import Code, Culprit, as_pass
from shapeir.reports.findings import others_to_see
from tests import command
from tests.notation import model

CASES = {
    "axis-range": (
        "g (float[2,3] x) => (float[2,3] y) { r = Relu(x)\n [n] y = Softmax<axis=2>(r) }",
        [Culprit("n", "axis")],
    ),
    "invalid-permutation": (
        "g (float[2,3,4] x) => (float[?,?] y) { [n] y = Transpose<perm=[1,0]>(x) }",
        [Culprit("n", "perm")],
    ),
    "invalid-attribute": (
        """g (float[1,4,2,2] x) => (float[?,?,?,?] y) {
            [n] y = DepthToSpace<blocksize=2, mode="up">(x) }""",
        [Culprit("n", "mode")],
    ),
    "dim-mismatch": (
        """g (float[1,C,5] x, float[4,4,1] w) => (float[?,?,?] y) <int64[3] s = {1,4,5}> {
            r = Reshape(x, s)\n [n] y = Conv<group=2>(r, w) }""",
        [Culprit("initializer:s"), Culprit("input:w"), Culprit("n", "group")],
    ),
    "frozen-dim": (
        "g (float[N,3] x) => (float[3] y) <int64[1] at = {0}> { [n] y = Squeeze(x, at) }",
        [Culprit("n")],
    ),
    "batch-mixing": (
        """g (float[batch,3] x) => (float[3,batch] y) {
            [turn] t = Transpose<perm=[1,0]>(x)\n [n] y = Softmax<axis=1>(t) }""",
        [Culprit("turn", "perm"), Culprit("n", "axis")],
    ),
    "shared-scale": (
        """g (float[N,4] boxes, float[N,1] x) => (uint8[N,5] y) <float s = {2.5}> {
            p = Sigmoid(x)\n [join] c = Concat<axis=1>(boxes, p)
            [n] y = QuantizeLinear(c, s) }""",
        [Culprit("initializer:s"), Culprit("n", operand=1)],
    ),
    "traced-size": (
        """g (float[batch,T] x) => (float[batch,?] y)
            <int64[1] start = {0}, int64[1] end = {12}, int64[1] axes = {1}> {
            [n] y = Slice(x, start, end, axes) }""",
        [Culprit("initializer:end"), Culprit("n", operand=2)],
    ),
}
RELU = "g (float[2] x) => (float[2] y) { [n] y = Relu(x) }"
ODD = Code("odd", "It is odd.")


@pytest.mark.parametrize("code", CASES)
def test_a_finding_carries_its_cause(code):
    text, culprits = CASES[code]
    (finding,) = [found for found in shapeir.check(model(text)).findings if found.code == code]
    assert {*finding.culprits} == {*culprits}


@pytest.mark.parametrize(
    ("node", "attributes"),
    [
        ("Conv<group=0, strides=[1]>(x, x)", ["group"]),
        ('Einsum<equation="ijk->q">(x)', ["equation"]),
        ("ReverseSequence<batch_axis=1, time_axis=1>(x, n)", ["batch_axis", "time_axis"]),
        ("Softmax<axis=1.0>(x)", ["axis"]),
        ("Softmax<axes=[1], axis=1>(x)", ["axes"]),  # its message suggests 'axis'
    ],
)
def test_a_rule_names_the_invalid_attribute(node, attributes):
    text = f"g (float[1,1,2] x, int64[1] n) => (y) {{ [n] y = {node} }}"
    (finding,) = [f for f in shapeir.check(model(text)).findings if f.code == "invalid-attribute"]
    assert [culprit.attribute for culprit in finding.culprits] == attributes


def test_json_has_the_culprits(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(model(CASES["axis-range"][0]).SerializeToString())
    (checked,) = json.loads(command.shapeir("check", path, "--format", "json").out)["models"]
    assert checked["findings"][0]["culprits"] == [
        {"node": "n", "attribute": "axis", "operand": None}
    ]


def reported(blame):
    @as_pass
    def odd(context):
        node = context.graph.node("n")
        context.report(ODD, node, "odd", culprits=blame(node))

    return shapeir.check(model(RELU), plugin=odd).findings


def test_a_plugin_names_a_cause():
    assert reported(lambda node: node)[0].culprits == (Culprit("n"),)
    (finding,) = reported(lambda node: ["input:x", Culprit(node.key, operand=0)])
    assert finding.culprits == (Culprit("input:x"), Culprit("n", operand=0))


@pytest.mark.parametrize(
    ("culprit", "complaint"),
    [("gone", "no node with the key 'gone'"), (Culprit("n", operand=1), "no input at position 1")],
)
def test_a_cause_that_does_not_exist_is_refused(culprit, complaint):
    with pytest.raises(shapeir.ShapeirError, match=complaint):
        reported(lambda node: [culprit])


def test_a_word_that_contains_a_name_does_not_name_the_node():
    cause = "it is joined to top, and so is"
    finding = Finding("odd", Severity.ERROR, "odd", "n", ("join", "top"), cause)
    assert others_to_see(finding) == "join"
