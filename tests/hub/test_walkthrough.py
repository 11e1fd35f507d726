"""docs/export-to-serving.md, followed from top to bottom in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from shapeir.files import read_model
from tests.command import shapeir
from tests.transcripts import assert_shows, replay

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "export-to-serving.md"


def download(arguments):
    subprocess.run([Path(sys.executable).with_name("hf"), *arguments], check=True)


def write_stand_in(arguments):
    _, _, file, _, folder = arguments
    path = Path(folder, file)
    path.parent.mkdir()
    onnx.save(read_model(HERE / "text_encoder.onnxtxt").proto, path)


needs_hub = pytest.mark.skipif(
    os.environ.get("SHAPEIR_HUB") != "1", reason="downloads 90 MB: set SHAPEIR_HUB=1"
)


@pytest.mark.parametrize("hf", [write_stand_in, pytest.param(download, marks=needs_hub)])
def test_each_step_does_what_the_page_says(hf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    statuses = []
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.M):
        if language == "console":
            statuses += replay(body)
        elif language == "pbtxt":
            assert_shows(body, Path("config.pbtxt").read_text())
        else:
            for program, *arguments in map(shlex.split, body.replace("\\\n", "").splitlines()):
                if program == "hf":
                    hf(arguments)
                elif program != "pip":
                    result = shapeir(*arguments)
                    assert result.status == 0, (arguments, result.out, result.err)
    # The page says that the two wide ranges and the diff with a fixed length fail.
    assert statuses == [0, 1, 1, 0, 0, 1]
    assert "error[contract-narrowed]" in shapeir("diff", "contract.json", "next.onnx").out
