"""Sizes for many dims are found in one pass, and a search that stops does not say "none"."""

import pytest

from shapeir.analysis.contract import search
from shapeir.analysis.contract.propagation import propagate
from shapeir.analysis.contract.terms import Clause, Terms
from shapeir.dims import eq, ge, symbol
from shapeir.dims.sets import IntegerSet


def terms_of(dims, conditions):
    clauses = [Clause(condition, "node", "a size") for condition in conditions]
    return Terms({}, {}, dict.fromkeys(dims, IntegerSet(1)), clauses)


def test_a_total_that_is_declared_first_waits_for_its_parts():
    total, new = symbol("total"), symbol("new")
    pasts = [symbol(f"past{index}") for index in range(100)]
    terms = terms_of([total, new, *pasts], [eq(total, new + past) for past in pasts])
    sizes = search.complete(terms, {}, {"new": 4})
    assert sizes == {"total": 5, "new": 4} | {past.name: 1 for past in pasts}


def test_no_sizes_are_given_where_none_work():
    a, b = symbol("a"), symbol("b")
    assert propagate([ge(a, b + 1), ge(b, a + 1)], dict.fromkeys((a, b), IntegerSet(1)), {}) is None


def test_a_search_that_runs_out_of_work_is_undecided(monkeypatch):
    a, b = symbol("a"), symbol("b")
    terms = terms_of([a, b], [eq(a * a, 49 * b * b * b)])
    assert search.complete(terms, {"b": 1}, {"a": 7}) == {"a": 7, "b": 1}
    monkeypatch.setattr(search, "_MAX_WORK", 0)
    with pytest.raises(search.GaveUpError):
        search.complete(terms, {})
