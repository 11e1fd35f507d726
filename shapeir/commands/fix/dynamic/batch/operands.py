"""Fitting the operands that hold no rows to a batch of any size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shapeir.analysis.axes import Factor, quotient
from shapeir.commands.fix.dynamic.batch.dropped import index_type
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch, refusal
from shapeir.commands.fix.dynamic.batch.sizes import BatchSizes
from shapeir.commands.fix.dynamic.constants import Constants
from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.graph.editing.editor import Operand
from shapeir.inference import Trait
from shapeir.tensor import DType

_DIFFERS = "reads '{}', which is not known to be the same for all rows of the batch"


class Operands:
    """Repeats constants for each row, and continues those that count the rows."""

    def __init__(self, frozen: FrozenBatch, sizes: BatchSizes) -> None:
        self.counting: Node | None = None  # the first node whose constant counts the rows
        self._frozen, self._sizes, self._constants = frozen, sizes, Constants(frozen)

    def for_each_row(self, node: Node, tensor: str, place: Factor) -> Operand | None:
        """Return what `node` must read in place of a tensor, or None if that can stay."""
        frozen, sizes = self._frozen, self._sizes
        dims = frozen.dims(tensor)
        if place == DROPPED:
            return sizes.insert(node, "Expand", tensor, self._counts(node, 0, len(dims) + 1))
        broadcasts = frozen.is_elementwise(node) or Trait.BROADCASTS in frozen.traits(node)
        if dims[place.axis] == 1 and broadcasts:
            return None
        row: Operand = tensor
        if frozen.step > 1 and dims[place.axis] != 1:
            rows = self.rows(tensor, place)
            if rows is None and self._constants.is_uniform(tensor, place.axis):
                count = dims[place.axis]
                if not isinstance(count, int):
                    raise refusal(node, _DIFFERS.format(tensor))
                first = np.zeros(count // frozen.step, np.int64)
                row = sizes.insert(node, "Gather", tensor, first, axis=place.axis)
            elif rows is not None and all(are_equal(other, rows[0]) for other in rows):
                row = rows[0]
            else:
                return self._counted(node, tensor, place, rows)
        if dims[place.axis] == frozen.step and broadcasts:
            return row
        return self.repeated(node, row, dims, place)

    def is_uniform(self, tensor: str) -> bool:
        """Return whether a constant with the old batch on axis 0 is the same for each row."""
        if rows := self.rows(tensor, self._frozen.factor(0)):
            return all(are_equal(row, rows[0]) for row in rows)
        return self._frozen.step == 1 or self._constants.is_uniform(tensor, 0)

    def starts(self, node: Node, axis: int, rank: int, stride: Dim, dtype: type) -> str:
        """Return `stride` times the number of each row, along one axis of a tensor of `rank`."""
        sizes = self._sizes
        starts = sizes.row_numbers(node, axis, rank)
        if stride != 1:
            starts = sizes.insert(node, "Mul", starts, sizes.vector(node, [stride]))
        if dtype is np.int32:
            starts = sizes.insert(node, "Cast", starts, to=TensorProto.INT32)
        return starts

    def _counted(
        self, node: Node, tensor: str, place: Factor, rows: list[NDArray[Any]] | None
    ) -> str:
        """Continue integers that rise by the same amount from each row to the next."""
        dims = self._frozen.dims(tensor)
        if rows and rows[0].dtype in (np.int32, np.int64) and dims[place.axis] == len(rows):
            stride = int((rows[1] - rows[0]).flat[0])
            if all(are_equal(row, rows[0] + number * stride) for number, row in enumerate(rows)):
                self.counting = self.counting or node
                dtype = index_type(self._frozen, tensor)
                starts = self.starts(node, place.axis, len(dims), stride, dtype)
                return self._sizes.insert(node, "Add", rows[0], starts)
        return self._counted_by_formula(node, tensor, place)

    def _counted_by_formula(self, node: Node, tensor: str, place: Factor) -> str:
        """Continue `arange(batch) * length`, where the length is dynamic."""
        frozen = self._frozen
        dims, elements = frozen.dims(tensor), frozen.value(tensor).integers or ()
        starts = [*map(frozen.inference.facts.simplify, elements)]
        is_index = frozen.value(tensor).shape.dtype in (DType.INT32, DType.INT64)
        is_list = is_index and len(starts) == dims[place.axis] == frozen.step
        if not is_list or starts != [number * starts[1] for number in range(frozen.step)]:
            raise refusal(node, _DIFFERS.format(tensor))
        self.counting = self.counting or node
        return self.starts(node, place.axis, len(dims), starts[1], index_type(frozen, tensor))

    def rows(self, tensor: str, place: Factor) -> list[NDArray[Any]] | None:
        """Return the part of a constant that belongs to each row."""
        value, axis, outer = self._constants.value(tensor), place.axis, place.outer
        if value is None or not isinstance(outer, int) or not value.size:
            return None
        before, after = value.shape[:axis], value.shape[axis + 1 :]
        split = value.reshape(*before, outer, self._frozen.step, -1, *after)
        return [row.reshape(*before, -1, *after) for row in np.moveaxis(split, axis + 1, 0)]

    def repeated(self, node: Node, row: Operand, dims: Sequence[Dim], place: Factor) -> str:
        """Return the part of one row for all rows, where the original had a tensor of `dims`."""
        sizes, step, axis, outer = self._sizes, self._frozen.step, place.axis, place.outer
        if dims[axis] in (1, step) and (node.opset or 0) >= 8:
            return sizes.insert(node, "Expand", row, self._counts(node, axis, len(dims)))
        if outer == 1:
            return sizes.insert(node, "Tile", row, self._counts(node, axis, len(dims)))
        before, after = dims[:axis], dims[axis + 1 :]
        inner = quotient(dims[axis], outer * step) or 1
        split = sizes.reshaped(node, row, [*before, outer, 1, inner, *after])
        tiled = sizes.insert(node, "Tile", split, self._counts(node, axis + 1, len(dims) + 2))
        return sizes.reshaped(node, tiled, [*before, outer * sizes.batch * inner, *after])

    def _counts(self, node: Node, axis: int, rank: int) -> Operand:
        batch = self._sizes.batch
        return self._sizes.vector(node, [batch if index == axis else 1 for index in range(rank)])


def are_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
