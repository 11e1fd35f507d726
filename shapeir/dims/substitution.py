"""Putting dims or numbers in place of symbols."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import is_, mul
from typing import TypeVar

from shapeir.dims.choices import broadcast, maximum, minimum, select
from shapeir.dims.conditions import Compare, Condition, compare, eq, ge, junction
from shapeir.dims.division import floordiv
from shapeir.dims.expr import Apply, Dim, Expr, Function, Symbol, combine

BUILD: dict[Function, Callable[..., Dim]] = {
    Function.FLOORDIV: floordiv,
    Function.MIN: minimum,
    Function.MAX: maximum,
    Function.BROADCAST: broadcast,
    Function.IF_ZERO: lambda test, a, b: select(eq(test, 0), a, b),
    Function.IF_NONNEGATIVE: lambda test, a, b: select(ge(test, 0), a, b),
}

_Key = TypeVar("_Key", str, Symbol)


class Substitution:
    """Replaces symbols and simplifies the result, visiting each shared formula once."""

    def __init__(self, replace: Callable[[Symbol], Dim]) -> None:
        self._replace = replace
        self._done: dict[Expr, Dim] = {}

    @classmethod
    def of(cls, values: Mapping[_Key, Dim]) -> "Substitution":
        """Return the substitution of `values`, whose keys are symbols or their names."""
        table: dict[object, Dim] = dict(values.items())
        return cls(lambda symbol: table.get(symbol, table.get(symbol.name, symbol)))

    def __call__(self, dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        if dim not in self._done:
            self._done[dim] = self._rebuild(dim)
        return self._done[dim]

    def _rebuild(self, expr: Expr) -> Dim:
        if isinstance(expr, Symbol):
            return self._replace(expr)
        if isinstance(expr, Apply):
            arguments = tuple(map(self, expr.arguments))
            return expr if arguments == expr.arguments else BUILD[expr.function](*arguments)
        return map_atoms(expr, self)

    def condition(self, condition: Condition) -> Condition:
        """Return `condition` with its symbols replaced."""
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, Compare):
            difference = self(condition.difference)
            same = difference is condition.difference
            return condition if same else compare(condition.relation, difference)
        return junction(condition.needs_all, map(self.condition, condition.parts))


def map_atoms(expr: Expr, replace: Callable[[Dim], Dim]) -> Dim:
    """Return the polynomial `expr` over the replacements of its atoms."""
    new = {atom: replace(atom) for monomial, _ in expr.terms for atom in monomial}
    if all(map(is_, new, new.values())):
        return expr
    terms = [(reduce(mul, map(new.__getitem__, atoms)), factor) for atoms, factor in expr.terms]
    return combine([*terms, (expr.constant, 1)])


def evaluate(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    """Return `dim` at `sizes`: a number, or a formula of the symbols that `sizes` leaves out."""
    return Substitution.of(sizes)(dim)
