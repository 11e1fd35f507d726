"""The contract of one model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from shapeir.analysis.contract import search
from shapeir.analysis.contract.ceilings import ceilings, narrowed
from shapeir.analysis.contract.first_step import empty_cache_findings
from shapeir.analysis.contract.frozen import frozen_counts, frozen_dims
from shapeir.analysis.contract.lines import Line, Writer
from shapeir.analysis.contract.phrasing import phrase
from shapeir.analysis.contract.range_check import RangeCheck
from shapeir.analysis.contract.reasons import reason_for
from shapeir.analysis.contract.recorded import with_recorded_limits
from shapeir.analysis.contract.samples import uneven
from shapeir.analysis.contract.terms import Clause, Terms, format_sizes
from shapeir.analysis.contract.ties import asked_values, implied_ties, tie_clauses
from shapeir.analysis.contract.value_limits import (
    ValueLimit,
    range_findings,
    value_limits,
    value_lines,
    working_ranges,
)
from shapeir.analysis.shapes import Inference
from shapeir.collector import collection_paused
from shapeir.dims import Condition, Dim, Origin, Symbol, negate, symbols_in
from shapeir.dims.conditions import Compare, Junction, Relation, comparisons
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import UNDECIDED_RANGE
from shapeir.findings.operators import BROADCAST_MISMATCH
from shapeir.inference import Requirement
from shapeir.tensor import TensorShape
from shapeir.wording import counted, listed


class Contract:
    """The input sizes at which a model works, within any sizes that were given."""

    def __init__(self, inference: Inference, *, loads: bool = True) -> None:
        self._given, self._loads = inference, loads
        self._reasons: dict[tuple[str, str], tuple[str, str]] = {}

    def accepts(self, shapes: Mapping[str, Sequence[int]]) -> bool:
        """Return False if these shapes of some or all inputs are proven not to work."""
        sizes = self.terms.bind(shapes)
        if sizes is None or self.is_empty or not self.terms.admits(sizes):
            return False
        if not self.is_partial:
            return True
        pinned = {
            name: tuple(map(_only, shape))
            for name, shape in shapes.items()
            if isinstance(self.terms.inputs[name], TensorShape)
        }
        before = self.inference.sizes
        replayed = self.inference.replay(replace(before, shapes={**before.shapes, **pinned}))
        return not replayed.fails

    def holds(self, condition: Condition) -> bool | None:
        """Return True if a condition holds at every accepted size, False if at none, else None."""
        if isinstance(condition, bool):
            return condition
        if not isinstance(condition, Compare | Junction):
            raise TypeError(f"a condition is made by eq, le, divisible and so on: {condition!r}")
        if self.is_empty:
            return None
        facts = self.inference.facts
        if isinstance(reduced := facts.reduce(condition), bool):
            return reduced
        if facts.given(reduced) is None:
            return False
        return True if facts.given(negate(reduced)) is None else None

    @property
    def is_empty(self) -> bool:
        """Whether the model has an error at every size."""
        return self.inference.fails or not self._loads

    @cached_property
    def is_partial(self) -> bool:
        """Whether a size that it accepts may yet fail, for a reason that could not be followed."""
        return bool(self.undecided or self.inference.unchecked or self.inference.is_lossy)

    @cached_property
    def undecided(self) -> list[Clause]:
        """The conditions that rest on data, or on sizes that are unknown."""
        return [clause for clause in self.terms.clauses if clause.origin > Origin.VALUE]

    @property
    def undecided_needs(self) -> list[tuple[str, str]]:
        """The node and the need of each undecided condition, none of them twice."""
        return [*dict.fromkeys((clause.node, clause.need) for clause in self.undecided)]

    @cached_property
    def lines(self) -> list[Line]:
        """What each dim must satisfy, and then the values of each input."""
        if self.is_empty:
            return []
        dims = self.inference.dims
        pinned = [Line((name,), str(size)) for name, size in dims.items() if isinstance(size, int)]
        given, tied = self.inference.given, self.terms.ties.keys() & self.terms.symbols.keys()
        pinned += (Line((name,), phrase(sizes)) for name, sizes in given.items() if name in tied)
        with collection_paused():
            sizes = with_recorded_limits(self.inference, [*pinned, *self.writer.lines()])
            return [*sizes, *value_lines(self._value_limits)]

    @cached_property
    def writer(self) -> Writer:
        """Holds the solved terms, which the lines and the numbers share."""
        return Writer(self.terms, self.explain, self._broadcast)

    @cached_property
    def values(self) -> Mapping[str, range]:
        """The values that work, for each input that indexes a table of a known size."""
        return working_ranges(self._value_limits)

    @cached_property
    def _value_limits(self) -> list[ValueLimit]:
        return [] if self.is_empty else value_limits(self.inference)

    @cached_property
    def assumptions(self) -> list[str]:
        """What is taken for granted."""
        terms, found = self.terms, []
        shapes = (kind for kind in terms.inputs.values() if isinstance(kind, TensorShape))
        uses = Counter(dim for shape in shapes if shape.has_rank for dim in shape)
        if shared := [dim.name for dim in terms.domains if uses[dim] > 1]:
            found.append(f"equal names mean equal sizes ({listed(shared)})")
        if any(dim.name not in self.inference.given for dim in terms.domains):
            empty = [dim.name for dim, sizes in terms.domains.items() if sizes.low == 0]
            but = f", but {listed(empty)} may be 0" if empty else ""
            found.append(f"input dims are 1 or more{but}")
        if count := len(terms.optional):
            found.append(f"the default value holds for {counted(count, 'input')} with one")
        return found

    @cached_property
    def terms(self) -> Terms:
        """The contract as data."""
        inference, graph = self.inference, self.inference.graph
        symbols = (dim for dim in inference.dims.values() if isinstance(dim, Symbol))
        return Terms(
            {name: inference.input_type(name) for name in inference.declared},
            {node.inputs[0]: inference.final_type(node.inputs[0]) for node in graph.outputs},
            {
                dim: inference.given.get(dim.name) or IntegerSet(int(dim.bounds[0]))
                for dim in symbols
            },
            [
                *tie_clauses(inference),
                *(Clause(r.holds, r.node.key, r.need) for r in inference.requirements),
            ],
            frozenset(node.outputs[0] for node in graph.declared if node in graph.stored),
            inference.ties,
        )

    @cached_property
    def meant(self) -> Contract:
        """The contract with the ties that the model implies, as if the user had given them."""
        given, clauses = self._given, self.terms.clauses
        asked = (test for c in clauses if not c.is_given for test in comparisons(c.condition))
        if given.fails or not any(test.relation is Relation.EQ for test in asked):
            return self
        ties = implied_ties((self.whole if given.given else self).terms.clauses)
        # A size of 1 that the user asks for is meant to broadcast.
        ties = {name: formula for name, formula in ties.items() if given.dims.get(name) != 1}
        if not ties:
            return self
        tied = given.replay(replace(given.sizes, ties={**given.sizes.ties, **ties}))
        return self if tied.fails else Contract(tied, loads=self._loads)

    def example(
        self, fixed: Mapping[str, int] | None = None, near: Mapping[str, int] | None = None
    ) -> dict[str, int] | None:
        """Return a working size for each dim: those `fixed`, and others small or `near` one."""
        if self.is_empty:
            return None
        fixed, meant = fixed or {}, self.meant
        sizes = search.example(meant.terms, fixed, near)
        if meant is self:
            return sizes
        tied = meant.terms.ties.items()
        pinned = {name: n for name, n in tied if name in self.terms.symbols and isinstance(n, int)}
        if sizes is not None and all(
            fixed.get(name, size) == size for name, size in pinned.items()
        ):
            return {**sizes, **pinned}
        return search.example(self.terms, fixed, near)

    def counterexample(self, condition: Condition, apart: str) -> dict[str, int] | None:
        """Return ordinary sizes that work and make a condition false, if a few tries find any.

        The dim `apart` is tried both far below the others and above them.
        """
        for wish in ({}, *uneven(self.terms.symbols, apart)):
            sizes = self.example(near=wish)
            if sizes is not None and Substitution.of(sizes).condition(condition) is False:
                return sizes
        return None

    def sizes_of(self, dim: str) -> IntegerSet:
        """Return the sizes of one dim that are not ruled out whatever the others are."""
        return self._sizes[dim]

    @cached_property
    def _sizes(self) -> Mapping[str, IntegerSet]:
        return self.sizes_by(self.inference.facts)

    def sizes_by(self, facts: Facts) -> dict[str, IntegerSet]:
        """Return the sizes that some facts, such as those of a solution, leave to each dim."""
        known = {name: facts.values_of(dim) for name, dim in self.terms.symbols.items()}
        return narrowed(known, self.ceilings, self.terms.ties)

    @cached_property
    def ceilings(self) -> list[Condition]:
        """The limits on sums of dims, such as `past + sequence <= 128`."""
        asked = (*self.inference.premises.values(), *(c.condition for c in self.terms.clauses))
        found = (limit for condition in asked for limit in ceilings(condition))
        return [limit for limit in found if len(symbols_in(limit)) > 1]

    @cached_property
    def advice(self) -> str | None:
        """The sizes nearest to given ones that fail, if the model works at any."""
        if self.inference is self._given:
            return None
        return self.instead_of({name: sizes.low for name, sizes in self._given.given.items()})

    def findings(self) -> Iterator[Finding]:
        """Yield the given ranges that do not all work, and the dims that are too limited."""
        if self._given.fails:
            return
        given, off_table = self._given, set[str | None]()
        if given.sizes.value_ranges:
            for finding in range_findings(given, self.terms, self._value_limits):
                if finding.severity is Severity.ERROR:
                    off_table.add(finding.node)
                yield finding
        if given.requirements and not given.given:
            yield from frozen_dims(given, self.terms)
            yield from frozen_counts(given)
            yield from empty_cache_findings(given, self.terms)
        values = asked_values(given, self.terms)
        if values or any(sizes.only is None for sizes in given.given.values()):
            # A small input may be an index too, which one finding is enough for.
            found = RangeCheck(self.meant).findings(values)
            yield from (f for f in found if not (values and f.node in off_table))

    def unchecked_ranges(self, reason: str) -> Iterator[Finding]:
        """Yield a finding that the given ranges were not checked, if any were given."""
        dims = (name for name, sizes in self._given.given.items() if sizes.low != sizes.high)
        if names := [*dims, *self._given.sizes.value_ranges]:
            message = f"the range of {listed(names)} was not checked: {reason}"
            yield UNDECIDED_RANGE.at(None, message)

    @cached_property
    def inference(self) -> Inference:
        """The sweep that it is about: without the given sizes, if those are what fails."""
        if self._given.fails and self._given.given and not self._unbounded.fails:
            return self._unbounded
        return self._given

    @cached_property
    def whole(self) -> Contract:
        """The contract without the given sizes."""
        return Contract(self._unbounded)

    @cached_property
    def _unbounded(self) -> Inference:
        return self._given.replay(replace(self._given.sizes, shapes={}, dims={}))

    def instead_of(self, sizes: Mapping[str, int]) -> str | None:
        """Return the nearest sizes that work, changing one dim, or else as few as will do."""
        terms = self.terms
        sizes = {name: size for name, size in sizes.items() if name in terms.symbols}
        options = []
        for part in (candidate for candidate in terms.parts() if not candidate.admits(sizes)):
            own = {name: size for name, size in sizes.items() if name in part.symbols}
            for name in [*own][:8]:
                if found := search.nearest(part, own, name):
                    options.append(f"{name}={listed(found, 'or')}")
                    break
            else:
                if near := search.example(part, {}, own):
                    options.append(format_sizes({name: near[name] for name in own}))
        return f"the nearest that work: {'; '.join(options)}" if options else None

    def explain(self, clause: Clause) -> tuple[str, str]:
        """Return the reason for a clause, and the node to name with it."""
        if clause.is_given:
            return clause.need, clause.node
        key = (clause.node, clause.need)
        if key not in self._reasons:
            self._reasons[key] = reason_for(self.inference, self._requirements[key])
        return self._reasons[key]

    def _broadcast(self, clause: Clause) -> Sequence[Dim]:
        return self._broadcasts.get((clause.node, clause.condition), ())

    @cached_property
    def _broadcasts(self) -> Mapping[tuple[str, Condition], Sequence[Dim]]:
        """The two sizes of each broadcast that is needed whichever branches run."""
        return {
            (needed.node.key, needed.condition): needed.dims
            for needed in self.inference.requirements
            if needed.code is BROADCAST_MISMATCH and needed.guard is True and len(needed.dims) == 2
        }

    @cached_property
    def _requirements(self) -> Mapping[tuple[str, str], Requirement]:
        return {(r.node.key, r.need): r for r in reversed(self.inference.requirements)}


def _only(size: int) -> IntegerSet:
    return IntegerSet(int(size), int(size))
