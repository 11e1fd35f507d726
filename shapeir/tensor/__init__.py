"""Tensor shapes with their dtypes, layouts and padding."""

from shapeir.tensor.axes import AxisError, normalize_axis
from shapeir.tensor.containers import MapType, OptionalType, SequenceType, Type, describe
from shapeir.tensor.dtypes import DType
from shapeir.tensor.layouts import Layout
from shapeir.tensor.permutations import Permutation
from shapeir.tensor.shape import TensorShape, UnknownRankError

__all__ = [
    "AxisError",
    "DType",
    "Layout",
    "MapType",
    "OptionalType",
    "Permutation",
    "SequenceType",
    "TensorShape",
    "Type",
    "UnknownRankError",
    "describe",
    "normalize_axis",
]
