"""What the searches for frozen sizes and modes return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from shapeir.findings import Culprit
from shapeir.graph import Node

TensorAxis: TypeAlias = tuple[str, int]
"""A tensor and one of its axes."""


@dataclass(frozen=True)
class Suspicion:
    """A node that probably gives wrong numbers, with the evidence in words."""

    kind: Literal["size", "mask", "softmax", "training"]
    node: Node
    message: str
    help: str
    path: Sequence[TensorAxis] = ()  # the way of the axis, from an input to the node
    related: Sequence[Node] = ()
    culprits: Sequence[Culprit] = ()
