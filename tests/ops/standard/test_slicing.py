import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import axes_of, lists_of, near, shapes, tensors
from tests.ops.runs import assert_agrees_at_run_time, assert_exact
from tests.oracle import Const, assert_node_agrees, data

FAR = [2**63 - 1, -(2**63), -(2**63) + 1, 2**31 - 1, -(2**31), 10**9, -(10**9)]
ENDS = st.integers(-7, 7) | st.sampled_from([0, 1, -1, *FAR])
STEPS = st.sampled_from([1, -1, 2, -2, 3, -3, 1, -1, 100, 2**63 - 1, -(2**63) + 1, 0])


@given(st.data(), shapes(1, 3), st.sampled_from([9, 11, 13]))
def test_slice_agrees(source, dims, opset):
    draw = source.draw
    count = draw(st.integers(1, len(dims)))
    starts, ends = draw(lists_of(ENDS, count)), draw(near(draw(lists_of(ENDS, count))))
    axes = draw(st.none() | lists_of(axes_of(len(dims)), count))
    steps = draw(st.none() | lists_of(STEPS, count))
    x = draw(tensors(dims))
    if opset < 10:
        assert_agrees_at_run_time("Slice", [x], opset=opset, starts=starts, ends=ends, axes=axes)
    else:
        operands = [
            given if given is None else Const(given) for given in (starts, ends, axes, steps)
        ]
        assert_agrees_at_run_time("Slice", [x, *operands], opset=opset)


@given(st.data(), shapes(1, 3), st.sampled_from([10, 13, 18, 21]))
def test_pad_agrees(source, dims, opset):
    draw = source.draw
    mode = draw(st.sampled_from(["constant", "reflect", "edge", *["wrap"] * (opset >= 19)]))
    axes = draw(st.none() | st.lists(axes_of(len(dims)), min_size=1, max_size=2))
    axes = axes if opset >= 18 else None
    amounts = st.sampled_from([0, 1, 0, 1, 2, 0, 3, 5, -1, -1, -2, -4])
    pads = draw(near(draw(lists_of(amounts, 2 * len(axes or dims)))))
    if mode == "wrap" and 0 in dims:  # the spec allows this, and onnxruntime has no code for it
        mode = "edge"
    if opset < 11:
        assert_agrees_at_run_time("Pad", [data(*dims)], opset=opset, mode=mode, pads=pads)
    else:
        fill = draw(st.sampled_from([None, Const(7), Const([7]), Const([7, 7])]))
        operands = [draw(tensors(dims)), Const(pads), fill, axes and Const(axes)]
        assert_agrees_at_run_time("Pad", operands, opset=opset, mode=mode)


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_ends_computed_from_shapes_hold_at_every_size(step):
    text = f"""g (float[N] x, float[A] a, float[B] b) => (y)
    <int64[1] four = {{4}}, int64[1] axes = {{0}}, int64[1] steps = {{{step}}}> {{
        size_a = Shape(a)
        size_b = Shape(b)
        starts = Sub(size_a, four)
        ends = Sub(size_b, four)
        y = Slice(x, starts, ends, axes, steps)
    }}"""
    assert len(assert_exact(text, N=[1, 2, 3], A=range(1, 8), B=range(1, 8))) == 147


def test_padding_to_a_multiple():
    text = """g (float[H] x) => (y) <int64[1] window = {7}, int64[1] zero = {0}> {
        size = Shape(x)
        over = Mod(size, window)
        lacking = Sub(window, over)
        after = Mod(lacking, window)
        pads = Concat <axis = 0> (zero, after)
        y = Pad <mode = "reflect"> (x, pads)
    }"""
    assert assert_exact(text, H=range(1, 9)) == [(size,) for size in range(4, 9)]


def test_an_edge_that_is_cropped_away_cannot_be_repeated():
    text = 'g (float[N] x) => (y) <int64[2] p = {-2, 0}> { y = Pad <mode = "edge"> (x, p) }'
    assert assert_exact(text, N=[1, 2, 3]) == [(3,)]


def test_reflecting_needs_something_left_to_reflect():
    assert not assert_node_agrees("Pad", [data(2), Const([-1, -1])], mode="reflect")
