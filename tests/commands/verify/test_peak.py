import sys

import numpy as np
import pytest

from tests.command import shapeir
from tests.saving import found, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")

MIB = 1 << 20
RELU = "g (float[n,1024] x) => (float[n,1024] y) { y = Relu(x) }"
"""Its two tensors take 8 KiB for each row."""


def test_the_peak_is_measured_at_the_worst_size(verify):
    ballast = np.ones(400 * MIB, np.uint8)  # this process's memory must not count
    small = verify(RELU, "--budget", "300MiB", "--dim", "n=1")
    large = verify(RELU, "--budget", "1GiB", "--dim", "n=1..8192")
    assert (small.status, large.status, large.json["peak"]["sizes"]) == (0, 0, {"n": 8192})
    assert large.json["peak"]["bytes"] - small.json["peak"]["bytes"] > 60 * MIB
    assert small.json["peak"]["bytes"] < ballast.nbytes


def test_tensors_that_fit_in_a_process_that_does_not(tmp_path):
    flags = (saved(tmp_path / "m.onnx", RELU), "--budget", "9MiB", "--dim", "n=1024")
    assert "fits in 9.00 MiB, counting tensors only" in shapeir("cost", *flags).out
    result = shapeir("verify", *flags)
    assert result.status == 1
    assert "error[over-budget]: onnxruntime took" in result.out
    assert "at n=1024; the budget is 9.00 MiB" in result.out


def test_the_largest_size_says_what_it_counts(tmp_path):
    out = shapeir("cost", saved(tmp_path / "m.onnx", RELU), "--budget=8MiB", "--largest=n").out
    assert "fits in 8.00 MiB is 1024, counting tensors only" in out


def test_real_inputs_give_the_sizes(verify, tmp_path):
    np.savez(tmp_path / "x.npz", x=np.ones((3, 1024), "f"))
    result = verify(RELU, "--budget", "1GiB", "--inputs", tmp_path / "x.npz")
    assert (result.status, result.json["peak"]["sizes"]) == (0, {"n": 3})


@pytest.mark.parametrize("sizes", ["n=1..", "n=1000000000000"], ids=["open", "too-large"])
def test_a_peak_that_cannot_be_measured_does_not_pass(verify, sizes):
    result = verify(RELU, "--budget", str(1 << 60), "--dim", sizes)
    assert result.status == 2
    assert "error undecided-budget" in found(result)


def test_nothing_is_measured_without_a_budget(verify):
    assert "peak" not in verify(RELU, "--dim", "n=1").json
