"""Every public name exists and is documented. `tests/released` holds what was promised."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import shapeir
from shapeir import plugin
from shapeir.session.options import Keywords
from tests.released.live import MODULES


@pytest.mark.parametrize("module", [*map(import_module, MODULES)], ids=MODULES)
def test_the_names_of_a_module_exist(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_the_docs_list_all_that_a_plugin_may_import():
    page = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text()
    table = page.partition("## All of `shapeir.plugin`")[2]
    assert set(re.findall(r"`(\w+)[`(]", table)) == set(plugin.__all__)


def test_the_docs_list_every_call_and_keyword():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert [name for name in shapeir.__all__ if not re.search(rf"`{name}[`(]", page)] == []
    options = page.partition("## Options")[2].partition("## Types")[0]
    assert [name for name in Keywords.__annotations__ if f"`{name}`" not in options] == []
    for name in shapeir.__all__:
        if inspect.isfunction(call := getattr(shapeir, name)):
            shown = " ".join(re.findall(rf"^\| `{name}\((.*?)\)`", page, re.M))
            assert set(re.findall(r"(?<![=\w])\w+", shown)) == {*inspect.signature(call).parameters}
