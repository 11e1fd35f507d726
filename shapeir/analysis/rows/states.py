"""How a tensor in a run of a batch relates to the same tensor in the runs of single rows.

A tensor that is the same in all those runs is shared, and has the state None.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from shapeir.dims import Condition, Dim
from shapeir.graph import Node


class Offset(NamedTuple):
    """Row `r` holds `stride * r` more than it does alone, where it lies in `low..high`."""

    stride: Dim
    low: Dim | None
    high: Dim | None


class Rows(NamedTuple):
    """Each row has its own part of the tensor, which is what that row gives alone.

    The axes from `first` to `last`, taken as one, have the factors `outer`, the batch, and a rest.
    They are one axis, unless a Reshape has cut through the batch.
    """

    first: int
    last: int
    outer: Dim = 1
    has_data: bool = True  # False if it is made from sizes and constants alone
    offset: Offset | None = None  # of indices that count the rows
    columns: tuple[Offset | None, ...] = ()  # the same, for each place on the `column_axis`
    column_axis: int = 0
    finds: Dim = 0  # the length of a list of finds, which then takes the place of the batch

    @property
    def is_cut(self) -> bool:
        return self.first != self.last

    @property
    def counts_rows(self) -> bool:
        return bool(self.offset or self.columns)

    @property
    def axes(self) -> slice:
        return slice(self.first, self.last + 1)

    def at(self, first: int) -> Rows:
        """Return this state with its axes moved, so that they start at `first`."""
        return self._replace(first=first, last=first + self.last - self.first)


class Dataless(StrEnum):
    """A tensor that depends on the size of the batch, but holds no data of the rows."""

    EVEN = "even"  # it has the same values as alone, all along each axis that grows with the batch
    SIZED = "sized"  # it depends on the size in any other way, as a shape does


@dataclass(frozen=True, eq=False)
class Trouble:
    """Why a tensor is not proven to keep its rows apart."""

    reason: str  # a phrase that follows the name of the operator
    mixes: bool = False  # False if it is only undecided
    tensor: str = ""  # the one by which the batch enters the node
    harmless: Condition = False  # at sizes where this holds, the rows do not mix after all
    node: Node | None = None  # set by the walk, where the trouble starts

    def undecided(self) -> Trouble:
        return replace(self, mixes=False) if self.mixes else self


State: TypeAlias = Rows | Dataless | Trouble | None


def has_data(state: State) -> bool:
    return isinstance(state, Rows) and state.has_data


def worst(*states: State) -> Trouble | None:
    """Return the first trouble that mixes rows, or else the first of any kind."""
    troubles = [state for state in states if isinstance(state, Trouble)]
    return max(troubles, key=lambda trouble: trouble.mixes, default=None)


def either(a: State, b: State) -> State:
    """Return the state of a tensor that is one of two, by a choice that all rows share."""
    if a == b:
        return a
    if trouble := worst(a, b):
        return trouble
    for rows, other in ((a, b), (b, a)):
        if not isinstance(rows, Rows) or rows.counts_rows:
            continue
        if other in (Dataless.EVEN, rows._replace(has_data=False)):
            return rows
    if has_data(a) or has_data(b):
        return Trouble("moves the batch to a different axis between runs of a subgraph")
    return Dataless.SIZED
