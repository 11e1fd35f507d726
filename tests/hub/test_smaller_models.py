"""docs/smaller-models.md, followed from top to bottom in an empty folder."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

from shapeir.files import read_model
from tests.hub.test_walkthrough import download, needs_hub
from tests.transcripts import assert_shows, replay

pytest.importorskip("onnx_ir")

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "smaller-models.md"


def write_stand_in(arguments):
    _, _, file, _, folder = arguments
    model = read_model(HERE / "encoder_with_outliers.onnxtxt").proto
    model.graph.initializer.extend(weights())
    Path(folder, file).parent.mkdir()
    onnx.save(model, Path(folder, file))


def weights():
    """As in MiniLM, one channel is far larger than the rest, and so sets the scale for all."""
    random = np.random.default_rng(0)
    arrays = {"words": random.normal(size=(30522, 64)), "types": random.normal(size=(2, 64))}
    arrays["outlier"] = np.eye(64)[0] * 400
    arrays["dense"] = random.normal(size=(64, 64)) / 8
    arrays["dense"][0] = 0
    return [onnx.numpy_helper.from_array(array.astype("f"), name) for name, array in arrays.items()]


def assert_shows_but_for_figures(shown, printed):
    """The figures of a quantised model depend on the CPU."""
    assert_shows(*(re.sub(r"\b\d+(\.\d+)?\b", "0", text) for text in (shown, printed)))


@pytest.mark.parametrize("hf", [write_stand_in, pytest.param(download, marks=needs_hub)])
def test_each_step_does_what_the_page_says(hf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text()
    if hf is write_stand_in:  # with only one layer, its error does have a single start
        page = page.replace(
            "the error has no single start, as with rounding; it grows most at", "'mixed'"
        )
    statuses = []
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.M):
        if language == "console":
            statuses += replay(body, assert_shows_but_for_figures)
        elif language == "python":
            exec(compile(body, "example", "exec"), {})
        else:
            [arguments] = re.findall(r"^hf (.*)", body, re.M)
            hf(shlex.split(arguments))
    # The page says that only the dynamically quantised copy fails.
    assert statuses == [0, 0, 1, 0]
