"""A headless Chromium that opens only the pages that a test wrote."""

import os
import shutil

import pytest

from tests.command import shapeir
from tests.reports.page.tab import Tab

_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
)


def _missing(reason):
    (pytest.fail if os.environ.get("SHAPEIR_BROWSER") == "1" else pytest.skip)(reason)


# Playwright keeps an event loop running, which must not outlive the tests that need it.
@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (path := next(filter(None, found), None)):
        _missing("there is no chromium, chromium-browser or google-chrome on the PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _missing("playwright is not installed: pip install playwright")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=path, args=_QUIET, chromium_sandbox=not is_root
        )
        yield launched
        launched.close()


@pytest.fixture
def tab(browser):
    """A tab in which any message on the console, and any request, fails the test."""
    opened = Tab(browser.new_page())
    yield opened
    opened.page.close()
    assert not opened.complaints


@pytest.fixture
def visit(tab, tmp_path):
    """Write the page of a model, given as a path or a ModelProto, and open it."""

    def open_page(model, *flags):
        path, output = model, tmp_path / "report.html"
        if not isinstance(model, os.PathLike):
            (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        result = shapeir("report", path, "-o", output, *flags)
        assert result.status in (0, 1), result.err
        return tab.open(output)

    return open_page
