import re

import numpy as np
import pytest
from onnx.numpy_helper import from_array

from shapeir.commands.verify.runtime import RunError
from tests.reports.page.pairs import chain, model, saved
from tests.reports.page.tab import Tab

_FLOAT16 = 10


@pytest.fixture
def compare(visit, tmp_path):
    def open_page(ours, theirs, *flags):
        np.savez(inputs := tmp_path / "inputs.npz", x=np.linspace(-2, 2, 64).reshape(2, 32))
        other = saved(tmp_path / "other.onnx", theirs)
        return visit(ours, "--against", other, "--inputs", inputs, *flags)

    return open_page


def _middle(tab, selector):
    box = tab.page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def _chosen(tab):
    return tab.text('#outline [aria-selected="true"]')


def test_a_fault_is_marked_in_the_figures_the_chart_and_the_drawing(compare):
    tab = compare(chain("Cos"), chain())
    assert tab.text("#agreement .badge") == "differs"
    assert tab.text("#figures .differs th") == "y"
    assert tab.text("#errors .jump.fault") == "the error jumps here"
    assert tab.text("#error-reading").startswith("Cos make_wrong: its output is ")
    assert "make_wrong" in tab.text("#comparison .box.error")
    asides = tab.texts("#comparison .label .aside")
    assert "equal" in asides
    assert any(text.startswith("error ") for text in asides)


def test_a_click_a_key_and_a_tap_open_the_node(compare, browser, tmp_path):
    tab = compare(chain("Cos"), chain())
    tab.page.mouse.click(*_middle(tab, "#errors .jump circle"))
    assert "make_wrong" in _chosen(tab)
    tab.page.locator("#errors").focus()
    tab.press("End", "Enter")
    assert "make_y" in _chosen(tab)
    phone = Tab(browser.new_page(has_touch=True, viewport={"width": 390, "height": 900}))
    phone.open(tmp_path / "report.html").page.locator("#errors").focus()
    phone.press("End")
    phone.page.touchscreen.tap(*_middle(phone, "#errors .jump circle"))
    assert "make_wrong" in _chosen(phone)
    assert phone.page.evaluate("document.documentElement.scrollWidth") <= 390
    phone.page.close()


def test_the_error_of_a_sound_conversion_is_shown_and_blames_no_node(compare):
    tab = compare(chain(dtype=_FLOAT16), chain())
    assert tab.text("#agreement .badge") == "agrees"
    assert "0.1%" in tab.texts("#errors .tick")
    assert "% off the reference's" in tab.text("#error-reading")
    assert not tab.texts("#comparison :is(.fault, .differs, .box.error, .box.cause)")


def test_the_error_is_shown_though_it_does_not_reach_the_output(compare):
    last = {"last": "y = ArgMax <axis = 1> (t{})", "outputs": "int64[n, 1] y"}
    tab = compare(chain(dtype=_FLOAT16, **last), chain(**last))
    assert tab.text("#error-reading") == "ArgMax make_y: its output equals the reference's"
    tab.page.locator("#errors").focus()
    tab.press("ArrowLeft")
    assert "% off" in tab.text("#error-reading")


def test_equal_models_have_a_flat_chart(compare):
    tab = compare(chain(), chain())
    assert "equal" in tab.texts("#errors .tick")
    assert not tab.texts("#comparison :is(.jump, .canvas)")


def test_nan_has_a_row_of_its_own(compare):
    tab = compare(chain("Log"), chain())
    assert "not finite" in tab.texts("#errors .tick")
    assert "make_wrong: its output has NaN or inf" in tab.text("#error-reading")


def test_the_outputs_that_only_one_model_has_are_named(compare):
    def with_extra(name):
        return model(f"y = Sin (x) {name} = Cos (x)", f"float[n, 32] y, float[n, 32] {name}")

    tab = compare(with_extra("ours"), with_extra("theirs"))
    assert tab.texts("#without-figures li") == [
        "ours is not in the reference",
        "theirs is only in the reference",
    ]
    assert "--outputs" in tab.text("#comparison dl")


def test_only_the_chosen_outputs_have_figures(compare):
    both = "float[n, 32] y, float[n, 32] z"
    ours, theirs = (model(f"y = Sin (x) z = {last} (x)", both) for last in ("Cos", "Neg"))
    tab = compare(ours, theirs, "--outputs", "y")
    assert tab.texts("#figures tbody th") == ["y"]
    assert tab.text("#without-figures") == "z is not among --outputs"


def test_a_weight_that_differs_is_drawn_as_the_cause(compare):
    ours, theirs = (model("s = Sin (x) y = Mul (s, w)") for _ in range(2))
    for proto, top in ((ours, 3), (theirs, 2)):
        proto.graph.initializer.append(from_array(np.linspace(1, top, 32, dtype="f"), "w"))
    assert compare(ours, theirs).text("#comparison .box.cause text") == "cause initializer w"


def test_a_run_that_cannot_be_recorded_still_has_its_figures(compare, monkeypatch):
    def refuse(*_):
        raise RunError("the disk is full")

    monkeypatch.setattr("shapeir.commands.verify.reference.record", refuse)
    tab = compare(chain("Cos"), chain())
    assert tab.text("#no-trace").endswith("because the disk is full.")
    assert tab.text("#figures .differs th") == "y"


def test_an_output_of_another_shape_is_traced(compare):
    tab = compare(model("s = Sin (x) y = Transpose (s)", "float[32, n] y"), model("y = Sin (x)"))
    assert "has no figures" in tab.text("#without-figures")
    assert "not 2x32 like the reference's" in tab.text("#error-reading")


def test_names_stay_text(compare):
    name, ours, theirs = "</script><img src=x>", chain("Cos"), chain()
    ours.graph.node[4].name = name
    for proto in (ours, theirs):
        proto.graph.node[-1].output[0] = proto.graph.output[0].name = name
    tab = compare(ours, theirs)
    assert tab.text("#figures .differs th") == name
    assert name in tab.text("#error-reading")
    assert not tab.page.locator("img").count()


def test_the_drawing_and_the_words_give_the_same_error(compare):
    tab = compare(
        model("s = Constant <value_float = 13.345> () y = Mul(x, s)"), model("y = Identity(x)")
    )
    error = re.search(r"[\d,]+%", tab.text("#error-reading"))[0]
    assert f"error {error}" in tab.texts("#comparison .label .aside")
