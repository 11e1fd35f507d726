"""Statements about dims. One that the symbols' own bounds decide is a plain `bool`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NoReturn, TypeAlias, cast

from shapeir.dims.division import as_quotient, common_atoms, content, without
from shapeir.dims.expr import (
    Apply,
    Dim,
    Expr,
    Function,
    Symbol,
    atoms_of,
    bounds,
    intern,
    interned,
    polynomial,
    product,
    split,
)
from shapeir.dims.factoring import factors
from shapeir.dims.memoization import remembered
from shapeir.dims.printing import Printer
from shapeir.dims.proofs import prove_nonnegative

_MAX_CASE_SPLIT_SIZE = 24
"""A comparison of a larger formula is not split into the cases of its min or max."""

_MAX_FACTORED_TERMS = 8


class Relation(StrEnum):
    EQ = "=="
    NE = "!="
    GE = ">="


class _Open:
    """A condition that depends on the sizes. Like a formula it is interned, so `==` is identity."""

    __slots__ = ("__weakref__", "symbols")

    symbols: frozenset[Symbol]

    def __bool__(self) -> NoReturn:
        raise TypeError(f"'{self}' depends on the sizes: require it or prove it")

    def __repr__(self) -> str:
        return self.text(Printer(()))

    @abstractmethod
    def text(self, printer: Printer) -> str: ...


class Compare(_Open):
    """`difference` stands in `relation` to zero."""

    __slots__ = __match_args__ = ("relation", "difference")

    relation: Relation
    difference: Expr

    def __new__(cls, relation: Relation, difference: Expr) -> Compare:
        key = ("compare", relation, difference)
        if (known := interned(key)) is not None:
            return cast(Compare, known)
        new = super().__new__(cls)
        new.relation, new.difference, new.symbols = relation, difference, difference.symbols
        return intern(key, new)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compare, (self.relation, self.difference)

    def text(self, printer: Printer) -> str:
        return printer.comparison(self.relation, self.difference)


class Junction(_Open):
    """All of `parts` hold, or at least one of them."""

    __slots__ = __match_args__ = ("needs_all", "parts")

    needs_all: bool
    parts: tuple[Compare | Junction, ...]

    def __new__(cls, needs_all: bool, parts: tuple[Compare | Junction, ...]) -> Junction:
        key = ("junction", needs_all, parts)
        if (known := interned(key)) is not None:
            return cast(Junction, known)
        new = super().__new__(cls)
        new.needs_all, new.parts = needs_all, parts
        new.symbols = frozenset().union(*[part.symbols for part in parts])
        return intern(key, new)

    def __reduce__(self) -> tuple[Any, ...]:
        return Junction, (self.needs_all, self.parts)

    def text(self, printer: Printer) -> str:
        texts = (
            f"({part.text(printer)})" if isinstance(part, Junction) else part.text(printer)
            for part in self.parts
        )
        return (" and " if self.needs_all else " or ").join(texts)


Condition: TypeAlias = bool | Compare | Junction


def eq(a: Dim, b: Dim) -> Condition:
    """Return the condition `a == b`."""
    if isinstance(b, int) and (isinstance(a, int) or b < a.bounds[0]):
        return a == b
    return a == b or compare(Relation.EQ, a - b)


def ne(a: Dim, b: Dim) -> Condition:
    """Return the condition `a != b`."""
    return negate(eq(a, b))


def ge(a: Dim, b: Dim) -> Condition:
    """Return the condition `a >= b`."""
    if isinstance(b, int) and (a if isinstance(a, int) else a.bounds[0]) >= b:
        return True
    return compare(Relation.GE, a - b)


def gt(a: Dim, b: Dim) -> Condition:
    """Return the condition `a > b`."""
    return ge(a, b + 1)


def le(a: Dim, b: Dim) -> Condition:
    """Return the condition `a <= b`."""
    return ge(b, a)


def lt(a: Dim, b: Dim) -> Condition:
    """Return the condition `a < b`."""
    return gt(b, a)


def divisible(a: Dim, b: Dim) -> Condition:
    """Return the condition that `a` is a multiple of `b`."""
    return eq(a, 0) if b == 0 else eq(a % b, 0)


def all_of(*conditions: Condition) -> Condition:
    """Return the condition that each of `conditions` holds."""
    return junction(True, conditions)


def any_of(*conditions: Condition) -> Condition:
    """Return the condition that at least one of `conditions` holds."""
    return junction(False, conditions)


@remembered
def negate(condition: Condition) -> Condition:
    """Return the opposite of `condition`."""
    if isinstance(condition, bool):
        return not condition
    if isinstance(condition, Junction):
        return junction(not condition.needs_all, map(negate, condition.parts))
    if condition.relation is Relation.GE:
        return compare(Relation.GE, -1 - condition.difference)
    opposite = Relation.NE if condition.relation is Relation.EQ else Relation.EQ
    return Compare(opposite, condition.difference)


@remembered
def compare(relation: Relation, difference: Dim) -> Condition:
    """Return the simplest condition that `difference` stands in `relation` to zero."""
    if relation is Relation.NE:
        return negate(compare(Relation.EQ, difference))
    if isinstance(difference, int):
        return difference >= 0 if relation is Relation.GE else difference == 0
    return _nonnegative(difference) if relation is Relation.GE else _zero(difference)


def _nonnegative(expr: Expr) -> Condition:
    if prove_nonnegative(expr):
        return True
    if _always_negative(expr):
        return False
    if (reduced := _reduce(expr)) is not expr:
        return compare(Relation.GE, reduced)
    if pair := next(_nonnegative_factors(expr), None):
        return any_of(eq(pair[0], 0), ge(pair[1], 0))
    monomial, factor = expr.terms[0]
    if len(expr.terms) == len(monomial) == 1 and (quotient := as_quotient(monomial[0])):
        numerator, denominator = quotient
        if factor > 0:
            return ge(numerator, -expr.constant * denominator)
        return lt(numerator, (expr.constant + 1) * denominator)
    for atom, factor, rest in _linear_choices(expr):
        if atom.function in (Function.MIN, Function.MAX):
            cases = (ge(factor * argument + rest, 0) for argument in atom.arguments)
            return junction((atom.function is Function.MIN) == (factor > 0), cases)
    return Compare(Relation.GE, expr)


def _zero(expr: Expr) -> Condition:
    if expr.constant % content(expr) or _always_negative(expr):
        return False
    if min(expr.probes) > 0 and prove_nonnegative(expr - 1):
        return False
    if (reduced := _reduce(expr)) is not expr:
        return compare(Relation.EQ, reduced)
    if expr.terms[0][1] < 0:
        return compare(Relation.EQ, -expr)
    for common, others in _nonnegative_factors(expr):
        if bounds(common)[0] > 0:
            return eq(others, 0)
    if not any(expr.probes) and prove_nonnegative(expr) and prove_nonnegative(-expr):
        return True
    for atom, factor, rest in _linear_choices(expr):
        a, b = atom.arguments[-2:]
        if atom.function >= Function.IF_ZERO:
            test = condition_of(atom)
            then, otherwise = eq(factor * a + rest, 0), eq(factor * b + rest, 0)
            return any_of(all_of(test, then), all_of(negate(test), otherwise))
        if isinstance(b, int) and isinstance(rest, int) and atom.function < Function.BROADCAST:
            # An extreme of `a` and a number can be another number only where `a` is.
            beyond = -rest * factor - b * factor * factor
            if beyond < 0 if atom.function is Function.MIN else beyond > 0:
                return eq(factor * a + rest, 0)
        for winner, loser in ((a, b), (b, a)):
            if factor * winner + rest == 0:
                if atom.function is Function.BROADCAST:
                    return any_of(eq(loser, 1), eq(loser, winner))
                return le(winner, loser) if atom.function is Function.MIN else ge(winner, loser)
    return Compare(Relation.EQ, expr)


def _always_negative(expr: Expr) -> bool:
    return expr.bounds[1] < 0 or (max(expr.probes) < 0 and prove_nonnegative(-1 - expr))


def _reduce(expr: Expr) -> Dim:
    """Divide by the positive factors that all terms share, which keeps the sign."""
    if positive := tuple(atom for atom in common_atoms(expr) if atom.bounds[0] > 0):
        return without(expr, positive)
    common = content(expr)
    if common == 1:
        return expr
    return polynomial({m: c // common for m, c in expr.terms}, expr.constant // common)


def _nonnegative_factors(expr: Expr) -> Iterator[tuple[Dim, Dim]]:
    """Yield each sum that divides `expr` and is never negative, with the other factor."""
    if len(expr.terms[0][0]) > 1 and 1 < len(expr.terms) <= _MAX_FACTORED_TERMS:
        sign = 1 if expr.terms[0][1] > 0 else -1
        found = factors(sign * expr)
        for index, factor in enumerate(found if len(found) > 1 else ()):
            if bounds(factor)[0] >= 0 and not isinstance(factor, Symbol | Apply):
                yield factor, sign * product((*found[:index], *found[index + 1 :]))


def _linear_choices(expr: Expr) -> Iterator[tuple[Apply, int, Dim]]:
    """Yield each atom that picks one of two dims, with its constant factor and the other terms."""
    if expr.size <= _MAX_CASE_SPLIT_SIZE:
        for atom in atoms_of(expr):
            if isinstance(atom, Apply) and atom.function is not Function.FLOORDIV:
                factor, rest = split(expr, atom)
                if isinstance(factor, int):
                    yield atom, factor, rest


def condition_of(conditional: Apply) -> Condition:
    """Return the condition under which a conditional atom takes its first value."""
    relation = Relation.EQ if conditional.function is Function.IF_ZERO else Relation.GE
    return compare(relation, conditional.arguments[0])


def junction(needs_all: bool, conditions: Iterable[Condition]) -> Condition:
    parts: dict[Compare | Junction, None] = {}
    for condition in conditions:
        if isinstance(condition, bool):
            if condition != needs_all:
                return condition
        elif isinstance(condition, Junction) and condition.needs_all == needs_all:
            parts.update(dict.fromkeys(condition.parts))
        else:
            parts[condition] = None
    if len(parts) < 2:
        return next(iter(parts), needs_all)
    return _joined(needs_all, tuple(parts))


@remembered
def _joined(needs_all: bool, parts: tuple[Compare | Junction, ...]) -> Condition:
    if not set(parts).isdisjoint(negate(part) for part in parts if isinstance(part, Compare)):
        return not needs_all
    return Junction(needs_all, tuple(sorted(parts, key=_order)))


def _order(condition: Compare | Junction) -> tuple[Any, ...]:
    if isinstance(condition, Compare):
        return (0, condition.difference.order, condition.relation)
    return (1, condition.needs_all, [*map(_order, condition.parts)])


def conjuncts(condition: Condition) -> Sequence[Condition]:
    """Return the conditions of which `condition` needs all."""
    if isinstance(condition, Junction) and condition.needs_all:
        return condition.parts
    return [condition]


def alternatives(condition: Condition) -> Sequence[Condition]:
    """Return the conditions of which `condition` needs at least one."""
    if isinstance(condition, Junction) and not condition.needs_all:
        return condition.parts
    return [condition]


def comparisons(condition: Condition) -> Iterator[Compare]:
    """Yield every comparison in `condition`."""
    if isinstance(condition, Compare):
        yield condition
    elif isinstance(condition, Junction):
        for part in condition.parts:
            yield from comparisons(part)


def symbols_in(condition: Condition) -> frozenset[Symbol]:
    """Return every symbol in `condition`."""
    return frozenset() if isinstance(condition, bool) else condition.symbols
