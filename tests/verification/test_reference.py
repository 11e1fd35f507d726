import numpy as np
import pytest

import shapeir
from shapeir.verification.tolerance import Tolerance
from tests.notation import model
from tests.saving import found, saved

SUM = """g (float[batch,t] x) => (float[batch,1] y)
    <int64[1] start = {{0}}, int64[1] end = {{{}}}, int64[1] axis = {{1}}>
    {{ kept = Slice(x, start, end, axis)  y = ReduceMax(kept, axis) }}"""
WHOLE = SUM.format(2**62)
RELU = "g (float[n] x) => (float[n] y) { y = Relu(x) }"


def test_sizes_pass_the_constants_of_either_model(verify, tmp_path):
    traced = saved(tmp_path / "traced.onnx", SUM.format(3000), 21)
    result = verify(WHOLE, "--against", traced)
    assert (result.status, found(result)) == (1, ["error outputs-differ"])
    assert "t=6003" in result.json["findings"][0]["message"]


def test_a_reference_with_a_static_batch_is_still_tried_at_large_sizes(verify, tmp_path):
    static = saved(tmp_path / "static.onnx", SUM.format(300).replace("batch", "1"), 21)
    result = verify(WHOLE, "--against", static)
    assert found(result) == ["error outputs-differ", "warning not-verified"]
    assert "batch=1, t=603" in result.json["findings"][0]["message"]


def test_equal_models_pass(verify, tmp_path):
    result = verify(WHOLE, "--against", saved(tmp_path / "same.onnx", WHOLE, 21))
    assert (result.status, found(result), result.json["against"]["agrees"]) == (0, [], True)


def test_a_size_that_only_the_reference_takes_fails(verify, tmp_path):
    frozen = "g (float[n] x) => (float[?] y) <int64[1] s = {1}> { r = Reshape(x, s)  y = Relu(r) }"
    result = verify(frozen, "--against", saved(tmp_path / "free.onnx", RELU, 21))
    assert (result.status, result.json["against"]["agrees"]) == (1, False)
    assert "the reference runs at n=2, but the model fails" in result.out


@pytest.mark.parametrize(
    ("function", "options", "codes"),
    [
        (lambda feeds: {"y": feeds["x"].clip(0)}, {}, []),
        (lambda feeds: feeds["x"], {}, ["outputs-differ"]),  # only negative numbers show it
        (lambda feeds: [feeds["x"].clip(0) * 1.01], {"rtol": 0.02}, []),
        (lambda feeds: feeds["absent"], {}, ["not-verified"]),
    ],
)
def test_a_function_as_the_reference(function, options, codes):
    result = shapeir.verify(model(RELU), against=function, **options)
    assert ([finding.code for finding in result.findings], result.ok) == (codes, not codes)


@pytest.mark.parametrize(
    ("dtype", "error", "agrees"),
    [("f2", 3e-3, True), ("f4", 3e-3, False), ("f4", 1e-5, True), ("f8", 1e-5, False)],
)
def test_the_tolerance_follows_the_dtype(dtype, error, agrees):
    expected = np.array([1, -1e4, -1e4, np.nan], dtype)
    actual = (expected + np.array([error, 0, 0, 0])).astype(dtype)
    assert (Tolerance().difference(actual, expected) is None) is agrees


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--rtol", "nan"), "rtol must be a number"), (("--against", "absent.onnx"), "absent.onnx")],
)
def test_bad_arguments_are_refused(verify, flags, message):
    result = verify(RELU, *flags)
    assert result.status == 2 and message in result.err
