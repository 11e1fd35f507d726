"""What a model costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from shapeir.analysis.cost.timeline import Timeline
from shapeir.dims import Dim, maximum
from shapeir.graph import Node


class Total(StrEnum):
    MACS = "macs"
    PARAMETERS = "parameter_bytes"
    PEAK = "peak_activation_bytes"


class Effect(StrEnum):
    """What a caveat means for its total."""

    TOO_SMALL = "at least"  # something is left out
    TOO_LARGE = "at most"
    OPEN = "open"  # the formula holds a symbol that no input dim decides


@dataclass(frozen=True)
class Caveat:
    """Why a total is no exact formula of the input dims."""

    total: Total
    effect: Effect
    reason: str
    nodes: Sequence[Node] = ()


class NodeCost(NamedTuple):
    """One node's share. A parameter belongs to the first node that needs it."""

    node: Node
    macs: Dim  # over all the times that it runs
    parameter_bytes: int
    output_bytes: Dim


class Fork(NamedTuple):
    """An If, with the places in `Costs.nodes` of the nodes in its two branches."""

    node: Node
    condition: Dim | None  # not 0 where `then_branch` runs. None if there is no formula for it
    branches: Sequence[range]  # `then_branch`, and then `else_branch`


@dataclass(frozen=True)
class Peak:
    """A node at which the most bytes are alive, for some sizes of the inputs."""

    bytes: Dim
    node: Node | None
    is_reached: bool = True  # if not, it bounds what several nodes hold


@dataclass(frozen=True)
class Costs:
    """`nodes` are in running order, inner ones included. Those that only make constants are not."""

    nodes: Sequence[NodeCost]
    macs: Dim
    parameter_bytes: int
    peaks: Sequence[Peak]  # the one that wins at large sizes first
    caveats: Sequence[Caveat]
    is_padded: bool
    timeline: Timeline
    forks: Sequence[Fork] = ()  # an inner If comes before the one that holds it
    macs_if_run: Sequence[Dim] = ()  # for each of `nodes`, also in a branch that is not counted

    @cached_property
    def peak_activation_bytes(self) -> Dim:
        return maximum(*(peak.bytes for peak in self.peaks))

    @property
    def peak_node(self) -> Node | None:
        return self.peaks[0].node

    @property
    def memory(self) -> Dim:
        """The parameters and the peak together, which is what a budget limits."""
        return self.parameter_bytes + self.peak_activation_bytes

    @property
    def caveats_on_memory(self) -> list[Caveat]:
        return [caveat for caveat in self.caveats if caveat.total is not Total.MACS]

    @property
    def left_out(self) -> list[Caveat]:
        """Why `memory` may be too small."""
        return [caveat for caveat in self.caveats_on_memory if caveat.effect is Effect.TOO_SMALL]
