import pytest

import shapeir
from tests.notation import model


def assert_told_apart(text, right, wrong):
    reference = model(text.replace("NODES", right))
    result = shapeir.verify(model(text.replace("NODES", wrong)), reference)
    assert any(finding.message.startswith("against the reference") for finding in result.findings)


@pytest.mark.parametrize("shape", ["", "[1]", "[4]", "[n]", "[n,1]", "[n,t]"])
def test_and_is_not_or(shape):
    text = f"g (bool{shape} a, bool{shape} b) => (bool{shape} y) {{ y = NODES(a, b) }}"
    assert_told_apart(text, "And", "Or")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("int64[n,t]", "mask"),
        ("float[n,t]", "mask"),
        ("bool[n,t]", "mask"),
        ("int64[n,t]", "ids"),
        ("int64[n]", "lengths"),
        ("int64[1]", "step"),
        ("int64", "step"),
        ("float[2]", "scales"),
        ("string[1]", "text"),
    ],
)
def test_two_inputs_of_one_kind_cannot_be_swapped(kind, name):
    text = f"""g (float[n,t] x, {kind} a_{name}, {kind} b_{name}) => ({kind} y)
        {{ y = Identity(NODES_{name}) }}"""
    assert_told_apart(text, "a", "b")


@pytest.mark.parametrize("kind", ["float[2]", "float", "int64[2]", "bool[4]"])
@pytest.mark.parametrize("wrong", ["b, first", "a, last"])
def test_sequences_and_their_items_differ(kind, wrong):
    text = f"""g (seq({kind}) a, seq({kind}) b) => ({kind} y)
        <int64 first = {{0}}, int64 last = {{-1}}> {{ y = SequenceAt(NODES) }}"""
    assert_told_apart(text, "a, first", wrong)


@pytest.mark.parametrize("kind", ["float[2]", "float[n,32]"])
def test_the_items_of_a_sequence_may_be_negative(kind):
    text = f"""g (seq({kind}) items) => ({kind} y) <int64 at = {{0}}>
        {{ x = SequenceAt(items, at)  y = NODES(x) }}"""
    assert_told_apart(text, "Relu", "Abs")
