import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes, contract, finding, model, shape
from tests.ops.operands import RARELY, lists_of, near
from tests.ops.sliding import FEW, LENGTHS, sliding
from tests.oracle import Const, assert_node_agrees, data, run

RANKS = st.sampled_from([1, 2, 2, 3])
BATCHES = st.sampled_from([1, 2, 1, 2, 0])


@st.composite
def convolutions(draw, transposed=False):
    """The dims of an input, its weights and its bias, and the attributes."""
    rank, group, taken, made = draw(RANKS), draw(FEW), draw(FEW), draw(FEW)
    kernel, attributes = draw(sliding(rank))
    if "SAME" in (attributes["auto_pad"] or "") and not transposed:
        attributes["dilations"] = None  # the spec allows both, but onnxruntime does not
    x = [draw(BATCHES), *draw(near([group * taken, *draw(lists_of(LENGTHS, rank))], FEW))]
    w = [group * taken, made] if transposed else [group * made, taken]
    if min(attributes["pads"] or [0]) < 0:
        attributes["pads"] = None  # onnxruntime refuses these only where the weights are static
    stated = draw(near(kernel, FEW)) if draw(st.booleans()) else None
    attributes |= {"group": group, "kernel_shape": stated or None}
    return x, draw(near([*w, *kernel], FEW)), [group * made], attributes


@given(st.data(), convolutions(), st.sampled_from([7, 11, 22]))
def test_conv_agrees(source, case, opset):
    x, w, bias, attributes = case
    b = data(*source.draw(near(bias, FEW))) if source.draw(st.booleans()) else None
    assert_node_agrees("Conv", [data(*x), data(*w), b], opset=opset, **attributes)


@given(st.data(), convolutions(), st.booleans())
def test_quantised_conv_agrees(source, case, is_linear):
    x, w, bias, attributes = case
    x, w = data(max(x[0], 1), *x[1:], dtype=np.uint8), data(*w, dtype=np.uint8)
    one, zero = data(), data(dtype=np.uint8)
    if not is_linear:
        assert_node_agrees("ConvInteger", [x, w, zero, zero], **attributes)
        return
    scale = data(*source.draw(st.sampled_from([[], [1], bias, bias, [7]])))
    operands = [x, one, zero, w, scale, zero, one, zero, data(*bias, dtype=np.int32)]
    assert_node_agrees("QLinearConv", operands, **attributes)


@given(st.data(), convolutions(transposed=True), st.sampled_from([7, 11, 22]))
def test_conv_transpose_agrees(source, case, opset):
    x, w, bias, attributes = case
    draw, strides = source.draw, attributes["strides"]
    if strides and draw(st.booleans()):
        attributes["output_padding"] = [draw(st.integers(0, max(s - 1, 0))) for s in strides]
    b = data(*draw(near(bias, FEW))) if draw(st.booleans()) else None
    assert_node_agrees("ConvTranspose", [data(*x), data(*w), b], opset=opset, **attributes)


@given(FEW, FEW, FEW, st.integers(-4, 4), st.integers(0, 1), st.integers(0, 2))
def test_conv_transpose_to_a_stated_size_agrees(size, kernel, stride, change, pad, extra):
    target = [max((size - 1) * stride + kernel + change, 0)]
    operands = [data(1, 1, size), data(1, 1, kernel)]
    attributes = {"strides": [stride], "pads": [pad, 0], "output_padding": [extra % stride]}
    assert_node_agrees("ConvTranspose", operands, output_shape=target, **attributes)


@given(st.data(), FEW, FEW, st.sampled_from([1, 2]))
def test_deform_conv_agrees(source, height, kernel, groups):
    draw, taps = source.draw, groups * kernel
    offsets, mask = (data(*draw(near([2, count, height, 4], FEW))) for count in (2 * taps, taps))
    x = data(2, 3 if draw(RARELY) else 4, height + kernel - 1, 4)
    operands = [x, data(3, x.shape[1], kernel, 1), offsets, data(3), mask]
    assert_node_agrees("DeformConv", operands, opset=22, offset_group=groups)


@given(st.data(), RANKS, FEW)
def test_col2im_agrees(source, rank, stride):
    image, block = source.draw(lists_of(LENGTHS, rank)), source.draw(lists_of(FEW, rank))
    columns = math.prod(max((a + 2 - b) // stride + 1, 1) for a, b in zip(image, block))
    x = data(*source.draw(near([2, 3 * math.prod(block), columns], FEW)))
    operands = [x, Const(image), Const(block)]
    assert_node_agrees("Col2Im", operands, strides=[stride] * rank, pads=[1] * 2 * rank)


def test_a_window_larger_than_its_input_fails():
    text = "g (float[1,1,{}] x, float[1,1,3] w) => (y) {{ y = Conv <strides = [2]> (x, w) }}"
    assert "gets 2 where it needs at least 3" in finding(text.format(2)).message
    assert contract(text.format("N")) == {"N": "3 or more"}


def test_same_padding_with_a_dilation_follows_the_spec():
    conv = 'Conv <auto_pad = "SAME_UPPER", dilations = [2], strides = [2]> (x, w)'
    assert shape(f"g (float[1,1,7] x, float[1,1,3] w) => (y) {{ y = {conv} }}") == "1x1x4"


@pytest.mark.parametrize(
    "node",
    [
        "Conv <pads = [-1, 0]>",
        'Conv <pads = [0, 0], auto_pad = "VALID">',
        "ConvTranspose <output_padding = [1]>",
        "ConvTranspose <output_shape = [1, 1, 7]>",
    ],
)
def test_attributes_that_onnxruntime_refuses_are_errors(node):
    text = f"g (float[1,1,5] x, float[1,1,3] w) => (y) {{ y = {node} (x, w) }}"
    assert isinstance(run(model(text), {"x": data(1, 1, 5), "w": data(1, 1, 3)}), Exception)
    assert codes(text) == ["invalid-attribute"]


def test_wrong_channels_are_one_error():
    text = """g (float[1,4,8,8] x, float[8,3,3,3] w, float[1,8,6,6] z) => (y) {
        c = Conv (x, w)
        y = Add (c, z)
    }"""
    assert codes(text) == ["dim-mismatch"]
