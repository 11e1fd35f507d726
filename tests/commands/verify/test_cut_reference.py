import pytest

import shapeir
from tests.notation import model

WHOLE = (
    "g (float[n] x) => (float[n] y, float[n] z) { a = Neg(x) b = Relu(a) y = Exp(b) z = Abs(x) }"
)


@pytest.mark.parametrize(
    ("start", "nodes", "end", "codes"),
    [
        ("x", "a = Neg(x)  b = Relu(a)", "b", []),
        ("x", "a = Neg(x)  b = Abs(a)", "b", ["outputs-differ"]),
        ("a", "b = Relu(a)  y = Exp(b)", "y", []),
        ("a", "b = Abs(a)", "b", ["outputs-differ"]),
        ("x", "z = Abs(x)", "z", ["outputs-differ"]),
        ("x", "other = Abs(x)", "other", ["outputs-differ"]),
    ],
)
def test_a_piece_is_compared_with_the_same_piece_of_the_reference(start, nodes, end, codes):
    piece = model(f"g (float[n] {start}) => (float[n] {end}) {{ {nodes} }}")
    result = shapeir.verify(piece, model(WHOLE))
    assert [finding.code for finding in result.findings] == codes
    assert result.ok is ("outputs-differ" not in codes)


def test_an_output_that_only_happens_to_have_an_inner_name():
    ours = model("g (float[n] x) => (float[n] out) { own = Neg(x)  out = Relu(own) }")
    theirs = model("g (float[n] x) => (float[n] y) { out = Neg(x)  y = Relu(out) }")
    assert shapeir.verify(ours, theirs).findings == []


def test_a_dropped_output_fails_unless_the_outputs_are_chosen():
    ours = model("g (float[n] x) => (float[n] z) { z = Abs(x) }")
    [finding] = shapeir.verify(ours, model(WHOLE)).findings
    assert "output 'y' is missing from the model" in finding.message
    assert "--outputs" in finding.help
    assert shapeir.verify(ours, model(WHOLE), outputs=["z"]).findings == []


@pytest.mark.parametrize("outputs", [["y"], ["y", "z"]])
def test_a_chosen_output_that_the_reference_lacks_does_not_pass(outputs):
    theirs = model("g (float[n] x) => (float[n] z) { z = Abs(x) }")
    result = shapeir.verify(model(WHOLE), theirs, outputs=outputs)
    assert not result.ok
    assert result.findings[0].message.endswith("output 'y' is not in the reference")


def test_a_model_that_returns_its_input_is_no_piece():
    theirs = model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    assert not shapeir.verify(model("g (float[n] x) => (float[n] x) { }"), theirs).ok
