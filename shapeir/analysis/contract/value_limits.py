"""The values that each input may hold, so that it stays inside the tables that it indexes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite

from shapeir.analysis.contract.indices import IndexFlow, Lookup
from shapeir.analysis.contract.lines import Line
from shapeir.analysis.contract.ranges import counter_example
from shapeir.analysis.contract.search import GaveUpError
from shapeir.analysis.contract.terms import Clause, Terms, format_sizes
from shapeir.analysis.contract.ties import asked_dims, searchable
from shapeir.analysis.shapes import Inference
from shapeir.dims import Condition, Dim, ge, le
from shapeir.dims.printing import display_dim
from shapeir.dims.substitution import Substitution
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import UNDECIDED_RANGE
from shapeir.findings.operators import INDEX_RANGE
from shapeir.inference import Trait
from shapeir.tensor import DType


@dataclass(frozen=True)
class ValueLimit:
    """The values of an input for which one lookup gets an index from 0 to the end of its axis."""

    input: str
    low: Dim
    high: Dim
    table: str  # the name of the tensor
    lookup: Lookup


def value_limits(inference: Inference) -> list[ValueLimit]:
    """Return the limits on each input that a caller feeds, without those that repeat another."""
    graph, found = inference.graph, dict[tuple[str, Dim, Dim], ValueLimit]()
    for node in graph.declared:
        name = node.outputs[0]
        dtype = inference.value(name).shape.dtype
        is_fed = node not in graph.stored or inference.sizes.replaces_default(name)
        if not is_fed or not (dtype.is_integer or dtype.is_float):
            continue
        for lookup in IndexFlow(inference, name).lookups():
            if lookup.is_limit:
                low, high = map(inference.facts.simplify, lookup.route.values(0, lookup.size - 1))
                if ends := _within(dtype, low, high):
                    table = _table(inference, lookup)
                    found.setdefault((name, *ends), ValueLimit(name, *ends, table, lookup))
    return [*found.values()]


def _within(dtype: DType, low: Dim, high: Dim) -> tuple[Dim, Dim] | None:
    """Return a range without what `dtype` cannot hold, or None if it leaves out nothing."""
    if dtype.is_float or not (isinstance(low, int) and isinstance(high, int)):
        return low, high
    least, most = dtype.limits
    return None if low <= least and most <= high else (max(low, least), min(high, most))


def _table(inference: Inference, lookup: Lookup) -> str:
    """Return the name of the weight behind a table that is cast or dequantised first."""
    graph, name = inference.graph, lookup.node.inputs[lookup.table]
    maker = graph.producers.get(name)
    if maker and maker.is_operator and maker.inputs and Trait.VIEW not in inference.traits(maker):
        source = maker.inputs[0]
        is_same_shape = inference.value(source).shape.dims == inference.value(name).shape.dims
        if source and is_same_shape and graph.producers.get(source) in graph.stored:
            return source
    return name


def working_ranges(limits: Sequence[ValueLimit]) -> dict[str, range]:
    """Return the values of each input that keep to all its limits that are numbers."""
    found: dict[str, range] = {}
    for limit in limits:
        if isinstance(limit.low, int) and isinstance(limit.high, int):
            known = found.get(limit.input, range(limit.low, limit.high + 1))
            found[limit.input] = range(max(known.start, limit.low), min(known.stop, limit.high + 1))
    return found


def tightest(limits: Sequence[ValueLimit], name: str, at_top: bool = True) -> ValueLimit:
    """Return the limit that sets one end of the working range of an input."""
    ends = {
        limit: limit.high if at_top else -limit.low
        for limit in limits
        if limit.input == name and isinstance(limit.low, int) and isinstance(limit.high, int)
    }
    return min(ends, key=ends.__getitem__)


def value_lines(limits: Sequence[ValueLimit]) -> Iterator[Line]:
    """Yield a line for each input with a range, and one for each limit that rests on a dim."""
    for name, values in working_ranges(limits).items():
        statement = f"values {values.start}..{values.stop - 1}" if values else "no value works"
        yield _line(tightest(limits, name), statement)
    for limit in limits:
        if not (isinstance(limit.low, int) and isinstance(limit.high, int)):
            yield _line(limit, f"values {display_dim(limit.low)}..{display_dim(limit.high)}")


def _line(limit: ValueLimit, statement: str) -> Line:
    reason, node = f"table {limit.table}", limit.lookup.node.key
    return Line((), statement, reason=reason, node=node, inputs=(limit.input,))


def range_findings(
    inference: Inference, terms: Terms, limits: Sequence[ValueLimit]
) -> Iterator[Finding]:
    """Yield the worst finding for each given range of values that does not all work."""
    working = working_ranges(limits)
    for name, given in inference.sizes.value_ranges.items():
        ends = [int(end if isfinite(end) else (1 << 63) * (1 if end > 0 else -1)) for end in given]
        found = [
            finding
            for limit in limits
            if limit.input == name
            for end in reversed(ends)
            if (finding := _outside(inference, terms, limit, end, working.get(name)))
        ]
        yield from sorted(found, key=lambda finding: finding.severity is not Severity.ERROR)[:1]


def _outside(
    inference: Inference, terms: Terms, limit: ValueLimit, value: int, working: range | None
) -> Finding | None:
    lookup = limit.lookup
    index, size = lookup.route.index(value), lookup.size
    subject = f"'{limit.input}' may hold {value}, which gives {lookup.node.op_type} the index"
    advice = working and f"the values that work: {limit.input}={working.start}..{working.stop - 1}"
    for fits in (le(index, size - 1), ge(index, -size)):
        try:
            sizes = _failing_sizes(inference, terms, fits)
        except GaveUpError:
            message = f"{subject} {index}, which could not be proven to be inside {limit.table}"
            return UNDECIDED_RANGE.at(lookup.node.key, message)
        if sizes is not None:
            at = Substitution.of(sizes)
            message = f"{subject} {at(index)}, but the table {limit.table} has {at(size)} entries"
            message += f" at {format_sizes(sizes)}" * bool(sizes)
            return INDEX_RANGE.at(
                lookup.node.key, message, help=advice or None, sizes=sizes.items()
            )
    if isinstance(index, int) and index < 0:
        message = f"{subject} {index}: it reads {limit.table} from the end, or is refused"
        return INDEX_RANGE.at(
            lookup.node.key, message, help=advice or None, severity=Severity.WARNING
        )
    return None


def _failing_sizes(inference: Inference, terms: Terms, fits: Condition) -> Mapping[str, int] | None:
    """Return given sizes at which a condition is false: none at all if it never holds."""
    if inference.facts.given(fits) is None:
        return {}
    if inference.facts.proves(fits):
        return None
    asked = asked_dims(inference, terms)
    for part in searchable(
        inference, replace(terms, clauses=[Clause(fits, "", "")]), asked
    ).parts():
        own = {dim: asked[dim] for dim in part.domains if dim in asked}
        if own and (sizes := counter_example(part, own)) is not None:
            return sizes
    return None
