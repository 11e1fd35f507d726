import pytest

from shapeir.errors import OptionError
from tests.notation import check, codes, finding

RELU = "g (float[N,128] x) => (float[?,?] y) { y = Relu(x) }"  # 1 KiB for each of N
TAIL = """g (float[N] x, float[100] table) => (float[?] y) <int64[1] end = {100}> {
    n = Shape(x)  t = Slice(table, n, end)  y = Concat<axis=0>(t, t, t, t, t, t, t, t) }"""


@pytest.mark.parametrize(
    ("dim", "expected"),
    [
        ("N=8", []),
        ("N=9", ["over-budget"]),
        ("N=1..8", []),
        ("N=1..9", ["over-budget"]),
        ("N=2..9:2", []),
        ("N=9..", ["over-budget"]),
        ("N=2..", ["undecided-budget"]),
        ((), ["undecided-budget"]),
    ],
)
def test_the_worst_given_size_must_fit(dim, expected):
    assert codes(RELU, budget="8KiB", dim=dim) == expected
    assert check(RELU, budget="8KiB", dim=dim).ok == (not expected)


def test_the_finding_names_the_size_and_the_node():
    found = finding(RELU, budget="8KiB", dim="N=1..16")
    assert "tensors alone need 16.00 KiB at N=16" in found.message
    assert found.node == "Relu:y"


def test_the_worst_size_need_not_be_the_largest():
    needed = 8 + 9 * 99 * 4
    assert codes(TAIL, budget=needed, dim="N=1..99") == []
    assert "at N=1," in finding(TAIL, budget=needed - 1, dim="N=1..99").message


def test_an_open_dim_that_the_contract_bounds_is_decided():
    text = """g (float[N] x, float[16] table) => (float[?] y) <int64[1] zero = {0}> {
        n = Shape(x)  t = Slice(table, zero, n)  z = Concat<axis=0>(x, x)  u = Concat<axis=0>(t, t)
        y = Add(z, u) }"""
    assert codes(text, budget=1000) == []
    assert codes(text, budget=300) == ["over-budget"]


@pytest.mark.parametrize(
    ("budget", "expected"), [(1200, []), (1199, ["undecided-budget"]), (399, ["over-budget"])]
)
def test_a_size_that_data_decides_is_judged_by_its_bounds(budget, expected):
    assert codes("g (float[100] x) => (int64[1,?] y) { y = NonZero(x) }", budget=budget) == expected


def test_an_unknown_size_never_passes():
    assert "undecided-budget" in codes("g (float[4] x) => () { y = local.F(x) }", budget="1GiB")


def test_padding_counts():
    assert codes(RELU, budget="1KiB", dim="N=1", layout="step:2x1") == ["over-budget"]


@pytest.mark.parametrize(
    ("budget", "fits"),
    [
        ("2KiB", True),
        ("2 kib", True),
        ("2KB", False),
        ("2.048kB", True),
        ("2048", True),
        (2047, False),
        (0, False),
    ],
)
def test_how_a_budget_is_spelt(budget, fits):
    assert check(RELU, budget=budget, dim="N=2").ok is fits


@pytest.mark.parametrize(
    ("budget", "phrase"), [("2G", "2GiB or 2GB"), ("-1", "like 2GiB"), ("1,5GB", "like 2GiB")]
)
def test_an_unclear_budget_is_refused(budget, phrase):
    with pytest.raises(OptionError, match=phrase):
        check(RELU, budget=budget)
