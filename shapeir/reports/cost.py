"""What a model costs, as text or as JSON."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import inf
from typing import Any

from shapeir.analysis.cost.result import Caveat, Costs, Effect, Total
from shapeir.dims import Dim, bounds
from shapeir.dims.printing import format_size
from shapeir.graph import Graph
from shapeir.graph.annotation import reserved_names
from shapeir.reports.amounts import formula, in_bytes, in_units
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.session.cost import CostReport, NodeShare, OperatorShare, explained
from shapeir.session.scale import Scale
from shapeir.wording import counted

_MOST_OPERATORS = 10
_MOST_PEAKS = 3
_LONGEST_CELL = 60
_PLAIN_NOTE = "the peak is for the file's order of nodes; a runtime's own workspace is extra"
_PADDED_NOTE = "the peak includes padding; reorders and a runtime's own workspace are extra"
_TITLES = {
    Total.PARAMETERS: "parameters",
    Total.MACS: "multiply-accumulates",
    Total.PEAK: "peak activations",
}


def cost_rows(cost: CostReport) -> Iterator[Row]:
    costs, scale = cost.costs, Scale()
    yield from table(_total_cells(costs))
    yield ""
    yield from map(caveat_text, costs.caveats)
    yield faint(peak_note(costs))
    if not costs.nodes:
        return
    columns = ("multiply-accumulates", "", "parameters", "outputs")
    shares = cost.operators
    rows = [(share.op_type, f"{share.nodes:,}", *_cells(share, costs, scale)) for share in shares]
    yield ""
    yield from table(
        [[*map(heading, ("operator", "nodes", *columns))], *rows[:_MOST_OPERATORS]], right=(1, 3, 4)
    )
    if rest := rows[_MOST_OPERATORS:]:
        yield faint(f"and {counted(len(rest), 'more type')}, which --format json lists")
    nodes = [(entry.op_type, *_cells(entry, costs, scale), entry.node) for entry in cost.heaviest]
    yield ""
    yield from table([[*map(heading, ("heaviest", *columns, "node"))], *nodes], right=(2, 3))


def caveat_text(caveat: Caveat) -> str:
    return f"{_TITLES[caveat.total]}: {explained(caveat)}"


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


def _cells(cost: OperatorShare | NodeShare, costs: Costs, scale: Scale) -> tuple[Piece, ...]:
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


def cost_json(cost: CostReport, graph: Graph) -> dict[str, Any]:
    reserved = reserved_names(graph)
    size = cache(lambda dim: format_size(dim, reserved))

    def amounts(share: OperatorShare | NodeShare) -> dict[str, Any]:
        return {
            name: size(getattr(share, name)) for name in ("macs", "parameter_bytes", "output_bytes")
        }

    return {
        "macs": size(cost.macs),
        "parameter_bytes": cost.parameter_bytes,
        "peak_activation_bytes": size(cost.peak_activation_bytes),
        "peak_node": cost.peak_node,
        "exact": cost.exact,
        "caveats": [caveat._asdict() for caveat in cost.caveats],
        "operators": [
            {"op_type": share.op_type, "nodes": share.nodes, **amounts(share)}
            for share in cost.operators
        ],
        "heaviest": [{"node": share.node, **amounts(share)} for share in cost.heaviest],
    }
