from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.dims import evaluate
from tests.notation import check, codes, shape
from tests.ops.operands import axes_of, lists_of, near, shapes
from tests.ops.sliding import LENGTHS
from tests.oracle import Const, assert_node_agrees, data

SCALES = st.sampled_from([1, 2, 0.5, 1.5, 0.6, 0.75, 3, 1.25, 0.8, 1 / 3])
POLICIES = st.sampled_from(["not_larger", "not_smaller"])


def by_scale(size, scale):
    return f"g (float[{size}] x) => (y) <float[1] s = {{{scale}}}> {{ y = Resize (x, , s) }}"


@given(st.data(), shapes(1, 4), st.sampled_from([7, 9, 10, 11, 13, 19]))
def test_resizing_by_scales_agrees(source, dims, opset):
    scales = source.draw(near(source.draw(lists_of(SCALES, len(dims))), st.sampled_from([0, -1])))
    x, given_scales = data(*dims), Const(scales, np.float32)
    if opset == 7:
        assert_node_agrees("Upsample", [x], opset=7, scales=[*map(float, scales)] or None)
    elif opset <= 10:
        assert_node_agrees("Upsample" if opset == 9 else "Resize", [x, given_scales], opset=opset)
    else:
        assert_node_agrees("Resize", [x, Const([], np.float32), given_scales], opset=opset)


@given(st.data(), shapes(1, 4), st.sampled_from([None, None, [], [], [2.0]]))
def test_resizing_to_sizes_agrees(source, dims, scales):
    draw = source.draw
    axes = draw(st.none() | st.lists(axes_of(len(dims)), min_size=1, max_size=2))
    sizes = draw(near(draw(lists_of(LENGTHS, len(axes or dims))), st.sampled_from([0, -1, 2])))
    operands = [data(*dims), None, scales if scales is None else Const(scales, np.float32)]
    assert_node_agrees("Resize", [*operands, Const(sizes)], axes=axes)


@given(lists_of(LENGTHS, 2), lists_of(LENGTHS, 2), POLICIES)
def test_keeping_the_aspect_ratio_agrees(image, sizes, policy):
    operands = [data(1, *image), None, None, Const(sizes)]
    assert_node_agrees("Resize", operands, False, axes=[1, 2], keep_aspect_ratio_policy=policy)


def test_the_product_is_float32():
    assert shape(by_scale(10, 0.7)) == "[7]"


@pytest.mark.parametrize("scale", [0.7, 0.6, 0.8, 1.1, 1.3, 0.9, 1 / 3, 2 / 3, 0.35, 1.7, 0.123456])
def test_a_formula_is_given_only_where_it_floors_like_float32(scale):
    (dim,) = check(by_scale("N", scale)).graph.type_of("y")
    for size in range(1, 3000):
        found = evaluate(dim, {"N": size})
        assert not isinstance(found, int) or found == int(np.float32(size) * np.float32(scale))


def test_simple_scales_have_simple_formulas():
    formulas = [shape(by_scale("N", scale)) for scale in (2, 300, 0.5, 1.5, 1 / 3)]
    assert formulas == ["[2*N]", "[300*N]", "[N//2]", "[3*N//2]", "[N//3]"]


def test_an_image_is_too_small_for_float32_to_drift():
    text = "g (float[H, W] x) => (y) <float[2] s = {0.6, 0.7}> { y = Resize (x, , s) }"
    assert shape(text) == "[3*H//5, 7*W//10]"


@pytest.mark.parametrize("scale", [147 / 160, 160 / 441, 0.6, 0.75, 0.7, 1.1, 1.5, 1 / 3, 3])
def test_a_formula_holds_at_the_lengths_of_audio(scale):
    (dim,) = check(by_scale("N", scale)).graph.type_of("y")
    sizes = np.arange(1, int((1 << 23) / max(scale, 1)), 7)
    real = (sizes.astype(np.float32) * np.float32(scale)).astype(np.int64)
    simple = Fraction(scale).limit_denominator(1000)
    drifting = sizes[real != sizes * simple.numerator // simple.denominator]
    assert not any(isinstance(evaluate(dim, {"N": int(size)}), int) for size in drifting[:50])
    if scale != 160 / 441:  # its float32 is too far from the ratio for any formula
        assert evaluate(dim, {"N": 1001}) == int(np.float32(1001) * np.float32(scale))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("image", [(3, 2), (0, 2), (0, 0), (1, 20)])
@pytest.mark.parametrize("sizes", [[3, 0], [0, 0], [3, -1], [0, 4], [1, 2]])
def test_a_policy_with_a_size_of_0_agrees(policy, image, sizes):
    operands = [data(*image), None, None, Const(sizes)]
    assert_node_agrees("Resize", operands, False, keep_aspect_ratio_policy=policy)


def test_a_scale_that_divides_sizes_is_exact_only_if_it_cancels():
    text = """g (float[N] x, float[{}] like) => (y) {{
        have = Shape (x)
        half = Shape (like)
        want = Add (half, half)
        a = Cast <to = 1> (want)
        b = Cast <to = 1> (have)
        scales = Div (a, b)
        y = Resize (x, , scales)
    }}"""
    assert shape(text.format("N")) == "[2*N]"
    assert "M" not in shape(text.format("M"))


def test_scales_and_sizes_exclude_each_other():
    assert codes("g (float[2] x) => (y) { y = Resize (x) }") == ["invalid-operand"]
