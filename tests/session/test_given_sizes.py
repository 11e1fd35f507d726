import onnx
import pytest

import shapeir
from shapeir.errors import ShapeirError
from shapeir.session.coverage import open_questions

HUGE = 10**5000
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
g (float[past] a, float[new] b, float[total] mask) => (float[?] y) {
    both = Concat<axis=0>(a, b)
    y = Add(both, mask)
}"""


@pytest.mark.parametrize(
    "options",
    [
        {"dim": {"past": HUGE}},
        {"dim": {"past": (1, HUGE)}},
        {"dim": {"past": range(1, 9, HUGE)}},
        {"shape": {"a": [HUGE]}},
        {"value": {"a": HUGE}},
        {"budget": HUGE},
    ],
)
def test_a_number_too_long_to_print_is_refused(options):
    with pytest.raises(ShapeirError, match="64 bits"):
        shapeir.check(onnx.parser.parse_model(MODEL), **options)


def test_a_tied_input_dim_keeps_its_name():
    model = shapeir.infer(onnx.parser.parse_model(MODEL), dim="total=past+new")
    mask = model.graph.input[2]
    assert mask.type.tensor_type.shape.dim[0].dim_param == "total"


def test_a_warning_is_not_repeated_as_an_open_question():
    text = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[n, 4] x, bool[n] keep) => (float[?, ?] y) <int64[2] s = {0, -1}> {
        kept = Compress<axis=0>(x, keep)
        y = Reshape(kept, s)
    }"""
    report = shapeir.check(onnx.parser.parse_model(text))
    assert [finding.code for finding in report.findings] == ["fails-on-empty"]
    assert [*open_questions(report.inference, report.contract, ())]
    assert not [*open_questions(report.inference, report.contract, report.findings)]


@pytest.mark.parametrize("formula", ["past//0", "past%0", "past + 4//0", "past//(past - past)"])
def test_a_formula_that_divides_by_zero_is_refused(formula, tmp_path):
    proto = onnx.parser.parse_model(MODEL)
    (tmp_path / "shapeir.toml").write_text(f'dim = {{ total = "{formula}" }}')
    for options in ({"dim": f"total={formula}"}, {"config": tmp_path / "shapeir.toml"}):
        with pytest.raises(shapeir.ShapeirError, match="divides by 0"):
            shapeir.check(proto, **options)


def test_a_range_of_values_replaces_the_default_of_an_input():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[5] x, int64[1] k) => (float[?] y) <int64[1] k = {3}> { y, at = TopK(x, k) }""")
    assert shapeir.check(model, value="k=1..5").ok
    assert "fails at k=6" in shapeir.check(model, value="k=1..100").findings[0].message
