"""Fitting the operands that hold no rows to a batch of any size."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.graph.editing.editor import Operand
from shapeir.repairs.batching.constants import Constants
from shapeir.repairs.batching.dropped import index_type
from shapeir.repairs.batching.places import DROPPED, Frozen, Place, operator_of, refusal
from shapeir.repairs.batching.sizes import SizeWriter, int64

_BROADCASTING = {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "Expand"}
_BROADCASTING |= {"LayerNormalization", "RMSNormalization"}
_DIFFERS = "reads '{}', which is not known to be the same for all rows of the batch"


class Operands:
    """Repeats constants for each row, and adds the number of the row to indices."""

    def __init__(self, frozen: Frozen, sizes: SizeWriter) -> None:
        self.counting: Node | None = None  # the first node whose constant counts the rows
        self._frozen, self._sizes, self._constants = frozen, sizes, Constants(frozen)

    def for_each_row(self, node: Node, tensor: str, place: Place) -> Operand | None:
        """Return what `node` must read in place of a tensor, or None if that can stay."""
        frozen, sizes = self._frozen, self._sizes
        dims = frozen.dims(tensor)
        if place == DROPPED:
            return sizes.insert(node, "Expand", tensor, self._counts(node, 0, len(dims) + 1))
        broadcasts = frozen.is_elementwise(node) or operator_of(node) in _BROADCASTING
        if dims[place.axis] == 1 and broadcasts:
            return None
        row: Operand = tensor
        if frozen.step > 1 and dims[place.axis] != 1:
            rows = self._rows(tensor, place)
            if rows is None and self._constants.is_even(tensor, place.axis):
                count = dims[place.axis]
                if not isinstance(count, int):
                    raise refusal(node, _DIFFERS.format(tensor))
                first = np.zeros(count // frozen.step, np.int64)
                row = sizes.insert(node, "Gather", tensor, first, axis=place.axis)
            elif rows is not None and all(_same(other, rows[0]) for other in rows):
                row = rows[0]
            else:
                return self._counted(node, tensor, place, rows)
        if dims[place.axis] == frozen.step and broadcasts:
            return row
        return self._repeated(node, row, tensor, place)

    def indices(
        self, node: Node, tensor: str, axis: int, stride: Dim, column: int | None, has_rows: bool
    ) -> Operand | None:
        """Return indices that reach each row's own `stride` places, or None if they do already."""
        frozen, sizes = self._frozen, self._sizes
        if has_rows and frozen.step > 1:
            return None
        dims, dtype = frozen.dims(tensor), index_type(frozen, tensor)
        width = dims[-1] if column is not None else 1
        assert isinstance(width, int)
        unit = np.eye(width, dtype=np.int64)[column or 0]
        row: Operand = tensor
        rows = None if has_rows else self._rows(tensor, Place(axis))
        if rows is not None and isinstance(stride, int):
            wrapped = [
                np.where(part < 0, part + unit * stride * frozen.step, part) for part in rows
            ]
            for number, own in enumerate(wrapped):
                if not _same(own, wrapped[0] + number * stride * unit):
                    raise refusal(node, "picks fixed rows of the batch")
            row = wrapped[0].astype(dtype)
        elif frozen.step > 1:
            raise refusal(node, "picks rows of the batch by computed indices")
        if width == 1:
            return self._offset(node, row, axis, len(dims), stride, dtype)
        parts: list[Operand] = []
        for index in range(width):
            if isinstance(row, str):
                part: Operand = sizes.insert(node, "Gather", row, int64(index), axis=len(dims) - 1)
            else:
                part = np.asarray(row)[..., index : index + 1]
            if index == column:
                if stride == 1 and isinstance(part, str):  # 0 and -1 both pick the one row
                    shape = sizes.insert(node, "Shape", part)
                    part = sizes.insert(node, "Expand", np.zeros((), dtype), shape)
                part = self._offset(node, part, axis, len(dims), stride, dtype)
            elif not has_rows:
                part = sizes.insert(node, "Expand", part, self._counts(node, axis, len(dims)))
            parts.append(part)
        return sizes.insert(node, "Concat", *parts, axis=len(dims) - 1)

    def _offset(
        self,
        node: Node,
        row: Operand,
        axis: int,
        rank: int,
        stride: Dim,
        dtype: Any,
    ) -> str:
        """Return `row` with `stride` times the number of each row added."""
        sizes = self._sizes
        offsets = sizes.row_numbers(node, axis, rank)
        if stride != 1:
            offsets = sizes.insert(node, "Mul", offsets, sizes.vector(node, [stride]))
        if dtype is np.int32:
            offsets = sizes.insert(node, "Cast", offsets, to=TensorProto.INT32)
        return sizes.insert(node, "Add", row, offsets)

    def _counted(
        self, node: Node, tensor: str, place: Place, rows: list[NDArray[Any]] | None
    ) -> str:
        """Continue integers that rise by the same amount from each row to the next."""
        dims = self._frozen.dims(tensor)
        if rows and rows[0].dtype in (np.int32, np.int64) and dims[place.axis] == len(rows):
            stride = int((rows[1] - rows[0]).flat[0])
            if all(_same(row, rows[0] + number * stride) for number, row in enumerate(rows)):
                self.counting = self.counting or node
                dtype = index_type(self._frozen, tensor)
                return self._offset(node, rows[0], place.axis, len(dims), stride, dtype)
        raise refusal(node, _DIFFERS.format(tensor))

    def _rows(self, tensor: str, place: Place) -> list[NDArray[Any]] | None:
        """Return the part of a constant that belongs to each row."""
        value, (axis, outer) = self._constants.value(tensor), place
        if value is None or not isinstance(outer, int) or not value.size:
            return None
        before, after = value.shape[:axis], value.shape[axis + 1 :]
        split = value.reshape(*before, outer, self._frozen.step, -1, *after)
        return [row.reshape(*before, -1, *after) for row in np.moveaxis(split, axis + 1, 0)]

    def _repeated(self, node: Node, row: Operand, tensor: str, place: Place) -> str:
        frozen, sizes, axis = self._frozen, self._sizes, place.axis
        dims = frozen.dims(tensor)
        if dims[axis] in (1, frozen.step) and (node.opset or 0) >= 8:
            return sizes.insert(node, "Expand", row, self._counts(node, axis, len(dims)))
        if place.outer == 1:
            return sizes.insert(node, "Tile", row, self._counts(node, axis, len(dims)))
        inner = frozen.inner(tensor, place) or 1
        split = sizes.reshaped(node, row, [*dims[:axis], place.outer, 1, inner, *dims[axis + 1 :]])
        tiled = sizes.insert(node, "Tile", split, self._counts(node, axis + 1, len(dims) + 2))
        return sizes.reshaped(node, tiled, frozen.grown(tensor, place, sizes.batch))

    def _counts(self, node: Node, axis: int, rank: int) -> Operand:
        batch = self._sizes.batch
        return self._sizes.vector(node, [batch if index == axis else 1 for index in range(rank)])


def _same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
