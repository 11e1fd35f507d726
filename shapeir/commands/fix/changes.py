"""What a repair reports."""

from __future__ import annotations

from dataclasses import dataclass

from shapeir.errors import ShapeirError


@dataclass(frozen=True)
class Change:
    """One change to a model."""

    kind: str  # the code of the finding that it repairs, "fold" or "dynamic-batch"
    node: str | None  # the node's key before the change, or None for the whole model
    message: str


class RepairError(ShapeirError):
    """A repair that was asked for cannot keep the numbers. The message names the node."""
