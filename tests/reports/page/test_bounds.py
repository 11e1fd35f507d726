"""Sizes that data decides, and ranges of values, in a browser."""

from tests.notation import model

SEARCHES = """g (float[rows,3] x) => (int64[?,?] again) {
    [first] found = NonZero(x)
    [second] again = NonZero(found)
}"""


def test_a_size_that_data_decides_has_its_node_and_bounds(visit):
    tab = visit(model(SEARCHES))
    tab.type(rows=5)
    assert tab.texts("#data-sizes th") == ["nonzero_0", "nonzero_1"]
    assert tab.texts("#data-sizes code") == ["0..3*rows", "0..2*nonzero_0"]
    assert tab.texts("#data-sizes td > .faint:not(div)") == [
        " which is 0..15 at these sizes",
        " which is 0..30 at these sizes",
    ]
    assert tab.texts("#data-sizes table button") == ["first", "second"]
    assert "nonzero_1 is 0..30, decided by second" in tab.texts("#tensors td div")


def test_the_ranges_of_values_are_in_the_contract(visit):
    text = """g (int64[n] ids, float[n] x) => (float[n] y, float[n] score, float[n] rectified) {
        table = Constant<value_floats=[1.0, 2.0, 4.0]>()
        y = Gather(table, ids)
        score = Sigmoid(x)
        rectified = Relu(x)
    }"""
    tab = visit(model(text), "--value=x=-2..3")
    assert "values 0..2" in tab.texts("#contract code")
    ranges = dict(zip(tab.texts("#ranges th"), tab.texts("#ranges code")))
    assert (ranges["x"], ranges["y"], ranges["rectified"]) == ("-2..3", "1..4", "0..3")
    assert ranges["score"].startswith("0.119")


def test_a_model_without_such_bounds_shows_none(visit):
    tab = visit(model("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    assert tab.page.locator("#data-sizes").is_hidden()
    assert not tab.texts("#ranges")


def test_a_range_that_bounds_nothing_is_left_out(visit):
    text = """g (float[n,4] x) => (float[n,4] open, float[n,4] score) {
        r = Relu(x)\n e = Exp(x)\n open = Div(e, r)\n score = Sigmoid(x) }"""
    assert visit(model(text)).texts("#ranges th") == ["score"]


def test_the_size_of_an_output_is_in_sight_among_many_that_data_decides(visit):
    searches = "\n".join(f"t{at + 1} = NonZero(t{at})" for at in range(60))
    tab = visit(model(f"g (float[n,3] t0) => (int64[?,?] t60) {{ {searches} }}"))
    assert tab.texts("#data-sizes th")[-2:] == ["nonzero_6", "nonzero_59"]
    hidden = "(table) => table.offsetHeight - table.parentElement.clientHeight"
    assert tab.page.locator("#data-sizes table").evaluate(hidden) <= 0
    tab.page.get_by_role("button", name="and 52 more").click()
    assert len(tab.texts("#data-sizes th")) == 60
