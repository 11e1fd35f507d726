"""What the page says of the check as a whole, and how it fits a phone, in a browser."""

import pytest

from tests.notation import model
from tests.reports.page.tab import MODELS

CONV = """g (float[1,3,8,8] x, float[5,3,1,1] w) => (float[1,5,8,8] y) {
    a = Conv(x, w)
    b = Relu(a)
    y = Relu(b)
}"""


def test_the_flags_are_said_with_those_of_the_config(visit, tmp_path):
    assert visit(MODELS / "unet.onnxtxt").text("#flags") == "Checked with no flags"
    (config := tmp_path / "shapeir.toml").write_text("dim = { batch = 2 }")
    flags = ("--layout=N16CX", "--target=onnxruntime>=1.18", "--strict", f"--config={config}")
    assert visit(MODELS / "unet.onnxtxt", *flags).text("#flags code") == (
        "--dim batch=2 --layout N16CX --target 'onnxruntime>=1.18' --strict"
    )


def test_padding_is_shown_only_for_a_layout_and_then_with_its_total(visit):
    assert "padding" not in visit(model(CONV)).text("#totals")
    tab = visit(model(CONV), "--layout=N16CX")
    total = tab.page.locator("#totals div", has_text="padding in all tensors").locator("dd")
    missing_channels = 8 * 8 * (13 + 3 * 11) + 5 * 13
    assert total.get_attribute("title") == f"{4 * missing_channels:,}"
    assert "padding in all" in visit(model(CONV), "--engine=onnxruntime-avx512").text("#totals")


def test_a_finding_that_fix_repairs_says_so_with_the_command_as_code(visit):
    text = """g (float[2,3] x) => (float[?,?] y) {
        a = Transpose<perm=[0,1]>(x)
        y = MatMul(a, a)
    }"""
    assert visit(MODELS / "cnn_wrong_channels.onnxtxt").texts(".finding dd.fix") == []
    tab = visit(model(text.replace("MatMul", "Add")))
    assert tab.texts(".finding > summary .good") == ["fixable"]
    assert tab.texts(".finding dd.fix code") == ["shapeir fix"]
    assert "`" not in tab.text("main")


def test_the_outputs_and_the_batch_verdict_are_shown(visit):
    text = "g (float[batch,4] x) => (float[?,?] y) { [scale] y = Softmax<axis=AXIS>(x) }"
    tab = visit(model(text.replace("AXIS", "1")))
    assert tab.texts("#outputs tr > *") == ["y", "float32 [batch, 4]"]
    assert tab.text("#batch").endswith("are proven independent")
    tab = visit(model(text.replace("AXIS", "0")))
    assert tab.text("#batch").endswith("mix at scale")
    tab.page.locator("#batch button").click()
    assert tab.text("#trail b") == "scale"


@pytest.mark.parametrize("name", ["unet", "transformer_block_wrong_heads"])
def test_on_a_phone_what_is_too_wide_scrolls_and_nothing_else_does(visit, tab, name):
    tab.page.set_viewport_size({"width": 360, "height": 700})
    page = visit(MODELS / f"{name}.onnxtxt").page
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    reach = """(part) => {
      const frame = part.parentElement;
      frame.scrollLeft = 0;
      const { left } = part.getBoundingClientRect();
      frame.scrollLeft = 1e6;
      return [left, part.getBoundingClientRect().right, frame.scrollLeft];
    }"""
    ends = [part.evaluate(reach) for part in page.locator("table, .canvas > svg").all()]
    assert all(left >= 0 and right <= 360 for left, right, _ in ends)
    assert any(scrolled for *_, scrolled in ends)
    assert page.locator("#search").bounding_box()["x"] > 0


def test_a_tensor_that_needs_no_padding_at_the_typed_sizes_is_listed_once(visit):
    tab = visit(
        model("g (float[1,c,2,2] x) => (float[?,?,?,?] y) { y = Relu(x) }"), "--layout=N16CX"
    )
    for channels, expected in ((16, "1x16x2x2"), (3, "1x3x2x2 stored as 1x16x2x2")):
        tab.type(c=channels)
        assert tab.shapes()["y"] == expected
