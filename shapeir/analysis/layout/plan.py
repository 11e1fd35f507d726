"""What a layout or an engine makes of a model."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from shapeir.analysis.layout.engines import Engine, Step
from shapeir.graph import Node
from shapeir.tensor import Layout, TensorShape


class Reorder(NamedTuple):
    """A copy of a tensor into another layout, which `node` is the first to need."""

    tensor: str
    node: Node
    source: TensorShape
    target: TensorShape


class Plan(NamedTuple):
    """What was asked for and what it takes."""

    layout: Layout = Layout.NDARRAY
    engine: Engine | None = None
    layouts: Mapping[str, Layout] = MappingProxyType({})  # of each tensor that is not plain
    reorders: Sequence[Reorder] = ()
    steps: Sequence[Step] = ()  # what the engine runs
    activations: Mapping[str, TensorShape] = MappingProxyType({})  # that a layout was tried on
