"""A contract as a few lines for people."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import TypeVar

from shapeir.contract.examples import breaking, outside
from shapeir.contract.phrasing import phrase
from shapeir.contract.search import nearest
from shapeir.contract.solution import Solution, solve_clauses
from shapeir.contract.terms import Clause, Terms
from shapeir.dims import Condition, Origin, any_of, negate, origin_of, symbols_in
from shapeir.dims.conditions import Junction
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet

_T = TypeVar("_T")
_MAX_TRIALS = 2
_MANY_CLAUSES = 400
_MAX_ILLUSTRATED = 16
"""How many lines get a failing size, as each takes a replay of the rules."""


@dataclass(frozen=True)
class Line:
    """What some dims must satisfy, and why."""

    dims: tuple[str, ...]
    statement: str  # such as "1..512", "= past + sequence" or a formula
    is_formula: bool = False  # whether the statement names the dims itself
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
    """Solves some terms, and gives each line its reason and a size that fails."""

    def __init__(self, terms: Terms, explain: Explain, confirm: Confirm) -> None:
        self.terms, self.explain, self.confirm = terms, explain, confirm
        is_small = len(terms.clauses) + len(terms.domains) <= _MANY_CLAUSES
        self.budget = _MAX_ILLUSTRATED if is_small else 1

    def lines(self) -> list[Line]:
        terms = self.terms
        plain = [each for each in terms.clauses if each.origin is Origin.INPUT]
        base = solve_clauses(terms.facts(), plain)
        found = [*self._lines(base, terms)]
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
        for line in self._lines(solve_clauses(base.facts, clauses), terms, setting):
            yield replace(line, guard=str(guard))

    def _lines(
        self, solution: Solution, terms: Terms, values: Mapping[str, int] | None = None
    ) -> Iterator[Line]:
        """Yield what `solution` says: of every dim, or under some `values` of those it narrows."""
        tied = frozenset().union(*(clause.symbols for clause in solution.remaining))
        for unknown, domain in terms.domains.items():
            names, sizes = (unknown.name,), solution.facts.values_of(unknown)
            if clause := solution.defined.get(unknown):
                line = Line(names, f"= {solution.definition(unknown)}")
                yield self._with_sizes(line, clause, terms, solution, values)
            elif unknown in solution.narrowed or (values is None and sizes != domain):
                clause = (solution.narrowed.get(unknown) or [*solution.defined.values()])[-1]
                trials = outside(sizes, domain)
                yield self._with_size(Line(names, phrase(sizes)), clause, terms, trials, values)
            elif values is None and (unknown not in tied or not _is_any(domain)):
                yield Line(names, "any" if _is_any(domain) else phrase(domain))
        for clause in solution.remaining:
            yield self._with_sizes(_formula(clause), clause, terms, solution, values)

    def _with_size(
        self,
        line: Line,
        clause: Clause,
        terms: Terms,
        trials: Iterator[int],
        values: Mapping[str, int] | None,
    ) -> Line:
        """Add to the line of one dim a size that fails, and the node at which it does."""
        (name,) = line.dims
        for size in self._affordable(trials):
            sizes = {name: size}
            if (broken := terms.broken_by(sizes)) and self._confirmed(sizes, values):
                line = replace(line, failing=sizes, nearest=(*nearest(terms, sizes, name),))
                return self._explained(line, broken)
        return self._explained(line, clause)

    def _with_sizes(
        self,
        line: Line,
        clause: Clause,
        terms: Terms,
        solution: Solution,
        values: Mapping[str, int] | None,
    ) -> Line:
        """Add to a line that ties dims together a size for each at which it fails."""
        trials = breaking(terms, solution.facts, clause)
        for sizes in self._affordable(trials):
            if self._confirmed(sizes, values):
                names = {each.name for each in clause.symbols}
                line = replace(line, failing={k: v for k, v in sizes.items() if k in names})
                break
        return self._explained(line, clause)

    def _affordable(self, trials: Iterator[_T]) -> Iterator[_T]:
        """Return the first few trials for one more line, or none once the budget is spent."""
        self.budget -= 1
        return islice(trials, _MAX_TRIALS if self.budget >= 0 else 0)

    def _confirmed(self, sizes: Mapping[str, int], values: Mapping[str, int] | None) -> bool:
        return self.confirm({**sizes, **(values or {})})

    def _explained(self, line: Line, clause: Clause) -> Line:
        reason, node = self.explain(clause)
        return replace(line, reason=reason, node=node)


def _formula(clause: Clause) -> Line:
    names = tuple(sorted(each.name for each in clause.symbols))
    return Line(names, str(clause.condition), is_formula=True)


def _is_any(domain: IntegerSet) -> bool:
    return domain.low <= 1 and domain.high is None and domain.period == 1


def _by_guard(clauses: Sequence[Clause]) -> dict[Condition, list[Clause]]:
    """Group the clauses that rest on the values of inputs by the values that they apply to."""
    groups: dict[Condition, list[Clause]] = {}
    for clause in (each for each in clauses if each.origin is Origin.VALUE):
        whole = clause.condition
        parts = whole.parts if isinstance(whole, Junction) and not whole.needs_all else (whole,)
        on_sizes = [part for part in parts if origin_of(*symbols_in(part)) is Origin.INPUT]
        if on_sizes:
            guard = negate(any_of(*(part for part in parts if part not in on_sizes)))
            groups.setdefault(guard, []).append(replace(clause, condition=any_of(*on_sizes)))
        else:
            groups.setdefault(True, []).append(clause)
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
        node = None if line.statement.startswith("=") else line.node
        key = index if line.is_formula else (line.statement, line.guard, node)
        groups.setdefault(key, []).append(line)
    return [
        replace(group[0], dims=tuple(name for line in group for name in line.dims))
        for group in groups.values()
    ]
