"""Each tool's way of writing a dim is read as that tool means it."""

import pytest

from benchmarks.formulas import evaluate

SIZES = {"n": 7, "m": 1, "past + 1": 4}


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("n", 7),
        ("past + 1", 4),
        ("(n + 1) // 2", 4),
        ("-(-n // 3) + n % 4", 6),
        ("min(n, 5) * max(m, 2)", 10),
        ("broadcast(m, n)", 7),
        ("broadcast(m, m)", 1),
        ("broadcast(n, 3)", -1),
        ("n if m == 1 and n > 2 else 0", 7),
        ("n if m != 1 or n <= 2 else 0", 0),
        ("floor(n/2 - 1/2) + 1", 4),
        ("ceiling(n/2)", 4),
        ("Min(512, n) + Max(0, m - 2) + Mod(n, 4)", 10),
        ("Abs(m - n)*sign(m - n)", -6),
        ("n**2", 49),
        ("n/2", 3),
        ("n/3 + 2*n/3", 7),
        ("floor(0.00333333*floor(300.0*n))", 7),
    ],
)
def test_a_formula_has_its_value(text, size):
    assert evaluate(text, SIZES) == size


@pytest.mark.parametrize("text", ["k", "n + k", "/a/Range_o0", "n.real", "print(n)", "n // 0", "?"])
def test_other_text_has_none(text):
    assert evaluate(text, SIZES) is None
