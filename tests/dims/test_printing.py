"""Formulas and conditions print as a person would write them, and read back the same."""

import pytest

from shapeir.dims import format_dim, le, parse_dim, symbol, total
from shapeir.dims.parsing import parse_condition
from shapeir.dims.printing import display_condition, format_condition, format_size


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("1 + W + H", "H + W + 1"),
        ("W*H*3", "3*H*W"),
        ("(H + 1)*(H - 1)", "H*H - 1"),
        ("-H + 5", "5 - H"),
        ("-H - W", "-H - W"),
        ("0 - H//2", "-(H//2)"),
        ("H//2*3", "3*(H//2)"),
        ("3*H//2", "3*H//2"),
        ("H//2*(W//2)", "(H//2)*(W//2)"),
        ("H//(2*W)", "H//(2*W)"),
        ("H//W//N", "(H//W)//N"),
        ("H - H//4*4", "H%4"),
        ("4 - H%4", "4 - H%4"),
        ("H%4*W", "W*(H%4)"),
        ("min(512, H)", "min(H, 512)"),
        ("(W if H == 2 else 3) + 1", "(W if H == 2 else 3) + 1"),
        ("(batch size)*2", "2*(batch size)"),
        ("(lambda) + (input.1)", "(input.1) + (lambda)"),
        ("(高さ)//2", "(高さ)//2"),
    ],
)
def test_a_formula(text, printed):
    assert format_dim(parse_dim(text)) == printed
    assert parse_dim(printed) is parse_dim(text)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("512 >= H", "H <= 512"),
        ("H > 7", "H >= 8"),
        ("128 - past >= sequence", "past + sequence <= 128"),
        ("past + sequence - mask == 0", "mask == past + sequence"),
        ("H//16*16 == H", "H%16 == 0"),
        ("H%16 != 3", "H%16 != 3"),
        ("N == 1 or H == 2 and W == 3", "N == 1 or (H == 2 and W == 3)"),
    ],
)
def test_a_condition(text, printed):
    assert format_condition(parse_condition(text)) == printed
    assert parse_condition(printed) == parse_condition(text)


@pytest.mark.parametrize(
    "names", [["past + sequence"], ["past + sequence", "past+sequence"], ["2*past"]]
)
@pytest.mark.parametrize("text", ["past + sequence", "(past + sequence)//2", "2*past"])
def test_a_formula_is_never_read_as_a_name_that_is_spelt_like_it(text, names):
    printed = format_dim(parse_dim(text), reserved=names)
    assert parse_dim(printed, map(symbol, names)) is parse_dim(text)


def test_a_size_is_a_number_a_bare_name_or_a_formula():
    name = symbol("batch size")
    assert [*map(format_size, (3, name, name + 1))] == [3, "batch size", "(batch size) + 1"]


def test_a_sum_of_thousands_of_terms_is_read_back():
    dims = [symbol(f"d{index}") for index in range(5000)]
    formula = total(dim // 2 * (-1) ** index for index, dim in enumerate(dims))
    assert parse_dim(str(formula)) is formula
    with pytest.raises(ValueError, match="not a formula"):
        parse_dim("d0 | d1")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("p2o.Dim.1", "p2o.Dim.1"),
        ("past + new", '"past + new"'),
        ("12", '"12"'),
        ("or", '"or"'),
        ('a" + "b', '"a\\" + \\"b"'),
    ],
)
def test_a_name_that_could_be_taken_for_a_formula_is_displayed_in_quotes(name, shown):
    assert display_condition(le(symbol(name), 4)) == f"{shown} <= 4"
