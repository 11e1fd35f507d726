import numpy as np
import onnxruntime
import pytest

from shapeir.errors import OptionError
from tests.command import shapeir
from tests.notation import check, model
from tests.saving import saved


def lookup(steps, dtype="int64"):
    return f"""g ({dtype}[b,n] ids, bool[b,n] keep, float[10,4] table) => (float[?,?,?] y)
      <int64 two = {{2}}, int64 zero = {{0}}, int64 nine = {{9}}, int64[1] first = {{0}}> {{
      {steps}
      [lookup] y = Gather(table, picks) }}"""


PLAIN = lookup("picks = Identity(ids)")
ROUTES = [
    ("picks = Cast<to=7>(ids)", "int32", range(10)),
    ("picks = Cast<to=7>(ids)", "float", range(10)),
    ("t = Transpose(ids)  picks = Concat<axis=1>(t, t)", "int64", range(10)),
    ("picks = Sub(ids, two)", "int64", range(2, 12)),
    ("picks = Add(two, ids)", "int64", range(-2, 8)),
    ("picks = Sub(two, ids)", "int64", range(-7, 3)),
    ("m = Mul(ids, two)  picks = Add(m, two)", "int64", range(-1, 4)),
    ("picks = Neg(ids)", "int64", range(-9, 1)),
    ("picks = Div(ids, two)", "int64", range(-1, 20)),
    ("d = Div(ids, two)  picks = Sub(d, two)", "int64", range(4, 24)),
    ("s = Add(ids, two)  d = Div(s, two)  picks = Neg(d)", "int64", range(-21, 0)),
    ("picks = Where(keep, ids, zero)", "int64", range(10)),
]


@pytest.mark.parametrize(("steps", "dtype", "values"), ROUTES)
def test_values_are_followed_to_their_table(steps, dtype, values):
    contract = check(lookup(steps, dtype)).contract
    assert contract.values == {"ids": values}
    assert not contract.is_partial


@pytest.mark.parametrize(("steps", "dtype", "values"), ROUTES)
def test_the_ends_of_the_range_read_the_ends_of_the_table(steps, dtype, values):
    session = onnxruntime.InferenceSession(model(lookup(steps, dtype)).SerializeToString())
    ids = np.array([[values[0], values[-1]]], "float32" if dtype == "float" else dtype)
    table = np.arange(10, dtype=np.float32).repeat(4).reshape(10, 4)
    (rows,) = session.run(None, {"ids": ids, "keep": np.ones((1, 2), bool), "table": table})
    assert rows.min() in (0, 1)
    assert rows.max() in (8, 9)


@pytest.mark.parametrize(
    "steps",
    [
        "picks = Clip(ids, zero, nine)",
        "picks = Mod(ids, nine)",
        "fits = Less(ids, nine)  picks = Where(fits, ids, zero)",
        "flags = Cast<to=9>(ids)  picks = Cast<to=7>(flags)",
        "k = Cast<to=7>(keep)  both = Concat<axis=0>(k, ids)  picks = Gather(both, first)",
    ],
)
def test_values_that_the_model_holds_back_have_no_limit(steps):
    report = check(lookup(steps), value={"ids": "0..99"})
    assert report.ok
    assert report.contract.values == {}


def test_the_smallest_table_is_named_also_in_a_contrib_operator():
    text = """g (int32[b,n] ids, int32[b,n] kinds, float[30,4] words, float[8,4] places,
        float[2,4] segments, float[4] w, float[20,4] other) => (float[?,?,?] y) {
      y, m = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, segments, w, w)
      z = Gather(other, ids) }"""
    contract = check(text).contract
    assert contract.values == {"ids": range(20), "kinds": range(2)}
    said = {line.inputs: (line.statement, line.reason) for line in contract.lines if line.inputs}
    assert said[("ids",)] == ("values 0..19", "table other")


def test_a_column_of_index_tuples_meets_its_own_axis():
    text = """g (int64[n,1] rows, int64[n,1] columns, float[3,7] grid) => (float[?] y) {
      pairs = Concat<axis=1>(rows, columns)  y = GatherND(grid, pairs) }"""
    assert check(text).contract.values == {"rows": range(3), "columns": range(7)}


def test_values_are_followed_into_and_out_of_a_function():
    text = lookup("picks = local.Copy(ids)")
    text += '<domain: "local", opset_import: ["": 21]> Copy (a) => (b) { b = Identity(a) }'
    assert check(text).contract.values == {"ids": range(10)}


@pytest.mark.parametrize(
    ("given", "severities"),
    [("0..9", []), ("0..10", ["error"]), ("-1..9", ["warning"]), ("-11..9", ["error"])],
)
def test_a_given_range_is_held_against_the_table(given, severities):
    findings = check(PLAIN, value={"ids": given}, ignore=["unused-input"]).findings
    assert [finding.severity for finding in findings] == severities
    assert all((f.code, f.node) == ("index-range", "lookup") for f in findings)


