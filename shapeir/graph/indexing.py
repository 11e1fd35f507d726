"""Reading a body's nodes. All that is done for every node is done here, while it is at hand."""

from collections import defaultdict
from dataclasses import dataclass

from shapeir.graph.attributes import text
from shapeir.graph.functions import domain_of
from shapeir.graph.nodes import Body, Node


@dataclass(frozen=True)
class Index:
    """A body's nodes, under the names that the file gives."""

    by_key: dict[str, Node]
    producers: dict[str, Node]
    by_type: dict[str, list[Node]]
    foreign: list[Node]  # those that name a domain
    has_plain_keys: bool  # whether no name of a node is repeated, missing or other than text
    has_plain_tensors: bool  # likewise
    is_sorted: bool  # whether each tensor is defined before it is read


def read_nodes(body: Body) -> Index:
    """Fill `body.nodes`, given its inputs and initializers."""
    sources = [*body.inputs, *body.initializers]
    by_key = {node.key: node for node in sources}
    producers = {node.outputs[0]: node for node in sources}
    by_type: dict[str, list[Node]] = defaultdict(list)
    nodes, foreign = body.nodes, []
    definitions, is_sorted = len(sources), True
    for proto in body.proto.node:
        node = Node(proto, body, proto.op_type, proto.input[:], proto.output[:])
        nodes.append(node)
        by_type[node.op_type].append(node)
        by_key[node.key] = node
        if proto.domain:
            node.domain = domain_of(text(proto.domain))
            foreign.append(node)
        for name in node.inputs:
            if name not in producers and name:
                is_sorted = False
        for name in node.outputs:
            producers[name] = node
            definitions += 1
    plain_keys = _are_plain(by_key, len(sources) + len(nodes))
    plain_tensors = _are_plain(producers, definitions)
    return Index(by_key, producers, by_type, foreign, plain_keys, plain_tensors, is_sorted)


def _are_plain(named: dict[str, Node], count: int) -> bool:
    return len(named) == count and "" not in named and {*map(type, named)} <= {str}
