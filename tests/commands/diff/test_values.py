import json
from pathlib import Path

import pytest

from tests.command import shapeir
from tests.saving import found, saved

SAMPLES = Path(__file__).parent / "samples"


def stored(words=30, places=10):
    return f"""g (int64[b,n] ids) => (float[b,n,4] y)
      <int64[2] ws = {{{words}, 4}}, int64[2] ps = {{{places}, 4}}, int64 one = {{1}}> {{
      words = ConstantOfShape(ws)  places = ConstantOfShape(ps)
      p = Equal(ids, one)  k = Not(p)  m = Cast<to=7>(k)  c = CumSum(m, one)
      [word] w = Gather(words, ids)  [place] e = Gather(places, c)  y = Add(w, e) }}"""


def breaks(result):
    return [code for code in found(result) if not code.startswith("info")]


def test_a_smaller_table_is_a_break_and_a_larger_one_is_not(diff):
    result = diff(stored(), stored(words=20))
    assert breaks(result) == ["error contract-narrowed"]
    assert "took values 0..29, and now takes 0..19" in result.json["findings"][0]["message"]
    assert breaks(diff(stored(), stored(words=40))) == []
    assert breaks(diff(stored(), stored(places=9))) == ["error contract-narrowed"]


def test_only_the_values_that_callers_send_count(diff):
    assert breaks(diff(stored(), stored(words=20), "--value", "ids=0..19")) == []
    assert diff(stored(), stored(words=20), "--value", "ids=0..20").status == 1


def test_a_limit_that_is_new_is_undecided(diff):
    clipped = stored().replace(
        "[word] w = Gather(words, ids)", "i = Min(ids, one) w = Gather(words, i)"
    )
    assert breaks(diff(clipped, stored())) == ["warning undecided-change"]


@pytest.mark.parametrize("words", [30, 20])
def test_a_contract_of_the_first_release_compares_as_before(words, tmp_path):
    new = saved(tmp_path / "new.onnx", stored(words))
    assert shapeir("diff", SAMPLES / "contract-1-no-values.json", new, "--strict").status == 0


@pytest.mark.parametrize(("words", "status"), [(30, 0), (20, 1)])
def test_the_sample_with_values_still_opens(words, status, tmp_path):
    new = saved(tmp_path / "new.onnx", stored(words))
    assert shapeir("diff", SAMPLES / "contract-1-values.json", new, "--strict").status == status


@pytest.mark.parametrize("values", [[], {"ids": 3}, {"ids": {"low": 0, "high": "9"}}])
def test_damaged_values_are_refused(values, tmp_path):
    fields = json.loads((SAMPLES / "contract-1-values.json").read_text())
    (tmp_path / "old.json").write_text(json.dumps({**fields, "values": values}))
    result = shapeir("diff", tmp_path / "old.json", saved(tmp_path / "new.onnx", stored()))
    assert result.status == 2
    assert "damaged contract" in result.err


def picking(table):
    return f"""g (float[n] x, int64[k] at) => (float[k] y)
      <int64[1] one = {{1}}, int64[1] end = {{99999999999}}, float[4] four = {{1, 2, 3, 4}}> {{
      rest = Slice(x, one, end)  y = Gather({table}, at) }}"""


@pytest.mark.parametrize(
    ("old", "new", "flags", "status"),
    [
        ("x", "x", (), 0),
        ("x", "rest", (), 1),
        ("rest", "x", (), 0),
        ("four", "x", (), 1),
        ("four", "x", ("--dim", "n=4.."), 0),
        ("x", "rest", ("--dim", "n=4..", "--value", "at=0..2"), 0),
    ],
)
def test_a_limit_that_rests_on_a_dim_is_compared(old, new, flags, status, diff):
    assert diff(picking(old), picking(new), "--strict", *flags).status == status


@pytest.mark.parametrize("sizes", ["n=2..8", "n=4", "n=k+1", "n=2..8:2"])
def test_such_a_limit_is_saved_at_given_sizes(sizes, tmp_path):
    model, contract = saved(tmp_path / "model.onnx", picking("x")), tmp_path / "old.json"
    assert shapeir("contract", model, "--dim", sizes, "-o", contract).status == 0
    assert breaks(shapeir("diff", contract, model, "--format", "json")) == []


def test_a_contract_without_such_limits_compares_as_before(tmp_path):
    model = saved(tmp_path / "model.onnx", picking("x"))
    fields = shapeir("contract", model, "--format", "json").json
    del fields["value_formulas"]
    (tmp_path / "old.json").write_text(json.dumps(fields))
    assert shapeir("diff", tmp_path / "old.json", model, "--strict").status == 0


def resizing(scales):
    return f"""g (float[1,1,h,w] x, float[4] given) => (float[?,?,?,?] y)
      <float[4] two = {{1, 1, 2, 2}}> {{
      square = Mul(given, given)  y = Resize(x, "", {scales}) }}"""


def top(default):
    return f"""g (float[n] x, int64[1] k) => (float[?] y)
      <int64[1] k = {{{default}}}> {{ y, at = TopK(x, k) }}"""


def switched(node):
    return f"""g (float[batch,4] x, bool flag) => (float[?,?] y) {{ y = If(flag) <
      then_branch = first () => (float[?,?] p) {{ p = {node} }},
      else_branch = second () => (float[?,?] q) {{ q = Relu(x) }}> }}"""


@pytest.mark.parametrize(
    ("old", "new", "value", "expected"),
    [
        (resizing("given"), resizing("square"), "given=1,1,2,2", ["error formula-changed"]),
        (resizing("given"), resizing("two"), "given=1,1,2,2", []),
        (top(2), top(3), "k=8", []),
        (switched("Relu(x)"), switched("Softmax<axis=0>(x)"), "flag=0", []),
        (
            switched("Relu(x)"),
            switched("Softmax<axis=0>(x)"),
            "flag=1",
            ["error independence-lost"],
        ),
    ],
)
def test_both_models_get_a_given_value(old, new, value, expected, tmp_path):
    old, new = saved(tmp_path / "old.onnx", old), saved(tmp_path / "new.onnx", new)
    assert breaks(shapeir("diff", old, new, "--value", value, "--format", "json")) == expected


def test_a_range_that_was_saved_in_place_of_a_default_is_fed_to_the_new_model(tmp_path):
    model, contract = saved(tmp_path / "model.onnx", top(2)), tmp_path / "old.json"
    shapeir("contract", model, "--value", "k=1..4", "--dim", "n=4..", "-o", contract)
    assert shapeir("diff", contract, model, "--strict").status == 0


def test_a_saved_value_is_not_fed_to_an_input_of_another_type(tmp_path):
    text = "g (float[n] x, float gain) => (float[n] y) { y = Relu(x) }"
    contract = tmp_path / "old.json"
    shapeir("contract", saved(tmp_path / "old.onnx", text), "--value", "gain=1.5", "-o", contract)
    new = saved(tmp_path / "new.onnx", text.replace("float gain", "int64 gain"))
    assert "error input-changed" in found(shapeir("diff", contract, new, "--format", "json"))
