"""The shape of every tensor, at the sizes that were given."""

from shapeir.analysis.shapes.result import Inference, infer_shapes
from shapeir.analysis.shapes.sizes import Sizes

__all__ = ["Inference", "Sizes", "infer_shapes"]
