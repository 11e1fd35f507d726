"""Small models of faults that users reported, with the node to blame."""

from pathlib import Path

import pytest

from tests.notation import check, model
from tests.passes.numerics.test_spellings import findings

CASES = Path(__file__).parents[2] / "cases"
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
    found = findings(CASES / name / "model.onnxtxt", **options)
    assert [(finding.code, finding.node) for finding in found] == expected


def test_a_mask_that_passes_many_layers_is_blamed_once_where_it_is_made():
    layers = "".join(
        f"m{i + 1} = Identity(m{i})  a{i} = Add(x{i}, m{i + 1})  x{i + 1} = Softmax(a{i})  "
        for i in range(50)
    )
    text = f"""g (float[N,T] x0, bool[N,T] keep) => (float[N,T] x50)
      <float zero = {{0}}, float low = {{-inf}}> {{ [n] m0 = Where(keep, zero, low)  {layers} }}"""
    assert [(x.code, x.node) for x in findings(model(text))] == [("masked-row-is-nan", "n")]


def test_the_words_and_the_culprits_of_a_masked_row_name_the_same_nodes():
    (found,) = findings(CASES / "fully_masked_row_is_nan" / "model.onnxtxt")
    assert found.cause == (
        "the input 'keep' can hide every position of a row, and the -inf comes from initializer:low"
    )
    assert [culprit.node for culprit in found.culprits] == ["initializer:low", "input:keep"]


def test_a_cast_of_an_undefined_tensor_is_left_to_the_loader():
    text = "g (float16[N] x) => (float16[N] y) { h = Cast<to = 10>(missing)  y = Mul(x, h) }"
    assert [finding.severity for finding in check(text).findings] == ["error"]
