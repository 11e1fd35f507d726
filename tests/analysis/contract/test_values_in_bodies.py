import numpy as np
import onnxruntime
import pytest

from tests.command import shapeir
from tests.notation import check, model
from tests.saving import saved


def lookup(steps):
    return f"""g (int64[n] ids, bool c, int64 trips) => (y)
      <float[3] table = {{1, 2, 3}}, int64 one = {{1}}, int64 two = {{2}}, int64 zero = {{0}},
       bool yes = {{1}}> {{ {steps}  [lookup] y = Gather(table, j) }}"""


def branch(first, second, condition="c"):
    return f"""j = If({condition}) <then_branch = a () => (int64[n] o) {{ o = {first} }},
      else_branch = b () => (int64[n] p) {{ p = {second} }}>"""


def loop(step, trips="trips"):
    return f"""j = Loop({trips}, yes, ids) <body = b (int64 i, bool go, int64[n] s)
      => (bool on, int64[n] t) {{ on = Identity(go)  t = {step} }}>"""


FOLLOWED = [
    (branch("Identity(ids)", "Identity(ids)"), range(3)),
    (branch("Identity(ids)", "Add(ids, one)"), range(2)),
    (branch("Identity(ids)", "Add(ids, one)", "yes"), range(3)),
    ("j = Where(c, ids, zero)", range(3)),
    ("off = Not(c)  j = Where(off, zero, ids)", range(3)),
    (loop("Identity(s)"), range(3)),
    (loop("Identity(s)", "two"), range(3)),
    (
        "j = Loop(two, yes) <body = b (int64 i, bool go) => (bool on, int64[n] t) "
        "{ on = Identity(go)  t = Sub(ids, one) }>",
        range(1, 4),
    ),
    (
        "j = Scan(ids) <num_scan_inputs=1, body = b (int64 e) => (int64 f) { f = Add(e, two) }>",
        range(-2, 1),
    ),
]


def test_a_flag_that_is_given_keeps_the_ids_from_the_table():
    assert check(lookup("j = Where(c, ids, zero)"), value={"ids": "0..9", "c": "0"}).ok


def run(steps, ids):
    session = onnxruntime.InferenceSession(model(lookup(steps)).SerializeToString())
    for c in (True, False):
        session.run(None, {"ids": np.array(ids), "c": np.array(c), "trips": np.array(2)})


@pytest.mark.parametrize(("steps", "values"), FOLLOWED)
def test_a_limit_holds_through_bodies(steps, values):
    assert check(lookup(steps)).contract.values == {"ids": values}
    assert check(lookup(steps), value=f"ids={values[0]}..{values[-1]}", strict=True).ok
    error = check(lookup(steps), value=f"ids={values[0]}..{values.stop}").findings[0]
    assert (error.code, error.node, error.severity) == ("index-range", "lookup", "error")
    run(steps, [*values])
    with pytest.raises(Exception, match="out of data bounds"):
        run(steps, [values.stop])


@pytest.mark.parametrize(
    "steps",
    [
        loop("Add(s, one)", "two"),
        loop("Add(s, s)"),
        "j = Mul(ids, ids)",
        branch("Identity(ids)", "Mul(ids, ids)"),
        "m = ReduceMax<keepdims=0>(ids)  big = Greater(m, one) "
        + branch("Add(ids, one)", "Identity(ids)", "big"),
    ],
)
def test_a_limit_that_cannot_be_followed_is_not_decided(steps, tmp_path):
    with pytest.raises(Exception, match="out of data bounds"):
        run(steps, [0, 1, 2])
    failures = check(lookup(steps), value="ids=0..2", strict=True).verdict.failures
    assert ("undecided-condition", "lookup") in [(found.code, found.node) for found in failures]
    result = shapeir("check", saved(tmp_path / "m.onnx", lookup(steps)), "--value", "ids=0..2")
    assert "lookup: the values of 'ids' could not be followed" in result.out


@pytest.mark.parametrize(
    "steps", ["j = Mod(ids, two)", "j = Clip(ids, zero, two)", loop("Min(s, one)", "two")]
)
def test_ranges_prove_what_the_model_holds_back(steps):
    report = check(lookup(steps), value="ids=0..2" if "Loop" in steps else "ids=0..99", strict=True)
    assert report.ok
    assert report.contract.values == {}
