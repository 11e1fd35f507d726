"""The declared axes of the ML operators, held against onnxruntime."""

from dataclasses import replace

import numpy as np
import pytest

from tests.ops.axes_oracle import assert_axes_hold, assert_axes_hold_in_each
from tests.ops.ml import test_features, test_predictors
from tests.ops.variations import seeded_cases

RECIPES = [*test_features.RECIPES, *test_predictors.RECIPES]
RECIPES.remove(test_features.zip_map)  # it makes maps, which have no axes


def has_axes(case):
    """A single index has no axis to check."""
    last = case.operands[-1]
    return np.ndim(getattr(last, "value", last)) > 0


@pytest.mark.parametrize("recipe", RECIPES)
def test_axes_hold_in_onnxruntime(recipe):
    may_skip = recipe is test_features.array_feature_extractor  # no map for a matrix of indices
    checks = assert_axes_hold_in_each([*filter(has_axes, seeded_cases(recipe))], may_skip)
    assert set(checks) > {"rank"}


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("recipe", test_predictors.RECIPES)
def test_a_post_transform_keeps_the_rows_apart(recipe, transform):
    for case in seeded_cases(recipe, 4):
        if case.op_type != "TreeEnsemble":  # there the attribute is a number
            case = replace(case, attributes=case.attributes | {"post_transform": transform})
        assert assert_axes_hold(*case.model())
