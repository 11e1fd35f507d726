"""What a model costs, as text or as JSON."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from heapq import nlargest
from math import inf
from typing import Any, NamedTuple

from shapeir.dims import Dim, bounds, total
from shapeir.dims.printing import format_size
from shapeir.graph import Graph
from shapeir.graph.annotation import reserved_names
from shapeir.reports.amounts import Scale, formula, in_bytes, in_units
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.wording import counted
from shapeir_passes.costs.result import Caveat, Costs, Effect, NodeCost, Total
from shapeir_passes.schedule import operator_of

_HEAVIEST = 10
_MOST_PEAKS = 3
_LONGEST_CELL = 60
_PLAIN_NOTE = "the peak is for the file's order of nodes; a runtime's own workspace is extra"
_PADDED_NOTE = "the peak includes padding; reorders and a runtime's own workspace are extra"
_TITLES = {
    Total.PARAMETERS: "parameters",
    Total.MACS: "multiply-accumulates",
    Total.PEAK: "peak activations",
}


class Share(NamedTuple):
    """What all the nodes of one operator type cost."""

    operator: str
    nodes: int
    macs: Dim
    parameter_bytes: int
    output_bytes: Dim


def by_operator(costs: Costs, scale: Scale) -> list[Share]:
    groups: dict[str, list[NodeCost]] = {}
    for entry in costs.nodes:
        groups.setdefault(operator_of(entry.node), []).append(entry)
    shares = (
        Share(
            operator,
            len(group),
            total(entry.macs for entry in group),
            sum(entry.parameter_bytes for entry in group),
            total(entry.output_bytes for entry in group),
        )
        for operator, group in groups.items()
    )
    return sorted(shares, key=lambda entry: _weight(entry, scale), reverse=True)


def heaviest(costs: Costs, scale: Scale) -> list[NodeCost]:
    """Return the nodes with the most work, and then those with the most bytes."""
    return nlargest(_HEAVIEST, costs.nodes, key=lambda entry: _weight(entry, scale))


def _weight(cost: Share | NodeCost, scale: Scale) -> tuple[int, int]:
    return scale(cost.macs), cost.parameter_bytes + scale(cost.output_bytes)


def cost_rows(costs: Costs) -> Iterator[Row]:
    scale = Scale()
    yield from table(_total_cells(costs))
    yield ""
    yield from map(caveat_text, costs.caveats)
    yield faint(peak_note(costs))
    if not costs.nodes:
        return
    columns = ("multiply-accumulates", "", "parameters", "outputs")
    shares = by_operator(costs, scale)
    rows = [(share.operator, f"{share.nodes:,}", *_cells(share, costs, scale)) for share in shares]
    yield ""
    yield from table(
        [[*map(heading, ("operator", "nodes", *columns))], *rows[:_HEAVIEST]], right=(1, 3, 4)
    )
    if rest := rows[_HEAVIEST:]:
        yield faint(f"and {counted(len(rest), 'more type')}, which --format json lists")
    nodes = [
        (entry.node.op_type, *_cells(entry, costs, scale), entry.node.key)
        for entry in heaviest(costs, scale)
    ]
    yield ""
    yield from table([[*map(heading, ("heaviest", *columns, "node"))], *nodes], right=(2, 3))


def caveat_text(caveat: Caveat) -> str:
    return f"{_TITLES[caveat.total]}: {_explained(caveat)}"


def peak_note(costs: Costs) -> str:
    return _PADDED_NOTE if costs.is_padded else _PLAIN_NOTE


def _total_cells(costs: Costs) -> Iterator[Sequence[Piece]]:
    def cells(subject: Total, text: str) -> list[Piece]:
        effects = {caveat.effect for caveat in costs.caveats if caveat.total is subject}
        bounding = (effect for effect in (Effect.TOO_SMALL, Effect.TOO_LARGE) if effect in effects)
        return [heading(_TITLES[subject]), f"{next(bounding, '')} {text}".lstrip()]

    yield cells(Total.PARAMETERS, _in_full(costs.parameter_bytes, in_bytes, " bytes"))
    yield cells(Total.MACS, _in_full(costs.macs, in_units))
    if len(costs.peaks) == 1:
        yield cells(Total.PEAK, _in_full(costs.peak_activation_bytes, in_bytes, " bytes"))
        yield from (("", f"at {peak.node.key}") for peak in costs.peaks if peak.node)
        return
    most = _at_most(costs.peak_activation_bytes, in_bytes)
    yield cells(Total.PEAK, f"the greatest of these, in bytes{most}")
    for peak in costs.peaks[:_MOST_PEAKS]:
        yield "", formula(peak.bytes)
        if peak.node:
            yield "", faint(f"  at {peak.node.key}")
    if rest := costs.peaks[_MOST_PEAKS:]:
        yield "", faint(f"and {len(rest)} more for other sizes, which --format json has")


def _in_full(size: Dim, spell: Callable[[Dim], str], unit: str = "") -> str:
    if isinstance(size, int):
        return f"{spell(size)} ({size:,}{unit})" if size >= 1000 else spell(size)
    return f"{spell(size)}{unit}{_at_most(size, spell)}"


def _at_most(size: Dim, spell: Callable[[Dim], str]) -> str:
    most = bounds(size)[1]
    return f" (no more than {spell(int(most))})" if most < inf else ""


def _cells(cost: Share | NodeCost, costs: Costs, scale: Scale) -> tuple[Piece, ...]:
    def short(size: Dim, spell: Callable[[Dim], str]) -> str:
        if not isinstance(size, int):
            return formula(size, _LONGEST_CELL - 4)
        return spell(size) if size else ""

    return (
        short(cost.macs, in_units),
        faint(scale.share(cost.macs, costs.macs)),
        short(cost.parameter_bytes, in_bytes),
        short(cost.output_bytes, in_bytes),
    )


def _explained(caveat: Caveat) -> str:
    more = f" and {len(caveat.nodes) - 1:,} more" if caveat.nodes[1:] else ""
    place = f" (at {caveat.nodes[0].key}{more})" if caveat.nodes else ""
    lead = {Effect.TOO_SMALL: "may be more, as ", Effect.TOO_LARGE: "may be less, as "}
    return f"{lead.get(caveat.effect, '')}{caveat.reason}{place}"


def cost_json(costs: Costs, graph: Graph) -> dict[str, Any]:
    scale, reserved = Scale(), reserved_names(graph)
    size = cache(lambda dim: format_size(dim, reserved))

    def amounts(cost: Share | NodeCost) -> dict[str, Any]:
        return {
            name: size(getattr(cost, name)) for name in ("macs", "parameter_bytes", "output_bytes")
        }

    return {
        "macs": size(costs.macs),
        "parameter_bytes": costs.parameter_bytes,
        "peak_activation_bytes": size(costs.peak_activation_bytes),
        "peak_node": costs.peak_node.key if costs.peak_node else None,
        "exact": not costs.caveats,
        "caveats": [
            {"total": caveat.total, "effect": caveat.effect, "message": _explained(caveat)}
            for caveat in costs.caveats
        ],
        "operators": [
            {"op_type": share.operator, "nodes": share.nodes, **amounts(share)}
            for share in by_operator(costs, scale)
        ],
        "heaviest": [
            {"node": entry.node.key, **amounts(entry)} for entry in heaviest(costs, scale)
        ],
    }
