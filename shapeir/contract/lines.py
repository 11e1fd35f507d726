"""A contract as a few lines for people."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice

from shapeir.contract.phrasing import phrase
from shapeir.contract.search import example, nearest
from shapeir.contract.solution import Solution, solve_clauses
from shapeir.contract.terms import Clause, Terms
from shapeir.dims import Condition, Origin, Symbol, any_of, negate, origin_of, symbols_in
from shapeir.dims.conditions import Junction
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution

_ROUND_SIZE = 100
_MAX_ILLUSTRATED = 16
"""How many lines get a failing size, as each takes a replay of the rules."""


@dataclass(frozen=True)
class Line:
    """What some dims must satisfy, and why."""

    dims: tuple[str, ...]
    statement: str  # such as "1..512", "= past + sequence" or a formula
    guard: str | None = None  # the values of inputs under which it applies
    reason: str | None = None  # such as "position table"
    node: str | None = None
    failing: Mapping[str, int] = field(default_factory=dict)  # sizes that were seen to fail
    nearest: tuple[int, ...] = ()  # sizes near the failing one that work, where that is one dim


Explain = Callable[[Clause], tuple[str, str]]
"""Gives the reason for a clause in a few words, and the node to name."""

Confirm = Callable[[Mapping[str, int]], bool]
"""Says whether the rules, replayed at some sizes, fail."""


class Writer:
    def __init__(self, terms: Terms, explain: Explain, confirm: Confirm) -> None:
        self.terms, self.explain, self.confirm = terms, explain, confirm
        self.budget = _MAX_ILLUSTRATED

    def lines(self) -> list[Line]:
        terms = self.terms
        plain = [each for each in terms.clauses if each.origin is Origin.INPUT]
        base = solve_clauses(terms.facts(), plain)
        found = [*self._lines(base, terms, every_dim=True)]
        for guard, clauses in _by_guard(terms.clauses).items():
            found += self._guarded(base, plain, guard, clauses)
        return _merged(found)

    def _guarded(
        self, base: Solution, plain: Sequence[Clause], guard: Condition, clauses: Sequence[Clause]
    ) -> Iterator[Line]:
        if guard is True:  # conditions on the values themselves
            for clause in solve_clauses(base.facts, clauses).all_clauses():
                yield self._explained(_formula(clause), clause)
            return
        setting = _setting(guard)
        terms = replace(self.terms, clauses=[*plain, *clauses])
        for line in self._lines(solve_clauses(base.facts, clauses), terms, False, setting):
            yield replace(line, guard=str(guard))

    def _lines(
        self,
        solution: Solution,
        terms: Terms,
        every_dim: bool,
        values: Mapping[str, int] | None = None,
    ) -> Iterator[Line]:
        typical = example(terms, {}) if solution.all_clauses() else None
        tied = frozenset().union(*(clause.symbols for clause in solution.remaining))
        for unknown, domain in terms.domains.items():
            names = (unknown.name,)
            if unknown in solution.defined:
                line = Line(names, f"= {solution.definition(unknown)}")
                clause = solution.defined[unknown]
                yield self._illustrated(line, clause, terms, _nudged(typical, [unknown]), values)
                continue
            sizes = solution.facts.values_of(unknown)
            if unknown in solution.narrowed or (every_dim and sizes != domain):
                clauses = solution.narrowed.get(unknown) or [*solution.defined.values()]
                trials = (
                    {**(typical or {}), unknown.name: size} for size in _outside(sizes, domain)
                )
                yield self._illustrated(
                    Line(names, phrase(sizes)), clauses[-1], terms, trials, values, True
                )
            elif every_dim and (unknown not in tied or not _is_any(domain)):
                yield Line(names, "any" if _is_any(domain) else phrase(domain))
        for clause in solution.remaining:
            nudged = _nudged(typical, sorted(clause.symbols, key=lambda each: each.name))
            breaking = (
                t for t in nudged if Substitution.of(t).condition(clause.condition) is False
            )
            yield self._illustrated(_formula(clause), clause, terms, breaking, values)

    def _illustrated(
        self,
        line: Line,
        clause: Clause,
        terms: Terms,
        trials: Iterator[Mapping[str, int]],
        values: Mapping[str, int] | None,
        alone: bool = False,
    ) -> Line:
        """Add the reason, and the first of `trials` that is confirmed to fail."""
        for sizes in islice(trials, 2) if self.budget > 0 else ():
            shown = {name: sizes[name] for name in _dims_of(clause, line, alone) if name in sizes}
            broken = terms.broken_by(shown if alone else sizes)
            self.budget -= 1
            if broken and self.confirm({**(shown if alone else sizes), **(values or {})}):
                near = nearest(terms, shown, line.dims[0]) if alone else ()
                line = replace(line, failing=shown, nearest=tuple(near))
                return self._explained(line, broken if alone else clause)
        return self._explained(line, clause)

    def _explained(self, line: Line, clause: Clause) -> Line:
        reason, node = self.explain(clause)
        return replace(line, reason=reason, node=node)


def _dims_of(clause: Clause, line: Line, alone: bool) -> Sequence[str]:
    return line.dims if alone else sorted({*line.dims, *(each.name for each in clause.symbols)})


def _formula(clause: Clause) -> Line:
    return Line(tuple(sorted(each.name for each in clause.symbols)), str(clause.condition))


def _is_any(domain: IntegerSet) -> bool:
    return domain.low <= 1 and domain.high is None and domain.period == 1


def _outside(sizes: IntegerSet, domain: IntegerSet) -> Iterator[int]:
    """Yield telling sizes that the dim could have but that do not work."""
    start = max(sizes.low, _ROUND_SIZE if sizes.high is None or sizes.high > _ROUND_SIZE else 0)
    gaps = (size for size in islice(count(start), sizes.period) if size not in sizes)
    above = () if sizes.high is None else domain.ascending(sizes.high + 1)
    runs = (
        gaps if sizes.period > 1 else (),
        above,
        domain.descending(sizes.low - 1),
        sorted(sizes.exceptions),
    )
    found = chain.from_iterable(islice((s for s in run if s in domain), 1) for run in runs)
    return (size for size in found if size not in sizes)


def _nudged(sizes: Mapping[str, int] | None, dims: Sequence[Symbol]) -> Iterator[Mapping[str, int]]:
    """Yield working sizes with one dim moved, further and further."""
    for distance in (1, -1, *(2**power for power in range(1, 21))) if sizes else ():
        for unknown in dims[:8]:
            if sizes and unknown.name in sizes:
                size = sizes[unknown.name] + distance
                if max(1, unknown.bounds[0]) <= size <= unknown.bounds[1]:
                    yield {**sizes, unknown.name: size}


def _by_guard(clauses: Sequence[Clause]) -> dict[Condition, list[Clause]]:
    """Group the clauses that rest on the values of inputs by the values that they apply to."""
    groups: dict[Condition, list[Clause]] = {}
    for clause in (each for each in clauses if each.origin is Origin.VALUE):
        whole = clause.condition
        parts = whole.parts if isinstance(whole, Junction) and not whole.needs_all else (whole,)
        on_sizes = [part for part in parts if origin_of(*symbols_in(part)) is Origin.INPUT]
        guard = (
            negate(any_of(*(part for part in parts if part not in on_sizes))) if on_sizes else True
        )
        inner = replace(clause, condition=any_of(*on_sizes)) if on_sizes else clause
        groups.setdefault(guard, []).append(inner)
    return groups


def _setting(guard: Condition) -> dict[str, int]:
    """Return values of inputs at which `guard` holds, as far as small numbers show any."""
    facts = Facts()
    facts.assume(guard)
    possible = ((each, facts.values_of(each)) for each in symbols_in(guard))
    return {
        each.name: next(chain(values.ascending(0), values.descending(0)))
        for each, values in possible
    }


def _merged(lines: Sequence[Line]) -> list[Line]:
    """Join the lines of single dims that say the same for the same reason."""
    groups: dict[object, list[Line]] = {}
    for index, line in enumerate(lines):
        key = (line.statement, line.guard, line.node) if len(line.dims) == 1 else index
        groups.setdefault(key, []).append(line)
    return [
        replace(group[0], dims=tuple(name for line in group for name in line.dims))
        for group in groups.values()
    ]
