from itertools import product

import pytest

from shapeir.dims import evaluate, symbol
from shapeir.tensor import DType, Layout, TensorShape

BLOCKED = {Layout.N2CX: 2, Layout.N4CX: 4, Layout.N8CX: 8, Layout.N16CX: 16, Layout.N32CX: 32}
ROUNDING = {**BLOCKED, Layout.NHWC8: 8, Layout.NHWC16: 16}

# As oneDNN 2.6.3 gives them for float32 in nchw, nChw4c, nChw8c, nChw16c and nChw32c.
ONEDNN = [Layout.NDARRAY, Layout.N4CX, Layout.N8CX, Layout.N16CX, Layout.N32CX]
ONEDNN_BYTES = {
    (2, 17, 5, 4): [2720, 3200, 3840, 5120, 5120],
    (1, 3, 224, 224): [602_112, 802_816, 1_605_632, 3_211_264, 6_422_528],
    (1, 35, 7, 7): [6860, 7056, 7840, 9408, 12_544],
}
ONEDNN_STRIDES = [(400, 80, 16, 4), (480, 160, 32, 8), (640, 320, 64, 16), (640, 640, 128, 32)]


def laid_out(layout, *dims):
    return TensorShape(dims, DType.FLOAT, layout)


@pytest.mark.parametrize("dims", ONEDNN_BYTES)
def test_bytes_are_those_of_onednn(dims):
    shapes = [laid_out(layout, *dims) for layout in ONEDNN]
    assert [shape.bytes(padded=True) for shape in shapes] == ONEDNN_BYTES[dims]
    assert {shape.bytes() for shape in shapes} == {ONEDNN_BYTES[dims][0]}


def test_strides_are_those_of_onednn():
    assert [laid_out(layout, 2, 17, 5, 4).strides for layout in ONEDNN[1:]] == ONEDNN_STRIDES


def test_channels_last_are_innermost():
    assert laid_out(Layout.NHWC8, 2, 17, 5, 4).strides == (480, 1, 96, 24)


def test_ndarray_pads_nothing():
    assert laid_out(Layout.NDARRAY, 1, 3, 5).padding == ((0, 0),) * 3


@pytest.mark.parametrize(("layout", "multiple"), ROUNDING.items(), ids=str)
def test_axis_1_is_rounded_up_from_rank_2(layout, multiple):
    assert laid_out(layout, 3, 33, 5).padding == ((0, 0), (0, multiple - 1), (0, 0))
    assert laid_out(layout, 3, 1).padded_dims == (3, multiple)
    for dims in ((), (3,), (3, 64), (3, 0)):
        assert laid_out(layout, *dims).padded_dims == dims


def test_a_stepping_rounds_each_axis():
    layout = Layout.stepping([1, 3, 7])
    assert laid_out(layout, 5, 5, 5, 5).padded_dims == (5, 6, 7, 5)
    assert laid_out(layout, 5, 5).padded_dims == (5, 6)
    with pytest.raises(ValueError, match="1 or more"):
        Layout.stepping([4, 0])


def test_symbolic_dims_pad_to_formulas():
    size = laid_out(Layout.N16CX, 1, symbol("C"), 224, 224).bytes(padded=True)
    sizes = [evaluate(size, {"C": channels}) for channels in (3, 16, 17)]
    assert sizes == [3_211_264, 3_211_264, 6_422_528]


def test_padding_set_by_hand_lasts_until_the_layout_or_the_dims_change():
    shape = laid_out(Layout.N8CX, 1, 3, 5).with_padding(-1, leading=1, trailing=2)
    assert shape.padded_dims == (1, 8, 8)
    assert shape.with_layout(Layout.N8CX).padding == ((0, 0), (0, 5), (1, 2))
    assert shape.with_dtype(DType.INT8).padding == shape.padding
    assert shape.with_layout(Layout.N4CX).padding == ((0, 0), (0, 1), (0, 0))
    assert shape.with_dims(1, 9, 5).padding == ((0, 0), (0, 7), (0, 0))


def test_padding_by_hand_that_the_layout_gives_anyway_is_no_change():
    shape = laid_out(Layout.N8CX, 1, 3)
    assert shape.with_padding(1, trailing=5) == shape


def test_padding_is_never_negative():
    with pytest.raises(ValueError, match="negative"):
        TensorShape([3]).with_padding(0, leading=-1)


@pytest.mark.parametrize("layout", [Layout.NDARRAY, Layout.N4CX, Layout.NHWC8], ids=str)
def test_each_place_in_memory_has_its_own_coordinates(layout):
    shape = laid_out(layout, 2, 5, 3).with_padding(2, leading=1, trailing=1)
    places = [shape.coordinates(at, padded=True) for at in range(shape.elements(padded=True))]
    assert sorted(places) == [*product(range(2), range(shape.padded_dims[1]), range(-1, 4))]


def test_blocked_channels_are_innermost():
    shape = laid_out(Layout.N4CX, 1, 5, 2)
    places = [shape.coordinates(at, padded=True) for at in (1, 4, 8)]
    assert places == [(0, 1, 0), (0, 0, 1), (0, 4, 0)]
