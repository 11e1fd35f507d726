"""A contract as a few lines for people."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TypeVar

from shapeir.analysis.contract.examples import breaking, outside
from shapeir.analysis.contract.meaning import Broadcast, Meant, meant_clauses, note_on_sizes
from shapeir.analysis.contract.phrasing import phrase
from shapeir.analysis.contract.search import nearest
from shapeir.analysis.contract.solution import Solution, solve_clauses
from shapeir.analysis.contract.terms import Clause, Terms
from shapeir.dims import Condition, Origin, Symbol, any_of, negate, origin_of, symbols_in
from shapeir.dims.conditions import alternatives
from shapeir.dims.printing import display_condition, display_dim
from shapeir.dims.sets import IntegerSet

_T = TypeVar("_T")
_MAX_TRIALS = 4
_MANY_CLAUSES = 400
_MAX_ILLUSTRATED = 16
"""How many lines get a failing size, as each takes a search through the clauses."""

_MAX_ILLUSTRATED_OF_MANY = 1


@dataclass(frozen=True)
class Line:
    """What some dims must satisfy, and why."""

    dims: tuple[str, ...]
    statement: str  # such as "1..512", "= past + sequence" or a formula
    is_formula: bool = False  # whether the statement names the dims itself
    guard: str | None = None  # the values of inputs under which it applies
    reason: str | None = None  # such as "position table"
    node: str | None = None
    failing: Mapping[str, int] = field(default_factory=dict)  # sizes that are proven to fail
    nearest: tuple[int, ...] = ()  # sizes near the failing one that work, where that is one dim
    note: str | None = None  # sizes outside the statement that run, though nobody means them
    inputs: tuple[str, ...] = ()  # those whose values it limits. Such a line has no dims


Explain = Callable[[Clause], tuple[str, str]]
"""Gives the reason for a clause in a few words, and the node to name."""


@dataclass(frozen=True)
class Reading:
    """Some terms with their solution."""

    terms: Terms
    solution: Solution


class Writer:
    """Solves some terms, and gives each line its reason and a size that fails."""

    def __init__(self, terms: Terms, explain: Explain, broadcast: Broadcast) -> None:
        self.terms, self.explain, self.broadcast = terms, explain, broadcast
        is_small = len(terms.clauses) + len(terms.domains) <= _MANY_CLAUSES
        self.budget = _MAX_ILLUSTRATED if is_small else _MAX_ILLUSTRATED_OF_MANY
        self.illustrated: dict[tuple[str, str], Line] = {}  # by statement and node
        self.plain = [clause for clause in terms.clauses if clause.origin is Origin.INPUT]

    @cached_property
    def exact(self) -> Reading:
        """All the sizes that run."""
        return Reading(self.terms, solve_clauses(self.terms.facts(), self.plain))

    def lines(self) -> list[Line]:
        plain, exact, meant = self.plain, self.exact, self.meant
        found = [*self._lines(meant, exact)]
        for guard, clauses in _by_guard(self.terms.clauses).items():
            self.illustrated.clear()
            found += self._guarded(meant.solution, plain, guard, clauses)
        return _merged(found)

    @cached_property
    def meant(self) -> Reading:
        """The terms without the sizes that run only by accident."""
        exact, plain = self.exact, self.plain
        terms = replace(exact.terms, clauses=plain)
        stricter = meant_clauses(terms, exact.solution, self.broadcast)
        if not stricter:
            return exact
        terms = replace(terms, clauses=[stricter.get(clause, clause) for clause in plain])
        return Reading(terms, solve_clauses(terms.facts(), terms.clauses))

    def _guarded(
        self, base: Solution, plain: Sequence[Clause], guard: Condition, clauses: Sequence[Clause]
    ) -> Iterator[Line]:
        solution = solve_clauses(base.facts, clauses)
        if guard is True:  # conditions on the values themselves
            for clause in solution.all_clauses():
                yield self._explained(_formula(clause), clause)
            return
        reading = Reading(replace(self.terms, clauses=[*plain, *clauses]), solution)
        for line in self._lines(reading, reading, every_dim=False):
            yield replace(line, guard=display_condition(guard))

    def _lines(self, meant: Reading, exact: Reading, every_dim: bool = True) -> Iterator[Line]:
        """Yield what is `meant`, of every dim or only of those that its clauses narrow."""
        solution, statements = meant.solution, meant.solution.statements()
        tied = frozenset().union(*(clause.symbols for clause in statements))
        ties = (*exact.solution.remaining, *exact.solution.defined.values())
        exactly_tied = frozenset().union(*(clause.symbols for clause in ties))
        explained: dict[tuple[str, str | None], Line] = {}
        for unknown, domain in meant.terms.domains.items():
            names, sizes = (unknown.name,), solution.facts.values_of(unknown)
            if clause := solution.defined.get(unknown):
                statement = f"= {display_dim(solution.definition(unknown))}"
                line = Line(names, statement, note=_note(clause))
                if explained.setdefault((statement, line.note), line) is line:
                    yield self._with_sizes(line, clause, meant, exact)
                else:  # it is merged into the first, whose reason and example stand for both
                    yield line
            elif unknown in solution.narrowed or (every_dim and sizes != domain):
                clauses = solution.narrowed.get(unknown, [])
                line = self._with_size(unknown, solution.reason_for(unknown), meant, exact)
                if unknown in exactly_tied:
                    yield replace(line, note=next(filter(None, map(_note, clauses)), None))
                elif meant is exact:
                    yield line
                else:
                    yield replace(line, note=note_on_sizes(unknown, exact.solution, solution))
            elif every_dim and (unknown not in tied or not _is_any(domain)):
                yield Line(names, "any" if _is_any(domain) else phrase(domain))
        for clause in statements:
            yield self._with_sizes(_formula(clause), clause, meant, exact)

    def _with_size(self, unknown: Symbol, clause: Clause, meant: Reading, exact: Reading) -> Line:
        """Return the line of one dim, with a size that fails and the node at which it does."""
        name, possible = unknown.name, meant.solution.facts.values_of(unknown)
        line = Line((name,), phrase(possible))
        for size in self._affordable(outside(possible, meant.terms.domains[unknown])):
            sizes = {name: size}
            if broken := exact.terms.broken_by(sizes):
                key = (line.statement, broken.node)
                if key not in self.illustrated:
                    near = (*nearest(meant.terms, sizes, name),)
                    self.illustrated[key] = self._explained(replace(line, nearest=near), broken)
                return replace(self.illustrated[key], dims=(name,), failing=sizes)
        return self._explained(line, clause)

    def _with_sizes(self, line: Line, clause: Clause, meant: Reading, exact: Reading) -> Line:
        """Add to a line that ties dims together a size for each at which it fails."""
        for sizes in self._affordable(breaking(meant.terms, meant.solution.facts, clause)):
            if exact.terms.broken_by(sizes):
                names = {unknown.name for unknown in clause.symbols}
                line = replace(line, failing={k: v for k, v in sizes.items() if k in names})
                break
        return self._explained(replace(line, note=_note(clause)), clause)

    def _affordable(self, trials: Iterator[_T]) -> Iterator[_T]:
        """Return the first few trials for one more line, or none once the budget is spent."""
        self.budget -= 1
        return islice(trials, _MAX_TRIALS if self.budget >= 0 else 0)

    def _explained(self, line: Line, clause: Clause) -> Line:
        reason, node = self.explain(clause)
        return replace(line, reason=reason, node=node)


def _note(clause: Clause) -> str | None:
    return clause.note if isinstance(clause, Meant) else None


def _formula(clause: Clause) -> Line:
    names = tuple(sorted(unknown.name for unknown in clause.symbols))
    return Line(names, display_condition(clause.condition), is_formula=True)


def _is_any(domain: IntegerSet) -> bool:
    return domain.low <= 1 and domain.high is None and domain.period == 1


def _by_guard(clauses: Sequence[Clause]) -> dict[Condition, list[Clause]]:
    """Group the clauses that rest on the values of inputs by the values that they apply to."""
    groups: dict[Condition, list[Clause]] = {}
    for clause in (candidate for candidate in clauses if candidate.origin is Origin.VALUE):
        parts = alternatives(clause.condition)
        on_sizes = [part for part in parts if origin_of(*symbols_in(part)) is Origin.INPUT]
        if on_sizes:
            guard = negate(any_of(*(part for part in parts if part not in on_sizes)))
            groups.setdefault(guard, []).append(replace(clause, condition=any_of(*on_sizes)))
        else:
            groups.setdefault(True, []).append(clause)
    return groups


def _merged(lines: Sequence[Line]) -> list[Line]:
    """Join the lines of single dims that say the same for the same reason."""
    groups: dict[object, list[Line]] = {}
    for index, line in enumerate(lines):
        node = None if line.statement.startswith("=") else line.node
        key = index if line.is_formula else (line.statement, line.guard, node, line.note)
        groups.setdefault(key, []).append(line)
    return [
        replace(group[0], dims=tuple(name for line in group for name in line.dims))
        for group in groups.values()
    ]
