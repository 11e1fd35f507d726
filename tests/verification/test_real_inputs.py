from pathlib import Path

import numpy as np
import pytest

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
        ({"x": [0, 1], "ids": [0]}, "do not fit the declared inputs"),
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
