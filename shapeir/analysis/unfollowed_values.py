"""Finding the indices that a given range of values reaches in a way that was not followed."""

from collections.abc import Iterator, Mapping

from shapeir.analysis.axes import indexed_axes
from shapeir.analysis.contract.indices import IndexFlow
from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import value_ranges
from shapeir.dims import Dim, all_of, bounds, ge, lt
from shapeir.graph import Node
from shapeir.inference import Use
from shapeir.inference.values import Unpadded


def unfollowed_values(analyses: Analyses) -> Mapping[str, str]:
    """Return, by the key of its node, each lookup that the given values may take off its table."""
    inference, found = analyses.inference, dict[str, str]()
    for name in () if inference.fails else analyses.sizes.value_ranges:
        flow = IndexFlow(inference, name)
        lookups = [*flow.lookups()]
        if not lookups and inference.value(name).shape.dtype.is_float:
            continue  # it is data, and holds no ids
        judged = {x.node for x in lookups if flow.is_complete}
        judged -= {x.node for x in lookups if not x.is_limit}
        for node in inference.graph.operators():
            if node not in judged and any(_doubts(analyses, node, flow)):
                found[node.key] = (
                    f"the values of '{name}' could not be followed to the indices of "
                    f"{node.op_type}, which may be outside its table"
                )
    return found


def _doubts(analyses: Analyses, node: Node, flow: IndexFlow) -> Iterator[bool]:
    inference = analyses.inference
    for table, index, axis in indexed_axes(inference.axes(node)) if inference.runs(node) else ():
        if axis.use is Use.INDEXED and axis.label is not None and axis.by is not None:
            indices = node.inputs[axis.by]
            if flow.is_influenced(indices):
                size = inference.value(node.inputs[table]).shape[index]
                yield not _stays_inside(analyses, indices, size)


def _stays_inside(analyses: Analyses, indices: str, size: Dim) -> bool:
    inference = analyses.inference
    value = inference.value(indices)
    if isinstance(value.contents, Unpadded) and not value.contents.is_uniform:
        return True  # the contract has a line for a count of tokens
    span = value.span
    if span and inference.facts.proves(all_of(ge(span.low, -size), lt(span.high, size))):
        return True
    interval, least = analyses.get(value_ranges).of(indices), bounds(size)[0]
    return -least <= interval.low and interval.high < least
