"""Finding small patterns of operators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from shapeir.graph.functions import domain_of
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import Node

Pattern: TypeAlias = "tuple[str | Pattern, ...]"
"""An operator's type, then for each input a name of your choice or another pattern."""

_EITHER_ORDER = frozenset({"Add", "And", "Equal", "Max", "Min", "Mul", "Or", "Sum", "Xor"})


@dataclass(frozen=True)
class Match:
    """The operators that fit a pattern. `match["x"]` is the tensor that the pattern calls "x"."""

    nodes: tuple[Node, ...]  # in the order in which the pattern names them
    tensors: Mapping[str, str]

    @property
    def node(self) -> Node:
        """The outermost operator of the pattern, which computes its result."""
        return self.nodes[0]

    def __getitem__(self, name: str) -> str:
        return self.tensors[name]


def find_matches(graph: Graph, pattern: Pattern) -> list[Match]:
    """Return the matches outside functions. No two of them share an operator."""
    _validate(pattern)
    matches, used = [], set[Node]()
    for node in graph.operators(_operator(pattern)[1]):
        found = () if node.body.in_function else _match_node(graph, pattern, node, Match((), {}))
        if match := next((match for match in found if used.isdisjoint(match.nodes)), None):
            matches.append(match)
            used.update(match.nodes)
    return matches


def _validate(pattern: object) -> None:
    if not (isinstance(pattern, tuple) and pattern and isinstance(pattern[0], str)):
        raise TypeError(f'a pattern is a tuple like ("Relu", ("Add", "x", "y")), not {pattern!r}')
    for operand in pattern[1:]:
        if not isinstance(operand, str):
            _validate(operand)


def _operator(pattern: Pattern) -> tuple[str, str]:
    domain, _, op_type = str(pattern[0]).rpartition(".")
    return domain_of(domain), op_type


def _match_node(graph: Graph, pattern: Pattern, node: Node, so_far: Match) -> Iterator[Match]:
    inputs = [*node.inputs]
    while len(inputs) >= len(pattern) and not inputs[-1]:  # omitted at the end
        inputs.pop()
    if (node.domain, node.op_type) != _operator(pattern) or len(inputs) != len(pattern) - 1:
        return
    so_far = replace(so_far, nodes=(*so_far.nodes, node))
    yield from _match_inputs(graph, node, [*zip(pattern[1:], inputs)], so_far)
    if len(inputs) == 2 and not node.domain and node.op_type in _EITHER_ORDER:
        yield from _match_inputs(graph, node, [*zip(pattern[1:], inputs[::-1])], so_far)


def _match_inputs(
    graph: Graph, reader: Node, pairs: Sequence[tuple[str | Pattern, str]], so_far: Match
) -> Iterator[Match]:
    if not pairs:
        yield so_far
        return
    (operand, tensor), rest = pairs[0], pairs[1:]
    if isinstance(operand, str):
        if so_far.tensors.get(operand, tensor) == tensor:
            named = replace(so_far, tensors={**so_far.tensors, operand: tensor})
            yield from _match_inputs(graph, reader, rest, named)
    elif (producer := graph.producers.get(tensor)) and _only_feeds(graph, producer, reader):
        for match in _match_node(graph, operand, producer, so_far):
            yield from _match_inputs(graph, reader, rest, match)


def _only_feeds(graph: Graph, producer: Node, reader: Node) -> bool:
    """Return whether `reader` reads the first output of an operator, and nothing else needs it."""
    first, *others = producer.outputs
    is_local = producer.is_operator and producer.body is reader.body
    is_private = all(node is reader for node in graph.readers(first))
    return is_local and is_private and not any(map(graph.readers, others))
