"""Formulas: canonical polynomials over atoms.

A dim that is a number is always a plain `int`. Every other dim is interned, so `==` is identity
and means "the same formula". To ask about sizes, use `prove_eq` and its kin.
"""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum
from itertools import repeat
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakValueDictionary

from shapeir.dims import intervals
from shapeir.dims.intervals import Interval
from shapeir.dims.memoization import remembered

MAX_PRODUCT_TERMS = 20_000
"""Multiplying out past this many terms raises `OverflowError`."""


class Origin(IntEnum):
    """Where a symbol's value comes from, from the best known to the least."""

    INPUT = 0  # a dim of a graph input
    VALUE = 1  # an element of a small graph input
    DATA = 2  # computed from the contents of a tensor
    UNKNOWN = 3  # produced by something that could not be analysed
    FAULT = 4  # produced by a node that cannot run


class Function(IntEnum):
    FLOORDIV = 0
    MIN = 1
    MAX = 2
    BROADCAST = 3  # the argument that is not 1; unspecified unless the two are compatible
    IF_ZERO = 4  # (test, then, otherwise)
    IF_NONNEGATIVE = 5


COMPUTE: dict[Function, Callable[..., int]] = {
    Function.FLOORDIV: lambda a, b: a // b if b else 0,
    Function.MIN: min,
    Function.MAX: max,
    Function.BROADCAST: lambda a, b: b if a == 1 else a if b == 1 else max(a, b),
    Function.IF_ZERO: lambda test, a, b: a if test == 0 else b,
    Function.IF_NONNEGATIVE: lambda test, a, b: a if test >= 0 else b,
}


class Expr:
    """A dim that is not a number. `symbols` completes it with what is built on this module."""

    __slots__ = (
        "__weakref__",
        "bounds",
        "constant",
        "order",
        "origin",
        "probes",
        "size",
        "symbols",
        "terms",
    )

    terms: Terms
    constant: int
    symbols: frozenset[Symbol]
    origin: Origin  # the least known among its symbols
    bounds: Interval
    size: int  # nodes in the formula when written out
    order: tuple[Any, ...]  # sorts by name, so that output is reproducible
    probes: tuple[int, ...]  # values at a few fixed points, which refute most false claims at once

    @remembered
    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return _sum_of(self.terms, self.constant + other) if other else self
        return combine(((self, 1), (other, 1)))

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    @remembered
    def __sub__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return _sum_of(self.terms, self.constant - other)
        return 0 if other is self else combine(((self, 1), (other, -1)))

    @remembered
    def __rsub__(self, other: Dim) -> Dim:
        return combine(((other, 1), (self, -1)))

    @remembered
    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            terms = tuple([(monomial, factor * other) for monomial, factor in self.terms])
            return _sum_of(terms, self.constant * other) if other else 0
        return _multiply(self, other)

    __rmul__ = __mul__

    @abstractmethod
    def __floordiv__(self, other: Dim) -> Dim: ...

    @abstractmethod
    def __rfloordiv__(self, other: Dim) -> Dim: ...

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    @abstractmethod
    def new_apply(self) -> Apply:
        """Return a blank `Apply`, for a formula that is made from this one."""

    @abstractmethod
    def new_sum(self) -> Sum:
        """Return a blank `Sum`, for a formula that is made from this one."""


class Symbol(Expr):
    """A named integer in an interval, which a formula `at_most` may limit further."""

    __slots__ = ("at_most", "name")

    name: str
    at_most: Expr | None


