"""What follows from facts, with z3 as the judge of each step."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.dims import eq, le, parse_dim, symbol
from shapeir.dims.facts import Facts
from shapeir.dims.parsing import parse_condition
from tests.dims.formulas import conditions, trees
from tests.dims.theorems import SYMBOLS, Theorem, spelt, term

SIMPLIFIED = [
    ("a <= 512", "min(a, 512)", "a"),
    ("a%16 == 0", "16*(a//16)", "a"),
    ("a%16 == 0", "2*(a//16)", "a//8"),
    ("a%16 == 0", "(a + 1)//2", "a//2"),
    ("a%4 == 1", "a%2", "1"),
    ("a == 8", "a*n + 1", "8*n + 1"),
    ("a == n", "a - n", "0"),
    ("n == a + b", "n - b", "a"),
    ("a*n == 12", "2*a*n", "24"),
    ("a >= n", "max(a, n)", "a"),
    ("a != 1", "broadcast(a, n)", "a"),
    ("a == n or n == 1", "broadcast(a, n)", "a"),
    ("b > 0", "1 if b == 0 else 2", "2"),
    ("a >= 5", "max(a - 3, 0)", "a - 3"),
    ("True", "a//2 + (a + 1)//2", "a"),
    ("a > 4 and a < 6", "a", "5"),
    ("(a + 1)%16 <= 1", "(a + 3)//4 - 4*((a + 3)//16)", "0"),
    ("(a + 1)%16 <= 1", "(a + 3)//16", "(a + 15)//16"),
    ("(a + 1)%16 <= 1", "(a + 1)//2//((a + 7)//8)", "4"),
    ("a%8 >= 1 and a%8 <= 3", "a//4 - 2*(a//8)", "0"),
]

REDUCED = [
    ("a%16 == 0", "a%4 == 0", True),
    ("a%16 == 0", "a >= 16", True),
    ("a%16 == 0", "a%32 == 0", "a%32 == 0"),
    ("a%2 == 0", "a%4 == 1", False),
    ("a%2 == 0 and a%3 == 0", "a%6 == 0", True),
    ("a + b <= 128", "a <= 128", True),
    ("a + b <= 128", "a + b > 200", False),
    ("a < n", "a != n", True),
    ("a == n", "n > 4 or a <= 4", True),
    ("a <= 8", "a*n <= 8*n", True),
    ("a == 1 or a == 4", "a <= 4", True),
    ("a <= 4", "a > 4 or b > 4", "b >= 5"),
]


def condition(text):
    return parse_condition(text, SYMBOLS)


def assuming(premise):
    facts, theorem = Facts(SYMBOLS), Theorem()
    assert facts.assume(condition(premise))
    theorem.premises.append(theorem.naive(premise))
    return facts, theorem


@pytest.mark.parametrize(("premise", "text", "expected"), SIMPLIFIED)
def test_a_fact_simplifies_a_formula(premise, text, expected):
    facts, theorem = assuming(premise)
    dim = facts.simplify(parse_dim(text, SYMBOLS))
    assert str(dim) == expected
    assert theorem.proves(theorem.naive(text) == term(dim))


@pytest.mark.parametrize(("premise", "text", "expected"), REDUCED)
def test_a_fact_decides_or_reduces_a_condition(premise, text, expected):
    facts, theorem = assuming(premise)
    reduced = facts.reduce(condition(text))
    assert str(reduced) == str(expected)
    assert theorem.proves(theorem.naive(text) == term(reduced))


@pytest.mark.parametrize(
    ("premise", "contradiction"),
    [
        ("a%16 == 0", "a < 16"),
        ("a < n", "a >= n"),
        ("a%2 == 0 and n%2 == 1", "a == n and a > 10"),
        ("a + n <= 10", "a >= 6 and n >= 6"),
    ],
)
def test_a_contradiction_is_refused_and_leaves_no_trace(premise, contradiction):
    facts, _ = assuming(premise)
    before = [(facts.values_of(each), facts.simplify(each)) for each in SYMBOLS]
    assert facts.given(condition(contradiction)) is None
    assert not facts.assume(condition(contradiction))
    assert [(facts.values_of(each), facts.simplify(each)) for each in SYMBOLS] == before
    assert facts.proves(condition(premise))


WINDOWS = "a*n == {}*(a if a//4 == 0 else a//4)*({} if n//4 == 0 else n//4)"


def test_a_case_in_which_an_equation_fails_is_removed():
    text = WINDOWS.format(16, 8)
    reduced, theorem = Facts().reduce(condition(text)), Theorem()
    assert str(reduced) == "a//4 != 0 and n//4 != 0 and a*n == 16*(a//4)*(n//4)"
    assert theorem.proves(theorem.naive(text) == term(reduced))
    assert assuming(text)[0].proves(condition("a%4 == 0 and n%4 == 0"))


@pytest.mark.parametrize("factor", [1, 2, 4, 6])
@pytest.mark.parametrize("copied", [1, 2, 3, 8])
def test_a_case_in_which_an_equation_can_hold_is_kept(factor, copied):
    text, theorem = WINDOWS.format(factor, copied), Theorem()
    theorem.premises.append(theorem.naive("a <= 40 and n <= 40"))
    assert theorem.proves(theorem.naive(text) == term(Facts().reduce(condition(text))))


@pytest.mark.parametrize("shift", range(8))
@pytest.mark.parametrize("extra", ["a == 0", "a == 3", "a == 9"])
def test_quotients_keep_their_value_on_a_stretch_of_each_period(shift, extra):
    facts, theorem = assuming(f"(a + {shift})%8 <= 2 or {extra}")
    for text in ("(a + 1)//4 - 2*(a//8)", "a%8 + (a + 5)//8", "min((a + 2)//4, a//2)"):
        assert theorem.proves(theorem.naive(text) == term(facts.simplify(parse_dim(text, SYMBOLS))))


def test_a_branch_does_not_change_the_facts_that_it_started_from():
    facts, _ = assuming("a <= 100")
    assert facts.given(condition("a%50 == 0")).proves(condition("a == 50 or a == 100"))
    assert not facts.proves(condition("a >= 50"))


@pytest.mark.parametrize("names", ["an", "na"])
def test_the_preferred_of_two_equal_symbols_names_both(names):
    first, second = (parse_dim(name, SYMBOLS) for name in names)
    facts = Facts([first, second])
    facts.assume(condition("a == n"))
    assert facts.simplify(first) is facts.simplify(second) is first


@given(st.lists(conditions(), max_size=3), trees(leaves=4), conditions(), st.sampled_from("bkz"))
def test_z3_proves_what_facts_conclude(premises, tree, claim, name):
    facts, theorem = Facts(), Theorem()
    for premise in (spelt(each, b=name) for each in premises):
        if facts.assume(condition(premise)):
            theorem.premises.append(theorem.naive(premise))
        else:
            theorem.require(theorem.naive(premise) == term(False))
    text, question = spelt(tree, b=name), spelt(claim, b=name)
    theorem.require(theorem.naive(text) == term(facts.simplify(parse_dim(text, SYMBOLS))))
    theorem.require(theorem.naive(question) == term(facts.reduce(condition(question))))


def test_a_bound_is_consulted_among_very_many_equations():
    hub, limit = symbol("hub"), symbol("limit")
    facts = Facts()
    for index in range(40):
        assert facts.assume(
            eq(hub * symbol(f"a{index}"), symbol(f"b{index}") * symbol(f"c{index}") + 1 - hub)
        )
    assert facts.assume(le(hub + limit, 100))
    assert facts.proves(le(hub + limit, 101))
    assert facts.proves(le(hub, 100))
