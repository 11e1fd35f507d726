"""Small models of faults that users reported, with the node to blame."""

from pathlib import Path

import pytest

from tests.passes.numerics.test_spellings import findings

MODELS = Path(__file__).parent / "models"
GIVEN = {"value": {"x": "-3..3"}}


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("fp16_epsilon_then_scaled", {}, [("float16-epsilon", "Add:d")]),
        ("fp16_square_as_einsum", {}, [("float16-square", "square")]),
        ("masked_row_times_reciprocal", {}, [("masked-row-is-nan", "Where:s")]),
        ("quantised_bias_saturates", {}, [("saturated-bias", "bias")]),
        ("quantised_bias_saturates_ok", {}, []),
        ("scale_is_infinite", {}, [("unusable-scale", "quantise")]),
        ("scale_swallows_scores", {}, [("shared-scale", "quantise")]),
        ("softmax_spelled_without_max", GIVEN, [("non-finite-value", "grow")]),
        ("softmax_spelled_without_max_ok", GIVEN, []),
    ],
)
def test_a_reported_fault(name, options, expected):
    found = findings(MODELS / f"{name}.onnxtxt", **options)
    assert [(finding.code, finding.node) for finding in found] == expected
