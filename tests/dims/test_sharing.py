"""Facts share tables with their copies, and conditions are interned."""

import pickle

from shapeir.dims import all_of, any_of, broadcast, eq, ge, le, maximum, minimum, symbol, total
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve

a, b, c = symbol("a"), symbol("b"), symbol("c")


def test_a_copy_and_its_source_learn_apart():
    facts = Facts()
    facts.assume(le(a, 9))
    first, second = facts.given(ge(a, b)), facts.given(ge(a, b))
    first.assume(all_of(le(a, 5), eq(c, b)))
    facts.assume(ge(c, 3))
    assert first.proves(le(a, 5)) and not first.proves(ge(c, 3))
    assert second.proves(ge(a, b)) and second.values_of(a).high == 9
    assert not second.proves(eq(c, b)) and not second.proves(ge(c, 3))
    assert not facts.proves(ge(a, b))
    assert facts.given(ge(a, b)).proves(ge(c, 3))


def test_an_open_broadcast_is_settled_by_a_later_fact():
    for fact in (ge(a, 2), ge(a, c + 1), any_of(eq(b, 1), eq(a, b))):
        facts = Facts()
        assert facts.simplify(broadcast(a, b)) is broadcast(a, b)
        facts.assume(fact)
        assert facts.simplify(broadcast(a, b)) is a


def test_every_part_of_a_long_conjunction_is_learnt():
    dims = [symbol(f"dim{index}") for index in range(300)]
    facts = Facts([a])
    facts.assume(all_of(*(eq(dim, a) for dim in dims)))
    assert {facts.simplify(dim) for dim in dims} == {a}


def test_a_condition_survives_pickling_as_itself():
    condition = any_of(eq(a, b), ge(c, 4))
    assert pickle.loads(pickle.dumps(condition)) is condition


def test_a_long_sum_of_slices_is_solved_exactly():
    covered = total(maximum(minimum(a, 4 * i + 4) - 4 * i, 0) for i in range(500))
    assert solve(eq(covered, a), a, IntegerSet(1)) == IntegerSet(1, 2000)
