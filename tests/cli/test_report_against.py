from importlib import util

import numpy as np
import onnx
import pytest

from tests.command import shapeir
from tests.reports.page.pairs import chain, model, saved


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(ours, theirs, *flags, output="page.html"):
        saved(tmp_path / "model.onnx", ours)
        if theirs:
            saved(tmp_path / "other.onnx", theirs)
        return shapeir("report", "model.onnx", "--against", "other.onnx", "-o", output, *flags)

    return run


@pytest.mark.parametrize(
    ("middle", "flags", "status"),
    [
        ("Tanh", (), 0),
        ("Atan", (), 1),
        ("Atan", ("--atol", "10"), 0),
        ("Atan", ("--min-cosine", "0.5"), 0),
        ("Atan", ("--ignore", "outputs-differ"), 0),
        ("RandomNormalLike", (), 2),
    ],
)
def test_the_verdict_is_that_of_verify(report, tmp_path, middle, flags, status):
    np.savez("inputs.npz", x=np.linspace(-2, 2, 64).reshape(2, 32))
    flags = ("--inputs", "inputs.npz", *flags)
    assert report(chain(middle), chain(), *flags).status == status
    assert shapeir("verify", "model.onnx", "--against", "other.onnx", *flags).status == status
    word = ("passed", "failed", "not checked")[status]
    assert f"<title>model.onnx: {word}</title>" in (tmp_path / "page.html").read_text()


def test_a_model_that_does_not_run_gets_a_page_with_its_error_once(report, tmp_path):
    result = report(model("y = Transpose <perm = [0, 0]> (x)"), chain())
    assert result.status == 1
    assert "failed with 1 error\n" in result.err
    assert "nothing was compared" in (tmp_path / "page.html").read_text()


def test_what_fails_the_check_still_fails(report):
    idle = model("y = Transpose <perm = [0, 1]> (x)")
    assert report(idle, idle, "--fail-on", "info").status == 1


def test_a_reference_that_needs_another_input_is_refused(report, tmp_path):
    result = report(chain(), model("y = Neg (w)", inputs="float[n, 32] w"))
    assert (result.status, "the reference needs 'w'" in result.err) == (2, True)
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize("output", ["other.onnx", "weights/data", "inputs.npz", "set/input_0.pb"])
def test_no_file_that_the_runs_read_is_replaced(report, tmp_path, output):
    for folder in ("weights", "set"):
        (tmp_path / folder).mkdir()
    zeros, other = np.zeros((1, 32), np.float32), model("y = Add (x, w)")
    other.graph.initializer.append(onnx.numpy_helper.from_array(zeros, "w"))
    onnx.save(
        other, "other.onnx", save_as_external_data=True, location="weights/data", size_threshold=0
    )
    np.savez("inputs.npz", x=zeros)
    onnx.save_tensor(onnx.numpy_helper.from_array(zeros, "x"), "set/input_0.pb")
    before = (tmp_path / output).read_bytes()
    result = report(chain(), None, "--inputs", "inputs.npz", "--inputs", "set", output=output)
    assert (result.status, "cannot write" in result.err) == (2, True)
    assert (tmp_path / output).read_bytes() == before


@pytest.mark.parametrize("flag", ["--inputs", "--outputs", "--rtol", "--atol", "--min-cosine"])
def test_a_flag_of_the_comparison_needs_a_reference(tmp_path, flag):
    path = saved(tmp_path / "model.onnx", chain())
    result = shapeir("report", path, "-o", tmp_path / "page.html", flag, "0")
    assert (result.status, f"{flag} needs a reference" in result.err) == (2, True)


def test_a_baseline_is_not_updated_from_a_comparison(report, tmp_path):
    result = report(chain(), chain(), "--baseline", "known.json", "--update-baseline")
    assert (result.status, "without --against" in result.err) == (2, True)
    assert not (tmp_path / "known.json").exists()


def test_only_the_comparison_needs_onnxruntime(report, monkeypatch):
    find = util.find_spec
    monkeypatch.setattr(
        util, "find_spec", lambda n, *a: None if n == "onnxruntime" else find(n, *a)
    )
    result = report(chain(), chain())
    assert (result.status, "report --against needs onnxruntime" in result.err) == (2, True)
    assert shapeir("report", "model.onnx", "-o", "page.html").status == 0
