"""Bounds on what no typed size settles: sizes that data decides, and the values of tensors."""

from collections.abc import Iterable
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from shapeir.analysis.ranges import Interval, value_ranges
from shapeir.dims import Dim, Expr, Origin, Symbol, bounds, product, symbols_of, total
from shapeir.inference.rounding import any_of_type
from shapeir.reports.amounts import formula
from shapeir.reports.page.structure import Structure
from shapeir.reports.page.tables import Tables
from shapeir.session.report import Report
from shapeir.tensor import Type
from shapeir.tensor.containers import innermost

_MOST_OUTPUTS = 200
_LONGEST_CHAIN = 32  # of sizes that are each limited by the one before


class ValueRange(NamedTuple):
    side: str  # "in" or "out"
    tensor: str
    interval: Interval


def known_ranges(report: Report) -> list[ValueRange]:
    """Return the ranges given for inputs, and those of outputs that say more than their dtype."""
    inference = report.inference
    if inference.fails or report.contract.is_empty:
        return []
    ranges = report.passes.analyses.get(value_ranges)
    found = [ValueRange("in", name, ranges.of(name)) for name in inference.sizes.value_ranges]
    for name, kind in islice(report.contract.terms.outputs.items(), _MOST_OUTPUTS):
        interval, widest = ranges.of(name), any_of_type(innermost(kind).dtype)
        is_narrower = interval.low > widest.low or interval.high < widest.high
        if is_narrower and _bounds_something(interval):
            found.append(ValueRange("out", name, interval))
    return found


def _bounds_something(interval: Interval) -> bool:
    """Return whether an end holds for every value. An infinity may lie beyond it."""
    is_above = interval.low > -inf and not interval.minus_inf
    is_below = interval.high < inf and not interval.plus_inf
    return is_above or is_below or interval.is_bounded


def data_sizes(report: Report, structure: Structure, tables: Tables) -> list[dict[str, Any]]:
    """Describe each size in a shape that data decides, in the order of the nodes that do."""
    inference = report.inference
    kinds = {kind for node in report.graph.by_key.values() for kind in node.shapes if kind}
    symbols, in_outputs = _from_data(kinds), _from_data(report.contract.terms.outputs.values())
    found = []
    for symbol in symbols:
        if maker := inference.maker(symbol):
            low, high = symbol.bounds
            limit = symbol.at_most or (None if high == inf else int(high))
            ceiling = _ceiling(symbol, _LONGEST_CHAIN)
            found.append(
                {
                    "name": tables.text(symbol.name),
                    "row": tables.formula(symbol),
                    "node": structure.nodes[maker.key],
                    "isInOutput": symbol in in_outputs,
                    "low": str(int(max(low, 0))),
                    "limit": None if limit is None else tables.text(formula(limit)),
                    "ceiling": None if ceiling is None else tables.formula(ceiling),
                }
            )
    return sorted(found, key=lambda size: (size["node"], tables.text.rows[size["name"]]))


def _from_data(kinds: Iterable[Type]) -> set[Symbol]:
    dims = {dim for shape in map(innermost, kinds) if shape.has_rank for dim in shape}
    return {symbol for symbol in symbols_of(*dims) if symbol.origin is Origin.DATA}


def _ceiling(dim: Dim, depth: int) -> Dim | None:
    """Return an upper bound on `dim` that rests on the inputs alone, if there is one."""
    if not isinstance(dim, Expr) or dim.origin <= Origin.VALUE:
        return dim
    found = None
    if isinstance(dim, Symbol):
        found = _ceiling(dim.at_most, depth - 1) if dim.at_most and depth else None
    elif depth and _grows_with_its_symbols(dim):
        found = _sum_of_ceilings(dim, depth - 1)
    high = bounds(dim)[1]
    return int(high) if found is None and high < inf else found


def _grows_with_its_symbols(dim: Expr) -> bool:
    return all(
        factor > 0 and atom.bounds[0] >= 0 and atom is not dim
        for atoms, factor in dim.terms
        for atom in atoms
    )


def _sum_of_ceilings(dim: Expr, depth: int) -> Dim | None:
    terms: list[Dim] = [dim.constant]
    for atoms, factor in dim.terms:
        ceilings = [found for atom in atoms if (found := _ceiling(atom, depth // 2)) is not None]
        if len(ceilings) < len(atoms):
            return None
        terms.append(factor * product(ceilings))
    return total(terms)
