"""A wrong choice of an axis that fails only at a later node."""

import pytest

import shapeir
from shapeir.analysis.causes import choices
from shapeir.plugin import Culprit
from tests.notation import model

JOINED = """g (float[N,4,8] a, float[N,4,8] b, float[2,8,1] w) => (float[?,?,?] y) {
    [pick] c = Concat<axis=2>(a, b)\n r = Relu(c)\n [n] y = Conv(r, w) }"""
CASES = {
    "a Concat that leaves the dim too small": (JOINED, Culprit("pick", "axis")),
    "a Concat that makes the dim too large": (
        """g (float[2,3,4] a, float[2,3,4] b, float[2,1,6,4] w) => (float[?,?,?,?] y)
            <int64[1] at = {1}> {
            [pick] c = Concat<axis=-1>(a, b)\n u = Unsqueeze(c, at)\n [n] y = Add(u, w) }""",
        Culprit("pick", "axis"),
    ),
    "a Gather with the default axis": (
        """g (float[8,100] table, int64[5] ids, float[5,3] w) => (float[?,?] y) {
            [pick] e = Gather(table, ids)\n [n] y = MatMul(e, w) }""",
        Culprit("pick", "axis"),
    ),
    "a perm": (
        """g (float[2,3,5] x, float[6,7] w) => (float[?,?] y) {
            [pick] t = Transpose<perm=[0,1,2]>(x)\n c = Concat<axis=2>(t, t)
            f = Flatten<axis=2>(c)\n [n] y = MatMul(f, w) }""",
        Culprit("pick", "perm"),
    ),
    "axes as an operand": (
        """g (float[2,3,5] x, float[3,7] w) => (float[?,?] y) <int64[1] at = {1}> {
            [pick] s = ReduceSum<keepdims=0>(x, at)\n [n] y = MatMul(s, w) }""",
        Culprit("pick", operand=1),
    ),
}


def fault(text):
    return next(found for found in shapeir.check(model(text)).findings if found.node == "n")


@pytest.mark.parametrize("case", CASES)
def test_the_node_that_chose_the_axis_is_a_culprit(case):
    text, culprit = CASES[case]
    finding = fault(text)
    assert culprit in finding.culprits
    assert "pick" in finding.related
    assert "pick" in finding.cause


def test_an_axis_is_not_blamed_if_no_other_would_fit():
    finding = fault("""g (float[1,4,5,5] x, float[64,10] w) => (float[?,?] y) {
        [flat] f = Flatten<axis=1>(x)\n [n] y = MatMul(f, w) }""")
    assert {*finding.culprits} == {Culprit("flat"), Culprit("input:w")}


def test_the_weight_stays_a_possible_cause():
    finding = fault(JOINED)
    assert Culprit("input:w") in finding.culprits
    assert finding.cause.endswith(
        "input:w; an earlier node may choose the wrong axis, as the shapes fit with axis=1 at pick"
    )


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(JOINED.replace("[2,8,1]", "[2,9,1]"), id="no choice fits"),
        pytest.param(
            JOINED.replace("y) {", "y, float[?,?,?] z) {")
            .replace("}", "\n z = MatMul(r, k) }")
            .replace("] w)", "] w, float[16,3] k)"),
            id="the other choice breaks another node",
        ),
        pytest.param(
            """g (float[N,4] a, float[N,4] b, float[6,3] w) => (float[?,?] y) {
                [pick] t = Transpose<perm=[0,1]>(a)\n f = Concat<axis=1>(t, t)
                [n] y = MatMul(f, w) }""",
            id="the other choice works at one size only",
        ),
        pytest.param(
            """g (float[N,M,K,4] a, float[24,3] w) => (float[?,?] y) {
                [pick] f = Flatten<axis=3>(a)\n [n] y = MatMul(f, w) }""",
            id="the other choice works at some sizes only",
        ),
    ],
)
def test_a_choice_that_does_not_help_is_not_offered(text):
    finding = fault(text)
    assert "wrong axis" not in finding.cause
    assert not any(culprit.attribute == "axis" for culprit in finding.culprits)


def test_the_search_has_a_limit(monkeypatch):
    monkeypatch.setattr(choices, "_MOST_RUNS", 4)
    assert "wrong axis" not in fault(JOINED).cause


def test_a_wrong_perm_that_fixes_a_dynamic_size_is_a_culprit():
    finding = fault("""g (float[N,8,5] x, float[8,3] w) => (float[?,?,?] y) {
        [pick] t = Transpose<perm=[2,1,0]>(x)\n [n] y = MatMul(t, w) }""")
    assert finding.code == "frozen-dim"
    assert Culprit("pick", "perm") in finding.culprits
    assert finding.cause.endswith("perm=[2, 0, 1] at pick")


def test_a_size_that_a_constant_fixes_is_not_blamed_on_a_perm():
    finding = fault("""g (float[N,T,8] x, float[8,12] table) => (float[?,?,?] y) {
        [pick] t = Transpose<perm=[0,2,1]>(x)\n [n] y = Add(t, table) }""")
    assert finding.code == "frozen-dim"
    assert "pick" not in {culprit.node for culprit in finding.culprits}
