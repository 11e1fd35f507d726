"""Strategies for operands that are mostly valid, and now and then not."""

import numpy as np
from hypothesis import strategies as st

from tests.oracle import Const, data

SIZES = st.sampled_from([2, 3, 1, 4, 5, 1, 2, 3, 6, 0])
RARELY = st.sampled_from([False] * 7 + [True])


def shapes(low=0, high=3, sizes=SIZES):
    return st.lists(sizes, min_size=low, max_size=high)


def axes_of(rank):
    """An axis counted from either end, which is now and then out of range."""
    return st.sampled_from([*range(rank), *range(-rank, 0)] * 4 + [rank, -rank - 1])


def lists_of(elements, count):
    return st.lists(elements, min_size=count, max_size=count)


@st.composite
def near(draw, numbers, others=SIZES):
    """These numbers, or rarely the same with one changed, left out or added."""
    found = list(numbers)
    if draw(RARELY):
        at = draw(st.integers(0, len(found)))
        found[at : at + draw(st.sampled_from([1, 1, 0]))] = draw(st.lists(others, max_size=1))
    return found


@st.composite
def tensors(draw, dims):
    """An input, or a constant of integers, whose elements are then folded."""
    if draw(st.booleans()):
        return data(*dims, dtype=np.int64)
    return Const(np.arange(int(np.prod(dims))).reshape(dims) - 2)


def moved(name, value, opset, since):
    """Return the operands and attributes for what became an input at the opset `since`."""
    if opset < since:
        return [], {name: value}
    return [None if value is None else Const(value)], {}
