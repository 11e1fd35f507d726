"""What one analysis has learnt about its symbols, and simplification under it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import inf
from operator import itemgetter

from shapeir.dims import products
from shapeir.dims.conditions import (
    Compare,
    Condition,
    Junction,
    Relation,
    any_of,
    compare,
    comparisons,
    condition_of,
    eq,
    ge,
    junction,
    le,
    negate,
    symbols_in,
)
from shapeir.dims.corners import without_corner
from shapeir.dims.domains import Domains
from shapeir.dims.expr import (
    Apply,
    Dim,
    Expr,
    Function,
    Monomial,
    Symbol,
    combine,
    origin_of,
    polynomial,
    probes,
    size,
    symbols_of,
)
from shapeir.dims.memoization import remembered
from shapeir.dims.proofs import prove_nonnegative
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import BUILD, map_atoms

_MAX_RELATED = 24
"""How many facts about each symbol a question consults, which keeps the work linear."""

_LARGEST_CHOICE = {**dict.fromkeys(Function, 80), Function.BROADCAST: 16}
"""No proof is tried of which side a larger atom takes."""

_LARGEST_CONSULTED = 80

_MAX_KEPT_CASES = 64
"""How many results of `given` are kept for the next branch with the same condition."""

Open = Compare | Junction
_monomial = itemgetter(0)


class Facts:
    """A growing conjunction of conditions. Answers are True, False, or still open."""

    def __init__(self, preferred: Iterable[Symbol] = ()) -> None:
        """Start with no facts. Of two equal symbols, the first in `preferred` names both."""
        self._rank = {symbol: index for index, symbol in enumerate(preferred)}
        self._domains = Domains()
        self._rewrites: dict[Monomial, Dim] = {}
        self._related: dict[Symbol, tuple[Open, ...]] = {}
        self._whole: dict[Apply, None] = {}  # the quotients that leave no remainder
        self._simplified: dict[Expr, Dim] = {}
        self._reduced: dict[Open, Condition] = {}
        self._cases: dict[Condition, Facts | None] = {}
        self._consulted: dict[Open, set[Open]] = {}  # the facts that do not decide a condition
        self._unsettled: dict[Hashable, set[Open]] = {}  # the same, for the side of a broadcast
        self._is_shared = False  # whether a copy reads the same tables
        self.count = 0  # grows with each fact learnt

    def copy(self) -> Facts:
        """Return facts that can grow apart from these. Tables are copied only once they do."""
        self._is_shared = True
        twin = Facts.__new__(Facts)
        vars(twin).update(vars(self), _domains=self._domains.copy())
        return twin

    def given(self, condition: Condition) -> Facts | None:
        """Return these facts and `condition`, or None if they contradict each other."""
        if isinstance(verdict := self.reduce(condition), bool):
            return self.copy() if verdict else None
        if condition not in self._cases:
            if len(self._cases) == _MAX_KEPT_CASES:
                self._cases.clear()
            twin = self.copy()
            self._cases[condition] = twin if twin.assume(condition) else None
        case = self._cases[condition]
        return case and case.copy()

    def values_of(self, symbol: Symbol) -> IntegerSet:
        """Return the values that the facts about `symbol` alone leave it."""
        return self._domains.of(symbol)

    def restrict(self, symbol: Symbol, values: IntegerSet) -> None:
        """Learn that `symbol` is among `values`, a subset of those it had."""
        self._unshare()
        self._domains.restrict(symbol, values)
        self._consulted = {}
        if values.only is not None:
            self._rewrites[symbol,] = values.only
        self._changed()

    def proves(self, condition: Condition) -> bool:
        """Return whether `condition` follows from the facts."""
        return self.reduce(condition) is True

    def solves(self, condition: Condition) -> bool:
        """Return whether `condition` would be learnt as the values that are left to one symbol."""
        return not isinstance(condition, bool) and self._domains.solve(condition) is not None

    def defines(self, condition: Condition) -> bool:
        """Return whether `condition` would be learnt as one symbol's formula in others."""
        rewrite = self._orient(condition) if isinstance(condition, Compare) else None
        return bool(rewrite and len(rewrite[0]) == 1 and isinstance(rewrite[0][0], Symbol))

    def simplify(self, dim: Dim) -> Dim:
        """Return the simplest formula found that equals `dim` wherever the facts hold."""
        if isinstance(dim, int) or (isinstance(dim, Symbol) and (dim,) not in self._rewrites):
            return dim
        if dim not in self._simplified:
            self._simplified[dim] = dim  # a fact that mentions `dim` must not ask again
            self._simplified[dim] = self._domains.simplify(self._resolve(dim))
        return self._simplified[dim]

    def reduce(self, condition: Condition) -> Condition:
        """Return what is left of `condition` wherever the facts hold."""
        if isinstance(condition, bool):
            return condition
        if condition not in self._reduced:
            self._reduced[condition] = condition
            self._reduced[condition] = self._reduce(condition)
        return self._reduced[condition]

    def assume(self, condition: Condition) -> bool:
        """Learn `condition`. Return False, and learn nothing, if it contradicts the facts."""
        condition = self.reduce(condition)
        if isinstance(condition, bool):
            return condition
        pending: list[Condition] = [condition]
        self._unshare()
        undo = _Undo(self)
        width = len(condition.parts) if isinstance(condition, Junction) else 0
        for _ in range(8 * (_MAX_RELATED + width)):
            if not pending:
                break
            fact = self.reduce(pending.pop())
            if fact is False:
                undo.restore()
                return False
            if fact is not True:
                undo.remember(symbols_in(fact))
                pending += self._learn(fact)
        return True

    def _learn(self, fact: Open) -> list[Condition]:
        """Record one open fact, and return those to look at in its light."""
        if isinstance(fact, Junction) and fact.needs_all:
            # The last is learnt first, and one about a single symbol simplifies the others.
            return sorted(fact.parts, key=lambda part: len(symbols_in(part)) == 1)
        symbols = symbols_in(fact)
        if solved := self._domains.solve(fact):
            symbol, values = solved
            if values.is_empty:
                return [False]
            self.restrict(symbol, values)
            return self._reconsider(symbol)
        if isinstance(fact, Compare) and (rewrite := self._orient(fact)):
            monomial, value = rewrite
            name = polynomial({monomial: 1})
            assert isinstance(name, Expr)
            follows = self._domains.conditions_on(name, value)
            self._rewrites[monomial] = value
            self._changed()
            return follows + (self._reconsider(name) if isinstance(name, Symbol) else [])
        quotient = products.whole_quotient(fact) if isinstance(fact, Compare) else None
        if quotient is not None and self.proves(negate(eq(quotient.arguments[1], 0))):
            self._whole[quotient], self._unsettled = None, {}
        for symbol in symbols:
            self._related[symbol] = (*self._related.get(symbol, ())[1 - _MAX_RELATED :], fact)
        self._changed()
        return []

    def _reconsider(self, symbol: Symbol) -> list[Condition]:
        """Return the facts about `symbol` that now read differently."""
        facts = self._related.get(symbol, ())
        hidden, self._related = self._related, {}
        stale = [fact for fact in facts if self.reduce(fact) != fact]
        self._related = hidden
        for fact in stale:
            for member in symbols_in(fact):
                hidden[member] = tuple(other for other in hidden.get(member, ()) if other != fact)
        self._changed()
        return list(stale)

    def _orient(self, fact: Compare) -> tuple[Monomial, Dim] | None:
        """Solve an equation for its least known term, then the largest, to eliminate that one."""
        terms = fact.difference.terms
        if fact.relation is not Relation.EQ or len(terms) > _MAX_RELATED:
            return None
        options = []
        for monomial, factor in terms:
            weight = sum(map(size, monomial))
            alike = (other * factor > 0 for m, other in terms if m != monomial)
            if abs(factor) != 1 or (weight == 1 and any(alike)):
                continue
            rest = {other: -factor * weight for other, weight in terms if other != monomial}
            value = polynomial(rest, -factor * fact.difference.constant)
            is_simpler = weight == 1 or size(value) < weight
            if is_simpler and not symbols_of(*monomial) & symbols_of(value):
                rank = self._rank.get(monomial[0], inf) if isinstance(monomial[0], Symbol) else inf
                options.append(((origin_of(*monomial), weight, rank), monomial, value))
        if not options:
            return None
        (origin, _, _), monomial, value = max(options, key=lambda option: option[0])
        return (monomial, value) if origin >= origin_of(value) else None

    def _unshare(self) -> None:
        if self._is_shared:
            self._rewrites, self._related = dict(self._rewrites), dict(self._related)
            self._whole, self._is_shared = dict(self._whole), False

    def _changed(self) -> None:
        self._simplified, self._reduced, self._cases = {}, {}, {}
        self.count += 1

    def _resolve(self, expr: Expr) -> Dim:
        """Apply the rewrites, and settle the choices that the facts decide."""
        if isinstance(expr, Apply):
            arguments = tuple(map(self.simplify, expr.arguments))
            if arguments != expr.arguments:
                return self.simplify(BUILD[expr.function](*arguments))
            if (choice := self._choose(expr)) is not None:
                return choice
        elif not isinstance(expr, Symbol):
            mapped = map_atoms(expr, self.simplify)
            if isinstance(mapped, int):
                return mapped
            expr = mapped
            if self._whole and (back := products.multiplied_back(expr, self._whole)) is not expr:
                return self.simplify(back)
        if not self._rewrites or self._rewrites.keys().isdisjoint(map(_monomial, expr.terms)):
            return expr
        parts = [(self._rewrites.get(m, polynomial({m: 1})), factor) for m, factor in expr.terms]
        return self.simplify(combine([*parts, (expr.constant, 1)]))

    def _choose(self, atom: Apply) -> Dim | None:
        if atom.function is Function.FLOORDIV or atom.size > _LARGEST_CHOICE[atom.function]:
            return None
        a, b = atom.arguments[-2:]
        if atom.function >= Function.IF_ZERO:
            verdict = self.reduce(condition_of(atom))
            return (a if verdict else b) if isinstance(verdict, bool) else None
        sides = sorted(((a, b), (b, a)), key=lambda pair: size(pair[0]))
        if atom.function is Function.BROADCAST:
            return self._choose_broadcast(atom, sides)
        beats = le if atom.function is Function.MIN else ge
        return next((winner for winner, loser in sides if self.proves(beats(winner, loser))), None)

    def _choose_broadcast(self, atom: Apply, sides: Iterable[tuple[Dim, Dim]]) -> Dim | None:
        """Try the proofs again only after a new bound, or a new fact on these symbols alone."""
        telling = {f for s in atom.symbols for f in _telling(self._related.get(s, ()), atom)}
        symbols = atom.symbols.union(*[fact.symbols for fact in telling])
        key = (atom, frozenset(zip(symbols, map(self.values_of, symbols))))
        if key in self._unsettled and telling <= self._unsettled[key]:
            return None
        for winner, loser in sides:
            yields = any_of(negate(eq(winner, 1)), eq(loser, 1))
            if self.proves(yields) or self.proves(any_of(eq(loser, 1), eq(loser, winner))):
                return winner
        self._unsettled[key] = telling
        return None

    def _reduce(self, condition: Open) -> Condition:
        if isinstance(condition, Junction):
            reduced = junction(condition.needs_all, map(self.reduce, condition.parts))
            reduced = self._widest(reduced)
        else:
            difference = self.simplify(condition.difference)
            same = difference is condition.difference
            reduced = condition if same else compare(condition.relation, difference)
        if isinstance(reduced, bool):
            return reduced
        if reduced != condition:
            return self.reduce(reduced)
        if isinstance(reduced, Compare) and (easier := self._ease(reduced)) is not None:
            return self.reduce(easier)
        verdict = self._domains.decide(reduced)
        if verdict is None:
            verdict = self._consult(reduced)
        return reduced if verdict is None else verdict

    def _widest(self, condition: Condition) -> Condition:
        """Drop each alternative `n == 1` that another, such as `n <= 512`, takes in."""
        if not isinstance(condition, Junction) or condition.needs_all:
            return condition
        plain = [part for part in condition.parts[:_MAX_RELATED] if isinstance(part, Compare)]
        bounds = [part for part in plain if part.relation is Relation.GE]
        points = (part for part in plain if part.relation is Relation.EQ and bounds)
        covered = [point for point in points if any(self._implies(point, b) for b in bounds)]
        return any_of(*(p for p in condition.parts if p not in covered)) if covered else condition

    def _ease(self, condition: Compare) -> Condition | None:
        """Return an equivalent of an equation between products that is easier to solve."""
        if condition.relation is Relation.GE or len(condition.difference.symbols) < 2:
            return None
        if (cleared := products.without_quotient(condition.difference, self._whole)) is not None:
            return compare(condition.relation, cleared)
        easier = without_corner(condition.difference, self.values_of)
        if easier is None:
            easier = products.factor_by_factor(condition.difference, self.proves)
        return easier if easier is None or condition.relation is Relation.EQ else negate(easier)

    def _consult(self, condition: Open) -> bool | None:
        """Decide `condition` by one fact that shares a symbol with it."""
        if not self._related:
            return None
        symbols: Iterable[Symbol] = condition.symbols
        if len(condition.symbols) > _MAX_RELATED:
            symbols = sorted(symbols, key=lambda symbol: symbol.order)[:_MAX_RELATED]
        facts: set[Open] = set()
        for symbol in symbols:
            related = self._related.get(symbol, ())
            # Of a symbol that is in very many facts, most are about other things.
            facts.update(_telling(related, condition) if len(related) == _MAX_RELATED else related)
        facts.difference_update(self._consulted.get(condition, ()))
        facts = {f for f in facts if f.symbols <= condition.symbols or not _lists_equations(f)}
        if not facts or any(c.difference.size > _LARGEST_CONSULTED for c in comparisons(condition)):
            return None
        for claim, verdict in ((condition, True), (negate(condition), False)):
            if not isinstance(claim, bool) and any(self._implies(fact, claim) for fact in facts):
                return verdict
        self._consulted.setdefault(condition, set()).update(facts)
        return None

    def _implies(self, fact: Open, claim: Open) -> bool:
        if fact is claim:
            return True
        if isinstance(fact, Junction):
            for part in fact.parts:
                if self._implies(part, claim) == fact.needs_all:
                    return fact.needs_all
            return not fact.needs_all
        if isinstance(claim, Junction):
            for part in claim.parts:
                if self._implies(fact, part) != claim.needs_all:
                    return not claim.needs_all
            return claim.needs_all
        if fact.relation is Relation.NE or claim.relation is Relation.EQ:
            return False
        narrow = self._domains.narrow
        return _follows(
            fact.relation, narrow(fact.difference), claim.relation, narrow(claim.difference)
        )


