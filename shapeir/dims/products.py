"""Equations between products, such as the element counts on the two sides of a reshape."""

from collections.abc import Callable, Container
from fractions import Fraction
from math import prod

from shapeir.dims.conditions import Compare, Condition, all_of, divisible, eq, ge
from shapeir.dims.division import exact_quotient
from shapeir.dims.expr import (
    Apply,
    Dim,
    Expr,
    Function,
    Monomial,
    Symbol,
    atoms_of,
    probes,
    product,
    split,
)

_MAX_TERMS = 16
_MAX_FACTOR = 1 << 10


def whole_quotient(fact: Compare) -> Apply | None:
    """Return the floor division that `fact` says leaves no remainder, if that is what it says."""
    if len(fact.difference.terms) <= _MAX_TERMS:
        for atom in atoms_of(fact.difference):
            is_quotient = isinstance(atom, Apply) and atom.function is Function.FLOORDIV
            if isinstance(atom, Apply) and is_quotient and divisible(*atom.arguments) == fact:
                return atom
    return None


def multiplied_back(expr: Expr, whole: Container[Apply]) -> Dim:
    """Write `d*(a//d)` as `a`, for each quotient that is known to be `whole`."""
    for atom in atoms_of(expr):
        if isinstance(atom, Apply) and atom in whole:
            factor, rest = split(expr, atom)
            times = exact_quotient(factor, atom.arguments[1])
            if times is not None:
                return times * atom.arguments[0] + rest
    return expr


def without_quotient(difference: Expr, whole: Container[Apply]) -> Dim | None:
    """Return a formula with no whole quotient in it that is 0 exactly where `difference` is."""
    for atom in atoms_of(difference):
        if isinstance(atom, Apply) and atom in whole:
            factor, rest = split(difference, atom)
            if not isinstance(factor, Expr) or atom not in atoms_of(factor):
                return factor * atom.arguments[0] + rest * atom.arguments[1]
    return None


def factor_by_factor(difference: Expr, proves: Callable[[Condition], bool]) -> Condition | None:
    """Split `H*W == 4*(H//2)*(W//2)` into an equation for each symbol.

    That is sound where every factor is positive, and none on one side exceeds its partner.
    """
    if len(difference.terms) != 2 or difference.constant or len(difference.symbols) < 2:
        return None
    (first, a), (second, b) = difference.terms
    left, right = _by_symbol(first), _by_symbol(second)
    if a * b > 0 or not left or not right or left.keys() != right.keys():
        return None
    pairs = [(left[factor], right[factor]) for factor in left]
    if not all(proves(ge(dim, 1)) for pair in pairs for dim in pair):
        return None
    ratios = [_ratio(x, y) for x, y in pairs]
    if prod(ratios) != Fraction(-b, a):
        return None
    scaled = [(x * r.denominator, y * r.numerator) for (x, y), r in zip(pairs, ratios)]
    if all(proves(ge(x, y)) for x, y in scaled) or all(proves(ge(y, x)) for x, y in scaled):
        return all_of(*(eq(x, y) for x, y in scaled))
    return None


def _by_symbol(monomial: Monomial) -> dict[Symbol, Dim] | None:
    if any(len(atom.symbols) != 1 for atom in monomial):
        return None
    symbols = dict.fromkeys(unknown for atom in monomial for unknown in atom.symbols)
    return {dim: product(atom for atom in monomial if dim in atom.symbols) for dim in symbols}


def _ratio(x: Dim, y: Dim) -> Fraction:
    """Return the whole number, or the inverse of one, that `x / y` nears as they grow."""
    far_x, far_y = max(1, probes(x)[-1]), max(1, probes(y)[-1])
    times = min(round(Fraction(max(far_x, far_y), min(far_x, far_y))), _MAX_FACTOR)
    return Fraction(times) if far_x >= far_y else Fraction(1, times)
