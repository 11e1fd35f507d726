from pathlib import Path

import numpy as np
import pytest

import shapeir
from tests.notation import model
from tests.saving import found

MODEL = """g (float[n] x, int64[n] ids) => (float[?,?] y) <int64[2] s = {-1, 2}>
    { picked = Gather(x, ids)  y = Reshape(picked, s) }"""


@pytest.fixture
def npz(tmp_path):
    def write(*unnamed, **arrays):
        np.savez(tmp_path / "inputs.npz", *unnamed, **arrays)
        return "--inputs", tmp_path / "inputs.npz"

    return write


def test_real_inputs_are_converted_and_the_rest_made_up(verify, npz):
    result = verify(MODEL, *npz(x=np.zeros(6, np.float64)))
    assert result.status == 0
    assert result.json["runs"] == [{"place": "given", "sizes": {"n": 6}, "result": "agrees"}]


def test_their_contents_reach_the_runtime(verify, npz):
    result = verify(MODEL, *npz(ids=[0, 7]))
    assert (result.status, found(result)[0]) == (1, "error run-failed")


def test_a_size_that_the_contract_refuses(verify, npz):
    result = verify(MODEL, *npz(x=np.zeros(3)))
    assert (result.status, found(result)[0]) == (1, "error input-size")


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        ({"idz": [0]}, "did you mean 'ids'?"),
        ({"arr_0": [0]}, "numpy.savez(FILE, input_name=array)"),
        ({"ids": [0.5]}, "cannot hold these float64 values"),
        ({"x": [[0, 1]]}, "do not fit the declared inputs"),
        ({}, "holds no arrays"),
    ],
)
def test_arrays_that_do_not_fit(verify, npz, arrays, reason):
    result = verify(MODEL, *npz(**arrays))
    assert result.status == 2
    assert reason in result.err


def test_files_that_are_no_npz(verify, tmp_path):
    np.save(tmp_path / "x.npy", [1])
    assert "is not an .npz file" in verify(MODEL, "--inputs", tmp_path / "x.npy").err
    assert "no such file" in verify(MODEL, "--inputs", tmp_path / "missing.npz").err


def test_nothing_is_unpickled(verify, npz, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    result = verify(MODEL, *npz(x=np.array([Marker()], object)))
    assert "holds pickled objects" in result.err
    assert not (tmp_path / "unpickled").exists()


def codes_and_results(text, inputs, **options):
    result = shapeir.verify(model(text), inputs=inputs, **options)
    return [f.code for f in result.findings], [run.result for run in result.verification.runs]


@pytest.mark.parametrize(
    ("inputs", "result"),
    [
        ({"x": [1, 2], "ids": [-1, -2]}, "agrees"),
        ({"x": [1, 2, 3], "ids": [-3, 2, 2, 2]}, "ran"),
        ({"x": np.zeros(3), "ids": np.zeros(0, int)}, "ran"),
    ],
)
def test_arrays_that_are_likely_to_break_a_model(inputs, result):
    assert codes_and_results(MODEL, inputs) == ([], [result])


def test_a_branch_that_only_empty_input_takes():
    guarded = """g (float[n] x) => (float[?] y) <int64 zero = {0}> {
        count = Size(x)  is_empty = Equal(count, zero)
        y = If(is_empty) <then_branch = t () => (float[?] a) { a = Constant<value_floats=[1.0]>() },
            else_branch = e () => (float[?] b) { b = Neg(x) }> }"""
    assert codes_and_results(guarded, {"x": np.zeros(0)}) == ([], ["ran"])


def test_arrays_outside_the_given_sizes_and_values_show_no_false_fault():
    text = """g (float[n] x, int64[1] end) => (float[?] y) <int64[1] start = {0}>
        { y = Slice(x, start, end) }"""
    inputs = {"x": np.ones(9), "end": [-2]}
    assert codes_and_results(text, inputs) == ([], ["agrees"])
    for options in ({"dim": "n=1..4"}, {"value": "end=2"}, {"value": "end=1..3"}):
        assert codes_and_results(text, inputs, **options) == ([], ["ran"])


def test_dims_of_one_name_that_must_be_equal():
    text = "g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"
    result = shapeir.verify(model(text), inputs={"a": [1, 2], "b": [1, 2, 3]})
    assert (result.findings[0].code, result.ok) == ("run-failed", False)
    assert "at n=2, b:0=3" in result.findings[0].message


@pytest.mark.parametrize(("target", "result"), [([-1, 2], "agrees"), ([-1, 3], "ran")])
def test_an_array_in_place_of_a_default(target, result):
    text = """g (float[n,6] x, int64[2] s) => (float[?,?] y) <int64[2] s = {-1, 2}>
        { y = Reshape(x, s) }"""
    assert codes_and_results(text, {"x": np.ones((4, 6)), "s": target}) == ([], [result])
