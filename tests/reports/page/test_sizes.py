"""Typing sizes into a page, in a browser."""

from importlib.resources import files

import pytest

from shapeir import check
from shapeir.dims.expr import COMPUTE
from tests.command import shapeir
from tests.notation import model
from tests.reports.page.tab import MODELS, TIMES

CACHE = """g (float[past] old, float[sequence] new, float[total] mask) => (float[?,?] y) {
    all = Concat<axis=0>(old, new)
    rows = Constant<value_ints=[0]>()
    a = Unsqueeze(all, rows)
    b = Unsqueeze(mask, rows)
    [join] y = Concat<axis=0>(a, b)
}"""


def flags(sizes):
    return [f"--dim={name}={size}" for name, size in sizes.items()]


def test_a_refused_size_names_the_node_that_breaks(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt")
    tab.type(sequence=513)
    assert tab.text("#status").startswith("refused /embed/positions needs")
    assert "sequence <= 512" in tab.text("#reason")
    assert tab.texts("#refusal .box.error > title") == ["/embed/positions"]
    assert "sequence=128" in tab.text("#memory-note")
    shapes = tab.shapes()
    assert (shapes["positions"], shapes["hidden"]) == ("513", "not reached")
    tab.type(sequence=512)
    assert tab.text("#status").startswith("accepted")
    assert tab.page.locator("#refusal").is_hidden()


@pytest.mark.parametrize("height", [100, 111])
def test_the_node_and_the_sizes_that_clash_are_those_of_check(visit, height):
    path, sizes = MODELS / "unet.onnxtxt", {"batch": 1, "height": height, "width": 64}
    result = shapeir("check", path, "--format=json", *flags(sizes))
    finding = result.json["models"][0]["findings"][0]
    tab = visit(path)
    tab.type(**sizes)
    assert tab.text("#status button") == finding["node"]
    marked = {text for text in tab.texts("#refusal .marked") if text.isdigit()}
    assert len(marked) == 2
    assert all(size in finding["message"] for size in marked)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("transformer_block", {"batch": 3, "sequence": 77}),
        ("transformer_block", {"batch": 2**53 + 1, "sequence": 1}),
        ("unet", {"batch": 2, "height": 48, "width": 160}),
        ("cnn", {"batch": 5, "height": 37, "width": 11}),
    ],
)
def test_shapes_and_memory_equal_those_of_infer_and_cost(visit, name, sizes):
    path = MODELS / f"{name}.onnxtxt"
    tab = visit(path)
    tab.type(**sizes)
    tensors = shapeir("infer", path, "--format=json", *flags(sizes)).json["tensors"]
    expected = {each["name"]: "x".join(map(str, each["shape"])) or "scalar" for each in tensors}
    assert expected.items() <= tab.shapes().items()
    cost = shapeir("cost", path, "--format=json", *flags(sizes)).json
    totals = [each.get_attribute("title") for each in tab.page.locator("#totals dd").all()]
    exact = (cost["peak_activation_bytes"], cost["parameter_bytes"], cost["macs"])
    assert totals == [f"{each:,}" for each in exact]


def test_each_function_means_what_it_does_in_python(tab):
    source = (files("shapeir.reports.page") / "scripts" / "formulas.js").read_text()
    numbers = (-7, -2, 0, 1, 3, 6)
    cases = [
        (function, (a, b, 9)[: 3 if function.name.startswith("IF") else 2])
        for function in COMPUTE
        for a in numbers
        for b in numbers
    ]
    call = "cases.map(([name, values]) => Number(FUNCTIONS[name](values.map(BigInt))))"
    found = tab.page.evaluate(
        f"(cases) => {{ {source}; return {call}; }}",
        [[function.name.lower(), [*values]] for function, values in cases],
    )
    assert found == [COMPUTE[function](*values) for function, values in cases]


def test_padding_is_charted_and_listed(visit):
    tab = visit(MODELS / "unet.onnxtxt", "--layout=N16CX")
    tab.type(height=32, width=32)
    assert tab.shapes()["full"] == "1x8x32x32 stored as 1x16x32x32"
    assert "is padding" in tab.text("#reading")


def test_a_dim_that_others_define_follows_them_until_it_is_typed(visit):
    tab = visit(model(CACHE))
    tab.type(past=5, sequence=2)
    assert tab.shapes()["y"] == "2x7"
    tab.type(total=8)
    assert tab.text("#status button") == "join"


def test_the_value_of_an_input_can_be_typed(visit):
    tab = visit(model("g (int64[1] size) => (float[?] y) { y = ConstantOfShape(size) }"))
    assert tab.shapes()["y"] == "?"
    tab.type(size=12)
    assert tab.shapes()["y"] == "12"


