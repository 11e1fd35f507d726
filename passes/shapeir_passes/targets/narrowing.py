"""Predicting what `fix --int32` narrows, where it needs no Cast to or from int64 to do so."""

from collections.abc import Hashable, Iterator
from itertools import chain, repeat
from typing import Any

import networkx as nx

from shapeir.plugin import Analyses, DType, Node, Sizes, value_ranges
from shapeir_passes.targets.calls import onnx_schema

_KEPT = object()  # joined to each tensor that must stay int64


def formal_operands(node: Node) -> Iterator[tuple[Any, str]]:
    """Yield each input and output that is given, after its entry in the operator's schema."""
    if schema := onnx_schema(node.domain, node.op_type, node.opset):
        for formals, names in ((schema.inputs, node.inputs), (schema.outputs, node.outputs)):
            variadic = repeat(formals[-1]) if formals else ()
            yield from (pair for pair in zip(chain(formals, variadic), names) if pair[1])


def allows(formal: Any, dtype: DType) -> bool:
    return f"tensor({dtype.name.lower()})" in formal.types


def narrowed_nodes(analyses: Analyses) -> set[Node]:
    """Return the nodes whose int64 operands fit in int32, as do all that share a type with them."""
    graph, inference, (low, high) = analyses.graph, analyses.inference, DType.INT32.limits

    def is_wide(name: str) -> bool:
        return graph.shape(name).dtype is DType.INT64

    limits = {node.outputs[0]: (low, high) for node in graph.inputs if is_wide(node.outputs[0])}
    ranges = analyses.at(Sizes(value_ranges=limits, exact=True)).get(value_ranges)
    sharing: nx.Graph[Hashable] = nx.Graph()
    sharing.add_node(_KEPT)
    sharing.add_edges_from((name, _KEPT) for body in graph.bodies for name in body.outputs)
    groups: dict[Node, set[Hashable]] = {}
    for node in graph.operators():
        if node.bodies or node.domain:
            sharing.add_edges_from((name, _KEPT) for name in (*node.inputs, *node.outputs))
            continue
        used = {*node.outputs, *(node.inputs[slot] for slot in inference.data_slots(node))}
        for formal, name in formal_operands(node):
            if name not in used or not is_wide(name):
                continue
            group = (node, formal.type_str) if allows(formal, DType.INT32) else _KEPT
            if group is not _KEPT:
                groups.setdefault(node, set()).add(group)
            if not low <= ranges.of(name).low <= ranges.of(name).high <= high:
                sharing.add_edge(group, _KEPT)
            if not graph.tensor(name).is_constant:  # a constant is stored in both types
                sharing.add_edge(group, name)
    kept = nx.node_connected_component(sharing, _KEPT)
    return {node for node, own in groups.items() if kept.isdisjoint(own)}
