"""Sets of sizes in words."""

from collections.abc import Iterator
from itertools import islice

from shapeir.dims.sets import IntegerSet
from shapeir.wording import listed

_MOST_RUNS = 4


def phrase(sizes: IntegerSet) -> str:
    """Return `1..512`, `400 or more`, `multiples of 16`, `25..32, 57..64, ...` or the like."""
    low, high, period = sizes.low, sizes.high, sizes.period
    if sizes.only is not None:
        return str(low)
    if period == 1 and not sizes.exceptions:
        return f"{low} or {high}" if high == low + 1 else _run(low, high)
    runs = list(islice(_runs(sizes), _MOST_RUNS + 1))
    if len(runs) <= _MOST_RUNS and (high is not None or period == 1):
        return listed(runs, "or")
    if sizes.residues == {0} and period > 1:
        return _multiples(sizes)
    until = "" if high is None else f", up to {high}"
    if period == 1:
        return f"{', '.join(runs[:_MOST_RUNS])}, ...{until}"
    starts = (size for size in sizes.ascending(sizes.regular_from) if size - 1 not in sizes)
    start = next(starts, sizes.regular_from)
    odd = [*_runs(sizes.between(low, start - 1))] if start > low else []
    cycle = [*_runs(sizes.between(start, start + period - 1))]
    if len(cycle) == 1 and len(odd) < _MOST_RUNS:
        return f"{', '.join(runs[: max(3, len(odd) + 2)])}, ... (every {period}){until}"
    pattern = f"{listed(cycle, 'or')}, plus any multiple of {period}{until}"
    return f"{listed(odd, 'or')}; or {pattern}" if odd else pattern


def _multiples(sizes: IntegerSet) -> str:
    extra = sorted(size for size in sizes.exceptions if size in sizes)
    missing = sorted(size for size in sizes.exceptions if size not in sizes)
    start = next(size for size in sizes if size % sizes.period == 0)
    text = f"multiples of {sizes.period}"
    if start > sizes.period:
        text += f" from {start}"
    if sizes.high is not None:
        text += f" up to {sizes.high}"
    if missing:
        text += f" but not {listed(missing, 'or')}"
    if extra:
        few = IntegerSet(extra[0], extra[-1], 1, frozenset(), frozenset(extra))
        text += f", or {listed(_runs(few), 'or')}"
    return text


def _runs(sizes: IntegerSet) -> Iterator[str]:
    """Yield each run of consecutive members as text."""
    start: int | None = sizes.low
    while start is not None:
        end = _end_of_run(sizes, start)
        yield _run(start, end)
        start = None if end is None else next(sizes.ascending(end + 1), None)


def _run(start: int, end: int | None) -> str:
    if end is None:
        return f"{start} or more"
    return str(start) if end == start else f"{start}..{end}"


def _end_of_run(sizes: IntegerSet, start: int) -> int | None:
    if sizes.period == 1 and sizes.residues:
        return min((size - 1 for size in sizes.exceptions if size > start), default=sizes.high)
    end = start
    while end + 1 in sizes:
        end += 1
    return end
