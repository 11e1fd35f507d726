from pathlib import Path

import numpy as np
import pytest

from shapeir.plugin import DType, TensorShape, divisible, ge, rule
from shapeir.testing import assert_finding, assert_rule_agrees, assert_shapes, assert_valid

GOOD = "g (float[N,3] x) => (float[?,?] y) { y = Concat<axis=0>(x, x) }"
BAD = "g (float[2,3] x) => (float[?,?] y) { [product] y = MatMul(x, x) }"
X = np.ones((4, 6), np.float32)


def failure(assertion, *arguments, **keywords):
    with pytest.raises(AssertionError) as raised:
        assertion(*arguments, **keywords)
    return str(raised.value)


def test_an_invalid_model_shows_its_findings():
    assert assert_valid(Path(__file__).parents[1] / "models" / "cnn.onnxtxt").ok
    text = failure(assert_valid, BAD)
    assert "error[dim-mismatch]" in text
    assert "at     product" in text


@pytest.mark.parametrize(
    "wanted", ["[2*N, 3]", "[N + N,3]", ("N*2", 3), TensorShape.parse("[2*N, 3]")]
)
def test_shapes_are_compared_as_formulas(wanted):
    assert assert_shapes(GOOD, {"y": wanted}).ok


def test_every_wrong_shape_is_listed():
    shapes = {"y": "8x4", "x": TensorShape([4, 3], DType.INT8), "yy": "[1]"}
    assert failure(assert_shapes, GOOD, shapes, dim="N=4").splitlines()[1:] == [
        "  y: expected 8x4, but it is 8x3",
        "  x: expected int8 4x3, but it is float32 4x3",
        "  yy: there is no such tensor; did you mean 'y'?",
    ]


def test_a_finding_is_returned_or_the_others_are_shown():
    assert assert_finding(BAD, "dim-mismatch", "product").node == "product"
    assert "error[dim-mismatch]" in failure(assert_finding, BAD, "dim-mismatch", "elsewhere")
    expected = "expected the finding axis-range, but there are no findings"
    assert failure(assert_finding, GOOD, "axis-range") == expected


def test_text_imports_the_domains_that_it_uses():
    text = "# ours\ng (float[2] x) => (float[2] y) { y = com.acme.Mine<a=1.5>(x) }"
    assert assert_shapes(
        text, {"y": [2]}, plugin=rule("Mine", domain="com.acme")(lambda op, x: x)
    ).ok


def custom(function):
    return rule("Pairs", domain="acme")(function)


def pairs(x):
    return x.reshape(-1, 2)


def sound(op, x):
    op.require(divisible(x.elements(), 2), "an even count")
    return x.with_dims(x.elements() // 2, 2)


@pytest.mark.parametrize("x", [X, np.ones(3), np.ones((0, 2), np.int8)])
def test_a_sound_rule_agrees_on_results_and_on_failures(x):
    assert_rule_agrees(custom(sound), x, reference=pairs)


def demanding(op, x):
    op.require(ge(x[0], 5), "five rows", x[0])
    return sound(op, x)


@pytest.mark.parametrize(
    ("function", "x", "words"),
    [
        (lambda op, x: x, X, "output 0 is float32 12x2, but the rule gives float32 4x6"),
        (lambda op, x: sound(op, x).with_dtype(DType.INT8), X, "the rule gives int8 12x2"),
        (lambda op, x: x.with_dims(x.elements() // 2, 2), np.ones(3), "the rule accepts"),
        (lambda op, x: x.with_dims(12 if x[0] == 4 else x[0], 2), X, "on symbols"),
        (lambda op, x: x.with_dims(op.fresh(0, x[0]), 2), X, "output 0 is float32 12x2"),
        (demanding, X, "the rule refuses: Pairs needs five rows, but gets 4"),
    ],
)
def test_a_wrong_rule_is_caught(function, x, words):
    text = failure(assert_rule_agrees, custom(function), x, reference=pairs)
    assert words in text
    assert "disagrees with pairs" in text


def test_a_size_that_the_data_decides_must_be_within_its_bounds():
    bounded = custom(lambda op, x: x.with_dims(op.fresh(0, x.elements())))
    assert_rule_agrees(bounded, X, reference=lambda x: x[x > 0])


def test_onnxruntime_is_the_default_reference():
    @rule("TopK", overrides=True)
    def top(op, x, k, *, axis):
        values = x.with_dim(axis, op.scalar("k"))
        return values, values.with_dtype(DType.INT64)

    assert_rule_agrees(top, X, [2], attributes={"axis": 0}, outputs=2)
    assert "the rule accepts" in failure(assert_rule_agrees, top, X, [7], outputs=2)
    assert "give a `reference`" in failure(assert_rule_agrees, custom(sound), X)


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (lambda x: x.reshpe(-1, 4), "the reference is broken"),
        (lambda x: numpy.reshape(x, (-1, 4)), "NameError"),  # noqa: F821
        (lambda x, factor: x, "cannot take these arguments"),
        (lambda x: x.reshape(size=4), "looks like a bug in the reference"),
    ],
)
def test_a_bug_in_the_reference_is_no_refusal(reference, reason):
    refuses = custom(lambda op, x: op.fail("a multiple of 4"))
    assert reason in failure(assert_rule_agrees, refuses, X, reference=reference)


def test_a_type_error_agrees_with_a_refused_dtype():
    def integers_only(op, x):
        op.require_dtype(x, DType.INT32)
        return x

    assert_rule_agrees(custom(integers_only), X, reference=np.invert)
