"""What `extract` and the reproducers share."""

from shapeir.analysis.shapes import Sizes
from shapeir.analysis.shapes.result import infer_shapes
from shapeir.files import ModelFile
from shapeir.graph import Node, branches
from shapeir.graph.loading import build
from shapeir.graph.type_writer import TypeWriter
from shapeir.inference.rules import RuleBook


def outermost(node: Node) -> Node:
    """Return the node of the main graph that is `node`, or that it runs inside."""
    while node.owner:
        node = node.owner
    return node


def loadable(piece: ModelFile, rules: RuleBook) -> ModelFile:
    """Hide the shapes of the new inputs from each branch that is not taken and cannot have them."""
    graph = build(piece)
    if graph.bodies[1:]:
        infer_shapes(graph, rules, Sizes())
        if hazards := [*branches.hazards(graph, TypeWriter().proto)]:
            branches.shield(graph, hazards)
    return graph.file
