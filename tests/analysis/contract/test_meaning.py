"""Lines give what is meant, and notes give what else runs."""

import pytest

from shapeir.reports.contract import contract_rows
from shapeir.reports.terminal import plain
from tests.notation import check, codes, contract

MASKED = """g (float[past] cache, float[new] x, float["past + new"] mask) => (y) {
  all = Concat<axis=0>(cache, x)
  y = Add(all, mask) }"""
STRIDED = """g (float[1,1,H] x, float[1,1,1] w, float[1,1,8] table) => (y) {
  p = Conv<strides=[8]>(x, w)
  y = %s(p, table) }"""


def test_sizes_that_broadcast_are_meant_to_be_equal():
    report = check("g (float[A] a, float[B] b) => (y) { y = Add(a, b) }")
    line = report.contract.lines[-1]
    assert (line.dims, line.statement) == (("B",), "= A")
    assert line.note == "a size of 1 broadcasts, so the node also takes A == 1 or B == 1"
    assert report.contract.accepts({"a": [1], "b": [5]})
    assert not report.contract.accepts({"a": [line.failing["A"]], "b": [line.failing["B"]]})


def test_a_name_that_looks_like_a_formula_is_quoted():
    text = plain(contract_rows(check(MASKED).contract))
    assert '"past + new"  = new + past' in text
    assert "note: a size of 1 broadcasts" in text


def test_a_mask_that_is_cut_is_meant_to_be_as_long_as_its_parts():
    lines = check("""g (float[past] cache, float[new] x, float[total] mask) => (y)
      <int64[1] zero = {0}> {
      all = Concat<axis=0>(cache, x)
      length = Shape(all)
      cut = Slice(mask, zero, length)
      y = Add(all, cut) }""").contract.lines
    assert (lines[-1].dims, lines[-1].statement) == (("total",), "= new + past")
    assert "a larger total" in lines[-1].note


def test_a_broadcast_that_is_needed_stays_in_the_line():
    assert contract("""g (float[A,1] a, float[B,1] b, float[A,B] c) => (y)
      <int64[2] column = {-1, 1}> {
      sum = Add(a, b)
      flat = Reshape(c, column)
      y = Add(sum, flat) }""") == {"A, B": "A == 1 or B == 1"}


def test_the_sizes_that_become_a_1_go_into_a_note():
    (line,) = check(STRIDED % "Add").contract.lines
    assert line.statement == "57..64"
    assert line.note == "also runs at 1..8, because a size of 1 broadcasts"


@pytest.mark.parametrize("operator", ["Add", "Concat<axis=0>"])
def test_a_narrow_band_is_a_warning(operator):
    (found,) = check(STRIDED % operator).findings
    assert found.code == "frozen-dim"
    assert found.message.endswith("needs it to be 57..64")


@pytest.mark.parametrize(
    ("name", "expected"), [("batch", ["batch-of-one"]), ("N", []), ("sequence", [])]
)
def test_only_a_batch_is_warned_of_for_failing_at_1(name, expected):
    text = f"g (float[{name},6] x) => (y) <int64 second = {{1}}> {{ y = Gather(x, second) }}"
    assert codes(text, skip="tracing") == expected
