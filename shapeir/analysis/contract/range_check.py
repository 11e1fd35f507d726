"""Findings about given ranges that hold a size at which the model fails, or may fail."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from shapeir.analysis.contract import ranges, replays, search
from shapeir.analysis.contract.terms import Clause, Terms, format_sizes
from shapeir.analysis.contract.ties import asked_dims, searchable, tie_advice
from shapeir.analysis.shapes import Inference
from shapeir.dims import symbols_of
from shapeir.dims.sets import IntegerSet
from shapeir.findings import Finding
from shapeir.findings.inputs import INPUT_SIZE, UNDECIDED_RANGE

if TYPE_CHECKING:
    from shapeir.analysis.contract.contract import Contract

_NARROWER = "give narrower ranges, or a step"


class RangeCheck:
    """Holds the given ranges against the contract of a sweep that has no error."""

    def __init__(self, contract: Contract) -> None:
        self._contract, self._given, self._terms = contract, contract.inference, contract.terms

    def findings(self, values: ranges.Ranges) -> Iterator[Finding]:
        dims = asked_dims(self._given, self._terms)
        terms, asked = searchable(self._given, self._terms, dims), {**dims, **values}
        as_dims = {
            terms.symbols[x.name]: sizes for x, sizes in asked.items() if x.name in terms.symbols
        }
        found = [*self._judge(terms, as_dims)] or [*self._judge_ties(dims)]
        yield from found
        is_refused = any(finding.code == INPUT_SIZE.name for finding in found)
        if asked and self._contract.is_partial and not is_refused:
            yield from self._replayed(asked)

    def _judge_ties(self, asked: ranges.Ranges) -> Iterator[Finding]:
        """Yield a size that a tie leaves out of every combination, or that fails for a tied dim."""
        inference = self._given
        for name in (name for name in inference.ties if name in inference.given):
            for dim in (dim for dim in asked if dim in symbols_of(inference.ties[name])):
                yield from self._judge(searchable(inference, self._terms), {dim: asked[dim]})
            whole, sizes = self._contract.whole, inference.given[name]
            if not whole.is_empty and name in whole.terms.symbols:
                dim = whole.terms.symbols[name]
                sizes = sizes.between(whole.terms.domains[dim].low, None)
                needed = (part for part in whole.terms.parts() if dim in part.domains)
                if any(not clause.is_given for part in needed for clause in part.clauses):
                    yield from RangeCheck(whole)._judge(whole.terms, {dim: sizes})

    def _judge(self, terms: Terms, given: ranges.Ranges) -> Iterator[Finding]:
        for part in terms.parts():
            asked = {dim: given[dim] for dim in part.domains if dim in given}
            try:
                sizes = ranges.counter_example(part, asked) if asked else None
            except search.GaveUpError:
                clause = part.clauses[-1]
                message = (
                    f"the condition {clause.condition} could not be proven for all the given sizes"
                )
                yield UNDECIDED_RANGE.at(clause.node, message, help=_NARROWER)
                continue
            if sizes is not None:
                yield self._refusal(sizes, part.broken_by(sizes) or part.clauses[-1])

    def _replayed(self, asked: ranges.Ranges) -> Iterator[Finding]:
        outcome = replays.try_each(self._given, self._terms, asked, self._at)
        if sizes := outcome.failing:
            yield self._refusal(sizes, self._terms.broken_by(sizes))
        elif doubt := outcome.doubt:
            message = f"this node needs {doubt.need}, which could not be proved for the given sizes"
            advice = _NARROWER if outcome.is_too_wide else "try single sizes with `shapeir verify`"
            yield UNDECIDED_RANGE.at(doubt.node, message, help=advice)

    def _refusal(self, sizes: Mapping[str, int], clause: Clause | None) -> Finding:
        """Return the finding for sizes that break `clause`, or else that fail in a replay."""
        if clause and clause.is_given:
            message = (
                f"no sizes with {format_sizes(sizes)} satisfy the formulas given with --dim: "
                f"{clause.condition}"
            )
            return INPUT_SIZE.at(clause.node, message, help="make the ranges agree with each other")
        replayed = self._at(sizes)
        seen = _first_error(replayed)
        if clause:
            node, detail = clause.node, f"it needs {clause.need} ({clause.condition})"
        else:
            node, detail = replayed.errors[0].node.key, replayed.errors[0].message
        advice = (
            self._contract.whole.instead_of({**self._given.pinned, **sizes}),
            tie_advice(clause.condition, self._given.given) if clause else None,
        )
        return INPUT_SIZE.at(
            seen.node if seen else node,
            f"the model fails at {format_sizes(sizes)}: {seen.message if seen else detail}",
            related=(
                *(self._contract.explain(clause)[1:] if clause else ()),
                *(seen.related if seen else ()),
            ),
            cause=seen.cause if seen else None,
            culprits=seen.culprits if seen else (),
            help="; ".join(filter(None, advice)) or None,
            marks=seen.marks if seen else (),
            sizes=sizes.items(),
        )

    def _at(self, sizes: Mapping[str, int]) -> Inference:
        """Replay the rules with some dims, and the elements of some small inputs, as numbers."""
        inference = self._given
        values = {
            name: tuple(sizes[element.name] for element in elements)
            for name, elements in inference.input_elements.items()
            if all(element.name in sizes for element in elements)
        }
        dims = {
            name: IntegerSet(int(size), int(size))
            for name, size in sizes.items()
            if name in inference.dims
        }
        before = inference.sizes
        return inference.replay(
            replace(before, dims={**inference.given, **dims}, values={**before.values, **values})
        )


def _first_error(inference: Inference) -> Finding | None:
    if not inference.errors:
        return None
    key = inference.errors[0].node.key
    return next((finding for finding in inference.findings if finding.node == key), None)
