import numpy as np
import pytest

from shapeir.commands.verify.closeness import differing

HALF, SINGLE = 1e-2, 1e-4


def count(actual, expected, precision):
    return differing(actual, expected, precision, None, precision).sum()


def detections(rows=300):
    return np.random.default_rng(0).uniform(0.2, 1, (2, rows, 6)) * [640, 640, 640, 640, 1, 1]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("factor", [0, 0.8, 2])
def test_large_values_hide_no_fault_along_any_axis(axis, factor):
    expected = np.moveaxis(detections(), 2, axis)
    wrong = np.moveaxis(detections() * [1, 1, 1, 1, 1, factor], 2, axis)
    assert count(expected.astype("f2"), expected, HALF) == 0
    assert count(wrong.astype("f2"), expected, HALF) > 500


def test_one_wrong_score_among_rounded_boxes():
    actual = detections().astype("f2")
    actual[1, 7, 4] = 0
    assert count(actual, detections(), HALF) == 1


def test_scores_that_should_be_constant_or_zero():
    for right, wrong in ((0.6, 0), (0, 0.6)):
        expected, actual = detections(), detections().astype("f2")
        expected[..., 5], actual[..., 5] = right, wrong
        assert count(actual, expected, HALF) == 600


@pytest.mark.parametrize("rows", [1, 300])
def test_small_values_without_an_axis_of_their_own(rows):
    expected = detections(rows)[0].ravel()
    actual = np.where(expected < 1, expected + 0.01, expected).astype("f4")
    assert count(actual, expected, SINGLE) == 2 * rows


@pytest.mark.parametrize("shape", [(1, 1000), (2, 1000), (3, 5, 400), (64, 500)])
@pytest.mark.parametrize("spread", [0, 1e-3, 0.03, 1])
@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_values_that_are_small_by_chance_may_be_as_far_off_as_others(shape, spread, floor):
    random = np.random.default_rng(0)
    expected = 10 * (random.standard_normal(shape[-1]) + spread * random.standard_normal(shape))
    actual = expected + random.uniform(-0.02, 0.02, shape)
    assert count(np.maximum(actual, floor), np.maximum(expected, floor), HALF) == 0


def test_nan_and_inf_agree_only_with_themselves():
    values = np.array([np.nan, np.inf, -np.inf, 1])
    actual, expected = np.meshgrid(values, values)
    assert (differing(actual, expected, HALF, None, HALF) != np.eye(4, dtype=bool)).all()


@pytest.mark.parametrize(
    ("outliers", "error", "precision", "wrong"),
    [(2, 4, HALF, 0), (2, 12, HALF, 2), (50, 4, HALF, 50), (2, 4, SINGLE, 2)],
)
def test_float16_may_have_a_few_outliers(outliers, error, precision, wrong):
    expected = np.ones(1000)
    actual = expected + precision * np.where(np.arange(1000) < outliers, error, 0.1)
    assert count(actual, expected, precision) == wrong
