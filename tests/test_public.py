"""Every public name exists and is documented. `tests/released` holds what was promised."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from shapeir import plugin
from tests.released.live import MODULES


@pytest.mark.parametrize("module", [*map(import_module, MODULES)], ids=MODULES)
def test_the_names_of_a_module_exist(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_the_docs_list_all_that_a_plugin_may_import():
    page = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text()
    table = page.partition("## All of `shapeir.plugin`")[2]
    assert set(re.findall(r"`(\w+)[`(]", table)) == set(plugin.__all__)
