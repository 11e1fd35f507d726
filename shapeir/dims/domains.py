"""The values left to each symbol, and what follows from those alone."""

from __future__ import annotations

from math import gcd, inf

from shapeir.dims.conditions import Compare, Condition, Junction, all_of, any_of, eq, ge, le, ne
from shapeir.dims.division import as_quotient
from shapeir.dims.expr import Apply, Dim, Expr, Symbol, atoms_of, product, size, total
from shapeir.dims.intervals import Interval
from shapeir.dims.memoization import remembered
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import fit_staircase, solve
from shapeir.dims.substitution import Substitution
from shapeir.dims.symbols import symbol

_STAIRCASE_SIZE = 5
"""The size of `a*((x + b)//c) + d`. Only a larger formula gains from being fitted to one."""

_MAX_CARRIED_CASES = 8


class Domains:
    """Narrowed symbols.

    Each has a twin whose own bounds are the narrow ones, so that the ordinary constructors
    simplify under them. The twin of a symbol with a stride counts strides: `H` is `16*h`.
    One that keeps to a short stretch of each period has two: 15..16, 31..32, ... is `16*h - r`.
    """

    def __init__(self) -> None:
        self._values: dict[Symbol, IntegerSet] = {}
        self._twins: dict[Symbol, Dim] = {}
        self._originals: dict[Symbol, Dim] = {}
        self._is_shared = False
        self._reset()

    def _reset(self) -> None:
        twins, originals = self._twins, self._originals
        self.narrow = Substitution(lambda unknown: twins.get(unknown, unknown))
        self._widen = Substitution(lambda twin: originals.get(twin, twin))

    def copy(self) -> Domains:
        """Return domains that share these tables until either is restricted."""
        twin = Domains.__new__(Domains)
        self._is_shared = True
        vars(twin).update(vars(self))
        return twin

    def of(self, unknown: Symbol) -> IntegerSet:
        return self._values.get(unknown) or _between(unknown.bounds)

    def restrict(self, unknown: Symbol, values: IntegerSet) -> None:
        if self._is_shared:
            self._values, self._twins = dict(self._values), dict(self._twins)
            self._originals, self._is_shared = dict(self._originals), False
        self._values[unknown] = values
        stretch = values.stretch if values.stride == 1 else None
        if stretch is None:
            self._twins[unknown] = self._in_strides(unknown, values)
        else:
            self._twins[unknown] = self._in_periods(unknown, values, *stretch)
        self._reset()

    def _in_strides(self, unknown: Symbol, values: IntegerSet) -> Dim:
        stride, offset = values.stride, values.low % values.stride
        high = None if values.high is None else values.high // stride
        limit = unknown.at_most if stride == 1 and high is None else None
        twin = symbol(f"{unknown.name}\0{stride}", values.low // stride, limit or high)
        self._originals[twin] = unknown // stride
        return stride * twin + offset

    def _in_periods(self, unknown: Symbol, values: IntegerSet, first: int, last: int) -> Dim:
        period = values.period
        shift = (period - 1 - last) % period  # moves each stretch to the end of a period
        high = None if values.high is None else (values.high + shift) // period
        name = f"{unknown.name}\0{period}\0{shift}"
        count = symbol(name, (values.low + shift) // period, high)
        rest = symbol(f"{name}\0rest", (first + shift) % period, period - 1)
        self._originals[count] = (unknown + shift) // period
        self._originals[rest] = (unknown + shift) % period
        return period * count + rest - shift

    def conditions_on(self, name: Expr, value: Dim) -> list[Condition]:
        """Return what `value` must satisfy to stand in for `name`."""
        narrow = self.narrow(name)
        low, high = (narrow, narrow) if isinstance(narrow, int) else narrow.bounds
        found = [ge(value, int(low)) if low > -inf else True, high == inf or le(value, int(high))]
        if isinstance(name, Symbol):
            values = self.of(name)
            if name.at_most:
                found.append(le(value, name.at_most))
            if len(values.residues) + len(values.exceptions) <= _MAX_CARRIED_CASES:
                regular = (eq(value % values.period, residue) for residue in values.residues)
                extra = (eq(value, n) for n in values.exceptions if n in values)
                missing = (ne(value, n) for n in values.exceptions if n not in values)
                found.append(all_of(any_of(*regular, *extra), *missing))
        return found

    def solve(self, condition: Compare | Junction) -> tuple[Symbol, IntegerSet] | None:
        """Return the symbol of a condition on just one, and the values that then remain."""
        if len(condition.symbols) > 1:
            return None
        (unknown,) = condition.symbols
        values = solve(condition, unknown, self.of(unknown))
        return None if values is None else (unknown, values)

    def decide(self, condition: Compare | Junction) -> bool | None:
        if self._narrows(condition) and isinstance(
            verdict := self.narrow.condition(condition), bool
        ):
            return verdict
        if solved := self.solve(condition):
            unknown, values = solved
            return False if values.is_empty else values == self.of(unknown) or None
        return None

    def simplify(self, dim: Dim) -> Dim:
        if isinstance(dim, int | Symbol):
            return dim
        best: Dim = dim
        if self._narrows(dim) and any(isinstance(atom, Apply) for atom in atoms_of(dim)):
            narrow = self.narrow(dim)
            best = dim if narrow is dim else min(self._merge(self._widen(narrow)), dim, key=size)
        if isinstance(best, Expr) and best.size > _STAIRCASE_SIZE and len(best.symbols) == 1:
            (unknown,) = best.symbols
            fitted = fit_staircase(best, unknown, self.of(unknown))
            return best if fitted is None else fitted
        return best

    def _narrows(self, subject: Expr | Compare | Junction) -> bool:
        return not self._twins.keys().isdisjoint(subject.symbols)

    def _merge(self, dim: Dim) -> Dim:
        """Write `2*(H//16)` as `H//8` where H is a multiple of 16."""
        if isinstance(dim, int):
            return dim
        terms: list[Dim] = [dim.constant]
        for monomial, factor in dim.terms:
            parts: list[Dim] = []
            for atom in monomial:
                unknown, stride = as_quotient(atom) or (atom, 1)
                common = gcd(factor, stride)
                values = self.of(unknown) if isinstance(unknown, Symbol) else None
                if common > 1 and len(monomial) == 1 and values and values.stride % stride == 0:
                    parts.append((unknown - values.low % stride) // (stride // common))
                    factor //= common
                else:
                    parts.append(atom)
            terms.append(factor * product(parts))
        return total(terms)


@remembered
def _between(bounds: Interval) -> IntegerSet:
    low, high = bounds
    return IntegerSet(int(low), None if high == inf else int(high))
