"""What the bounds of symbols prove, and what they must not."""

import pytest

from shapeir import dims
from tests.dims.theorems import SYMBOLS, Theorem

PROVERS = {" <= ": dims.prove_le, " < ": dims.prove_lt, " == ": dims.prove_eq}


def proven(claim):
    (sign,) = (each for each in PROVERS if each in claim)
    return PROVERS[sign](*(dims.parse_dim(side, SYMBOLS) for side in claim.split(sign)))


@pytest.mark.parametrize(
    "claim",
    [
        "a <= a + b",
        "a + n <= a*n + 1",
        "2*a <= a*c",
        "k*n <= a*n",
        "a//2 < a",
        "0 < (a + 1)//2",
        "z <= (z + 15)//16*16",
        "(z + 15)//16*16 < z + 16",
        "0 <= z%n",
        "n*(b//n) <= b",
        "min(a, n) <= max(a, z)",
        "min(a, 512) + max(a - 512, 0) <= a + 512",
        "a <= broadcast(a, n)",
        "broadcast(a, b) <= a + b",
        "a//2//2 == a//4",
        "min(a, n) + max(a, n) <= 2*max(a, n)",
    ],
)
def test_a_true_claim_is_proven(claim):
    theorem = Theorem()
    assert proven(claim)
    assert theorem.proves(theorem.naive(claim))


@pytest.mark.parametrize(
    "claim",
    [
        "a < a + b",
        "a <= a*b",
        "z <= 2*z",
        "z//2 <= z",
        "k < a",
        "0 < a//2",
        "a <= broadcast(a, b)",
        "a//2*2 == a",
        "min(a, 1000000) == a",
        "a%1000003 <= 1000001",
    ],
)
def test_a_claim_with_a_counter_example_is_not_proven(claim):
    theorem = Theorem()
    assert not proven(claim)
    with pytest.raises(AssertionError, match="false at"):
        theorem.proves(theorem.naive(claim))


def test_an_open_condition_is_no_bool():
    with pytest.raises(TypeError, match="'a <= 4' depends on the sizes"):
        bool(dims.le(dims.symbol("a"), 4))
