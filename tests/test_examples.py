"""The files in docs/examples, and the pages that show them."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np

import shapeir
from tests import oracle
from tests.notation import model

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = DOCS / "examples"
PAGES = "".join(page.read_text() for page in DOCS.glob("*.md"))
LISTINGS = re.findall(r"\(examples/(\S+)\):\n\n```python\n(.*?)```", PAGES, re.DOTALL)


def test_the_pages_show_the_files_as_they_are():
    assert {name for name, _ in LISTINGS} == {each.name for each in EXAMPLES.glob("*.py")}
    for name, listing in LISTINGS:
        assert listing == (EXAMPLES / name).read_text()


def test_the_example_tests_pass(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    names = runpy.run_path(str(EXAMPLES / "test_acme.py"))
    del sys.modules["custom_operator"]
    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert len(tests) == 3
    for test in tests:
        test()


def test_the_rewrite_keeps_the_results():
    before = model("g (float[9] x) => (float[9] y) { y = HardSwish(x) }")
    after = shapeir.infer(before, plugin=EXAMPLES / "rewrite.py", passes="expand-hard-swish")
    assert [node.op_type for node in after.graph.node] == ["HardSigmoid", "Mul"]
    feeds = {"x": np.arange(-4, 5, dtype=np.float32)}
    np.testing.assert_allclose(*(oracle.run(each, feeds)["y"] for each in (after, before)), 1e-6)
