import pytest

from tests.notation import check, codes


def operation(a, b, op_type="Sub", dtype="float"):
    return f"g ({dtype}{a} a, {dtype}{b} b) => ({dtype}[] y) {{ [n] y = {op_type}(a, b) }}"


def test_each_axis_of_each_operand_is_classified():
    report = check(operation("[B,N,1,4]", "[M,3,4]"))
    assert report.passes.result("broadcast-inference").of(report.graph.node("n")) == [
        ("equal", "decided at run time", "stretched", "equal"),
        ("added", "decided at run time", "equal", "equal"),
    ]


@pytest.mark.parametrize(("a", "b"), [("[N,1]", "[N]"), ("[32]", "[32,1]"), ("[1,N,1]", "[N]")])
def test_a_column_with_a_row_is_a_likely_mistake(a, b):
    assert codes(operation(a, b)) == ["broadcast-blow-up"]


@pytest.mark.parametrize(
    "text",
    [
        operation("[N,1]", "[1,N]"),
        operation("[N,1]", "[M]"),
        operation("[1,8,8]", "[8,8]"),
        operation("[N,1]", "[N]", dtype="int64"),
    ],
)
def test_a_deliberate_broadcast_is_left_alone(text):
    assert not codes(text, skip="batch-mixing")
