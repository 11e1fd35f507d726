import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.tensor import Permutation, TensorShape

DIMS = (2, 3, 4, 5)
ORDERS = st.permutations(range(len(DIMS))).map(Permutation)


@given(ORDERS, ORDERS)
def test_applying_and_composing_are_numpys(first, second):
    array, shape = np.empty(DIMS), TensorShape(DIMS)
    assert shape.permuted(first).dims == first.apply(DIMS) == array.transpose(first).shape
    assert first.then(second).apply(DIMS) == array.transpose(first).transpose(second).shape


@given(ORDERS)
def test_the_inverse_undoes(order):
    assert order.then(order.inverse()) == order.inverse().then(order) == Permutation.default(4)


def test_the_default_order_is_the_identity():
    assert Permutation.default(3) == (0, 1, 2)
    assert Permutation.default(0).is_identity
    assert Permutation.reversal(3) == (2, 1, 0)
    assert not Permutation.reversal(3).is_identity


@pytest.mark.parametrize(
    ("axes", "rank", "fault"),
    [
        ([0, 1, 1], None, "repeats 1 and leaves out 2"),
        ([0, 3, 1], 3, "has 3 out of range and leaves out 2"),
        ([-1, 0], None, "has -1 out of range and leaves out 1"),
        ([0, 2, 1], 4, "has 3 axes for rank 4"),
    ],
)
def test_a_fault_is_named(axes, rank, fault):
    assert Permutation.fault(axes, rank) == fault
    with pytest.raises(ValueError, match=fault):
        TensorShape(rank and [2] * rank).permuted(axes)


def test_any_length_fits_an_unknown_rank():
    assert Permutation.fault([2, 0, 1]) is None
    assert not TensorShape(None).permuted([2, 0, 1]).has_rank


def test_orders_of_two_ranks_do_not_compose():
    with pytest.raises(ValueError, match="has 3 axes for rank 2"):
        Permutation([1, 0]).then(Permutation([0, 1, 2]))
