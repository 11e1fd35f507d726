"""Reducing many conditions to a few statements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from shapeir.analysis.contract.terms import Clause
from shapeir.dims import Condition, Dim, Symbol, all_of, any_of, eq, ge, symbols_in
from shapeir.dims.conditions import (
    Compare,
    Junction,
    Relation,
    alternatives,
    comparisons,
    conjuncts,
)
from shapeir.dims.expr import Apply, Function
from shapeir.dims.facts import Facts

_MAX_ROUNDS = 6
_MAX_COMPARED = 24
_MAX_TIDIED_DIMS = 12
_MAX_CASES = 4


@dataclass
class Solution:
    """The sizes left to each dim in `facts`, the dims that others define, and what remains."""

    facts: Facts
    narrowed: dict[Symbol, list[Clause]] = field(default_factory=dict)
    defined: dict[Symbol, Clause] = field(default_factory=dict)
    remaining: list[Clause] = field(default_factory=list)

    def statements(self) -> list[Clause]:
        """Return the remaining clauses in the form to show, which takes many proofs to find."""
        return [c.restated(tidied(self.facts, c.condition)) for c in self.remaining]

    def all_clauses(self) -> list[Clause]:
        last = (clauses[-1] for clauses in self.narrowed.values())
        return [*last, *self.defined.values(), *self.statements()]

    def reason_for(self, unknown: Symbol) -> Clause:
        """Return the clause that narrows a dim, by itself or by defining another dim with it."""
        if unknown in self.narrowed:
            return self.narrowed[unknown][-1]
        return min(self.defined.values(), key=lambda clause: unknown not in clause.symbols)

    def definition(self, unknown: Symbol) -> Dim:
        return self.facts.simplify(unknown)


def solve_clauses(facts: Facts, clauses: Iterable[Clause]) -> Solution:
    """Learn all that clauses say of single dims, and keep the fewest of the rest."""
    solution = Solution(facts.copy(), remaining=list(clauses))
    for _ in range(_MAX_ROUNDS):
        count, pending, solution.remaining = solution.facts.count, solution.remaining, []
        for clause in pending:
            for part in conjuncts(solution.facts.reduce(clause.condition)):
                if (reduced := solution.facts.reduce(part)) is not True:
                    _take(solution, clause.restated(reduced))
        if solution.facts.count == count and not _untangle(solution):
            break
    solution.remaining = _fewest(solution.facts, solution.remaining)
    return solution


def _untangle(solution: Solution) -> bool:
    """Restate each clause that those before it make shorter, or about one dim at a time."""
    if len(solution.remaining) < 2:
        return False
    facts, progress = solution.facts.copy(), False
    for index, clause in enumerate(solution.remaining[:_MAX_COMPARED]):
        reduced = facts.reduce(clause.condition)
        is_plain = all(len(symbols_in(part)) == 1 for part in conjuncts(reduced))
        if reduced != clause.condition and (
            is_plain or _length(reduced) < _length(clause.condition)
        ):
            solution.remaining[index], progress = clause.restated(reduced), True
        facts.assume(reduced)
    return progress


def _length(condition: Condition) -> int:
    return sum(comparison.difference.size for comparison in comparisons(condition))


def _take(solution: Solution, clause: Clause) -> None:
    facts, condition = solution.facts, clause.condition
    if len(clause.symbols) == 1 and facts.solves(condition) and facts.assume(condition):
        solution.narrowed.setdefault(next(iter(clause.symbols)), []).append(clause)
    elif facts.defines(condition) and facts.assume(condition):
        changed = (unknown for unknown in clause.symbols if facts.simplify(unknown) is not unknown)
        solution.defined.update(dict.fromkeys(changed, clause))
    else:
        solution.remaining.append(clause)


def _fewest(facts: Facts, clauses: Sequence[Clause]) -> list[Clause]:
    """Drop each clause that the others imply, and simplify it by them."""
    distinct = {facts.reduce(clause.condition): clause for clause in reversed(clauses)}
    distinct.pop(True, None)
    kept = [clause.restated(reduced) for reduced, clause in reversed(distinct.items())]
    if 1 < len(kept) <= _MAX_COMPARED:
        kept = _joined(facts, _independent(facts, kept))
    return kept


def _independent(facts: Facts, clauses: list[Clause]) -> list[Clause]:
    kept = clauses
    for clause in reversed(clauses):
        others = facts.copy()
        agree = all(others.assume(other.condition) for other in kept if other is not clause)
        if agree and others.proves(clause.condition):
            kept = [other for other in kept if other is not clause]
    return kept


def _joined(facts: Facts, clauses: Sequence[Clause]) -> list[Clause]:
    """Replace two choices about the same dims with one, if that is no longer than either."""
    kept: list[Clause] = []
    choices: dict[frozenset[Symbol], int] = {}
    for clause in clauses:
        if 1 < len(alternatives(clause.condition)) <= _MAX_CASES:
            index = choices.setdefault(clause.symbols, len(kept))
            if index < len(kept):
                first = kept[index].condition
                both = _in_each_case(facts, first, clause.condition)
                if 0 < _length(both) <= max(_length(first), _length(clause.condition)):
                    kept[index] = clause.restated(both)
                    continue
        kept.append(clause)
    return kept


def _in_each_case(facts: Facts, choice: Condition, other: Condition) -> Condition:
    """Return that both conditions hold, with `other` simplified for each case of `choice`."""
    cases = ((case, facts.given(case)) for case in alternatives(choice))
    both = (all_of(case, given.reduce(other)) for case, given in cases if given)
    return tidied(facts, any_of(*both))


def tidied(facts: Facts, condition: Condition) -> Condition:
    """Drop each alternative that the others cover, and put the degenerate ones last."""
    if not isinstance(condition, Junction) or condition.needs_all:
        return condition
    if len(condition.symbols) > _MAX_TIDIED_DIMS:
        return condition
    cases = any_of(*(facts.reduce(_by_cases(facts, part)) for part in condition.parts))
    if not isinstance(cases, Junction) or cases.needs_all or len(cases.parts) > _MAX_COMPARED:
        return cases
    parts = sorted(cases.parts, key=lambda part: len(symbols_in(part)), reverse=True)
    for part in parts[::-1]:
        others = [other for other in parts if other is not part]
        given = facts.given(part)
        if given is None or given.proves(any_of(*others)):
            parts = others
    return Junction(False, tuple(parts)) if len(parts) > 1 else any_of(*parts)


def _by_cases(facts: Facts, condition: Condition) -> Condition:
    """Write `min(a, b) == 1` as `a == 1 or b == 1`, where neither can be less."""
    if not isinstance(condition, Compare) or condition.relation is not Relation.EQ:
        return condition
    least = -condition.difference.constant
    atom = condition.difference + least
    if isinstance(atom, Apply) and atom.function is Function.MIN and facts.proves(ge(atom, least)):
        return any_of(*(eq(argument, least) for argument in atom.arguments))
    return condition
