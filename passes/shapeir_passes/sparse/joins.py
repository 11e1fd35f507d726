"""Finds operators that pair the rows of different sets of coordinates."""

from itertools import pairwise

from shapeir.plugin import Context, Node
from shapeir_passes.sparse.codes import SPARSE_COORDINATES
from shapeir_passes.sparse.coordinates import CoordinateSet
from shapeir_passes.sparse.network import Network

_ROW_BY_ROW = ("Add", "QuantAdd", "Sub", "Mul", "Div", "Sum", "Mean", "Max", "Min", "Concat")


def check(context: Context, network: Network) -> None:
    wrong: set[frozenset[CoordinateSet]] = set()
    for node in filter(_pairs_rows, context.graph.operators(*_ROW_BY_ROW, domain="")):
        sets = [each for each in map(network.coordinates, node.inputs) if each and _has_many(each)]
        for first, other in pairwise(sets):
            if not first.differs_from(other) or (pair := frozenset((first, other))) in wrong:
                continue
            wrong.add(pair)
            makers = [each.maker for each in (first, other) if each.maker]
            message = f"{node.op_type} pairs the rows of different coordinates: {first} and {other}"
            context.report(SPARSE_COORDINATES, node, message, related=makers)


def _pairs_rows(node: Node) -> bool:
    return node.op_type != "Concat" or node.attribute("axis") in (1, -1)


def _has_many(points: CoordinateSet) -> bool:
    """A single row is broadcast, and so is that of a global pooling if the batch is 1."""
    return points.rows != 1 and any(points.key.stride)
