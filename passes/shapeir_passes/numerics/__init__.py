"""Finds numbers that float16 or a quantised type cannot hold, and sources of NaN."""

from dataclasses import dataclass, replace

from shapeir.plugin import Context, Finding, Pass, counted
from shapeir_passes.numerics import (
    constants,
    epsilons,
    masked_rows,
    round_trips,
    shared_scales,
    squares,
    zero_times_inf,
)
from shapeir_passes.numerics.fills import Fills
from shapeir_passes.numerics.flow import Flow

MODULES = (constants, zero_times_inf, epsilons, squares, round_trips, masked_rows, shared_scales)

_MOST_RELATED = 5


@dataclass(frozen=True)
class Numerics(Pass[None]):
    """Finds overflow in float16, sources of NaN, and values that quantisation turns into 0."""

    def run(self, context: Context) -> None:
        if context.inference.errors:
            return
        flow = Flow(context)
        fills = Fills(flow)
        products = [*zero_times_inf.check(flow, fills)]
        found = [*masked_rows.check(flow, fills), *shared_scales.check(flow)]
        if flow.has_float16:
            found += constants.check(flow, fills)
            found += epsilons.check(flow)
            found += squares.check(flow)
            found += round_trips.check(flow)
        # A product that is NaN already names its constant, and makes a later mask irrelevant.
        named = {key for finding in products for key in (finding.node, *finding.related)}
        found = products + [finding for finding in found if finding.node not in named]
        repeats: dict[tuple[object, ...], dict[str | None, Finding]] = {}
        for finding in found:
            kind = (finding.code, finding.severity, finding.message)
            repeats.setdefault(kind, {}).setdefault(finding.node, finding)
        for by_node in repeats.values():
            context.add(_merged(*by_node.values()))


def _merged(first: Finding, *others: Finding) -> Finding:
    """Return one finding for a fault that repeats, as it does in each layer of a model."""
    if not others:
        return first
    related = dict.fromkeys([*first.related, *(other.node for other in others if other.node)])
    repeats = f"the same happens at {counted(len(others), 'more node')}"
    cause = f"{first.cause}; {repeats}" if first.cause else repeats
    return replace(first, cause=cause, related=(*related,)[:_MOST_RELATED])
