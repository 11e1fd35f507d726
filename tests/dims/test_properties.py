"""Every simplification, proof and solution agrees with plain integers."""

import pickle

from hypothesis import given
from hypothesis import strategies as st

from shapeir import dims
from shapeir.dims.facts import Facts
from shapeir.dims.parsing import parse_condition
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve
from shapeir.dims.substitution import Substitution
from tests.dims.formulas import POINTS, SYMBOLS, build, compute, conditions, trees


def holds(condition, point):
    return Substitution.of(point).condition(condition)


@given(trees())
def test_a_formula_keeps_its_value_and_stays_in_its_bounds(tree):
    dim = build(tree)
    low, high = dims.bounds(dim)
    for point in POINTS:
        assert low <= dims.evaluate(dim, point) == compute(tree, point) <= high


@given(conditions())
def test_a_condition_and_its_negation_keep_their_truth(tree):
    condition = build(tree)
    for point in POINTS:
        assert holds(condition, point) is compute(tree, point)
        assert holds(dims.negate(condition), point) is not compute(tree, point)
        assert holds(dims.truth(dims.indicator(condition)), point) is compute(tree, point)


@given(trees(), trees())
def test_what_is_proven_is_true(left, right):
    if dims.prove_le(build(left), build(right)):
        assert all(compute(left, point) <= compute(right, point) for point in POINTS)


@given(trees(), trees())
def test_broadcast_is_right_wherever_the_sizes_are_compatible(left, right):
    dim = dims.broadcast(build(left), build(right))
    for point in POINTS:
        a, b = compute(left, point), compute(right, point)
        if min(a, b) >= 0 and (a == b or 1 in (a, b)):
            assert dims.evaluate(dim, point) == (b if a == 1 else a)


@given(trees())
def test_text_and_pickles_round_trip(tree):
    dim = build(tree)
    assert dims.parse_dim(str(dim), SYMBOLS.values()) == dim
    assert pickle.loads(pickle.dumps(dim)) == dim


@given(conditions())
def test_conditions_round_trip_through_text(tree):
    parsed = parse_condition(str(build(tree)), SYMBOLS.values())
    assert all(holds(parsed, point) is compute(tree, point) for point in POINTS)


@given(conditions("a"), st.sampled_from([None, 40, 10**6]), st.integers(1, 4))
def test_a_solution_has_exactly_the_values_that_satisfy_the_condition(tree, high, step):
    within = IntegerSet.stepping(1, high, step)
    solution = solve(build(tree), SYMBOLS["a"], within)
    for value in (*range(200), *range(9_990, 10_030)) if solution else ():
        assert (value in solution) == (value in within and compute(tree, {"a": value}))


@given(st.lists(conditions() | conditions("a"), max_size=4), trees(), conditions())
def test_facts_change_nothing_where_they_hold(premises, tree, claim):
    facts = Facts()
    points = POINTS
    for premise in premises:
        remaining = [point for point in points if compute(premise, point)]
        if facts.assume(build(premise)):
            points = remaining
        else:
            assert not remaining
    simplified, reduced = facts.simplify(build(tree)), facts.reduce(build(claim))
    for point in points:
        assert dims.evaluate(simplified, point) == compute(tree, point)
        assert holds(reduced, point) is compute(claim, point)
