"""The docs say what the product does: their commands and examples are run."""

import re
import shlex
import shutil
from pathlib import Path

import onnx
import pytest

from scripts import generate_docs
from shapeir.files import read_model
from tests.command import shapeir
from tests.transcripts import replay

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {path.read_text() for path in ROOT.glob("docs/examples/*.py")}  # see test_examples.py
WALKTHROUGH = "export-to-serving.md"  # its steps build on one another: see hub/test_walkthrough.py


def blocks(language):
    for page in PAGES:
        for body in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.M):
            if body not in EXAMPLES and page.name != WALKTHROUGH:
                yield page.name, body


def cases(found):
    found = list(found)
    assert found
    return [pytest.param(body, id=f"{page}-{index}") for index, (page, body) in enumerate(found)]


@pytest.fixture(autouse=True)
def in_a_users_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    onnx.save(read_model(ROOT / "models/transformer_block.onnxtxt").proto, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("session", cases(blocks("console")))
def test_a_session_shows_what_its_commands_print(session):
    replay(session)


@pytest.mark.parametrize("script", cases(b for b in blocks("sh") if "\nshapeir " in f"\n{b[1]}"))
def test_each_command_can_be_carried_out(script):
    for line in script.replace("\\\n", "").splitlines():
        if line.startswith("shapeir ") and "<(" not in line:
            result = shapeir(*shlex.split(line, comments=True)[1:])
            assert result.status in (0, 1), (line, result.err)


@pytest.mark.parametrize("example", cases(blocks("python")))
def test_each_python_example_runs(example):
    if "distributed" in example:
        pytest.importorskip("distributed", reason="Dask is no dependency of the tests")
    exec(compile(example, "example", "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", generate_docs.PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (ROOT / "docs" / name).read_text() == generate_docs.text_of(name), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
