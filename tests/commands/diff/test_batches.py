import json

from tests.command import shapeir
from tests.saving import saved

SAFE = "g (float[batch,6] x) => (float[batch,6] y) { y = Softmax<axis = 1>(x) }"
MIXING = SAFE.replace("axis = 1", "axis = 0")


def codes(result):
    return [found["code"] for found in result.json["findings"] if found["severity"] != "info"]


def test_rows_that_now_mix_are_a_break(diff):
    result = diff(SAFE, MIXING)
    assert (result.status, codes(result)) == (1, ["independence-lost"])


def test_the_batch_is_matched_by_its_place(diff):
    assert codes(diff(SAFE, MIXING.replace("batch", "time"))) == ["independence-lost"]


def test_rows_that_mixed_before_or_still_do_not_are_no_break(diff):
    assert codes(diff(MIXING, MIXING)) == codes(diff(MIXING, SAFE)) == codes(diff(SAFE, SAFE)) == []


def test_callers_with_a_batch_of_one_lose_nothing(diff):
    assert codes(diff(SAFE, MIXING, "--dim", "batch=1")) == []


def test_a_given_batch_may_have_either_name(tmp_path):
    old = saved(tmp_path / "old.onnx", SAFE.replace("batch", "users"))
    new = saved(tmp_path / "new.onnx", MIXING.replace("batch", "people"))
    assert codes(shapeir("diff", old, new, "--format", "json")) == []
    for name in ("users", "people", "x:0"):
        result = shapeir("diff", old, new, "--batch", name, "--format", "json")
        assert codes(result) == ["independence-lost"]
    assert shapeir("diff", old, new, "--batch", "nobody").status == 2


def test_a_contract_that_says_nothing_of_rows_promises_nothing(tmp_path):
    fields = shapeir("contract", saved(tmp_path / "old.onnx", SAFE), "--format", "json").json
    del fields["independent_along"]
    (contract := tmp_path / "old.json").write_text(json.dumps(fields))
    assert shapeir("diff", contract, saved(tmp_path / "new.onnx", MIXING)).status == 0
