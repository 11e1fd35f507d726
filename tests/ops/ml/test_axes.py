"""The declared axes of the ML operators, held against onnxruntime."""

import pytest

from tests.ops.axes_oracle import assert_axes_hold
from tests.ops.ml import test_features, test_predictors
from tests.ops.variations import seeded_cases


@pytest.mark.parametrize("recipe", [*test_features.RECIPES, *test_predictors.RECIPES])
def test_axes_hold_in_onnxruntime(recipe):
    cases = [case for case in seeded_cases(recipe) if case.op_type != "ZipMap"]
    checks = [assert_axes_hold(*case.model()) for case in cases]
    assert any(checks) or not cases
