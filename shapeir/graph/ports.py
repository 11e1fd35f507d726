"""The inputs and outputs of a model, as a pass reads them."""

from typing import NamedTuple

from shapeir.graph.claims import claimed_type
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import Node
from shapeir.tensor import Type


class Port(NamedTuple):
    """An input or an output of the model."""

    name: str
    node: Node  # where a finding about it is reported, and what the editor takes
    type: Type  # as inferred, at the sizes that were given
    declared: Type  # as the file has it
    has_default: bool = False  # whether an initializer stands in for an input that is not fed


def input_ports(graph: Graph) -> list[Port]:
    return [
        Port(node.outputs[0], node, graph.type_of(node.outputs[0]), kind, node in graph.stored)
        for node, kind in graph.declared.items()
    ]


def output_ports(graph: Graph) -> list[Port]:
    return [
        Port(node.inputs[0], node, graph.type_of(node.inputs[0]), claimed_type(value.type))
        for node, value in zip(graph.outputs, graph.file.proto.graph.output)
    ]
