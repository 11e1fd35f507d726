from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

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
        ({"x": [np.inf, 1e39]}, "cannot hold 1e+39"),
        ({"ids": np.array([2**63], "u8")}, "cannot hold these uint64 values"),
        ({"x": [[0, 1]]}, "do not fit the declared inputs"),
        ({}, "holds no arrays"),
    ],
)
def test_arrays_that_do_not_fit(verify, npz, arrays, reason):
    result = verify(MODEL, *npz(**arrays))
    assert result.status == 2
    assert reason in result.err


def test_files_that_are_no_npz(verify, tmp_path):
    for name, reason in (("x.npz", "is not an .npz file"), ("x.npy", "numpy.save(FILE, array)")):
        (tmp_path / name).write_text("1, 2")
        assert reason in verify(MODEL, "--inputs", tmp_path / name).err
    assert "holds no input_0.pb" in verify(MODEL, "--inputs", tmp_path).err
    (tmp_path / "input_0.pb").write_text("1, 2")
    assert "input_0.pb is not an ONNX tensor" in verify(MODEL, "--inputs", tmp_path).err
    assert "no such file" in verify(MODEL, "--inputs", tmp_path / "missing.npz").err


def test_npy_files_make_one_run_until_an_input_comes_again(tmp_path):
    files = {"x.npy": np.ones(4), "ids.npy": np.arange(4), "next/x.npy": np.ones(6)}
    (tmp_path / "next").mkdir()
    for name, array in files.items():
        np.save(tmp_path / name, array)
    runs = shapeir.verify(model(MODEL), inputs=[tmp_path / n for n in files]).verification.runs
    assert [([*run.trial.real], run.trial.sizes["n"]) for run in runs] == [
        (["x", "ids"], 4),
        (["x"], 6),
    ]


def test_an_npy_file_for_the_only_input_may_have_any_name(verify, tmp_path):
    np.save(tmp_path / "cat.npy", np.ones(5))
    relu = "g (float[n] x) => (float[n] y) { y = Relu(x) }"
    assert verify(relu, "--inputs", tmp_path / "cat.npy").json["runs"][0]["sizes"] == {"n": 5}
    assert "has no input 'cat'" in verify(MODEL, "--inputs", tmp_path / "cat.npy").err


def test_the_test_data_sets_of_onnx(verify, tmp_path):
    for number, size, names in ((2, 4, ("", "")), (10, 6, ("ids", "x"))):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        for at, name in enumerate(names):
            array = np.arange(size) if name == "ids" or (at and not name) else np.full(size, 0.5)
            tensor = numpy_helper.from_array(array, name)
            (folder / f"input_{at}.pb").write_bytes(tensor.SerializeToString())
    for path, sizes in ((tmp_path, [4, 6]), (folder, [6])):
        assert [run["sizes"]["n"] for run in verify(MODEL, "--inputs", path).json["runs"]] == sizes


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


def test_a_file_may_be_named_after_an_input_with_a_default(tmp_path):
    text = "g (float[n] x, float[1] k) => (float[n] y) <float[1] k = {2}> { y = Mul(x, k) }"
    np.save(x := tmp_path / "x.npy", np.ones(3))
    np.save(k := tmp_path / "k.npy", [-1])
    result = shapeir.verify(model(text), lambda feeds: -feeds["x"], inputs=[x, k])
    assert (result.ok, len(result.verification.runs)) == (True, 1)


def test_the_array_of_an_optional_input_gives_its_dims():
    text = "g (optional(float[n]) x) => (float[n] y) { y = OptionalGetElement(x) }"
    result = shapeir.verify(model(text), inputs={"x": np.ones(3)})
    assert (result.findings, result.verification.runs[0].trial.sizes) == ([], {"n": 3})


@pytest.mark.parametrize(
    ("kind", "message"), [("float[n,m]", "differ in length"), ("seq(float[n])", "cannot give")]
)
def test_a_ragged_list_is_refused(kind, message):
    text = f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}"
    with pytest.raises(shapeir.ShapeirError, match=message):
        shapeir.verify(model(text), inputs={"x": [np.ones(2), np.ones(3)]})
