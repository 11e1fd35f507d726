"""Telling the sizes that are meant from those that merely run.

Two sizes that meet in a broadcast are meant to be equal, though the node also runs if one is 1.
A mask is meant to be as long as the cache and the new tokens, though a longer one is cut.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shapeir.analysis.contract.phrasing import phrase
from shapeir.analysis.contract.solution import Solution, solve_clauses, tidied
from shapeir.analysis.contract.terms import Clause, Terms
from shapeir.dims import Condition, Dim, Symbol, any_of, eq
from shapeir.dims.conditions import Compare, Relation, alternatives
from shapeir.dims.facts import Facts
from shapeir.dims.printing import display_condition, display_name

_LONGEST_NOTE = 150
_MAX_COMPARED_SIZES = 1 << 16
_BROADCASTS = "a size of 1 broadcasts"

Broadcast = Callable[[Clause], Sequence[Dim]]
"""Gives the two sizes that a clause needs to broadcast, or none for any other clause."""


@dataclass(frozen=True)
class Meant(Clause):
    """A clause that is stricter than what its node needs."""

    note: str = ""  # what else runs


def meant_clauses(terms: Terms, exact: Solution, broadcast: Broadcast) -> dict[Clause, Meant]:
    """Return a stricter clause for each one that also lets through sizes that nobody means."""
    found: dict[Clause, Meant] = {}
    for clause in terms.clauses:
        if meant := _meant(clause, exact.facts, broadcast):
            found[clause] = meant
    if not found:
        return {}
    chosen: dict[Clause, Meant] = {}
    for part in terms.parts():
        own = {clause: found[clause] for clause in part.clauses if clause in found}
        if own and _is_plausible(part, [own.get(c, c) for c in part.clauses], exact):
            chosen.update(own)
    return chosen


def note_on_sizes(unknown: Symbol, exact: Solution, meant: Solution) -> str | None:
    """Return a note on the sizes of a dim that run and are not meant, if it has any."""
    runs = exact.facts.values_of(unknown)
    extra = runs.difference(meant.facts.values_of(unknown), _MAX_COMPARED_SIZES)
    if extra is None or extra.is_empty:
        return None
    text = f"also runs at {phrase(extra)}, because {_BROADCASTS}"
    return text if len(text) <= _LONGEST_NOTE else f"more sizes run, because {_BROADCASTS}"


def _meant(clause: Clause, facts: Facts, broadcast: Broadcast) -> Meant | None:
    condition, notes = clause.condition, []
    if len(alternatives(condition)) > 1 and (sizes := broadcast(clause)):
        equal = eq(*sizes)
        if not isinstance(facts.reduce(equal), bool):
            condition = equal
            notes.append(_note_on_broadcast(clause.condition, equal, facts))
    if total := _total_in(condition):
        assert isinstance(condition, Compare)
        condition = eq(condition.difference, 0)
        notes.append(f"the node also takes a larger {display_name(total.name)}")
    if not notes or clause.is_given:
        return None
    return Meant(condition, clause.node, clause.need, note="; ".join(notes))


def _note_on_broadcast(whole: Condition, equal: Condition, facts: Facts) -> str:
    cases = alternatives(tidied(facts, whole))
    given = facts.given(equal) or facts
    others = any_of(*(case for case in cases if not given.proves(case)))
    text = f"{_BROADCASTS}, so the node also takes {display_condition(others)}"
    is_readable = not isinstance(others, bool) and len(text) <= _LONGEST_NOTE
    return text if is_readable else f"{_BROADCASTS}, so the node takes more sizes"


def _total_in(condition: Condition) -> Symbol | None:
    """Return `total` from a condition such as `total >= past + sequence`."""
    if not isinstance(condition, Compare) or condition.relation is not Relation.GE:
        return None
    terms = condition.difference.terms
    if condition.difference.constant or len(terms) < 3:
        return None
    if any(len(atoms) > 1 or not isinstance(atoms[0], Symbol) for atoms, _ in terms):
        return None
    totals = [atoms[0] for atoms, factor in terms if factor == 1]
    parts = [atoms[0] for atoms, factor in terms if factor == -1]
    is_sum = len(totals) == 1 and len(parts) == len(terms) - 1
    return totals[0] if is_sum and isinstance(totals[0], Symbol) else None


def _is_plausible(part: Terms, clauses: Sequence[Clause], exact: Solution) -> bool:
    """Return whether the stricter clauses leave some sizes, and force no more dims to be 1."""
    solution = solve_clauses(part.facts(), clauses)
    facts = solution.facts
    if not all(facts.assume(clause.condition) for clause in solution.remaining):
        return False
    ones = (unknown for unknown in part.domains if facts.simplify(unknown) == 1)
    return all(exact.facts.simplify(unknown) == 1 for unknown in ones)
