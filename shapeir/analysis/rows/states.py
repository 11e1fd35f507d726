"""How a tensor in a run of a batch relates to the same tensor in the runs of single rows.

A tensor that is the same in all those runs is shared, and has the state None.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from shapeir.analysis.axes import Factor
from shapeir.dims import Condition, Dim
from shapeir.graph import Node


class Offset(NamedTuple):
    """Row `r` holds `stride * r` more than it does alone, where it lies in `low..high`."""

    stride: Dim
    low: Dim | None
    high: Dim | None
    is_usual: bool = True  # False if only unusual data may reach the bounds, as an empty mask does


class Rows(NamedTuple):
    """Each row has its own part of the tensor, which is what that row gives alone."""

    factor: Factor  # its size is the batch, or the length of a list
    has_data: bool = True  # False if it is made from sizes and constants alone
    offset: Offset | None = None  # of indices that count the rows
    columns: tuple[Offset | None, ...] = ()  # the same, for each place on the `column_axis`
    column_axis: int = 0
    is_list: bool = False  # of what a search has found, where each row has a number of its own

    @property
    def axis(self) -> int:
        return self.factor.axis

    @property
    def is_cut(self) -> bool:
        """Whether a Reshape has cut through the batch, so that no single axis holds it."""
        return self.factor.width > 1

    @property
    def counts_rows(self) -> bool:
        return bool(self.offset or self.columns)

    def at(self, axis: int) -> Rows:
        """Return this state with its axes moved, so that they start at `axis`."""
        return self._replace(factor=self.factor._replace(axis=axis))


class Dataless(StrEnum):
    """A tensor that depends on the size of the batch, but holds no data of the rows."""

    UNIFORM = "uniform"  # it has the same values as alone, all along each axis that grows
    BY_POSITION = "by position"  # it holds floats that differ with the place of a row in the batch
    FROM_SIZE = "from size"  # it depends on the size in any other way, as a shape does


@dataclass(frozen=True, eq=False)
class Obstacle:
    """Why a tensor is not proven to keep its rows apart."""

    reason: str  # a phrase that follows the name of the operator
    mixes: bool = False  # False if it is only undecided
    tensor: str = ""  # the one by which the batch enters the node
    harmless: Condition = False  # at sizes where this holds, the rows do not mix after all
    node: Node | None = None  # set by the walk, where the obstacle starts

    def undecided(self) -> Obstacle:
        return replace(self, mixes=False) if self.mixes else self


State: TypeAlias = Rows | Dataless | Obstacle | None


def has_data(state: State) -> bool:
    return isinstance(state, Rows) and state.has_data


def is_sized(state: State) -> bool:
    """Return whether the values of a tensor with no data are others in a batch than alone."""
    return state is Dataless.FROM_SIZE or state is Dataless.BY_POSITION


def worst(*states: State) -> Obstacle | None:
    """Return the first obstacle that mixes rows, or else the first of any kind."""
    obstacles = [state for state in states if isinstance(state, Obstacle)]
    return max(obstacles, key=lambda obstacle: obstacle.mixes) if obstacles else None


def either(a: State, b: State) -> State:
    """Return the state of a tensor that is one of two, by a choice that all rows share."""
    if a == b:
        return a
    if obstacle := worst(a, b):
        return obstacle
    for rows, other in ((a, b), (b, a)):
        if not isinstance(rows, Rows) or rows.counts_rows:
            continue
        if other in (Dataless.UNIFORM, rows._replace(has_data=False)):
            return rows
    if has_data(a) or has_data(b):
        return Obstacle("moves the batch to a different axis between runs of a subgraph")
    return Dataless.FROM_SIZE
