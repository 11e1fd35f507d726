"""Counting the pieces in which an accelerator runs a graph."""

from collections.abc import Hashable, Mapping

from shapeir.plugin import Graph, Node


def count_pieces(graph: Graph, on_device: Mapping[Node, bool]) -> int:
    """Return the fewest runs of device nodes, with CPU nodes between them, that respect the edges.

    A node that `on_device` leaves out takes no part. Each subgraph is split apart from the rest.
    """
    # Even stages are the CPU's and odd ones the device's. A node joins the first that it can.
    stages: dict[tuple[Hashable, str], int] = {}
    last: dict[Hashable, int] = {}
    for node in graph.operators():
        scope = _scope(node)
        if node.is_function_call:
            for outer, inner in zip(node.outputs, node.bodies[""].outputs):
                stages[scope, outer] = stages.get((scope, inner), 0)
            continue
        read = (*node.inputs, *node.captures)
        stage = max((stages.get((scope, name), 0) for name in read if name), default=0)
        if node in on_device:
            stage += stage % 2 != on_device[node]
            last[scope] = max(stage, last.get(scope, 0))
        stages.update(((scope, name), stage) for name in node.outputs)
    return sum((stage + 1) // 2 for stage in last.values())


def _scope(node: Node) -> Hashable:
    """Return the graph or subgraph that a node runs in, once functions are inlined."""
    while node.owner and node.owner.is_function_call:
        node = node.owner
    return node.body
