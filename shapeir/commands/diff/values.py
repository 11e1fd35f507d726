"""The values of inputs that worked in an old model, and that a new one refuses."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, floor
from typing import NamedTuple

from shapeir.analysis.contract.value_limits import ValueLimit, tightest, working_ranges
from shapeir.analysis.shapes import Sizes
from shapeir.dims import Dim, Origin, origin_of, symbols_of
from shapeir.findings import Finding
from shapeir.findings.releases import CONTRACT_NARROWED, UNDECIDED_CHANGE

_WIDEST = 1 << 64


class FormulaRange(NamedTuple):
    """The values that an input may hold, where an end is a formula of the input dims."""

    input: str
    low: Dim
    high: Dim


def formula_ranges(limits: Sequence[ValueLimit]) -> dict[FormulaRange, ValueLimit]:
    return {
        FormulaRange(limit.input, limit.low, limit.high): limit
        for limit in limits
        if symbols_of(limit.low, limit.high) and origin_of(limit.low, limit.high) is Origin.INPUT
    }


def within_given(ranges: Mapping[str, range], sizes: Sizes) -> dict[str, range]:
    """Return the values of each input that are in `ranges`, and that `sizes` let callers send."""
    found = dict(ranges)
    pinned = {name: numbers for name, numbers in sizes.values.items() if name in ranges and numbers}
    ends = {name: (min(numbers), max(numbers)) for name, numbers in pinned.items()}
    for name, (low, high) in {**ends, **sizes.value_ranges}.items():
        known = found.get(name, range(-_WIDEST, _WIDEST))
        first = min(max(known.start, low), known.stop)
        last = max(min(known.stop - 1, high), known.start - 1)
        found[name] = range(ceil(first), floor(last) + 1)
    return found


def value_changes(
    old: Mapping[str, range], limits: Sequence[ValueLimit], shared: Sequence[str], is_complete: bool
) -> Iterator[Finding]:
    """Yield each of the `shared` inputs that takes fewer values under the new `limits`.

    If `old` `is_complete`, an input that it leaves out had no limit that could be found.
    """
    for name, now in working_ranges(limits).items():
        before, takes = old.get(name), f"{now.start}..{now.stop - 1}"
        if name not in shared:
            continue
        if before is None and is_complete:
            limit = tightest(limits, name)
            message = f"input '{name}' had no known range, and {limit.table} now takes {takes}"
            yield UNDECIDED_CHANGE.at(limit.lookup.node.key, message)
        elif before and (before.stop > now.stop or before.start < now.start):
            at_top = before.stop > now.stop
            limit = tightest(limits, name, at_top)
            lost = max(now.stop, before.start) if at_top else min(now.start, before.stop) - 1
            yield CONTRACT_NARROWED.at(
                limit.lookup.node.key,
                f"input '{name}' took values {before.start}..{before.stop - 1}, and now takes "
                f"{takes}: {lost} is outside the table {limit.table}",
                help=f"if no caller sends such values, say so with --value {name}={takes}",
            )
