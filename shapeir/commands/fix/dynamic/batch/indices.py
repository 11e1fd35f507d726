"""Giving each row its own indices, in such a way that none of them can reach another row."""

from __future__ import annotations

import numpy as np
from onnx import helper

from shapeir.analysis.axes import Factor
from shapeir.commands.fix.dynamic.batch.assignments import Assignment
from shapeir.commands.fix.dynamic.batch.dropped import index_type
from shapeir.commands.fix.dynamic.batch.frozen import DROPPED, FrozenBatch, refusal
from shapeir.commands.fix.dynamic.batch.operands import Operands, are_equal
from shapeir.commands.fix.dynamic.batch.sizes import BatchSizes
from shapeir.commands.fix.dynamic.sizes import int64
from shapeir.dims import Dim, product
from shapeir.graph import Node
from shapeir.graph.editing.editor import Operand
from shapeir.inference import Axis, Whole


def indexed_axis(frozen: FrozenBatch, node: Node, assignment: Assignment) -> Axis:
    """Return the axis that has the batch, in the input that indices pick from."""
    axes = frozen.axes(node)
    assert axes and assignment.indexed is not None
    term, place = axes.input(assignment.indexed), assignment.inputs[assignment.indexed]
    assert place and not isinstance(term, Whole)
    return term[place.axis]


class IndexWriter:
    """Rewrites indices. The runtime checks those that data decides against the size of one row."""

    def __init__(self, frozen: FrozenBatch, sizes: BatchSizes, operands: Operands) -> None:
        self._frozen, self._sizes, self._operands = frozen, sizes, operands

    def counting_rows(self, node: Node, assignment: Assignment, operand: str) -> str:
        """Return the indices in `operand`, each moved to its own row's part of the indexed axis."""
        frozen, sizes = self._frozen, self._sizes
        axis = indexed_axis(frozen, node, assignment)
        by, column = axis.by, axis.column
        assert by is not None and assignment.indexed is not None
        own, place = assignment.inputs[by], assignment.inputs[assignment.indexed]
        assert own and place
        tensor, stride = node.inputs[by], frozen.inner(node.inputs[assignment.indexed], place) or 0
        dims, has_rows = frozen.dims(tensor), sizes.has_rows(tensor)
        width = dims[-1] if column is not None else 1
        assert isinstance(width, int)
        row = operand if has_rows else self._first_row(node, tensor, own, stride, column)
        if width == 1:
            return self._moved_to_rows(node, row, tensor, own, stride, width)
        parts = []
        for index in range(width):
            if isinstance(row, str):
                part: Operand = sizes.insert(node, "Gather", row, int64(index), axis=len(dims) - 1)
            else:
                part = np.asarray(row)[..., index : index + 1]
            if index == column:
                part = self._moved_to_rows(node, part, tensor, own, stride, width)
            elif not has_rows:
                part = self._operands.repeated(node, part, [*dims[:-1], 1], own)
            parts.append(part)
        return sizes.insert(node, "Concat", *parts, axis=len(dims) - 1)

    def gathered_by_row(self, node: Node, assignment: Assignment) -> str:
        """Return the elements of a Gather in which each row picks from its own data, row by row."""
        frozen, sizes, (data, indices) = self._frozen, self._sizes, node.inputs
        dims, count = frozen.dims(data), product(frozen.dims(indices))
        axis = node.attribute("axis", 0) % len(dims)
        before, after = product(dims[:axis]), product(dims[axis + 1 :])
        source, picks = (
            sizes.in_order(node, name, place, DROPPED)
            for name, place in zip(node.inputs, assignment.inputs)
            if place
        )
        source = sizes.reshaped(node, source, [sizes.batch, before, dims[axis], after])
        picks = sizes.reshaped(node, picks, [sizes.batch, 1, count, 1])
        if (before, after) != (1, 1):
            picks = sizes.insert(node, "Expand", picks, sizes.vector(node, [1, before, 1, after]))
        return sizes.insert(node, "GatherElements", source, picks, axis=2)

    def _first_row(
        self, node: Node, tensor: str, place: Factor, stride: Dim, column: int | None
    ) -> Operand:
        """Return the first row's part of indices that hold no data of the rows."""
        step, rows = self._frozen.step, self._operands.rows(tensor, place)
        if rows is None or not isinstance(stride, int):
            if step > 1:
                raise refusal(node, "picks rows of the batch by computed indices")
            return tensor
        is_moved = True if column is None else np.arange(rows[0].shape[-1]) == column
        wrapped = [row + (row < 0) * is_moved * stride * step for row in rows]
        for number, row in enumerate(wrapped):
            if not are_equal(row, wrapped[0] + number * stride * is_moved):
                raise refusal(node, "picks fixed rows of the batch")
        return np.asarray(wrapped[0], index_type(self._frozen, tensor))

    def _moved_to_rows(
        self, node: Node, part: Operand, tensor: str, place: Factor, stride: Dim, width: int
    ) -> str:
        """Return one of the `width` columns of some indices, with the start of each row added."""
        frozen, sizes, axis, outer = self._frozen, self._sizes, place.axis, place.outer
        dims, dtype = [*frozen.dims(tensor)], index_type(frozen, tensor)
        if width > 1:
            dims[-1] = 1
        inner, is_merged = frozen.inner(tensor, place) or 1, dims[axis] != frozen.step
        if is_merged:
            rows = sizes.batch if sizes.has_rows(tensor) else 1
            split = [*dims[:axis], outer, rows, inner, *dims[axis + 1 :]]
            if isinstance(part, str):
                part = sizes.reshaped(node, part, split)
            else:
                part = np.reshape(part, np.array(split))
            starts = self._operands.starts(node, axis + 1, len(split), stride, dtype)
        else:
            starts = self._operands.starts(node, axis, len(dims), stride, dtype)
        if isinstance(part, str):
            if frozen.step > 1:
                part = self._less_starts(node, part, starts, stride, dtype)
            part = self._checked(node, part, stride, dtype)
        moved = sizes.insert(node, "Add", part, starts)
        dims[axis] = outer * sizes.batch * inner
        return sizes.reshaped(node, moved, dims) if is_merged else moved

    def _less_starts(self, node: Node, indices: str, starts: str, stride: Dim, dtype: type) -> str:
        """Return indices into the whole batch as indices into their own rows.

        One that is then negative read another row in the original, so it is put out of range.
        """
        sizes = self._sizes
        if not self._operands.counting:
            raise refusal(node, "picks rows of the batch by computed indices")
        own = sizes.insert(node, "Sub", indices, starts)
        is_negative = sizes.insert(node, "Less", own, dtype(0))
        return sizes.insert(node, "Where", is_negative, self._number(node, stride, dtype), own)

    def _checked(self, node: Node, indices: str, stride: Dim, dtype: type) -> str:
        """Look indices up in `0..stride-1`. That wraps negative ones, and fails for the rest."""
        count = self._number(node, stride, dtype)
        positions = self._sizes.insert(node, "Range", dtype(0), count, dtype(1))
        return self._sizes.insert(node, "Gather", positions, indices)

    def _number(self, node: Node, size: Dim, dtype: type) -> Operand:
        if isinstance(size, int):
            return np.array(size, dtype)
        return self._sizes.scalar(node, size, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
