"""Searching for a small set of nodes that still shows a finding."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TypeVar

from shapeir.graph import Graph, Node
from shapeir.inference.control import closure

_T = TypeVar("_T")


def smallest(
    graph: Graph, seeds: Sequence[Node], attempt: Callable[[list[Node]], _T | None], cuts: int
) -> _T | None:
    """Return the result of `attempt` for the fewest nodes that were found to give one.

    The set grows from `seeds` until there is a result. Up to `cuts` attempts then shrink it again.
    """
    everything = [*graph.main.initializers, *graph.main.nodes]
    whole = [*dict.fromkeys((*_around(graph, seeds, {*everything}, True), *everything))]
    tried: list[list[Node]] = []
    for nodes in (*_growing(graph, seeds, {*everything}), whole):
        if nodes and nodes not in tried:
            if best := attempt(nodes):
                break
            tried.append(nodes)
    else:
        return None
    step = len(nodes)
    while (step := step // 2) and cuts:
        end = len(nodes)
        while end > len(seeds) and cuts:  # the farthest go first
            start = max(end - step, len(seeds))
            rest = [*nodes[:start], *nodes[end:]]
            if seeds:
                rest = [*filter({*_around(graph, seeds, {*rest}, True)}.__contains__, rest)]
            if rest and rest not in tried:
                tried.append(rest)
                cuts -= 1
                if found := attempt(rest):
                    nodes, best = rest, found
            end = min(start, len(nodes))
    return best


def way_to(graph: Graph, seeds: Sequence[Node], tensors: Container[str]) -> list[Node]:
    """Return the seeds, and the nodes from them to the first of `tensors` that they lead to."""
    after = dict.fromkeys(seeds)
    for node in graph.main.nodes:
        if node in after or any(graph.producers.get(name) in after for name in node.reads):
            after[node] = None
            if any(name in tensors for name in node.outputs):
                return [*dict.fromkeys((*seeds, *_around(graph, [node], after, False)))]
    return [*seeds]


def with_sources(graph: Graph, seeds: Sequence[Node]) -> list[Node]:
    """Return the seeds, and all the nodes that lead to them."""
    return _around(graph, seeds, {*graph.main.initializers, *graph.main.nodes}, False)


def _growing(graph: Graph, seeds: Sequence[Node], among: Container[Node]) -> Iterator[list[Node]]:
    """Yield the seeds with more and more of what leads to them, and then of what follows too."""
    for also_forward in (False, True):
        nodes, count = _around(graph, seeds, among, also_forward), len(seeds)
        while count < len(nodes):
            yield nodes[:count]
            count *= 3
        yield nodes


def _around(
    graph: Graph, seeds: Iterable[Node], among: Container[Node], also_forward: bool
) -> list[Node]:
    """Return the seeds and those nodes `among` some that are joined to them, the nearest first."""

    def neighbours(node: Node) -> Iterator[Node]:
        near = [graph.producers.get(tensor) for tensor in (*node.inputs, *node.captures)]
        if also_forward:
            near += (reader for tensor in node.outputs for reader in graph.readers(tensor))
        return (other for other in near if other and other in among)

    return closure(seeds, neighbours)