class Apply(Expr):
    """A function of dims that no polynomial expresses."""

    __slots__ = ("arguments", "function")

    function: Function
    arguments: tuple[Dim, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return apply, (self.function, *self.arguments)


class Sum(Expr):
    """A polynomial that is more than one bare atom."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return polynomial, (dict(self.terms), self.constant)


Dim: TypeAlias = int | Expr
Atom: TypeAlias = Symbol | Apply
Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]

_E = TypeVar("_E")
_interned: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
interned = _interned.get
_interning = threading.Lock()
_order = attrgetter("order")
_BEST_ORIGIN = Origin.INPUT


def apply(function: Function, *arguments: Dim) -> Apply:
    """Return the atom `function(*arguments)` as it stands, with no simplification."""
    key = (function, *arguments)
    if known := interned(key):
        return cast(Apply, known)
    new = next(dim for dim in arguments if isinstance(dim, Expr)).new_apply()
    new.function, new.arguments = function, arguments
    new.terms, new.constant = (((new,), 1),), 0
    new.size = 1 + sum(map(size, arguments))
    new.symbols, new.origin = symbols_of(*arguments), origin_of(*arguments)
    new.order = (2, function, tuple(map(order, arguments)))
    new.bounds = _BOUND[function](*map(bounds, arguments[-2:]))
    new.probes = tuple(map(COMPUTE[function], *map(probes, arguments)))
    return intern(key, new)


_BOUND: dict[Function, Callable[[Interval, Interval], Interval]] = {
    Function.FLOORDIV: intervals.quotient,
    Function.MIN: intervals.minimum,
    Function.MAX: intervals.maximum,
    Function.BROADCAST: intervals.broadcast,
    Function.IF_ZERO: intervals.hull,
    Function.IF_NONNEGATIVE: intervals.hull,
}


def polynomial(coefficients: dict[Monomial, int], constant: int = 0) -> Dim:
    """Return the canonical sum of `constant` and each sorted monomial times its coefficient."""
    terms = [term for term in coefficients.items() if term[1]]
    if not terms:
        return constant
    if len(terms) > 1:
        terms.sort(key=_term_order)
    return _sum_of(tuple(terms), constant)


def _sum_of(terms: Terms, constant: int) -> Expr:
    if constant == 0 and len(terms) == 1 and terms[0][1] == 1 and len(terms[0][0]) == 1:
        return terms[0][0][0]
    key = (constant, terms)
    return interned(key) or intern(key, _new_sum(terms, constant))


def _term_order(term: tuple[Monomial, int]) -> tuple[Any, ...]:
    return (-len(term[0]), *map(_order, term[0]))


def _new_sum(terms: Terms, constant: int) -> Sum:
    new = terms[0][0][0].new_sum()
    new.terms, new.constant, new.size = terms, constant, 1
    low: float = constant
    high: float = constant
    first = second = third = constant
    symbols: list[frozenset[Symbol]] = []
    origin, orders = _BEST_ORIGIN, []
    for monomial, coefficient in terms:
        span: Interval = (coefficient, coefficient)
        a = b = c = coefficient
        for atom in monomial:
            span = intervals.product(span, atom.bounds)
            x, y, z = atom.probes
            a, b, c = a * x, b * y, c * z
            symbols.append(atom.symbols)
            origin = atom.origin if atom.origin > origin else origin
            new.size += atom.size
        low, high = low + span[0], high + span[1]
        first, second, third = first + a, second + b, third + c
        orders.append(([*map(_order, monomial)], coefficient))
    new.bounds, new.probes = (low, high), (first, second, third)
    new.symbols = symbols[0] if len(symbols) == 1 else frozenset().union(*symbols)
    new.origin, new.order = origin, (3, orders, constant)
    return new


def intern(key: Hashable, new: _E) -> _E:
    """Return the one object that stands for `key`, which is `new` if there is none yet."""
    with _interning:
        return cast(_E, _interned.setdefault(key, new))


def combine(weighted: Iterable[tuple[Dim, int]]) -> Dim:
    """Return the sum of each dim times its weight, in time linear in their terms."""
    coefficients: dict[Monomial, int] = {}
    constant = 0
    for dim, weight in weighted:
        if isinstance(dim, int):
            constant += dim * weight
            continue
        constant += dim.constant * weight
        for monomial, coefficient in dim.terms:
            coefficients[monomial] = coefficients.get(monomial, 0) + coefficient * weight
    return polynomial(coefficients, constant)


def total(dims: Iterable[Dim]) -> Dim:
    """Return the sum of `dims`."""
    return combine(zip(dims, repeat(1)))


def product(dims: Iterable[Dim]) -> Dim:
    """Return the product of `dims`."""
    number = 1
    formula: Dim = 1
    for dim in dims:
        if isinstance(dim, int):
            number *= dim
        else:
            formula = dim * formula
    return formula if number == 1 else formula * number


def _multiply(a: Expr, b: Expr) -> Dim:
    if len(a.terms) * len(b.terms) > MAX_PRODUCT_TERMS:
        raise OverflowError("the formula is too large to multiply out")
    coefficients: dict[Monomial, int] = {}
    for left, x in (*a.terms, ((), a.constant)):
        for right, y in (*b.terms, ((), b.constant)):
            if x and y:
                monomial = tuple(sorted(left + right, key=_order))
                coefficients[monomial] = coefficients.get(monomial, 0) + x * y
    constant = coefficients.pop((), 0)
    return polynomial(coefficients, constant)


def split(expr: Expr, atom: Atom) -> tuple[Dim, Dim]:
    """Return `factor` and `rest` such that `expr == factor*atom + rest`."""
    factor: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in expr.terms:
        if atom in monomial:
            index = monomial.index(atom)
            factor[monomial[:index] + monomial[index + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    constant = factor.pop((), 0)
    return polynomial(factor, constant), polynomial(rest, expr.constant)


def atoms_of(expr: Expr) -> list[Atom]:
    """Return the atoms that `expr` is a polynomial of, each once."""
    return [*{atom: None for monomial, _ in expr.terms for atom in monomial}]


def symbols_of(*dims: Dim) -> frozenset[Symbol]:
    """Return every symbol in `dims`."""
    return frozenset().union(*[dim.symbols for dim in dims if isinstance(dim, Expr)])


def origin_of(*dims: Dim) -> Origin:
    """Return the least known origin among the symbols of `dims`."""
    origin = _BEST_ORIGIN
    for dim in dims:
        if isinstance(dim, Expr) and dim.origin > origin:
            origin = dim.origin
    return origin


def bounds(dim: Dim) -> Interval:
    """Return an interval that holds every value of `dim`. An open end is infinite."""
    return (dim, dim) if isinstance(dim, int) else dim.bounds


def size(dim: Dim) -> int:
    return 0 if isinstance(dim, int) else dim.size


def order(dim: Dim) -> tuple[Any, ...]:
    return (4, dim) if isinstance(dim, int) else dim.order


def probes(dim: Dim) -> tuple[int, ...]:
    return (dim, dim, dim) if isinstance(dim, int) else dim.probes
