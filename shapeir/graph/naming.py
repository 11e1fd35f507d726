"""Unique names for tensors and unique keys for nodes."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container
from itertools import count

import onnx

from shapeir.findings import Severity
from shapeir.findings.structure import DUPLICATE_NODE_NAME, DUPLICATE_TENSOR
from shapeir.graph.attributes import text
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import INITIALIZER, Body, Node

SEPARATOR = " > "
"""Stands between an owner's key and a name inside it."""


def name_uniquely(graph: Graph, body: Body) -> None:
    """Give the nodes and tensors of `body` names that no other body has, and point reads there."""
    key_nodes(graph, body)
    for node in (*body.inputs, *reversed(body.initializers), *body.nodes):
        node.outputs = [name and _define(graph, node, text(name)) for name in node.outputs]
        if not node.is_operator:
            node.key = free(f"{node.op_type}:{node.outputs[0]}", graph.by_key)
            graph.by_key[node.key] = node
    for node in body.nodes:
        node.inputs = [resolve(body, text(name)) for name in node.inputs]


def resolve(body: Body, name: str) -> str:
    """Return the unique name of the tensor that `body` calls `name`."""
    while name not in body.names and body.owner:
        if isinstance(body.proto, onnx.FunctionProto):  # it sees nothing outside itself
            return name and f"{body.owner.key}{SEPARATOR}{name}"
        body = body.owner.body
    return body.names.get(name, name)


def key_nodes(graph: Graph, body: Body) -> None:
    """Give the operators of `body` keys that no other node has."""
    uses = Counter(node.key for node in body.nodes)
    twins: dict[str, list[Node]] = {}
    for node in body.nodes:
        name = text(node.key)
        if not name or uses[node.key] > 1:
            twins.setdefault(name, []).append(node)
            name = f"{node.op_type}:{text(node.outputs[0]) if node.outputs else ''}"
        node.key = _unique(body, name, graph.by_key)
        graph.by_key[node.key] = node
    for name, (first, *others) in twins.items():
        if name and not body.in_function:
            message = f"{1 + len(others)} nodes are named '{name}'"
            keys = (node.key for node in others)
            graph.findings.append(DUPLICATE_NODE_NAME.at(first.key, message, related=keys))


def _define(graph: Graph, node: Node, name: str) -> str:
    body = node.body
    unique = _unique(body, name, graph.producers)
    graph.producers[unique] = node
    if body.names.setdefault(name, unique) != unique:
        first = graph.producers.get(body.names[name], node)
        lenient = first.op_type == node.op_type == INITIALIZER
        graph.findings.append(
            DUPLICATE_TENSOR.at(
                node.key if node.is_operator else first.key,
                f"the tensor '{name}' is defined twice",
                related=[first.key],
                severity=Severity.WARNING if lenient else None,
            )
        )
    return unique


def _unique(body: Body, name: str, taken: Container[str]) -> str:
    if body.owner and (name in taken or body.in_function):
        name = f"{body.owner.key}{SEPARATOR}{name}"
    return free(name, taken)


def free(name: str, taken: Container[str]) -> str:
    if name not in taken:
        return name
    end = next(1 << power for power in count(1) if f"{name}#{1 << power}" not in taken)
    # Numbers are handed out in order, so the first free one is found by halving.
    first = bisect_left(range(end), True, end // 2 + 1, key=lambda n: f"{name}#{n}" not in taken)
    return f"{name}#{first}"
