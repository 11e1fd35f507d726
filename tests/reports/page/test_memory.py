"""The memory and the work of a model with branches, in a browser."""

import pytest

from tests.command import shapeir
from tests.notation import model

RATES = """g (float[n,n] x, int64 rate) => (float[?,?] y) {
    high = Constant<value_int=16000>()
    is_high = Equal(rate, high)
    [choose] y = If(is_high) <
        then_branch = a () => (float[?,?] big) {
            wide = Concat<axis=0>(x, x, x, x)
            [heavy] big = MatMul(wide, x)
        },
        else_branch = b () => (float[?,?] small) { [light] small = MatMul(x, x) }
    >
}"""


def test_the_peak_and_the_work_follow_the_branch_that_is_taken(visit, tmp_path):
    tab = visit(model(RATES))
    tab.type(n=10)
    peaks = []
    for rate in ("", 8000, 16000):
        tab.type(rate=rate)
        flags = [f"--value=rate={rate}"] if rate else []
        cost = shapeir("cost", tmp_path / "model.onnx", "--format=json", "--dim=n=10", *flags).json
        totals = [total.get_attribute("title") for total in tab.page.locator("#totals dd").all()]
        assert totals[-1] == f"{cost['macs']:,}"
        assert totals[0] == f"{cost['peak_activation_bytes']:,}"
        assert ("costlier branch" in tab.page.locator("#memory").inner_text()) == (not rate)
        assert tab.text("#most-work button").endswith("light" if rate == 8000 else "heavy")
        peaks.append(cost["peak_activation_bytes"])
    assert peaks[1] < peaks[2]
    assert tab.text("#branches") == "choose takes its then_branch at these sizes."


def test_bytes_that_round_up_to_the_next_unit_are_shown_in_it(visit):
    tab = visit(model("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    tab.type(n=2**27 - 1)
    peak = tab.page.locator("#totals dd").first
    assert peak.get_attribute("title") == f"{2**30 - 8:,}"
    assert peak.inner_text() == "1.00 GiB"


def test_amounts_are_rounded_as_cost_rounds_them(visit, tmp_path):
    tab = visit(model("g (float[n,1] x, float[1,1] w) => (float[n,1] y) { y = MatMul(x, w) }"))
    for size in (344_064, 1_002_500, 999_999_999):  # 2.625 MiB, a tie in M, and nearly 1 G
        tab.type(n=size)
        cost = shapeir("cost", tmp_path / "model.onnx", f"--dim=n={size}").out
        peak, *_, work = tab.texts("#totals dd")
        assert peak in cost
        assert work in cost
    assert work == "1.000 G"


def test_a_peak_halfway_between_two_amounts_is_that_of_cost(visit, tmp_path):
    tab = visit(model("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    tab.type(n=344_064)
    assert tab.texts("#totals dd")[0] == "2.62 MiB"
    assert "2.62 MiB" in shapeir("cost", tmp_path / "model.onnx", "--dim=n=344064").out


# A value decides the shape of each If's result, and more work follows.
NESTED = """g (float[n,8] x, bool is_long, int64 rate) => (float[?,?] y) {
    two = Constant<value_int=2>()
    is_high = Greater(rate, two)
    chosen = If(is_long) <
        then_branch = a () => (float[?,?] long) {
            long = If(is_high) <
                then_branch = b () => (float[?,?] tall) { tall = Concat<axis=0>(x, x, x, x) },
                else_branch = c () => (float[?,?] wide) { wide = Concat<axis=1>(x, x) }
            >
        },
        else_branch = d () => (float[?,?] short) { short = Neg(x) }
    >
    turned = Transpose(chosen)
    y = MatMul(chosen, turned)
}"""


@pytest.mark.parametrize(
    ("values", "shape"),
    [
        ({"is_long": 1, "rate": 3}, "40x8"),
        ({"is_long": 1, "rate": 1}, "10x16"),
        ({"is_long": 0}, "10x8"),
    ],
)
def test_what_follows_an_if_is_sized_once_a_value_decides_it(visit, tmp_path, values, shape):
    tab = visit(model(NESTED))
    tab.type(n=10)
    assert tab.shapes()["chosen"] == "?x?"
    assert "it depends on" in tab.page.locator("#memory").inner_text()
    tab.type(**values)
    assert tab.shapes()["chosen"] == shape
    flags = [f"--value={name}={value}" for name, value in values.items()]
    cost = shapeir("cost", tmp_path / "model.onnx", "--format=json", "--dim=n=10", *flags).json
    peak, _, work = (total.get_attribute("title") for total in tab.page.locator("#totals dd").all())
    assert (peak, work) == (f"{cost['peak_activation_bytes']:,}", f"{cost['macs']:,}")
    assert "at least" not in tab.text("#totals")
    assert "it depends on" not in tab.page.locator("#memory").inner_text()


def test_a_node_after_an_if_refuses_the_result_of_the_chosen_branch(visit):
    text = NESTED.replace("y = MatMul(chosen, turned)", "[product] y = MatMul(x, turned)")
    tab = visit(model(text))
    tab.type(is_long=1, rate=3)
    assert tab.text("#status .badge") == "not refused"
    tab.type(rate=1)
    assert tab.text("#status").startswith("refused product needs")


def test_a_total_that_leaves_out_a_node_says_at_least_as_cost_does(visit, tmp_path):
    tab = visit(model("g (float[1,4] x, float[4,4] w) => (y) { m = MatMul(x, w)\n y = my.Op(m) }"))
    cost = shapeir("cost", tmp_path / "model.onnx").out
    peak, _, work = tab.texts("#totals dd")
    assert (peak, work) == ("at least 96 B", "at least 16")
    assert peak in cost
    assert work in cost
