"""Text becomes a formula or a ValueError, and is never run."""

import pytest

from shapeir.dims import parse_dim, symbol
from shapeir.dims.parsing import parse_condition

H, W = symbol("H"), symbol("W")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 12 ", 12),
        ("-7//2", -4),
        ("-7%2", 1),
        ("H - W - 1", H - W - 1),
        ("H + W*2", H + 2 * W),
        ("((H))", H),
        ("(H + 1)//2", (H + 1) // 2),
        ("H if 1 < 2 else W", H),
    ],
)
def test_the_syntax_is_pythons(text, expected):
    assert parse_dim(text) == expected


@pytest.mark.parametrize("name", ["past", "past + 1", "batch (N", "f(x)", "lambda", "1", "é"])
def test_a_known_name_keeps_its_symbol_whatever_its_spelling(name):
    known = symbol(name, 0, 9)
    assert parse_dim(name, [known]) is known
    assert parse_dim(str(known // 2 + H), [known]) is known // 2 + H


@pytest.mark.parametrize(
    "text",
    [
        *("", "H +", "H W", "H/2", "H**2", "1.5", "'H'", "H.real", "H[0]", "H < W", "H\0"),
        *("min(H)", "min(H, W, key=H)", "abs(H)", "__import__('os')", "H if W else 1"),
        pytest.param("(" * 5000 + "H" + ")" * 5000, id="deep brackets"),
        pytest.param("-" * 2000 + "H", id="deep signs"),
        pytest.param("*".join("H" * 2000), id="long product"),
        pytest.param("*".join([f"({'+'.join(f'x{i}' for i in range(200))})"] * 2), id="huge"),
    ],
)
def test_what_is_no_formula_is_refused(text):
    with pytest.raises(ValueError, match="is not a formula of sizes"):
        parse_dim(text)


@pytest.mark.parametrize("text", ["H", "1", "1 < H < 5", "H is W", "not H == 1", "H == 1 and W"])
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(ValueError, match="is not a formula of sizes"):
        parse_condition(text)
