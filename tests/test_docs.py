"""The docs say what the product does: their commands and examples are run."""

import re
import shlex
import shutil
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

import onnx
import pytest
from markdown_it import MarkdownIt

from scripts import generate_docs
from shapeir.files import read_model
from tests.command import shapeir
from tests.transcripts import replay

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {path.read_text() for path in ROOT.glob("docs/examples/*.py")}  # see test_examples.py
WALKTHROUGHS = {"export-to-serving.md", "smaller-models.md"}  # run from top to bottom in hub/


def blocks(language):
    for page in PAGES:
        for body in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.M):
            if body not in EXAMPLES and page.name not in WALKTHROUGHS:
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


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or []]
    targets = [token.attrGet("href") or token.attrGet("src") for token in inline]
    return [target for target in targets if target and not target.startswith("http")]


@cache
def anchors_of(page):
    """The anchors that GitHub gives the headings. A repeated one gets `-1`, `-2` and so on."""
    anchors = set()
    seen = Counter()
    for opening, heading in pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


def leads_somewhere(link, page):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links_of(page) if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert {*PAGES} - listed == {ROOT / "README.md"}
