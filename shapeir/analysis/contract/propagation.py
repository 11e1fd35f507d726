"""Choosing sizes for many dims in one pass, where each choice narrows the dims that are left."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest

from shapeir.dims import Condition, Symbol, symbols_in
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve
from shapeir.dims.substitution import Substitution

_MAX_PASSES = 6


def propagate(
    conditions: Sequence[Condition], domains: Mapping[Symbol, IntegerSet], near: Mapping[str, int]
) -> dict[str, int] | None:
    """Return sizes at which all `conditions` hold. None does not prove that there are none.

    A dim that is left with no size is chosen first in the next pass.
    """
    if any(condition is False for condition in conditions):
        return None
    order = sorted(domains, key=lambda unknown: unknown.name not in near)
    for _ in range(_MAX_PASSES):
        found = _choose(conditions, {unknown: domains[unknown] for unknown in order}, near)
        if not isinstance(found, Symbol):
            return found
        if found is order[0]:
            break
        order.remove(found)
        order.insert(0, found)
    return None


def _choose(
    conditions: Sequence[Condition], left: dict[Symbol, IntegerSet], near: Mapping[str, int]
) -> dict[str, int] | Symbol:
    """Give each dim a size, in the order of `left`, or return the first one that has none."""
    place = {unknown: index for index, unknown in enumerate(left)}
    waiting: dict[Symbol, list[Condition]] = {}  # by the last of their dims to get a size
    for condition in conditions:
        if symbols := symbols_in(condition):
            waiting.setdefault(max(symbols, key=place.__getitem__), []).append(condition)
    sizes: dict[str, int] = {}
    final = Substitution(lambda dim: sizes[dim.name])
    for unknown, possible in left.items():
        own = waiting.get(unknown, ())
        so_far = Substitution(lambda dim: sizes.get(dim.name, dim))
        for condition in own:
            possible = solve(so_far.condition(condition), unknown, possible) or possible
            if possible.is_empty:
                return unknown
        sizes[unknown.name] = next(around(possible, near.get(unknown.name, 1)))
        if not all(final.condition(condition) is True for condition in own):
            return unknown
    return sizes


def around(sizes: IntegerSet, centre: int) -> Iterator[int]:
    """Yield the members from `centre` outwards."""
    pairs = zip_longest(sizes.ascending(centre), sizes.descending(centre - 1))
    return (size for size in chain.from_iterable(pairs) if size is not None)
