"""Indices and the axis that they pick from, of which one may have to grow with the other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.axes import indexed_axes, quotient
from shapeir.commands.fix.dynamic.lengths.demands import pull
from shapeir.commands.fix.dynamic.lengths.plan import (
    Factors,
    Plan,
    Wanted,
    doubt,
    is_share,
    refusal,
)
from shapeir.commands.fix.dynamic.lengths.scalars import Scalars
from shapeir.dims import Dim, product
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.inference.axes import Axis


def grow_with_indices(plan: Plan, node: Node, scalars: Scalars) -> None:
    """Have an axis grow if its indices are positions on a dynamic axis of the same old size."""
    frozen, old = plan.frozen, plan.old
    for slot, index, axis in indexed_axes(plan.frozen.axes(node)):
        tensor, indices = node.inputs[slot], node.inputs[axis.by or 0]
        size, found = plan.dims(tensor)[index], set[Factors]()
        if factors := plan.grown(tensor).get(index):
            _grow_search(plan, indices, factors)
        if old.grows(size) or index in plan.demands.tables.get((node, slot), {}):
            continue
        found |= {f for f in scalars.history(indices).positions if old.of(product(f)) == size}
        if found and (len(found) > 1 or frozen.dims(tensor).count(size) > 1):
            raise doubt(node, size, product(found.pop()))
        is_data = frozen.dependence.is_from_data(tensor)
        if is_data and frozen.dependence.is_from_sizes(indices):
            grown = plan.demands.tables.get((node, axis.by or 0)) or plan.grown(indices)
            found.update(_covered(plan, indices, axis, grown, size))
        if len(found) == 1:
            pull(plan, node, slot, {index: found.pop()})


def _covered(plan: Plan, indices: str, axis: Axis, grown: Wanted, size: Dim) -> Iterator[Factors]:
    """Yield the new size of an axis from which growing indices pick every position."""
    picks = _picks(plan, indices, axis)
    for at, factors in grown.items():
        rows = quotient(size, plan.old.of(product(factors)))
        if picks is None:
            covers = rows in (1, *plan.frozen.dims(indices))
        else:
            covers = len(np.unique(picks)) == size and at < picks.ndim and np.ptp(picks, at).any()
        if rows and covers:
            yield factors if rows == 1 else (rows, *factors)


def _grow_search(plan: Plan, indices: str, factors: Factors) -> None:
    """Have the axis grow on which a search, as of a mask, found the indices into a dynamic one."""
    frozen, size = plan.frozen, plan.old.of(product(factors))
    node = frozen.graph.producers[indices]
    while frozen.only_moves(node) and node.inputs:
        node = frozen.graph.producers[node.inputs[0]]
    if Trait.POSITIONS in frozen.traits(node) and frozen.dims(node.inputs[0]).count(size) == 1:
        pull(plan, node, 0, {frozen.dims(node.inputs[0]).index(size): factors})


def growing_indices(plan: Plan, node: Node) -> tuple[int, Wanted] | None:
    """Return constant indices that cover a dynamic axis, as frames do. Refuse doubtful ones."""
    for slot, index, axis in indexed_axes(plan.frozen.axes(node)):
        by = axis.by or 0
        factors = plan.grown(node.inputs[slot]).get(index)
        if not factors or node.inputs[by] in plan.values or (node, by) in plan.demands.tables:
            continue
        if not plan.frozen.dependence.is_constant(node.inputs[by]):
            continue
        dim, picks = product(factors), _picks(plan, node.inputs[by], axis)
        if picks is None or not isinstance(size := plan.old.of(dim), int):
            continue
        if found := _frames(plan, node, picks, dim, size):
            return by, found
        if (picks > 0).any() and any(map(plan.old.grows, factors[1:])):
            raise refusal(node, f"picks fixed positions from {dim}, whose rows change their length")
        for far in (int(picks.max(initial=0)), int(-picks.min(initial=0))):
            if is_share(far, size) or (far > 1 and 2 * far >= size - 1):
                raise doubt(node, far, dim)
        if size == 2 and picks.max(initial=0) == 1:
            raise doubt(node, 1, dim)
    return None


def _picks(plan: Plan, indices: str, axis: Axis) -> NDArray[Any] | None:
    array = plan.constants.value(indices)
    return array if array is None or axis.column is None else array[..., axis.column]


def _frames(plan: Plan, node: Node, picks: NDArray[Any], dim: Dim, size: int) -> Wanted:
    """Return the axis that counts windows, if there are as many as fit."""
    steps = {}
    for axis in (axis for axis, count in enumerate(picks.shape) if count > 1):
        gaps = np.unique(np.diff(picks, axis=axis))
        if len(gaps) > 1 or gaps[0] < 0:
            return {}
        steps[axis] = int(gaps[0])
    step = max(steps.values(), default=0)
    if not step or picks.max() + step < size or not 0 <= picks.min() < max(step, 2):
        return {}
    question = f"takes windows from {dim}, and either their number or their size may grow"
    axis = plan.choose(node, question, [axis for axis in steps if steps[axis] == step])
    return {axis: ((dim - 1 - int(picks.take(0, axis).max())) // step + 1,)}
