"""The cause that a drawing marks, in a browser."""

import pytest
from onnx import helper

from tests.notation import model
from tests.reports.page.tab import MODELS
from tests.reports.page.test_browsing import MARKUP, chain
from tests.reports.page.test_drawings import labels

NORM = """g (float16[N,4] x) => (float16[N,4] y) <float16 eps = {%d}> {
    [square] q = Mul(x, x)\n [variance] v = ReduceMean(q)\n [guard] g = Add(v, eps)
    [root] r = Sqrt(g)\n [divide] y = Div(x, r) }"""
ROUND_TRIP = """g (float[N] x) => (float[N] y) {
    e = Exp(x)\n [narrow] n = Cast<to=10>(e)\n [widen] w = Cast<to=1>(n)\n y = Log(w) }"""
MASK = """g (float[N,T] x, bool[N,T] keep) => (float[N,T] y) <float low = {-inf}> {
    [masked] s = Where(keep, x, low)\n [weights] y = Softmax(s) }"""
NAMING_PLUGIN = """
from shapeir.plugin import Code, as_pass

ODD = Code("odd", "Odd.")

@as_pass
def odd(context):
    cause = "it is joined to another"
    context.report(ODD, "last", "odd", related=["join"], cause=cause, culprits=["top"])
"""


def causes(tab, code):
    finding = tab.page.locator(".finding", has=tab.page.locator("summary code", has_text=code))
    finding.evaluate("(element) => { element.open = true; }")
    finding.locator(".box").first.wait_for()
    return finding.locator(".box:has(.role:has-text('cause')) > title").all_text_contents()


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        (NORM % 1678, "float16-square", "square"),
        (NORM % 0, "float16-epsilon", "initializer:eps"),
        (ROUND_TRIP, "float16-round-trip", "narrow"),
    ],
    ids=["square", "epsilon", "round trip"],
)
def test_no_node_downstream_is_marked_as_the_cause(visit, text, code, cause):
    assert causes(visit(model(text)), code) == [cause]


def test_both_the_mask_and_its_fill_are_marked(visit):
    marked = causes(visit(model(MASK)), "masked-row-is-nan")
    assert sorted(marked) == ["initializer:low", "input:keep"]


def test_a_dtype_error_shows_the_dtypes_on_its_wires(visit):
    tab = visit(
        model("""g (int64[N] ids, float16[N] x) => (float16[N] y) {
            [cast] mask = Cast<to=1>(ids)\n y = Mul(x, mask) }""")
    )
    shown = labels(tab)
    assert [shown[name][0] for name in ("ids", "x", "mask")] == ["int64", "float16", "float32"]
    assert sorted(tab.texts(".finding .marked")) == ["float16", "float32", "to = float32"]


def test_attributes_are_shown_and_the_one_that_must_change_is_marked(visit):
    tab = visit(MODELS / "transformer_block_wrong_transpose.onnxtxt")
    assert causes(tab, "dim-mismatch") == ["/attention/keys"]
    assert "perm = [0, 2, 1, 3]" in tab.texts(".finding .attribute")
    assert sorted(tab.texts(".finding .marked")) == ["12", "32", "perm = [0, 3, 2, 1]"]


def test_an_attribute_is_text(visit):
    node = helper.make_node("Pad", ["t0", "t0"], ["s"], mode=MARKUP[:30], **{MARKUP[:9]: 1})
    tab = visit(chain(["a"], [node]))
    assert f"mode = {MARKUP[:30]}" in tab.texts(".finding .attribute")
    assert tab.page.locator("img").count() == 0


def test_the_other_dims_agree_with_the_sizes_that_fail(visit):
    text = """g (float[past] old, float[new] x, float[total] mask) => (float[?] y)
        <float[4] table = {1,2,3,4}, int64[1] zero = {0}> {
        count = Shape(x)\n rows = Slice(table, zero, count)\n placed = Add(x, rows)
        all = Concat<axis=0>(old, placed)\n y = MatMul(all, mask) }"""
    tab = visit(model(text.replace("float[?] y", "float y")), "--dim", "new=1..300")
    pairs = tab.text(".finding .caption").partition(": ")[2].split(", ")
    sizes = {name: int(size) for name, size in (pair.split("=") for pair in pairs)}
    assert sizes["new"] == 5
    assert sizes["past"] + sizes["new"] == sizes["total"]


def test_a_model_that_will_not_load_is_not_green(visit):
    tab = visit(model("g (int16[N] x) => (int16[N] y) { y = Relu(x) }"))
    assert "onnxruntime will not load it" in tab.text("#verdict")
    assert tab.texts("#verdict .badge.warning") == ["passed"]


def test_the_number_that_freezes_a_dim_is_marked(visit):
    text = "g (float[N,2,3] x) => (float[1,6] y) <int64[2] t = {1,6}> { y = Reshape(x, t) }"
    tab = visit(model(text))
    assert causes(tab, "frozen-dim") == ["initializer:t"]
    assert tab.texts(".finding .marked") == ["1"]


def test_a_node_is_no_cause_for_having_its_name_in_the_sentence(visit, tmp_path):
    (plugin := tmp_path / "odd.py").write_text(NAMING_PLUGIN)
    text = """g (float[N] x) => (float[N] y) {
        [join] a = Relu(x)\n [top] b = Abs(a)\n [last] y = Neg(b) }"""
    assert causes(visit(model(text), "--plugin", plugin), "odd") == ["top"]


def test_no_node_is_the_first_to_break_in_a_model_that_cannot_load(visit):
    proto = model("""g (float[past] old, float[new] x, float[total] mask) => (float y)
        <float[4] table = {1,2,3,4}, int64[1] zero = {0}> {
        count = Shape(x)\n rows = Slice(table, zero, count)\n placed = Add(x, rows)
        all = Concat<axis=0>(old, placed)\n y = MatMul(all, mask) }""")
    table = proto.graph.initializer[0]
    table.ClearField("float_data")
    table.data_location = table.EXTERNAL
    table.external_data.add(key="location", value="missing.bin")
    tab = visit(proto)
    assert tab.text("#status").startswith("fails")
    assert tab.page.locator("#refusal").is_hidden()
    assert tab.shapes()["all"] == tab.shapes()["mask"] != "not reached"
