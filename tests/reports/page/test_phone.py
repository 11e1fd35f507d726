"""The page on a narrow screen that is worked by touch."""

import pytest

from tests.notation import model
from tests.reports.page.pairs import chain, saved
from tests.reports.page.tab import Tab

STEPS = """g (float[sequence_length,4] x) => (float[?,?] last_hidden_state) {
    [first] a = Neg(x)
    [second] b = Concat<axis=0>(a, a, a)
    [third] c = ReduceMax(b)
    ["/encoder/layer.0/attention/output/LayerNorm/ReduceMean"] last_hidden_state = Add(c, x)
}"""

_BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.push(word);
    }
  }
  return broken;
}"""


@pytest.fixture
def tab(browser):
    opened = Tab(browser.new_page(has_touch=True, viewport={"width": 375, "height": 800}))
    yield opened
    opened.page.close()
    assert not opened.complaints


def test_a_tap_on_the_memory_chart_opens_the_node_under_the_finger(visit):
    tab = visit(model(STEPS))
    chart = tab.page.locator("#chart")
    for share, name in ((0.6, "third"), (0.1, "first"), (0.4, "second")):
        chart.scroll_into_view_if_needed()
        area = tab.page.locator("#chart .live").bounding_box()
        tab.page.touchscreen.tap(area["x"] + share * area["width"], area["y"] + area["height"] - 4)
        assert tab.text("#trail b") == name


def test_no_name_breaks_inside_a_word(visit):
    tab = visit(model(STEPS))
    assert tab.page.evaluate(_BROKEN_WORDS) == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_comparison_keeps_its_words_whole_and_each_figure_under_its_head(visit, tmp_path):
    ours = chain("Cos", last="y = Softmax <axis = 0> (t{})")  # a finding adds a link at the top
    tab = visit(ours, "--against", saved(tmp_path / "other.onnx", chain()))
    assert len(tab.texts("nav a")) == 5
    assert tab.page.evaluate(_BROKEN_WORDS) == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 375
    heads, figures = (
        [cell.bounding_box()["x"] for cell in tab.page.locator(f"#figures {part} tr > *").all()]
        for part in ("thead", "tbody")
    )
    assert heads == figures == sorted({*heads})
