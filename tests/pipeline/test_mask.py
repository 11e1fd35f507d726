from enum import Enum

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir import EnumMask

names = st.sets(st.sampled_from("abcdef"))


@given(names, names)
def test_a_mask_behaves_like_a_set(first, second):
    mask, other = EnumMask(*first), EnumMask(*sorted(second, reverse=True))
    assert mask.any_set(other) == bool(first & second)
    assert mask.all_set(other) == (second <= first)
    assert mask.any_clear(other) == bool(second - first)
    assert mask.all_clear(other) == first.isdisjoint(second)
    assert set(mask | other) == set(mask.set(*second)) == first | second
    assert set(mask & other) == first & second
    assert set(mask.clear(*second)) == first - second
    assert (mask == other) == (first == second)
    assert set(mask) == first
    assert len(mask) == len(first)


def test_equal_masks_hash_alike_whatever_their_bits():
    assert len({EnumMask("a", "b"), EnumMask("c", "b", "a").clear("c")}) == 1


def test_a_member_of_an_enum_is_a_flag():
    Stage = Enum("Stage", ["LOADED", "SORTED"])
    mask = EnumMask(Stage.LOADED)
    assert Stage.LOADED in mask
    assert Stage.SORTED not in mask


def test_there_is_no_limit_on_flags():
    assert "199" in EnumMask(*map(str, range(200)))


def test_there_is_no_invert():
    with pytest.raises(TypeError):
        ~EnumMask("a")
