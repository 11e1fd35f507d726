"""How the batch enters and leaves a function, a branch or the body of a loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shapeir.analysis.axes import Factor
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED
from shapeir.graph import Node
from shapeir.inference.control import Control, Transfer


@dataclass(frozen=True, eq=False)
class Crossing:
    """Two tensors whose places of the batch go together, as on the two sides of a body."""

    owner: Node
    transfer: Transfer
    slot: int | None = None  # of the owner's input that is the source, if it may hold no rows

    @property
    def inputs(self) -> Sequence[str]:
        return (self.transfer.source,)

    @property
    def outputs(self) -> Sequence[str]:
        return (self.transfer.target,)

    def beyond(self, place: Factor) -> Factor | None:
        """Return the place in the target, or None if the batch cannot pass from `place`."""
        if place == DROPPED:
            return place if self.transfer.scanned is self.transfer.stacked is None else None
        axis = self.transfer.axis_in_target(place.axis)
        return None if axis is None else place._replace(axis=axis)


def ways_in(node: Node, control: Control) -> Iterator[Crossing]:
    for state in control.carried:
        yield Crossing(node, Transfer(state.body, state.initial, state.argument), state.slot)
    yield from (Crossing(node, entry) for entry in control.entries)


def ways_out(node: Node, control: Control) -> Iterator[Crossing]:
    for state in control.carried:
        for target in (state.argument, state.final):
            yield Crossing(node, Transfer(state.body, state.result, target))
    yield from (Crossing(node, way) for way in control.exits)