def test_what_is_no_checked_size_is_not_judged(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt", "--dim=sequence=8..64:8", "--dim=batch=2")
    assert tab.page.get_by_label("batch").is_disabled()
    for text, why in (("", "whole number"), ("1.5", "whole number"), ("12", "8..64 in steps of 8")):
        tab.type(sequence=text)
        assert tab.text("#status").startswith("not judged")
        assert why in tab.text("#status")
    tab.type(sequence=" 16")
    tab.press("ArrowUp")
    assert f"2{TIMES}24" in tab.texts("#tensors td")


MASK = """g (float[past] old, float[sequence] new, float[total] mask) => (float[?] y) {
    all = Concat<axis=0>(old, new)
    end = Shape(all)
    [join] y = Concat<axis=0>(all, all)
    first = Constant<value_int=0>()
    one = Constant<value_int=1>()
    count = Squeeze(end)
    positions = Range(first, count, one)
    [pick] picked = Gather(mask, positions)
}"""


def field(tab, name):
    return tab.page.get_by_label(name, exact=True)


def stepped(tab, name, key, times=1):
    found = []
    for _ in range(times):
        field(tab, name).press(key)
        found.append(int(field(tab, name).input_value()))
    return found


def test_a_total_that_may_be_larger_follows_too(visit):
    tab = visit(model(MASK))
    tab.type(past=500, sequence=2)
    assert tab.text("#status").startswith("accepted")
    assert field(tab, "total").get_attribute("placeholder") == "= 502"
    tab.type(total=501)
    assert tab.text("#status button") == "pick"
    tab.type(total=600, past=7)
    assert tab.shapes()["mask"] == "600"
    tab.type(total="")
    assert tab.shapes()["mask"] == "9"


def test_a_size_that_breaks_a_given_tie_is_not_judged(visit):
    tab = visit(model(MASK), "--dim=total=past+sequence")
    tab.type(past=5, sequence=2, total=9)
    assert tab.text("#status") == "not judged total was only checked as past + sequence."


def test_a_half_typed_number_is_no_error(visit):
    tab = visit(MODELS / "unet.onnxtxt")
    tab.page.clock.install()
    field(tab, "height").select_text()
    for key in ("Backspace", *"1,02"):
        tab.press(key)
        assert tab.text("#status").startswith("typing")
        assert tab.page.locator("#refusal").is_hidden()
        assert field(tab, "height").get_attribute("aria-invalid") == "false"
    tab.press("4")
    assert tab.text("#status").startswith("accepted")
    for finish in (lambda: tab.page.clock.run_for(2000), lambda: tab.press("Tab")):
        tab.type(height=64)
        tab.press("End", "3")
        assert tab.text("#status").startswith("typing")
        finish()
        assert tab.text("#status").startswith("refused")


def test_typing_does_not_move_a_scrolled_page(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt")
    field(tab, "sequence").select_text()
    tab.page.evaluate("document.querySelector('#chart').scrollIntoView({block: 'center'})")
    top = tab.page.locator("#chart").bounding_box()["y"]
    seen = set()
    for key in (*"513", "Enter", "Backspace", "ArrowUp", "Backspace", "Backspace"):
        tab.press(key)
        tab.page.evaluate("new Promise(requestAnimationFrame)")
        seen.add(tab.text("#status .badge"))
        assert tab.page.locator("#chart").bounding_box()["y"] == pytest.approx(top, abs=2), key
    assert seen == {"accepted", "typing", "refused"}


def test_no_size_is_past_64_bits(visit):
    tab = visit(model("g (float[n] x) => (float[?] y) { y = Concat<axis=0>(x, x) }"))
    for size, subject in ((2**63, "n"), (10**30, "n"), (2**62, "The number of elements of y")):
        tab.type(n=size)
        assert tab.text("#status").startswith(f"not judged {subject} does not fit")
    tab.type(n=2**62 - 1)
    assert tab.shapes()["y"] == str(2**63 - 2)


def test_up_and_down_go_to_the_sizes_that_the_contract_accepts(visit):
    path = MODELS / "unet.onnxtxt"
    contract = check(path).contract
    working = [size for size in range(1, 200) if size in contract.sizes_of("height")]
    tab = visit(path)
    tab.type(height=100, width=101)  # a width that fails does not hold the height back
    assert stepped(tab, "height", "ArrowUp", 3) == [size for size in working if size > 100][:3]
    tab.type(height=100)
    assert stepped(tab, "height", "ArrowDown", 3) == [s for s in working[::-1] if s < 100][:3]


def test_a_step_crosses_a_wide_gap_and_stops_at_the_limit(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt")
    tab.type(sequence=10**12)
    assert stepped(tab, "sequence", "ArrowDown") == [512]
    assert stepped(tab, "sequence", "ArrowUp") == [512]
    assert tab.text("#status").endswith("No larger sequence was found that works.")


def test_a_step_moves_the_dims_that_follow(visit):
    tab = visit(model(CACHE))
    tab.type(past=5, sequence=2)
    assert stepped(tab, "past", "ArrowUp", 2) == [6, 7]
    tab.type(total=100_000)
    assert stepped(tab, "past", "ArrowUp") == [99_998]
