import onnx
import pytest

from tests.command import shapeir
from tests.notation import model

DENSE = """g (float[batch,rows,4] x) => (float[?,?,?] y) <float[4,2] w = {1,2,3,4,5,6,7,8}>
    { [dense] y = MatMul(x, w) }"""  # 32 bytes, and 24 for each row
FOURS = """g (float[batch] x) => (float[?,?] y) <int64[2] s = {-1, 4}> { y = Reshape(x, s) }"""


@pytest.fixture
def run(tmp_path):
    def run(text, *flags, command="cost"):
        onnx.save(model(text), tmp_path / "model.onnx")
        return shapeir(command, tmp_path / "model.onnx", *flags)

    return run


def test_totals_are_formulas_until_the_dims_are_pinned(run):
    names = ("macs", "parameter_bytes", "peak_activation_bytes", "peak_node", "exact")
    found = run(DENSE, "--format=json").json
    assert [found[name] for name in names] == ["8*batch*rows", 32, "24*batch*rows", "dense", True]
    found = run(DENSE, "--format=json", "--shape=x:2x5x4").json
    assert [found[name] for name in names] == [80, 32, 240, "dense", True]
    assert found["operators"][0]["macs"] == found["heaviest"][0]["macs"] == 80


def test_the_text_names_the_peak_and_what_is_extra(run):
    result = run(DENSE, "--shape=x:64x64x4")
    assert result.status == 0
    for phrase in ("96.00 KiB (98,304 bytes)", "32.768 k", "at dense", "workspace is extra"):
        assert phrase in result.out


def test_a_total_that_leaves_something_out_says_so(run):
    text = "g (float[4] x) => () { y = local.Mystery(x) }"
    assert "at least 16 B" in run(text).out
    assert run(text, "--format=json").json["exact"] is False


@pytest.mark.parametrize(
    ("text", "flags", "largest"),
    [
        (DENSE, ["--budget=2432", "--dim=rows=10"], 10),
        (DENSE, ["--budget=2431", "--dim=rows=10"], 9),
        (DENSE, ["--budget=2432", "--dim=rows=1..10"], 10),
        (DENSE, ["--budget=2GiB", "--dim=rows=10"], (2**31 - 32) // 240),
        (DENSE, ["--budget=2GiB", "--dim=rows=10", "--dim=batch=1..64"], 64),
        (FOURS, ["--budget=136"], 12),
    ],
)
def test_the_largest_size_that_fits_and_works(run, text, flags, largest):
    result = run(text, *flags, "--largest=batch", "--format=json")
    assert (result.status, result.json["largest"]) == (0, {"batch": largest})
    assert f" is {largest}," in run(text, *flags, "--largest=batch").out


def test_nothing_fits(run):
    flags = ("--budget=100", "--dim=rows=10", "--largest=batch")
    assert "batch=1 the tensors alone need 272 B" in run(DENSE, *flags).out
    result = run(DENSE, *flags, "--format=json")
    assert (result.status, result.json["largest"]) == (1, {"batch": None})


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--largest=batch"], "needs a limit"),
        (["--largest=batch", "--budget=1GiB"], "depends on rows"),
        (["--largest=bach", "--budget=1GiB"], "did you mean 'batch'"),
        (["--largest=batch", "--budget=1GiB", "--dim=batch=2"], "pinned"),
    ],
)
def test_a_question_with_no_answer_is_refused(run, flags, phrase):
    result = run(DENSE, *flags)
    assert (result.status, result.out) == (2, "")
    assert phrase in result.err


@pytest.mark.parametrize("command", ["check", "cost"])
@pytest.mark.parametrize(("shape", "status"), [("1x10x4", 0), ("1..2x10x4", 1), ("?x10x4", 2)])
def test_a_budget_sets_the_exit_status(run, command, shape, status):
    assert run(DENSE, "--budget=272", f"--shape=x:{shape}", command=command).status == status
