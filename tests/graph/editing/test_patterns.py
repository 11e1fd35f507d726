import pytest

import shapeir
from shapeir.graph.editing import Editor
from tests.notation import model

FUSED = ("Relu", ("Add", ("Neg", "p"), "q"))


def matches(body, pattern):
    return Editor(shapeir.load(model(f"g (float[4] x) => (float[4] y) {{ {body} }}"))).matches(
        pattern
    )


@pytest.mark.parametrize(
    ("body", "pattern", "found"),
    [
        ("n = Neg(x) s = Add(n, x) y = Relu(s)", FUSED, ["y s n"]),
        ("n = Neg(x) s = Add(x, n) y = Relu(s)", FUSED, ["y s n"]),
        ("n = Neg(x) y = Sub(x, n)", ("Sub", ("Neg", "p"), "q"), []),
        ("n = Neg(x) s = Add(n, x) r = Relu(s) y = Mul(r, n)", FUSED, []),
        ("y = Neg(x) z = Neg(y)", ("Neg", ("Neg", "p")), []),
        ("a = Neg(x) b = Neg(a) y = Neg(b)", ("Neg", ("Neg", "p")), ["b a"]),
        ("s = Sigmoid(x) y = Mul(s, x)", ("Mul", "p", ("Sigmoid", "p")), ["y s"]),
        ("n = Neg(x) s = Sigmoid(n) y = Mul(s, x)", ("Mul", "p", ("Sigmoid", "p")), []),
        ("y = Sum(x, x, x)", ("Sum", "p", "q"), []),
        ("y = com.microsoft.Gelu(x)", ("Gelu", "p"), []),
        ("y = com.microsoft.Gelu(x)", ("com.microsoft.Gelu", "p"), ["y"]),
    ],
)
def test_what_fits_a_pattern(body, pattern, found):
    outputs = [[node.outputs[0] for node in match.nodes] for match in matches(body, pattern)]
    assert [*map(" ".join, outputs)] == found


def test_a_match_names_its_tensors():
    (match,) = matches("a = Abs(x) n = Neg(x) s = Add(a, n) y = Relu(s)", FUSED)
    assert (match.node.op_type, match["p"], match["q"]) == ("Relu", "x", "a")


@pytest.mark.parametrize("pattern", ["Relu", (), ("Relu", 3), ["Relu", "x"]])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(TypeError, match="a pattern is a tuple"):
        matches("y = Relu(x)", pattern)
