"""What a layout or an engine makes of a model."""

from collections.abc import Sequence
from typing import NamedTuple

from shapeir.plugin import Engine, Layout, Node, Step, TensorShape


class Reorder(NamedTuple):
    """A copy of a tensor into another layout, which `node` is the first to need."""

    tensor: str
    node: Node
    source: TensorShape
    target: TensorShape


class Plan(NamedTuple):
    """What was asked for and what it takes. The padding itself is on the graph's shapes."""

    layout: Layout = Layout.NDARRAY
    engine: Engine | None = None
    reorders: Sequence[Reorder] = ()
    steps: Sequence[Step] = ()  # what the engine runs
