"""Putting a body's nodes in an order that can run."""

from collections.abc import Iterator, Mapping

import networkx as nx

from shapeir.findings import Finding
from shapeir.findings.structure import CYCLE, UNSORTED_NODES
from shapeir.graph.nodes import Body, Node
from shapeir.wording import counted


def foreign_reads(body: Body) -> dict[str, Node]:
    """Return what `body` reads before defining it, if it ever does, with the first reader."""
    defined = {"", *(node.outputs[0] for node in (*body.inputs, *body.initializers))}
    early: dict[str, Node] = {}
    for node in body.nodes:
        if node.captures or not defined.issuperset(node.inputs):
            for tensor in (*node.inputs, *node.captures):
                if tensor not in defined:
                    early.setdefault(tensor, node)
        defined.update(node.outputs)
    return early


def sort(body: Body, producers: Mapping[str, Node], first_early: Node) -> Iterator[Finding]:
    """Sort the nodes, keeping to the file's order where it allows, and report why it did not."""
    position = {node: index for index, node in enumerate(body.nodes)}
    flow: nx.DiGraph[int] = nx.DiGraph()
    flow.add_nodes_from(position.values())
    for node, index in position.items():
        sources = (producers.get(tensor) for tensor in (*node.inputs, *node.captures))
        flow.add_edges_from((position[source], index) for source in sources if source in position)
    knots = [
        knot
        for knot in nx.strongly_connected_components(flow)
        if len(knot) > 1 or flow.has_edge(min(knot), min(knot))
    ]
    for knot in sorted(knots, key=min):
        first, *others = (body.nodes[index] for index in _cycle(flow, knot))
        through = f", through {counted(len(others), 'other node')}" if others else ""
        message = f"{first.op_type} depends on its own output{through}"
        yield CYCLE.at(first.key, message, related=(node.key for node in reversed(others)))
        flow.remove_edges_from([(a, b) for a, b in flow.out_edges(knot) if b in knot and b <= a])
    if not knots:
        message = f"{first_early.op_type} is listed before a node whose output it reads"
        yield UNSORTED_NODES.at(first_early.key, message)
    body.nodes = [body.nodes[index] for index in nx.lexicographical_topological_sort(flow)]


def _cycle(flow: "nx.DiGraph[int]", knot: set[int]) -> list[int]:
    """Return a shortest cycle through the first node of `knot`, from that node on."""
    start, inside = min(knot), flow.subgraph(knot)
    last = next(node for node in nx.bfs_tree(inside, start) if flow.has_edge(node, start))
    return [*nx.shortest_path(inside, start, last)]