def test_a_table_of_a_dynamic_size_gives_a_formula():
    text = PLAIN.replace("[10,4]", "[rows,4]")
    assert check(text).contract.lines[-1].statement == "values 0..rows - 1"
    assert check(text, value="ids=0..9", dim="rows=10..20").ok
    assert "at rows=9" in check(text, value="ids=0..9", dim="rows=9..20").findings[0].message


def test_a_range_for_a_small_input_must_work_at_both_ends():
    text = "g (float[8] x, int64[1] k) => (float[?] y) { y, places = TopK(x, k) }"
    assert check(text, value="k=1..8").ok
    assert "k=9" in check(text, value="k=1..9").findings[0].message


def test_an_absolute_value_has_a_limit_on_both_sides():
    text = lookup("s = Sub(ids, two)  picks = Abs(s)")
    assert check(text).contract.values == {"ids": range(-7, 12)}
    assert check(text, value="ids=-7..11", strict=True, ignore=["unused-input"]).ok
    assert not check(text, value="ids=-8..11").ok
    assert check(lookup("a = Abs(ids)  picks = Sub(a, two)")).contract.values == {}


@pytest.mark.parametrize(
    ("dims", "ok"),
    [({"n": "1..10", "r": "5..20"}, False), ({"n": "1..", "r": "14"}, False), ({"n": "1.."}, True)],
)
def test_an_index_must_fit_at_every_combination_of_sizes(dims, ok):
    text = """g (int64[n] ids, float[r] table) => (y) {
      count = Size(ids)  picks = Add(ids, count)  y = Gather(table, picks) }"""
    assert check(text, value="ids=0..3", dim=dims).ok is ok


@pytest.mark.parametrize(
    ("steps", "given"),
    [
        ("picks = Mul(ids, ids)", "4..4"),
        ("u = Cast<to=12>(ids)  back = Cast<to=7>(u)  picks = Abs(back)", "-2..2"),
    ],
)
def test_values_that_may_leave_the_table_do_not_pass(steps, given):
    assert not check(lookup(steps), value={"ids": given}, strict=True).ok


def test_a_table_whose_size_the_data_decides_is_not_decided():
    text = """g (int64[n] ids, float[10] x, bool[10] keep) => (y) {
      table = Compress(x, keep)  y = Gather(table, ids) }"""
    assert not check(text, value="ids=0..99", strict=True).ok


@pytest.mark.parametrize(
    ("steps", "sizes", "failing"),
    [
        ("s = Concat<axis=0>(a, rest)  y = Reshape(x, s)", {"value": "a=2..4"}, "a=3"),
        ("k = Add(a, b)  y, i = TopK(x, k)", {"value": ["a=1..6", "b=1..6"]}, "a=3, b=6"),
        ("y, i = TopK(z, a)", {"value": "a=1..6", "dim": "n=3..9"}, "n=3, a=4"),
        ("f = NonZero(x)  y, i = TopK(f, a)", {"value": "a=1..9"}, "a=9"),
        ("k = Add(a, b)  y, i = TopK(x, k)", {"value": "a=1..6"}, None),
        ("y, i = TopK(z, a)", {"value": "a=1..6"}, None),
    ],
)
def test_small_inputs_must_work_at_every_combination(steps, sizes, failing):
    text = f"""g (float[8] x, float[n] z, int64[1] a, int64[1] b) => (y)
      <int64[1] rest = {{-1}}> {{ {steps} }}"""
    errors = [f.message for f in check(text, **sizes).findings if f.severity == "error"]
    expected = [f"the model fails at {failing}"] if failing else []
    assert [message.split(":")[0] for message in errors] == expected


def test_a_small_index_outside_its_table_is_one_finding():
    text = "g (float[8] x, int64 k) => (y) { y = Gather(x, k) }"
    assert [f.code for f in check(text, value="k=0..8").findings] == ["index-range"]


@pytest.mark.parametrize(
    "given", ["ids=5..1", "ids=0..", "ids=0...5", "ids=0..1.5", "ids=nan..1", "other=0..1"]
)
def test_a_range_that_makes_no_sense_is_refused(given):
    with pytest.raises(OptionError):
        check(PLAIN, value=given)


def test_json_and_text_give_the_values(tmp_path):
    path = saved(tmp_path / "model.onnx", PLAIN)
    (result,) = shapeir("check", path, "--format", "json").json["models"]
    assert result["values"] == {"ids": {"low": 0, "high": 9}}
    assert "ids values 0..9 table table at lookup" in " ".join(shapeir("check", path).out.split())
