"""The ways in which an axis may have been joined from pieces, or flattened from several axes."""

from __future__ import annotations

from itertools import permutations
from math import isqrt

from shapeir.commands.fix.dynamic.tables.table import Table
from shapeir.dims import Dim, Expr, product, symbols_of

_MAX_PERMUTED = 3


def orders_of_pieces(table: Table, length: Dim) -> list[tuple[Dim, ...]]:
    """Return the lists of pieces that sum to `length`. The levels of a detector go by size."""
    pieces = sorted((product(factors) for factors in _products(length)), key=table.old)
    if len(pieces) < 2 or table.old(pieces[0]) <= 0:
        return []
    if len(pieces) <= _MAX_PERMUTED:
        return [*permutations(pieces[::-1])]
    return [tuple(pieces[::-1]), tuple(pieces)]


def orders_of_factors(table: Table, length: Dim) -> list[tuple[Dim, ...]]:
    """Return the lists of axes that flatten to `length`."""
    if len(known := table.factors(length)) > 1:
        return [tuple(known)]
    products = _products(length)
    if len(products) != 1 or not 2 <= len(products[0]) <= _MAX_PERMUTED + 1:
        return []
    names = [*table.old_sizes]
    lengths = [factor for factor in products[0] if not isinstance(factor, int)]
    lengths.sort(key=lambda dim: min(names.index(item.name) for item in symbols_of(dim)))
    number = table.old(product(factor for factor in products[0] if isinstance(factor, int)))
    choices: list[list[Dim]] = [[*lengths] if number == 1 else [number, *lengths]]
    if len(lengths) == 2 and number > 1 and isqrt(number) ** 2 == number:
        choices.append([isqrt(number) * dim for dim in lengths])  # a grid that was upsampled
    # A square shows no order of its sides, which is then taken to be that of the input's axes.
    orders: dict[tuple[tuple[int, bool], ...], tuple[Dim, ...]] = {}
    for order in (order for choice in choices for order in permutations(choice)):
        orders.setdefault(tuple((table.old(dim), isinstance(dim, int)) for dim in order), order)
    return [*orders.values()]


def _products(length: Dim) -> list[list[Dim]]:
    """Return a polynomial as a sum of products, so that a*b + a + b + 1 is (a + 1) * (b + 1)."""
    found: list[list[Dim]] = []
    while isinstance(length, Expr):
        terms, (atoms, number) = dict(length.terms), length.terms[0]
        factors: list[Dim] = [*atoms]
        for index, atom in enumerate(atoms if len(atoms) > 1 else ()):
            others = (*atoms[:index], *atoms[index + 1 :])
            factors[index] = atom + terms.get(others, 0) // (number * atoms.count(atom))
        found.append(factors if number == 1 else [number, *factors])
        length = length - number * product(factors)
    return [*found, [length]] if length else found
