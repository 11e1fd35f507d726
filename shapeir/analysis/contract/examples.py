"""Choosing the sizes that a message shows: on one side of a limit, and on the other."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, islice, product

from shapeir.analysis.contract.search import example
from shapeir.analysis.contract.terms import Clause, Terms
from shapeir.dims import Condition, Dim, Symbol, bounds, evaluate, symbols_of
from shapeir.dims.conditions import comparisons
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution

_ROUND_SIZE = 100
_PLAIN_SIZE = 4  # past 1, where broadcasting forgives, and past 2, where sums equal products
_MOST_MOVED = 8
_FURTHEST = 1 << 20
_LARGEST = 1 << 24


def outside(sizes: IntegerSet, domain: IntegerSet) -> Iterator[int]:
    """Yield telling sizes of `domain` that are not among `sizes`."""
    start = max(sizes.low, _ROUND_SIZE if sizes.high is None or sizes.high > _ROUND_SIZE else 0)
    gaps = islice(count(start), sizes.period if sizes.period > 1 else 0)
    above = () if sizes.high is None else domain.ascending(sizes.high + 1)
    for run in (gaps, above, domain.descending(sizes.low - 1), sorted(sizes.exceptions)):
        yield from islice((size for size in run if size in domain and size not in sizes), 1)


def breaking(terms: Terms, facts: Facts, clause: Clause) -> Iterator[Mapping[str, int]]:
    """Yield sizes that break `clause`, each a working set of sizes with one dim moved."""
    dims = sorted(clause.symbols, key=lambda dim: dim.name)[:_MOST_MOVED]
    for centre in dict.fromkeys((_turning_point(clause.condition), _PLAIN_SIZE)):
        working = example(terms, {}, {dim.name: centre for dim in clause.symbols})
        if working is None:
            return
        for power, unknown in product(range(_FURTHEST.bit_length()), dims[::-1]):
            for size in _moved(facts, unknown, working[unknown.name], 1 << power):
                sizes = {**working, unknown.name: size}
                if Substitution.of(sizes).condition(clause.condition) is False:
                    nearest = _nearest(facts, clause.condition, working, unknown, size)
                    if nearest != size:
                        yield {**working, unknown.name: nearest}
                    yield sizes


def at_and_past(
    sizes_of: Callable[[str], IntegerSet], dim: Dim, size: int
) -> tuple[dict[str, int], dict[str, int]] | None:
    """Return accepted input sizes at which `dim` is `size`, and others at which it is more.

    All dims of the formula are tried at one size, and then each with the others at their least.
    """
    names = sorted(unknown.name for unknown in symbols_of(dim))
    sets = {name: sizes_of(name).between(1, None) for name in names}
    if any(sizes.is_empty for sizes in sets.values()):
        return None

    def inputs(varied: Sequence[str], n: int) -> dict[str, int]:
        return {name: n if name in varied else sets[name].low for name in names}

    def at(varied: Sequence[str], n: int) -> float:
        return bounds(evaluate(dim, inputs(varied, n)))[1]

    for varied in (names, *([name] for name in names if len(names) > 1)):
        sizes = sets[varied[0]]
        past = bisect_right(range(_LARGEST), float(size), 1, key=partial(at, varied))
        right = next(sizes.descending(past - 1), None)
        wrong = next(sizes.ascending(2 * past - 2), None) or next(sizes.ascending(past), None)
        if not right or not wrong or at(varied, right) != size:
            continue
        if all(right in sets[name] and wrong in sets[name] for name in varied):
            return inputs(varied, right), inputs(varied, wrong)
    return None


def _nearest(
    facts: Facts, condition: Condition, working: Mapping[str, int], unknown: Symbol, failing: int
) -> int:
    """Return a failing size at the limit, by bisection between `working` and `failing`."""
    possible, passing = facts.values_of(unknown), working[unknown.name]
    found = failing
    while abs(failing - passing) > 1:
        middle = (failing + passing) // 2
        if Substitution.of({**working, unknown.name: middle}).condition(condition) is False:
            failing = middle
            found = middle if middle in possible else found
        else:
            passing = middle
    return found


def _moved(facts: Facts, unknown: Symbol, size: int, distance: int) -> Iterator[int]:
    possible = facts.values_of(unknown)
    runs = (possible.ascending(size + distance), possible.descending(size - distance))
    return chain.from_iterable(islice(run, 1) for run in runs)


def _turning_point(condition: Condition) -> int:
    """Return the size at which the two sides of a comparison cross, if all dims have that size."""
    difference = next(comparisons(condition)).difference

    def is_short(size: int) -> bool:
        value = Substitution(lambda _: size)(difference)
        return isinstance(value, int) and value < 0

    starts_short = is_short(1)
    if starts_short == is_short(_FURTHEST):
        return _PLAIN_SIZE
    turn = bisect_right(range(_FURTHEST), False, 1, key=lambda n: is_short(n) != starts_short)
    return max(turn if starts_short else turn - 1, _PLAIN_SIZE)
