"""Removing from an equation the special cases in which it cannot hold.

A Reshape copies an input axis where its target has a 0, so the number of windows in a height is
`height if height//4 == 0 else height//4`. The element counts rarely agree in that first case.
"""

from collections.abc import Callable
from itertools import islice

from shapeir.dims.conditions import (
    Compare,
    Condition,
    Relation,
    all_of,
    compare,
    condition_of,
    eq,
    negate,
    symbols_in,
)
from shapeir.dims.expr import Apply, Dim, Expr, Function, Symbol, atoms_of
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve
from shapeir.dims.substitution import Substitution, map_atoms

_MAX_SIZES = 512
"""A case that covers more sizes of its symbol than this is not tried."""

_LARGEST_EQUATION = 80

ValuesOf = Callable[[Symbol], IntegerSet]


def without_corner(difference: Expr, values_of: ValuesOf) -> Condition | None:
    """Return `difference == 0` with one conditional less, if it fails in that one's first case."""
    if difference.size > _LARGEST_EQUATION:
        return None
    for atom in atoms_of(difference):
        if isinstance(atom, Apply) and atom.function is Function.IF_ZERO:
            test = condition_of(atom)
            if _fails_wherever(test, difference, values_of):
                return all_of(negate(test), eq(_second_case(difference, atom), 0))
    return None


def _second_case(difference: Expr, conditional: Apply) -> Dim:
    otherwise = conditional.arguments[-1]
    return map_atoms(difference, lambda atom: otherwise if atom is conditional else atom)


def _fails_wherever(test: Condition, difference: Expr, values_of: ValuesOf) -> bool:
    """Return whether `test` holds at few sizes of one symbol, and `difference` is 0 at none."""
    if not isinstance(test, Compare) or len(test.difference.symbols) > 1:
        return False
    (unknown,) = test.difference.symbols
    corner = solve(test, unknown, values_of(unknown))
    if corner is None or corner.high is None:
        return False
    sizes = [*islice(corner, _MAX_SIZES + 1)]
    if len(sizes) > _MAX_SIZES:
        return False
    refuted: set[Condition] = set()
    for size in sizes:
        equation = compare(Relation.EQ, Substitution.of({unknown: size})(difference))
        if equation not in refuted and not _has_no_solution(equation, values_of):
            return False
        refuted.add(equation)
    return True


def _has_no_solution(equation: Condition, values_of: ValuesOf) -> bool:
    if isinstance(equation, bool):
        return not equation
    unknown, *others = symbols_in(equation)
    solutions = None if others else solve(equation, unknown, values_of(unknown))
    return solutions is not None and solutions.is_empty
