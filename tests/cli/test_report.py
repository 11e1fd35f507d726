import shutil

import pytest

from tests.command import shapeir
from tests.reports.page.tab import MODELS


@pytest.mark.parametrize(
    ("name", "flags", "status"),
    [
        ("cnn", [], 0),
        ("cnn", ["--skip=layout-padding"], 0),
        ("cnn", ["--budget=1KiB", "--shape=image:1x3x64x64"], 1),
        ("cnn", ["--target=onnxruntime>=1.20"], 0),
        ("cnn_wrong_channels", [], 1),
        ("cnn_baked_batch", [], 0),
        ("cnn_baked_batch", ["--fail-on=warning"], 1),
        ("transformer_block", ["--dim=sequence=513"], 1),
        ("transformer_block", ["--dim=sequence=1..600"], 1),
    ],
)
def test_the_verdict_is_that_of_check(tmp_path, name, flags, status):
    path, page = MODELS / f"{name}.onnxtxt", tmp_path / "report.html"
    result, checked = shapeir("report", path, "-o", page, *flags), shapeir("check", path, *flags)
    assert (result.status, checked.status, result.out) == (status, status, "")
    assert result.err in checked.out
    assert f"{'failed' if status else 'passed'}</title>" in page.read_text("utf-8")


def test_a_baseline_can_be_updated(tmp_path):
    arguments = [MODELS / "cnn_wrong_channels.onnxtxt", "--baseline", tmp_path / "known.json"]
    page = tmp_path / "report.html"
    assert shapeir("report", *arguments, "-o", page, "--update-baseline").status == 0
    assert "1 error in the baseline" in page.read_text("utf-8")
    assert shapeir("check", *arguments).status == 0


@pytest.mark.parametrize(
    ("model", "output", "reason"),
    [
        ("cnn.onnxtxt", "cnn.onnxtxt", "the model itself"),
        ("cnn.onnxtxt", "new.onnx", "a name for a model"),
        ("cnn.onnxtxt", "nowhere/old.html", "its folder does not exist"),
        ("missing.onnx", "old.html", "missing.onnx"),
        (".", "old.html", "is a folder"),
    ],
)
def test_a_page_that_cannot_be_made_changes_no_file(tmp_path, model, output, reason):
    shutil.copy(MODELS / "cnn.onnxtxt", tmp_path)
    (tmp_path / "old.html").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = shapeir("report", tmp_path / model, "-o", tmp_path / output)
    assert result.status == 2
    assert reason in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
