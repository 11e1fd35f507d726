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
