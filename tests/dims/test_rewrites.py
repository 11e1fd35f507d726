"""z3 proves that each rewrite keeps a formula's value, for all values of its symbols."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from shapeir import dims
from shapeir.dims.parsing import parse_condition
from tests.dims.formulas import conditions, trees
from tests.dims.theorems import SYMBOLS, Theorem, spelt, term

FORMULAS = [
    # Division by a number
    ("z//1", "z"),
    ("z//-3", "-((z + 2)//3)"),
    ("(4*z + a)//4", "z + a//4"),
    ("(z + 9)//4", "(z + 1)//4 + 2"),
    ("(z - 1)//4", "(z + 3)//4 - 1"),
    ("(6*z + 3)//4", "(3*z + 1)//2"),
    ("(4*z + 6*a + 5)//8", "(3*a + 2*z + 2)//4"),
    ("-z//4", "-((z + 3)//4)"),
    ("(5 - z)//3", "1 - z//3"),
    ("(c - 2)//8", "0"),
    ("c//10", "0"),
    ("(z%4)//4", "0"),
    ("z%4 + 4*(z//4)", "z"),
    ("(4*z + 3)%4", "3"),
    ("(z%8)%4", "z%4"),
    ("(z + 15)//16*16%8", "0"),
    # Nested division
    ("z//2//3", "z//6"),
    ("((z + 1)//2 + 1)//2", "(z + 3)//4"),
    ("(z//2 + a)//3", "(2*a + z)//6"),
    ("((z - 3)//2 + 1 - 3)//2 + 1", "(z + 1)//4 - 1"),
    ("(2*(z//3))//4", "z//6"),
    ("(5 - z//2)//3", "1 - z//6"),
    ("(z//2 + a//2)//2", "(a//2 + z//2)//2"),
    # Division by a formula
    ("a*z//a", "z"),
    ("a*n*z//(a*n)", "z"),
    ("(a*z + a)//(z + 1)", "a"),
    ("6*a*z//(4*a)", "3*z//2"),
    ("a*z//(a*n)", "z//n"),
    ("2*z//(4*n)", "z//(2*n)"),
    ("(a*a - 1)//(a + 1)", "a - 1"),
    ("(a - 1)//a", "0"),
    ("k//(a + 1)", "0"),
    ("0//a", "0"),
    ("a*b%a", "0"),
    ("a*z//-a", "-z"),
    ("b*z//b", "z"),
    # min and max
    ("min(a, a + b)", "a"),
    ("max(a, a*n)", "a*n"),
    ("min(c, 9)", "c"),
    ("max(b, 0)", "b"),
    ("min(a//2, a)", "a//2"),
    ("min(k, a)", "k"),
    ("min(min(a, 8), 4)", "min(a, 4)"),
    ("max(max(z, 3), 5)", "max(z, 5)"),
    ("min(min(a, n), a)", "min(a, n)"),
    ("max(min(a, n), a)", "a"),
    ("min(max(a, n), a)", "a"),
    ("max(a - 1, 0)", "a - 1"),
    ("max(z, a)", "max(a, z)"),
    # broadcast
    ("broadcast(b, b)", "b"),
    ("broadcast(1, b)", "b"),
    ("broadcast(b, 0)", "0"),
    ("broadcast(a, 4)", "4"),
    ("broadcast(a, c)", "c"),
    ("broadcast(a, 2*b)", "2*b"),
    ("broadcast(broadcast(a, b), b)", "broadcast(a, b)"),
    ("broadcast(a, a*n)", "a*n"),
    ("broadcast(a, min(a, 512))", "a"),
    ("broadcast(b, min(b, 512))", "broadcast(b, min(b, 512))"),
    ("broadcast(b, a)", "broadcast(a, b)"),
    # The conditional
    ("n if a >= 1 else b", "n"),
    ("n if a < 1 else b", "b"),
    ("n if a == b else n", "n"),
    ("a if a == b else b", "b"),
    ("b if a != b else a", "b"),
    ("a if a >= b else b", "max(a, b)"),
    ("a if a > b else b", "max(a, b)"),
    ("a if a < b else b", "min(a, b)"),
    ("a if a <= b else b", "min(a, b)"),
    ("1 if b != 0 else 2", "2 if b == 0 else 1"),
    ("1 if b <= 4 else 2", "2 if b >= 5 else 1"),
    ("1 if a > 2 and b > 2 else 0", "(1 if b >= 3 else 0) if a >= 3 else 0"),
    ("1 if a > 2 or b > 2 else 0", "1 if a >= 3 else (1 if b >= 3 else 0)"),
]

CONDITIONS = [
    # Inequalities
    ("a*n >= a", True),
    ("8*a*n >= a + 16*n - 2", "a >= 2"),
    ("a*n >= 3*a + n - 3", "a == 1 or n >= 3"),
    ("a*n + n <= 5*a + 5", "n <= 5"),
    ("a*n + n == 5*a + 5", "n == 5"),
    ("a*z + 2*z >= a + 2", "z >= 1"),
    ("a + b < a", False),
    ("k <= a", True),
    ("z%4 < 4", True),
    ("z%n < n", True),
    ("4*(z//4) <= z", True),
    ("2*z >= 3", "z >= 2"),
    ("2*z < -3", "z <= -2"),
    ("a*z >= a", "z >= 1"),
    ("z//4 >= 2", "z >= 8"),
    ("z//4 <= 2", "z <= 11"),
    ("min(a, n) >= 4", "a >= 4 and n >= 4"),
    ("min(a, n) <= 4", "a <= 4 or n <= 4"),
    ("max(a, n) > 4", "a >= 5 or n >= 5"),
    ("max(a, n) < 4", "a <= 3 and n <= 3"),
    ("2*min(a, 8) >= n", "2*a >= n and n <= 16"),
    ("broadcast(a, n) >= a", True),
    # Equations
    ("2*z == 3", False),
    ("2*z == 4*a", "z == 2*a"),
    ("4 == z", "z == 4"),
    ("a*z == a*n", "n == z"),
    ("b*z == b*n", "b*n == b*z"),
    ("a + b == 0", False),
    ("a + 1 == k", False),
    ("min(a, 512) == a", "a <= 512"),
    ("max(z, 0) == z", "z >= 0"),
    ("min(a, n) != n", "n >= a + 1"),
    ("broadcast(a, b) == a", "a == b or b == 1"),
    ("(3 if b == 0 else 5) == 5", "b != 0"),
    ("(a if z >= 0 else n) == 2", "(z >= 0 and a == 2) or (n == 2 and z <= -1)"),
    ("z%4 == 0", "z%4 == 0"),
    ("z%4 == 4", False),
    # Junctions
    ("a > 2 and a <= 2", False),
    ("a == 2 or a != 2", True),
    ("a > 2 and b >= 0", "a >= 3"),
    ("a > 2 or b < 0", "a >= 3"),
    ("(a > 2 and b > 2) and (n > 2 and a > 2)", "a >= 3 and b >= 3 and n >= 3"),
]


@pytest.mark.parametrize(("text", "expected"), FORMULAS)
def test_a_formula_is_rewritten_to_its_equal(text, expected):
    dim, theorem = dims.parse_dim(text, SYMBOLS), Theorem()
    assert str(dim) == expected
    assert theorem.proves(theorem.naive(text) == term(dim))


@pytest.mark.parametrize(("text", "expected"), CONDITIONS)
def test_a_condition_is_rewritten_to_its_equivalent(text, expected):
    condition, theorem = parse_condition(text, SYMBOLS), Theorem()
    assert str(condition) == str(expected)
    naive = theorem.naive(text)
    assert theorem.proves(naive == term(condition))
    assert theorem.proves(naive != term(dims.negate(condition)))


@pytest.mark.parametrize("divisor", range(2, 9))
def test_rounding_up_gives_the_least_multiple_that_is_not_below(divisor):
    z = dims.parse_dim("z", SYMBOLS)
    rounded, theorem = term(dims.round_up(z, divisor)), Theorem()
    assert theorem.proves(rounded % divisor == 0)
    assert theorem.proves((rounded - term(z)) / divisor == 0)


@pytest.mark.parametrize(
    "claim", ["z//2*2 == z", "broadcast(a, b) == max(a, b)", "-z//2 == -(z//2)", "k < a"]
)
def test_z3_refutes_a_false_rule(claim):
    theorem = Theorem()
    with pytest.raises(AssertionError, match="false at"):
        theorem.proves(theorem.naive(claim))


def test_a_claim_on_which_z3_gives_up_does_not_pass():
    @given(st.just("a*a*a + n*n*n != (z + 51)*(z + 51)*(z + 51)"))
    def cubes(claim):
        theorem = Theorem()
        theorem.require(theorem.naive(claim))

    with pytest.raises(Unsatisfiable):
        cubes()


@given(trees(), st.sampled_from("bkz"))
def test_z3_proves_the_value_and_the_bounds_of_any_formula(tree, name):
    text, theorem = spelt(tree, b=name), Theorem()
    dim, naive = dims.parse_dim(text, SYMBOLS), theorem.naive(text)
    theorem.require(naive == term(dim))
    low, high = dims.bounds(dim)
    theorem.require(isinstance(low, float) or naive >= low)
    theorem.require(isinstance(high, float) or naive <= high)


@given(conditions(), st.sampled_from("bkz"))
def test_z3_proves_any_condition(tree, name):
    text, theorem = spelt(tree, b=name), Theorem()
    theorem.require(theorem.naive(text) == term(parse_condition(text, SYMBOLS)))
