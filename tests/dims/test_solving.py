"""Conditions on one symbol are solved exactly, or not at all."""

from itertools import islice

import pytest

from shapeir.dims import parse_dim, symbol
from shapeir.dims.parsing import parse_condition
from shapeir.dims.sets import EMPTY, IntegerSet
from shapeir.dims.solving import fit_staircase, solve

H = symbol("H")
ANY = IntegerSet(1)


def solved(text, within=ANY):
    return solve(parse_condition(text), H, within)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("H <= 512", IntegerSet(1, 512)),
        ("3*H == 12", IntegerSet(4, 4)),
        ("H != 1", IntegerSet(2)),
        ("H//4 == 3", IntegerSet(12, 15)),
        ("H%16 == 0", IntegerSet.stepping(16, None, 16)),
        ("H%4 == 0 and H%6 == 0", IntegerSet.stepping(12, None, 12)),
        ("H%4 == 1 and H%2 == 0", EMPTY),
        ("H//2 + (H + 1)//2 == H", ANY),
        ("H*H <= 1000", IntegerSet(1, 31)),
        ("(H//16)*(H//16) == 196", IntegerSet(224, 239)),
        ("H <= 9223372036854775807", IntegerSet(1, 2**63 - 1)),
    ],
)
def test_a_solution_is_in_its_simplest_form(text, expected):
    assert solved(text) == expected


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("2*((H + 31)//32) == (H + 15)//16 and H%8 == 0", [24, 32, 56, 64, 88]),
        ("H == 1 or H%100 == 0", [1, 100, 200, 300, 400]),
        ("min(H, 512) == H or H == 1000", [1, 2, 3, 4, 5]),
        ("H%3 != 0 and H > 1000", [1001, 1003, 1004, 1006, 1007]),
    ],
)
def test_a_solution_may_have_several_residues_and_exceptions(text, first):
    assert list(islice(solved(text), 5)) == first


def test_only_the_values_given_are_considered():
    within = IntegerSet.stepping(32, 1024, 32)
    assert solved("H%16 == 0", within) is within
    assert list(solved("H%5 == 0 and H > 600", within)) == [640, 800, 960]
    assert list(solved("12%H == 0", IntegerSet(1, 100))) == [1, 2, 3, 4, 6, 12]


def test_powers_do_not_overflow():
    assert list(solved("H*H*H*H*H%7 == 1", IntegerSet(10**6, 10**6 + 7))) == [10**6, 10**6 + 7]


@pytest.mark.parametrize("text", ["H%1000003 == 0", "H*H%7 == 2"])
def test_what_cannot_be_enumerated_is_left_open(text):
    assert solved(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("H//2 + (H + 1)//2", "H"),
        ("H//4 + (H + 2)//4", "H//2"),
        ("H - H//2", "(H + 1)//2"),
        ("H//2 + H//3", "None"),
        ("min(H//2, 1000)", "None"),
    ],
)
def test_a_staircase_is_fitted_only_if_it_fits_for_ever(text, expected):
    assert str(fit_staircase(parse_dim(text), H, ANY)) == expected
