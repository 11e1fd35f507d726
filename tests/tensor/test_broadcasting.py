import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.dims import evaluate, symbol
from shapeir.tensor import TensorShape, broadcast_shapes

N, M = symbol("N", 0), symbol("M", 0)


@given(st.lists(st.lists(st.sampled_from([1, 1, 2, 0, 3]), max_size=3), min_size=1, max_size=4))
def test_any_number_of_shapes_broadcast_as_in_numpy(shapes):
    try:
        expected = np.broadcast_shapes(*shapes)
    except ValueError:
        with pytest.raises(ValueError, match="cannot be broadcast"):
            broadcast_shapes(*map(TensorShape, shapes))
    else:
        assert broadcast_shapes(*map(TensorShape, shapes)).dims == expected


@pytest.mark.parametrize(("n", "m", "size"), [(0, 1, 0), (1, 0, 0), (1, 4, 4), (4, 4, 4)])
def test_0_with_1_gives_0(n, m, size):
    assert broadcast_shapes(TensorShape([n]), TensorShape([m])).dims == (size,)
    (formula,) = broadcast_shapes(TensorShape([N]), TensorShape([M]))
    assert evaluate(formula, {"N": n, "M": m}) == size


def test_a_number_other_than_1_decides():
    assert broadcast_shapes(TensorShape([N, 1]), TensorShape([4, M])).dims == (4, M)


def test_an_unknown_rank_spreads_but_hides_no_mismatch():
    assert not broadcast_shapes(TensorShape([2]), TensorShape(None)).has_rank
    with pytest.raises(ValueError, match="cannot be broadcast"):
        broadcast_shapes(TensorShape([2]), TensorShape(None), TensorShape([3]))
