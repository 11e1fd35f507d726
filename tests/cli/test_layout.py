import onnx
import pytest

from tests.command import shapeir
from tests.passes.layouts.nchwc import with_weights

TEXT = "g (float[N,3,4,4] x) => (float[?,?,?,?] y) { a = Conv(x, u) [odd] y = Conv(a, v) }"


@pytest.fixture
def path(tmp_path):
    onnx.save(with_weights(TEXT, {"u": (17, 3, 1, 1), "v": (8, 17, 1, 1)}), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_json_lists_tensors_worst_first_and_reorders(path):
    found = shapeir("layout", path, "--engine=onnxruntime-avx512", "--format=json").json
    assert found["tensors"][0] == {
        "name": "a",
        "shape": ["N", 17, 4, 4],
        "layout": "N16CX",
        "padded_shape": ["N", 32, 4, 4],
        "bytes": "1088*N",
        "padded_bytes": "2048*N",
    }
    assert found["reorders"] == [
        {"tensor": "a", "node": "odd", "from": "N16CX", "to": "NDARRAY", "bytes": "1088*N"}
    ]
    assert (found["bytes"], found["padded_bytes"]) == ("1792*N", "2752*N")
    advice = {(each["code"], each["severity"]) for each in found["findings"]}
    assert advice == {("unblocked-conv", "info"), ("block-waste", "info")}


def test_the_text_gives_the_waste_and_the_totals(path):
    result = shapeir("layout", path, "--layout=N16CX", "--dim=N=1")
    rows = [" ".join(line.split()) for line in result.out.splitlines()]
    assert result.status == 0
    assert rows.index("960 B 47% N16CX 1x17x4x4 1x32x4x4 a") < rows.index(
        "832 B 81% N16CX 1x3x4x4 1x16x4x4 x"
    )
    assert "wasted 2.25 KiB (56%)" in rows


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [([], "nothing is padded"), (["--engine=pplnn-x86"], "was not compared with a run")],
)
def test_the_text_says_what_it_rests_on(path, flags, phrase):
    assert phrase in shapeir("layout", path, *flags).out


def test_a_wrong_name_exits_with_2(path):
    result = shapeir("layout", path, "--layout=N17CX")
    assert (result.status, result.out) == (2, "")
    assert "there is no layout 'N17CX'" in result.err
