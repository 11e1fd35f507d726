import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.dims import evaluate, symbol
from shapeir.tensor import AxisError, DType, Layout, TensorShape, UnknownRankError

N = symbol("N")
IMAGE = TensorShape([2, 3, 4, 5])


def test_unknown_rank_scalar_and_empty_are_three_things():
    unknown, scalar, empty = TensorShape(None), TensorShape(()), TensorShape([0])
    assert len({unknown, scalar, empty}) == 3
    traits = [(x.has_rank, x.is_scalar, x.is_empty, x.is_static) for x in (unknown, scalar, empty)]
    assert traits == [(False,) * 4, (True, True, False, True), (True, False, True, True)]
    assert (scalar.elements(), scalar.bytes(), scalar.strides) == (1, 4, ())
    assert (empty.elements(), empty.bytes()) == (0, 0)


@pytest.mark.parametrize(
    "ask", [list, TensorShape.elements, TensorShape.bytes, lambda x: x.rank, lambda x: x[0]]
)
def test_an_unknown_rank_has_no_dims(ask):
    with pytest.raises(UnknownRankError):
        ask(TensorShape(None))


@pytest.mark.parametrize("name", ["dims", "dtype", "layout", "padding", "anything"])
def test_it_is_immutable(name):
    with pytest.raises(AttributeError):
        setattr(IMAGE, name, None)


def test_it_keeps_its_own_dims():
    dims = [1, 2]
    shape = TensorShape(dims)
    dims.append(3)
    assert shape.dims == (1, 2)


def test_every_part_counts_for_equality():
    variants = [
        IMAGE,
        IMAGE.with_dim(-1, N),
        IMAGE.with_dtype(DType.INT8),
        IMAGE.with_layout(Layout.N8CX),
        IMAGE.with_padding(2, leading=1),
        IMAGE.with_padding(2, trailing=1),
    ]
    assert len(set(variants)) == len(variants)
    assert {TensorShape((2, 3, 4, 5)): "found"}[IMAGE] == "found"


def test_it_can_be_copied():
    shape = TensorShape([N // 2, 3], DType.INT4, Layout.N8CX).with_padding(0, 1, 2)
    assert copy.deepcopy(shape) == pickle.loads(pickle.dumps(shape)) == shape


def test_axes_count_from_either_end():
    assert (IMAGE[0], IMAGE[-1], IMAGE.axis(-3)) == (2, 5, 1)


@pytest.mark.parametrize("axis", [4, -5])
def test_an_axis_out_of_range_shows_the_shape(axis):
    for ask in (IMAGE.__getitem__, IMAGE.axis, IMAGE.with_padding, lambda a: IMAGE.with_dim(a, 1)):
        with pytest.raises(AxisError, match=f"axis {axis} is out of range for 2x3x4x5"):
            ask(axis)


def test_slices_have_negative_and_open_ends():
    assert (IMAGE[:-2], IMAGE[-2:], IMAGE[1:-1], IMAGE[9:]) == ((2, 3), (4, 5), (3, 4), ())


@pytest.mark.parametrize(
    ("start", "stop", "plain", "padded"),
    [
        (0, None, 120, 320),
        (1, None, 60, 160),
        (-2, None, 20, 20),
        (4, None, 1, 1),
        (0, 2, 6, 16),
        (0, -1, 24, 64),
        (0, 0, 1, 1),
    ],
)
def test_elements_and_bytes_from_and_up_to_an_axis(start, stop, plain, padded):
    shape = IMAGE.with_layout(Layout.N8CX)
    assert (shape.elements(start, stop), shape.bytes(start, stop)) == (plain, 4 * plain)
    assert shape.elements(start, stop, padded=True) == padded
    assert shape.bytes(start, stop, padded=True) == 4 * padded


def test_elements_from_an_axis_that_is_not_there():
    with pytest.raises(AxisError, match="2x3x4x5"):
        IMAGE.elements(5)


@pytest.mark.parametrize(
    ("dtype", "size"), [(DType.INT4, 3), (DType.UINT2, 2), (DType.BOOL, 5), (DType.COMPLEX128, 80)]
)
def test_packed_types_fill_whole_bytes(dtype, size):
    assert TensorShape([5], dtype).bytes() == size
    assert evaluate(TensorShape([N], dtype).bytes(), {"N": 5}) == size


def test_strings_have_no_size():
    with pytest.raises(ValueError, match="no fixed size"):
        TensorShape([5], DType.STRING).bytes()


@given(st.lists(st.integers(1, 4), max_size=4), st.integers(0, 255))
def test_strides_and_coordinates_are_numpys(dims, index):
    shape, index = TensorShape(dims), index % math.prod(dims)
    assert shape.strides == np.empty(dims, np.int8).strides
    assert shape.coordinates(index) == np.unravel_index(index, dims)


def test_strides_are_formulas():
    assert TensorShape([2, N, 3]).strides == (3 * N, 3, 1)


@pytest.mark.parametrize(("dims", "index"), [([2, 3], 6), ([2, 3], -1), ([0], 0), ([N], 0)])
def test_an_index_that_is_not_known_to_be_there(dims, index):
    with pytest.raises(IndexError):
        TensorShape(dims).coordinates(index)
