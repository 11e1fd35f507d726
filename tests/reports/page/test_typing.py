"""Typing a size key by key, in a browser. The sizes on the way to it must leave no trace."""

import pytest

from tests.command import shapeir
from tests.notation import model
from tests.reports.page.tab import MODELS

BLOCK = MODELS / "transformer_block.onnxtxt"

# One branch works at any length, and the other only from 192.
RATES = """g (float[1,1,n] x, int64 rate, float[1,1,192] w) => (float[?,?,?] y) {
    high = Constant<value_int=16000>()
    is_high = Equal(rate, high)
    [choose] y = If(is_high) <
        then_branch = a () => (float[?,?,?] frames) { frames = Conv(x, w) },
        else_branch = b () => (float[?,?,?] plain) { plain = Neg(x) }
    >
}"""


def type_keys(tab, name, text):
    tab.page.get_by_label(name, exact=True).select_text()
    tab.page.keyboard.type(text)


def test_a_refused_size_shows_the_memory_from_before_the_edit(visit):
    tab = visit(BLOCK)
    tab.type(sequence=100)
    before = tab.text("#totals")
    type_keys(tab, "sequence", "513")
    tab.press("Enter")
    assert tab.text("#totals") == before
    assert "sequence=100" in tab.text("#memory-note")


def test_a_refused_value_shows_no_branch_of_a_value_on_the_way_to_it(visit):
    tab = visit(model(RATES))
    tab.type(n=10)
    before = tab.text("#totals"), tab.text("#branches")
    type_keys(tab, "rate", "16000")
    tab.press("Enter")
    assert (tab.text("#totals"), tab.text("#branches")) == before
    assert "1600" not in tab.text("#memory-note")


def test_the_page_starts_at_sizes_that_both_branches_take(visit):
    tab = visit(model(RATES))
    for rate, branch in ((16000, "then_branch"), (8000, "else_branch")):
        tab.type(rate=rate)
        assert tab.page.locator("#memory-note").is_hidden()
        assert tab.text("#branches") == f"choose takes its {branch} at these sizes."


def test_the_tensors_of_a_branch_that_does_not_run_get_no_size(visit):
    tab = visit(model(RATES))
    tab.type(n=200, rate=8000)
    assert [tab.shapes()[name] for name in ("frames", "plain")] == ["branch not taken", "1x1x200"]
    tab.type(rate=16000)
    assert [tab.shapes()[name] for name in ("frames", "plain")] == ["1x1x9", "branch not taken"]


def test_the_first_click_after_a_refused_size_counts(visit):
    tab = visit(BLOCK)
    type_keys(tab, "sequence", "513")
    tab.page.locator("#tensors tr", has_text="MatMul").first.get_by_role("button").first.click()
    assert tab.text("#trail b") == "/attention/project"
    assert tab.page.locator("#refusal").is_visible()


def test_a_long_number_is_not_clipped_in_its_field(visit):
    text = """g (float[a] x, float[b] y, float[total] m) => (z) {
        j = Concat<axis=0>(x, y)
        z = Add(j, m)
    }"""
    tab = visit(model(text))
    tab.type(a=10**14, b=10**14)
    spare = """(field) => {
      const pen = document.createElement("canvas").getContext("2d");
      const { font, paddingLeft } = getComputedStyle(field);
      pen.font = font;
      const { width } = pen.measureText(field.value || field.placeholder);
      return field.clientWidth - 2 * parseFloat(paddingLeft) - width;
    }"""
    total = tab.page.get_by_label("total", exact=True)
    assert total.get_attribute("placeholder") == f"= {2 * 10**14}"
    assert min(field.evaluate(spare) for field in tab.page.locator("#dims input").all()) >= 0


@pytest.mark.parametrize("operator", ["Gather", "Reshape", "ReduceSum"])
def test_a_value_that_check_refuses_is_not_called_accepted(visit, tmp_path, operator):
    tab = visit(model(f"g (float[4,5] x, int64[1] i) => (y) {{ y = {operator}(x, i) }}"))
    assert shapeir("check", tmp_path / "model.onnx", "--value=i=7").status == 1
    tab.type(i=7)
    assert tab.text("#status .badge") != "accepted"
    assert "check --value" in tab.text("#status")
