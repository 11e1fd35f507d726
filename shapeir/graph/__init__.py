"""A model as a networkx graph."""

from shapeir.graph.graph import Graph
from shapeir.graph.loading import load
from shapeir.graph.nodes import Body, Node
from shapeir.graph.tensors import Tensor, TensorUse

__all__ = ["Body", "Graph", "Node", "Tensor", "TensorUse", "load"]
