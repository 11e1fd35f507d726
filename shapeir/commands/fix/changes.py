"""What a repair reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapeir.errors import ShapeirError
from shapeir.graph import Node
from shapeir.tensor import DType


@dataclass(frozen=True)
class Change:
    """One change to a model."""

    kind: str  # the code of the finding that it repairs, "formula", or the name of a flag
    node: str | None  # the node's key before the change, or None for the whole model
    message: str


@dataclass(frozen=True)
class Kept:
    """Nodes that keep a wide type for one reason."""

    dtype: str
    reason: str
    nodes: Sequence[str]


def grouped(dtype: DType, reasons: Mapping[Node, str]) -> list[Kept]:
    """Group the nodes that keep a type by their reasons: inputs first, and then the most common."""
    groups: dict[str, list[Node]] = {}
    for node, reason in reasons.items():
        groups.setdefault(reason, []).append(node)
    ordered = sorted(groups.items(), key=lambda group: (group[1][0].is_operator, -len(group[1])))
    return [Kept(str(dtype), reason, [node.key for node in nodes]) for reason, nodes in ordered]


class RepairError(ShapeirError):
    """A repair that was asked for cannot keep the numbers. The message names the node."""
