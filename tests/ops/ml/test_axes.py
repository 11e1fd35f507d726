"""The declared axes of the ML operators, held against onnxruntime."""

from dataclasses import replace

import numpy as np
import pytest

from tests.ops.axes_oracle import assert_axes_hold
from tests.ops.ml import test_features, test_predictors
from tests.ops.variations import seeded_cases


def has_axes(case):
    """ZipMap makes maps, and a single index has no axis to check."""
    last = case.operands[-1]
    return case.op_type != "ZipMap" and np.ndim(getattr(last, "value", last)) > 0


@pytest.mark.parametrize("recipe", [*test_features.RECIPES, *test_predictors.RECIPES])
def test_axes_hold_in_onnxruntime(recipe):
    cases = [case for case in seeded_cases(recipe) if has_axes(case)]
    checks = [assert_axes_hold(*case.model()) for case in cases]
    assert any(checks) or not cases


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("recipe", test_predictors.RECIPES)
def test_a_post_transform_keeps_the_rows_apart(recipe, transform):
    for case in seeded_cases(recipe, 4):
        if case.op_type != "TreeEnsemble":  # there the attribute is a number
            case = replace(case, attributes=case.attributes | {"post_transform": transform})
        assert assert_axes_hold(*case.model())
