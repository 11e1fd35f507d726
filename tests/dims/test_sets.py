"""Periodic sets of integers behave as plain sets do."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.dims.sets import EMPTY, IntegerSet

SIXTEENS = IntegerSet.stepping(16, None, 16)
SMALL = st.integers(-5, 40)


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (EMPTY, []),
        (IntegerSet.stepping(5, 4), []),
        (IntegerSet.stepping(3, 12, 4), [3, 7, 11]),
        (IntegerSet.stepping(-3, 1, 2), [-3, -1, 1]),
        (SIXTEENS.between(17, 70), [32, 48, 64]),
        (SIXTEENS.between(17, 31), []),
        (SIXTEENS.without(16).without(48).without(50), [32, 64, 80, 96]),
        (IntegerSet(1, None, 8, frozenset({0, 7}), frozenset({1, 8})), [1, 7, 15, 16]),
    ],
)
def test_members_come_in_order(values, first):
    assert list(islice(values, 4)) == first
    assert values.is_empty == (not first)


@pytest.mark.parametrize(
    ("values", "value", "expected"),
    [
        (SIXTEENS, 100, [96, 112]),
        (SIXTEENS, 32, [16, 48]),
        (SIXTEENS, 1, [16]),
        (IntegerSet(1, 512), 10**12, [512]),
        (EMPTY, 1, []),
    ],
)
def test_the_nearest_members(values, value, expected):
    assert values.nearest(value) == expected


@given(
    st.lists(st.booleans(), max_size=9), st.lists(st.booleans(), min_size=1, max_size=6), st.data()
)
def test_a_sampled_set_stays_exact_as_it_is_cut_down(prefix, cycle, data):
    start, endless = data.draw(SMALL), data.draw(st.booleans())
    marks = prefix + cycle
    points = np.arange(start, start + len(marks))
    values = IntegerSet.from_sample(points, np.array(marks), len(cycle), endless)
    plain = {start + i for i, mark in enumerate(marks + cycle * 200 * endless) if mark}
    low, high, removed = data.draw(st.tuples(SMALL, st.none() | SMALL, st.lists(SMALL)))
    values = values.between(low, high)
    plain = {each for each in plain if low <= each and (high is None or each <= high)}
    for value in removed:
        values, plain = values.without(value), plain - {value}
    assert [each for each in range(-9, 99) if each in values] == sorted(plain & {*range(-9, 99)})
    assert list(islice(values, 20)) == sorted(plain)[:20]
    assert values.is_empty == (not plain)
    assert values.only == (min(plain) if len(plain) == 1 else None)


@pytest.mark.parametrize(
    ("residues", "stretch"),
    [({15, 0}, (15, 0)), ({3, 4, 6}, (3, 6)), ({0, 8}, None), ({1, 5, 11}, None)],
)
def test_a_stretch_is_at_most_half_a_period(residues, stretch):
    assert IntegerSet(16, None, 16, frozenset(residues)).stretch == stretch


@given(SMALL, st.none() | SMALL, st.integers(1, 6), SMALL, st.none() | SMALL, st.integers(1, 6))
def test_a_difference_has_the_members_that_the_other_lacks(a, a_end, a_step, b, b_end, b_step):
    first, second = IntegerSet.stepping(a, a_end, a_step), IntegerSet.stepping(b, b_end, b_step)
    found = first.difference(second, 1000)
    assert all((n in found) == (n in first and n not in second) for n in range(-10, 200))
