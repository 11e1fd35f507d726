import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.dims import evaluate, symbol
from shapeir.tensor import TensorShape

N, M = symbol("N", 0), symbol("M", 0)


@given(st.lists(st.lists(st.sampled_from([1, 1, 2, 0, 3]), max_size=3), min_size=1, max_size=4))
def test_any_number_of_shapes_broadcast_as_in_numpy(shapes):
    try:
        expected = np.broadcast_shapes(*shapes)
    except ValueError:
        with pytest.raises(ValueError, match="cannot be broadcast"):
            TensorShape.broadcast(*map(TensorShape, shapes))
    else:
        assert TensorShape.broadcast(*map(TensorShape, shapes)).dims == expected


@pytest.mark.parametrize(("n", "m", "size"), [(0, 1, 0), (1, 0, 0), (1, 4, 4), (4, 4, 4)])
def test_0_with_1_gives_0(n, m, size):
    assert TensorShape.broadcast(TensorShape([n]), TensorShape([m])).dims == (size,)
    (formula,) = TensorShape.broadcast(TensorShape([N]), TensorShape([M]))
    assert evaluate(formula, {"N": n, "M": m}) == size


def test_a_number_other_than_1_decides():
    assert TensorShape.broadcast(TensorShape([N, 1]), TensorShape([4, M])).dims == (4, M)


def test_an_unknown_rank_spreads_but_hides_no_mismatch():
    assert not TensorShape.broadcast(TensorShape([2]), TensorShape(None)).has_rank
    with pytest.raises(ValueError, match="cannot be broadcast"):
        TensorShape.broadcast(TensorShape([2]), TensorShape(None), TensorShape([3]))