def _telling(facts: Iterable[Open], subject: Open | Expr) -> list[Open]:
    """Return the facts that are bounds, or are about the symbols of `subject` alone."""
    symbols, bound = subject.symbols, Relation.GE
    return [
        f for f in facts if f.symbols <= symbols or (type(f) is Compare and f.relation is bound)
    ]


@remembered
def _lists_equations(fact: Open) -> bool:
    """Return whether `fact` is a choice among equations, as a broadcast needs.

    Such a fact is consulted only by a question that has all its symbols.
    """
    if isinstance(fact, Compare) or fact.needs_all:
        return False
    return all(isinstance(part, Compare) and part.relation is Relation.EQ for part in fact.parts)


@remembered
def _follows(given: Relation, known: Dim, asked: Relation, wanted: Dim) -> bool:
    """Return whether `known` is `== 0` or `>= 0` only where `wanted` is `>= 0` or `!= 0`."""
    signs = (1, -1) if given is Relation.EQ else (1,)
    goals = ((1, 0),) if asked is Relation.GE else ((1, -1), (-1, -1))
    (w0, w1, w2), (k0, k1, k2) = probes(wanted), probes(known)
    for scale, shift in goals:
        for sign in signs:
            if (
                scale * w2 + shift >= sign * k2
                and scale * w1 + shift >= sign * k1
                and scale * w0 + shift >= sign * k0
                and prove_nonnegative(combine(((wanted, scale), (known, -sign), (shift, 1))))
            ):
                return True
    return False


class _Undo:
    """Restores the facts about the symbols that a failed `assume` touched."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.rewrites, self.whole = len(facts._rewrites), len(facts._whole)
        self.saved: dict[Symbol, tuple[IntegerSet, tuple[Open, ...]]] = {}

    def remember(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            state = (self.facts.values_of(symbol), self.facts._related.get(symbol, ()))
            self.saved.setdefault(symbol, state)

    def restore(self) -> None:
        facts = self.facts
        while len(facts._rewrites) > self.rewrites:
            facts._rewrites.popitem()
        while len(facts._whole) > self.whole:
            facts._whole.popitem()
        for symbol, (values, related) in self.saved.items():
            facts._domains.restrict(symbol, values)
            facts._related[symbol] = related
        facts._consulted, facts._unsettled = {}, {}
        facts._changed()
