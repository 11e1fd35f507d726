"""Reading findings, the outline and the tensors, in a browser."""

from itertools import combinations

import pytest
from onnx import TensorProto, helper

import shapeir
from tests.notation import model
from tests.reports.page.tab import MODELS

MARKUP = '</script><img src=x onerror="console.log(1)"><!--&amp;'


def chain(names, last=()):
    """Return a model with a Relu for each name, and then the nodes `last`."""
    tensors = ["x", *(f"t{number}" for number in range(len(names)))]
    nodes = [helper.make_node("Relu", [a], [b], n) for n, a, b in zip(names, tensors, tensors[1:])]
    nodes += last
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 4])
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, [None, None])
    graph = helper.make_graph(nodes, "g", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def test_a_finding_is_drawn_from_cause_to_failure_with_its_dims_marked(visit):
    tab = visit(MODELS / "transformer_block_wrong_transpose.onnxtxt")
    assert tab.text("#verdict").startswith("failed with 1 error")
    assert tab.texts(".finding .box.error > title") == ["/attention/scores"]
    assert "/attention/keys" in tab.texts(".finding .box.cause > title")
    assert sorted(tab.texts(".finding .marked")) == ["12", "32", "perm = [0, 3, 2, 1]"]
    frames = [each.bounding_box() for each in tab.page.locator(".finding svg rect").all()]
    for a, b in combinations(frames, 2):
        sides = (("x", "width"), ("y", "height"))
        assert any(a[at] + a[by] <= b[at] or b[at] + b[by] <= a[at] for at, by in sides)


def test_a_long_way_from_the_cause_is_cut_short(visit):
    steps = "\n".join(f"t{number + 1} = Relu(t{number})" for number in range(50))
    text = f"""g (float[2,3] x, float[3,5] w) => (float[?,?] y) {{
        [turn] t0 = Transpose(x)
        {steps}
        y = MatMul(t50, w)
    }}"""
    tab = visit(model(text))
    assert "turn" in tab.texts(".finding .box > title")
    assert "through 46 nodes" in tab.texts(".finding .label text")


def test_names_that_hold_markup_are_text(visit):
    name, dim = f"/{MARKUP}/{MARKUP}", f"n{MARKUP}"
    proto = chain([f"{name}1"], [helper.make_node("Concat", ["t0", "x"], [MARKUP], name, axis=7)])
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = dim
    tab = visit(proto)
    assert tab.text(".finding .at") == name
    assert tab.texts(".finding .box.error > title") == [name]
    assert MARKUP in tab.shapes()
    assert MARKUP in tab.text("#contract")
    assert tab.page.get_by_label(dim).is_visible()
    assert (tab.page.locator("img").count(), tab.page.locator("script").count()) == (0, 2)


@pytest.mark.parametrize("pattern", ["/layers.{layer}/block/Relu_{index}", "node_{index}"])
def test_ten_thousand_nodes_make_a_small_page_on_which_each_can_be_found(visit, tmp_path, pattern):
    names = [pattern.format(layer=index // 250, index=index) for index in range(10_000)]
    tab = visit(chain(names))
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
    tab.press("/")
    tab.page.keyboard.type("t7777")
    tab.page.locator("#tensors td:first-child button").click()
    assert tab.text("#trail b") == names[7777]
    assert tab.texts("#model .box.chosen > title") == [names[7777]]
    assert tab.page.locator("body *").count() < 2_000


def test_the_outline_and_the_chart_work_by_keyboard(visit):
    tab = visit(MODELS / "unet.onnxtxt")
    tab.page.get_by_label("width").focus()
    tab.press("Tab", "End", "ArrowUp", "ArrowRight", "ArrowRight", "ArrowDown")
    assert tab.text("#trail b") == "/out/Conv"
    tab.press("ArrowLeft")
    assert tab.text("#trail b") == "out"
    assert "/out/Sigmoid" in tab.texts("#model .box > title")
    tab.page.locator("#chart").focus()
    tab.press("Home", "ArrowRight", "Enter")
    assert tab.text("#trail b") == "/down1/Conv"


def test_tensors_are_found_by_operator_and_shape(visit):
    tab = visit(MODELS / "unet.onnxtxt")
    tab.page.locator("#search").fill("concat 16x56x56")
    assert [*tab.shapes()] == ["joined1"]


def test_the_theme_follows_the_system(visit):
    page, colours = visit(MODELS / "cnn.onnxtxt").page, set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


@pytest.mark.parametrize(
    "text",
    [
        "g (float[n] x) => (float[n] x) {}",
        "g () => (float[1] y) { y = Constant<value_floats=[1.0]>() }",
        "g (float[n] x) => (float[?] y) { y = local.Strange(x) }",
        "g (float[n] x) => (float[?] y) { a = Add(x, y)\n y = Relu(a) }",
        "g (float[n] x) => (int64[?,?] y) { s = SequenceConstruct(x, x)\n y = NonZero(x) }",
        """g (bool c, float[n] x) => (float[?] y) { y = If(c) <
            then_branch = t () => (float[?] a) { a = Relu(x) },
            else_branch = e () => (float[?] b) { b = Concat<axis=0>(x, x) }> }""",
    ],
)
def test_every_part_of_an_odd_model_can_be_opened(visit, text):
    tab = visit(model(text))
    tab.page.locator('#outline [tabindex="0"]').focus()
    tab.press("Home", *["ArrowRight", "ArrowDown"] * 10)
    assert tab.text("#trail b").startswith("output:")
    assert tab.shapes()


def test_in_a_notebook_the_page_works_and_keeps_to_its_frame(tab, tmp_path):
    shown = shapeir.check(MODELS / "transformer_block.onnxtxt")._repr_html_()
    (path := tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{shown}', "utf-8")
    page = tab.open(path).page
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Tensors").click()
    frame.get_by_label("sequence").fill("513")
    assert "/embed/positions" in frame.locator("#status").text_content()
    assert page.locator("style, script, [id]").count() == 0
