import pytest

from tests.command import shapeir
from tests.notation import check
from tests.saving import found, saved


def positions(steps, length="n"):
    return f"""g (int64[b,{length}] ids, int64[b,{length}] mask, float[10,4] table)
      => (float[?,?,?] y) <int64 zero = {{0}}, int64 one = {{1}}, int64 nine = {{9}},
      int64[4] pads = {{0, 0, 0, 3}}, int64[1] back = {{-1}}, int64[1] axis = {{1}},
      int64[1] end = {{9223372036854775807}}, int64[1] front = {{0}}> {{
      {steps}
      [lookup] y = Gather(table, picks) }}"""


COUNT = "p = Equal({}, one)  k = Not(p)  m = Cast<to=7>(k)  c = CumSum(m, one)  cm = Mul(c, m)"
FROM_IDS = COUNT.format("ids") + "  picks = Add(cm, one)"
LIMITS = [
    (FROM_IDS, 8),
    ("wide = Pad(ids, pads, one)  " + COUNT.format("wide") + "  picks = Identity(cm)", 9),
    ("wide = Pad(ids, pads, zero)  " + COUNT.format("wide") + "  picks = Identity(cm)", 6),
    ("picks = CumSum<exclusive=1>(mask, one)", 10),
    ("c = CumSum(mask, one)  s = Sub(c, one)  p = Equal(mask, zero)  picks = Where(p, one, s)", 10),
    ("c = CumSum(mask, one)  picks = Slice(c, back, end, axis)", 9),
]


@pytest.mark.parametrize(("steps", "longest"), LIMITS)
def test_a_running_count_limits_the_length(steps, longest):
    contract = check(positions(steps)).contract
    (line,) = (line for line in contract.lines if line.dims == ("n",))
    assert line.statement == f"1..{longest}"
    assert "without padding" in line.reason
    assert not contract.accepts({"ids": [1, longest + 1]})
    assert not contract.is_partial


@pytest.mark.parametrize(("steps", "longest"), LIMITS)
def test_real_runs_without_padding_stop_at_the_limit(steps, longest, tmp_path):
    result = shapeir("verify", saved(tmp_path / "m.onnx", positions(steps)), "--format", "json")
    assert found(result) == []
    outcomes = {(run["sizes"]["n"], run["result"]) for run in result.json["runs"]}
    assert outcomes >= {(longest, "agrees"), (longest + 1, "refused")}


@pytest.mark.parametrize(
    "steps",
    [
        "picks = CumSum(ids, one)",
        "c = CumSum(mask, one)  picks = Min(c, nine)",
        "c = CumSum(mask, one)  picks = Clip(c, zero, nine)",
        "c = CumSum(mask, one)  picks = Slice(c, front, axis, axis)",
        "p = Equal(ids, one)  m = Cast<to=7>(p)  picks = CumSum(m, one)",
        "odd = Mod(ids, nine)  " + COUNT.format("odd") + "  picks = Identity(cm)",
    ],
)
def test_a_count_that_need_not_reach_the_end_sets_no_limit(steps):
    assert check(positions(steps)).contract.accepts({"ids": [1, 100]})


def test_a_given_length_past_the_limit_is_an_error_and_a_declared_one_a_warning():
    def severities(text, **options):
        findings = check(text, **options).findings
        return [finding.severity for finding in findings if finding.code == "index-range"]

    assert severities(positions(FROM_IDS), dim="n=9") == ["error"]
    assert severities(positions(FROM_IDS, length=9)) == ["warning"]
    assert severities(positions(FROM_IDS, length=8)) == []
