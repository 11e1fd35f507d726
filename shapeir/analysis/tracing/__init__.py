"""Finding what an export froze: a size of the example input, or the training mode."""

from collections.abc import Sequence
from contextlib import suppress

from shapeir.analysis.manager import Analyses
from shapeir.analysis.tracing.cuts import fixed_cuts
from shapeir.analysis.tracing.dynamic_axes import DynamicAxes
from shapeir.analysis.tracing.masks import masks_without_cache
from shapeir.analysis.tracing.modes import flattening_softmaxes, training_nodes
from shapeir.analysis.tracing.pools import whole_map_pools
from shapeir.analysis.tracing.suspicion import Suspicion
from shapeir.analysis.tracing.views import regrouping_views

__all__ = ["Suspicion", "suspicions"]


def suspicions(analyses: Analyses) -> Sequence[Suspicion]:
    """Find the nodes that run, but probably do not compute what the source model did."""
    if analyses.inference.fails or analyses.graph.broken:
        return ()
    axes = DynamicAxes(analyses)
    found = [*training_nodes(axes), *flattening_softmaxes(axes)]
    if axes.symbols:
        for search in (whole_map_pools, fixed_cuts, regrouping_views, masks_without_cache):
            with suppress(OverflowError):  # a formula that is too large gives no evidence
                found += search(axes)
    has_pins = any(isinstance(dim, int) for dim in analyses.inference.dims.values())
    if has_pins and any(entry.kind == "size" for entry in found):
        # A size that is computed from pinned dims only looks like a constant.
        unpinned = analyses.at(analyses.sizes.unpinned()).get(suspicions)
        confirmed = {entry.node for entry in unpinned}
        found = [entry for entry in found if entry.kind != "size" or entry.node in confirmed]
    # A size that is already wrong makes later nodes look wrong too.
    suspect = {name for entry in found if entry.kind == "size" for name in entry.node.outputs}
    return tuple(
        entry
        for entry in found
        if entry.kind != "size" or suspect.isdisjoint(tensor for tensor, _ in entry.path)
    )
