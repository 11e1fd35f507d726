"""Decides whether a number in a formula is a constant, or was computed from a size."""

from __future__ import annotations

from dataclasses import dataclass
from math import pi

import numpy as np

from shapeir.commands.fix.dynamic.tables.formulas import Array
from shapeir.commands.fix.dynamic.tables.table import Table, TableError, ambiguous
from shapeir.dims import Dim, evaluate, symbols_of

_PRECISION = 2e-6
_COMMON_STARTS = (0, 0.5, 1, 2, -0.5, -1)  # 2 is the first position of RoBERTa, BART and OPT
_SPANS = (1, 2, pi, 2 * pi)


@dataclass(frozen=True)
class Start:
    """The position of the first element on an axis: `size * weight + rest`."""

    size: Dim = 0
    rest: float = 0
    weight: float = 1

    def at(self, table: Table) -> float:
        return table.old(self.size) * self.weight + self.rest


def is_near(found: Array | float, wanted: Array | float, table: Table) -> Array:
    return np.asarray(np.isclose(found, wanted, rtol=max(_PRECISION, 2 * table.rounding), atol=0))


def is_round(numbers: Array) -> Array:
    """Return which numbers a person would write: integers, and those of few digits or bits."""
    size = np.where(numbers == 0, 1, np.abs(numbers))
    units = (1, 10 ** (np.floor(np.log10(size)) - 1), 2 ** (np.floor(np.log2(size)) - 3))
    found = [np.isclose(size / unit, np.rint(size / unit), _PRECISION, 0) for unit in units]
    return np.asarray(np.any(found, axis=0))


def starts_from_sizes(table: Table, length: Dim) -> list[Start]:
    """Return the usual starts: after a past, and such that the end or the middle is at 0."""
    after = [Start(past, rest) for past in table.pasts for rest in (0, 1, 2) if past != length]
    at_end = [Start(-length, rest) for rest in (1, 0, 0.5)]
    if isinstance((length - 1) % 2, int) and (length - 1) % 2 == 0:
        return [*after, *at_end, Start(-(length // 2))]
    return [*after, *at_end, Start(-length, 0.5, 0.5), Start(-length, 0, 0.5)]


def explain_start(table: Table, length: Dim, start: float, is_scaled: bool = False) -> Start:
    """Return what the first position is at any size. A scaled axis has been divided by its size."""
    found = [item for item in starts_from_sizes(table, length) if item.at(table) == start]
    is_common = start in _COMMON_STARTS
    if not found and not is_common and (start < 0 or start == table.old(length)):
        raise ambiguous(f"counts from {start:g}")
    if not found:
        return Start(rest=start)
    # The middle is n / 2, n // 2 or (n - 1) / 2, and one size does not tell those apart.
    is_middle = found[0].weight != 1 and start % 1 == 0 and not is_scaled
    is_rival = len(found) > 1 and found[0].rest == found[1].rest
    if is_common or is_middle or is_rival:
        raise ambiguous(f"counts from {start:g}")
    return found[0]


def divisor_of(table: Table, length: Dim, steps: Array, start: float | None = 0) -> Dim:
    """Return the size by which the steps along an axis were divided, or 1 if they are constant."""
    steps, old = np.abs(steps[steps != 0]), table.old(length)
    if not steps.size or not table.is_float:
        return 1
    doubt = ambiguous(f"has steps of {steps.max():g}")
    if (steps % 1 == 0).all():
        if old == 2 and start == 0 and steps.max() == 1:  # as linspace(0, 1, 2) is
            raise doubt
        return 1
    for divisor in (length - 1, length):
        spans = steps * table.old(divisor)
        if is_near(spans[:, None], np.array(_SPANS), table).any(axis=1).all():
            # i / 64 may well be a fixed scale. A ramp that is also centred on its cells is not.
            if start not in (0.5, (1 - old) / 2) and is_round(steps).all():
                raise doubt
            return divisor
    if not is_round(steps.max()) and not _are_powers_of_two(steps):
        raise doubt
    if not is_round(steps).all() or np.ptp(steps) > 0:
        return 1
    if may_be_from_size(table, steps[:1]).all():
        raise doubt
    end = round(((start or 0) + old - 1) * steps[0], 4)
    if end % (5 if _are_powers_of_two(steps) else 1) == 0 and end != 0:  # as in linspace(0, 3, 11)
        raise doubt
    return 1


def _are_powers_of_two(steps: Array) -> bool:
    """Return whether these are slopes of ALiBi, which are 2 ** (-8 * head / heads)."""
    exponents = np.log2(steps)
    heads = (4, len(np.unique(exponents.round(4))))
    return any(np.allclose(exponents * n, np.rint(exponents * n), 0, 1e-5 * n) for n in heads)


def check_decay(rates: Array, old: int) -> None:
    """Refuse `exp(rate * i)`, unless the factor or the rate is a number that a person chose."""
    rates = np.abs(rates[rates != 0])
    factors = np.exp(-rates)
    rests = np.exp2(np.rint(np.log2(1 - factors)))  # RetNet's factors are 1 - 2 ** -k
    is_factor = is_round(factors) | np.isclose(factors, 1 - rests, 0, _PRECISION)
    is_scaled = any(np.isin((rates * n).round(4), range(1, 11)).all() for n in (old, old - 1))
    if is_scaled or not (is_factor | is_round(rates) | is_round(1 / rates)).all():
        raise ambiguous(f"decays by a factor of {factors.max(initial=0):g}")


def rival_sizes(table: Table, length: Dim) -> set[int]:
    """Return the other sizes of the model, and what `length` would be along their axes."""
    own = {item.name for item in symbols_of(length)}
    others = [size for name, size in table.old_sizes.items() if name not in own]
    return {*others, *(table.old(evaluate(length, dict.fromkeys(own, size))) for size in others)}


def may_be_from_size(table: Table, values: Array) -> Array:
    """Return which numbers are a size, the last index, or a usual function of a size."""
    sizes = np.array([*_sizes(table)], np.float64)
    counts, large = np.r_[sizes, sizes - 1], sizes[sizes > 4]
    roots = np.sqrt(large) if table.is_float else large
    rivals = np.r_[counts[counts > 1], roots[roots % 1 != 0], np.log(large)]
    rivals = np.r_[rivals, 1 / rivals, 1 / roots]
    return np.asarray(is_near(np.abs(values)[:, None], rivals, table).any(axis=1))


def explain_constant(table: Table, row: Array) -> Dim:
    """Return the length of which a table holds the inverse, as for a mean, or else 1."""
    values = np.unique(np.abs(row[row != 0]))
    if not values.size:
        return 1
    lengths = {dim for dim in table.dims[:-1] if is_near(row * table.old(dim), 1.0, table).all()}
    if len(lengths) == 1 and table.old(*lengths) > 4 and not is_round(values).any():
        return lengths.pop()
    is_offset = not table.is_float and any(n > 1 and not (values % n).any() for n in _sizes(table))
    if may_be_from_size(table, values).all() or (is_offset and values.size > 1):
        raise ambiguous(f"is filled with {values[0]:g}")
    return 1


def _sizes(table: Table) -> set[int]:
    return {*table.old_sizes.values(), *(table.old(dim) for dim in table.dims[:-1])}


def too_short(length: Dim, old: int) -> TableError:
    return TableError(f"has {old} for {length}, which is too few to tell how it goes on")
