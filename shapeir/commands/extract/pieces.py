"""What `extract` and the reproducers share."""

from shapeir.analysis.shapes import Sizes
from shapeir.analysis.shapes.result import infer_shapes
from shapeir.files import ModelFile
from shapeir.graph import branches
from shapeir.graph.loading import build
from shapeir.graph.type_writer import TypeWriter
from shapeir.inference.rules import RuleBook


def loadable(piece: ModelFile, rules: RuleBook) -> ModelFile:
    """Hide the shapes of the new inputs from each branch that is not taken and cannot have them."""
    graph = build(piece)
    if graph.bodies[1:]:
        infer_shapes(graph, rules, Sizes())
        if hazards := [*branches.hazards(graph, TypeWriter().proto)]:
            branches.shield(graph, hazards)
    return graph.file
