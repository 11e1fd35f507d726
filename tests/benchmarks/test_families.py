"""The hard models are valid, so the time on one is that of a whole analysis."""

import onnx
import pytest

import shapeir
from benchmarks import families


@pytest.mark.parametrize(
    "build",
    [
        families.residual,
        families.ensemble,
        families.recommender,
        families.decoder,
        families.branches,
        families.experts,
        families.chunks,
    ],
)
def test_onnx_and_shapeir_accept_it(build):
    model = build(9)
    onnx.checker.check_model(model, full_check=True)
    assert shapeir.check(model).contract.example() is not None
