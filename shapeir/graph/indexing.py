"""Reading a body's nodes. All that is done for every node is done here, while it is at hand."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import onnx

from shapeir.graph.attributes import text
from shapeir.graph.functions import domain_of
from shapeir.graph.nodes import Body, Node, Operation

_LARGEST_SHARED = 1 << 14
_serialized = onnx.AttributeProto.SerializeToString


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


def read_nodes(body: Body, operations: dict[Hashable, Operation]) -> Index:
    """Fill `body.nodes`, given its inputs and initializers and the operations of its opsets."""
    sources = [*body.inputs, *body.initializers]
    by_key = {node.key: node for node in sources}
    producers = {node.outputs[0]: node for node in sources}
    by_type: dict[str, list[Node]] = defaultdict(list)
    nodes, foreign = body.nodes, []
    definitions, is_sorted = len(sources), True
    for position, proto in enumerate(body.proto.node):
        op_type, domain, outputs = proto.op_type, proto.domain, proto.output[:]
        spelling: Hashable = op_type
        if attributes := proto.attribute:
            if len(attributes) == 1:  # as for every Constant, and this way is faster
                spelling = (op_type, _serialized(attributes[0]))
            else:
                spelling = (op_type, *map(_serialized, attributes[:]))
        if domain or len(outputs) != 1 or not outputs[0]:
            spelling = (spelling, domain, *map(bool, outputs))
        operation = operations.get(spelling) or _new_operation(operations, spelling, proto)
        op_type = operation.op_type  # one string for all its nodes
        node = Node(proto.name, body, op_type, proto.input[:], outputs, operation, position)
        nodes.append(node)
        by_type[op_type].append(node)
        by_key[node.key] = node
        if domain:
            node.domain = domain_of(text(domain))
            foreign.append(node)
        for name in node.inputs:
            if name not in producers and name:
                is_sorted = False
        for name in outputs:
            producers[name] = node
            definitions += 1
    plain_keys = _are_plain(by_key, len(sources) + len(nodes))
    plain_tensors = _are_plain(producers, definitions)
    return Index(by_key, producers, by_type, foreign, plain_keys, plain_tensors, is_sorted)


def _new_operation(
    operations: dict[Hashable, Operation], spelling: Hashable, proto: onnx.NodeProto
) -> Operation:
    """Return an operation for identical nodes to share, unless its key would hold weights."""
    operation = Operation(proto)
    if not isinstance(spelling, tuple) or _size(spelling) < _LARGEST_SHARED:
        operations[spelling] = operation
    return operation


def _size(spelling: tuple[object, ...]) -> int:
    parts = spelling[0] if isinstance(spelling[0], tuple) else spelling
    return sum([len(part) for part in parts if isinstance(part, bytes)])


def _are_plain(named: dict[str, Node], count: int) -> bool:
    return len(named) == count and "" not in named and {*map(type, named)} <= {str}
