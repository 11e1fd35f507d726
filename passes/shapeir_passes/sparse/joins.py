"""Finds operators that pair the rows of different sets of coordinates."""

from itertools import pairwise

from shapeir.plugin import Context, Node, Use
from shapeir_passes.sparse.codes import SPARSE_COORDINATES
from shapeir_passes.sparse.coordinates import CoordinateSet
from shapeir_passes.sparse.network import Network


def check(context: Context, network: Network) -> None:
    wrong: set[frozenset[CoordinateSet]] = set()
    for node in context.graph.operators():
        for first, other in pairwise(_paired_sets(context, network, node)):
            if not first.differs_from(other) or (pair := frozenset((first, other))) in wrong:
                continue
            wrong.add(pair)
            makers = [points.maker for points in (first, other) if points.maker]
            message = f"{node.op_type} pairs the rows of different coordinates: {first} and {other}"
            context.report(SPARSE_COORDINATES, node, message, related=makers, culprits=makers)


def _paired_sets(context: Context, network: Network, node: Node) -> list[CoordinateSet]:
    """Return the coordinates of the inputs whose rows become the rows of the first output."""
    sets = {
        slot: points
        for slot, points in enumerate(map(network.coordinates, node.inputs))
        if points and _has_many(points)
    }
    axes = context.inference.axes(node) if len(sets) > 1 else None
    links = axes.sources(0, 0) if axes else ()
    slots = (link.input for link in links if link.axis == 0 and link.use is Use.KEPT)
    return [sets[slot] for slot in slots if slot in sets]


def _has_many(points: CoordinateSet) -> bool:
    """A single row is broadcast, and so is that of a global pooling if the batch is 1."""
    return points.rows != 1 and any(points.key.stride)
