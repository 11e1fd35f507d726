"""Operators that compute sizes from the batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from shapeir.analysis.axes import Factor, quotient
from shapeir.commands.fix.dynamic.batch.frozen import FrozenBatch, refusal
from shapeir.commands.fix.dynamic.sizes import Inserter, int64
from shapeir.dims import Dim, Symbol, product
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor, Operand

_Sources: TypeAlias = dict[Dim, tuple[str, int, bool]]
"""For each size a tensor, an index, and whether that is into its shape or its elements."""


class BatchSizes(Inserter):
    """Reads the sizes that have the batch in them from the tensors near by."""

    def __init__(
        self, frozen: FrozenBatch, editor: Editor, batch: Symbol, places: Mapping[str, Factor]
    ) -> None:
        super().__init__(editor)
        self.batch = batch
        self._frozen, self._places = frozen, places
        self._passed: _Sources = {}
        self._readable: dict[Node, _Sources] = {}

    def remember(self, tensor: str) -> None:
        """Let later nodes read sizes from a tensor of the main graph."""
        for axis, dim in enumerate(self.dims(tensor)):
            self._passed.setdefault(dim, (tensor, axis, True))

    def has_rows(self, tensor: str) -> bool:
        return tensor in self._places

    def dims(self, tensor: str) -> Sequence[Dim]:
        """Return the dims that a tensor has in the new graph."""
        return self._frozen.grown(tensor, self._places.get(tensor), self.batch)

    def target(self, node: Node, dims: Sequence[Dim]) -> Operand:
        """Return the sizes for a Reshape, which may have one -1."""
        entries = [*dims]
        open_ = [index for index, dim in enumerate(dims) if not isinstance(dim, int)]
        if open_ and 0 not in dims:
            hard = [index for index in open_ if self._read(node, dims[index]) is None]
            # Beside other dynamic dims, a -1 would let wrong sizes of those spill into the batch.
            is_static = self._frozen.value(node.inputs[0]).shape.is_static
            if hard or (len(open_) == 1 and is_static):
                entries[(hard or open_)[-1]] = -1
        return self.vector(node, entries)

    def reshaped(self, node: Node, tensor: Operand, dims: Sequence[Dim]) -> str:
        return self.insert(node, "Reshape", tensor, self.target(node, dims))

    def in_order(self, node: Node, tensor: str, start: Factor, end: Factor) -> str:
        """Return the elements of a tensor in the order that they have with the batch at `end`."""
        old, new = (self._frozen.before(tensor, place) for place in (start, end))
        return self.reordered(node, tensor, product(self._frozen.dims(tensor)), old, new)

    def moved(self, node: Node, tensor: str, start: Factor, end: Factor) -> str:
        """Return a tensor with the batch in another place. The baked size must be 1."""
        dims = self._frozen.grown(tensor, end, self.batch)
        return self.reshaped(node, self.in_order(node, tensor, start, end), dims)

    def reordered(self, node: Node, tensor: str, count: Dim, old: Dim, new: Dim) -> str:
        """Return rows of `count` elements with `new` of those before the batch, not `old`."""
        for before, is_leaving in ((old, True), (new, False)) if old != new else ():
            if before != 1:
                pair = [before, self.batch] if is_leaving else [self.batch, before]
                split = self.reshaped(node, tensor, [*pair, quotient(count, before) or 0])
                tensor = self.insert(node, "Transpose", split, perm=[1, 0, 2])
        return tensor

    def row_numbers(self, node: Node, axis: int, rank: int) -> str:
        """Return 0, 1 and so on for the rows, along one axis of a tensor of `rank`."""
        if (node.opset or 0) < 11:
            raise refusal(node, "needs the number of each row, and Range needs opset 11")
        count = self.scalar(node, self.batch)
        numbers = self.insert(node, "Range", np.int64(0), count, np.int64(1))
        shape = [-1 if index == axis else 1 for index in range(rank)]
        return self.insert(node, "Reshape", numbers, int64(*shape)) if rank > 1 else numbers

    def _size(self, node: Node, dim: Dim) -> str:
        if (size := self._read(node, dim)) is None:
            raise refusal(node, f"needs the size {dim}, which no available tensor has")
        return size

    def _read(self, node: Node, dim: Dim) -> str | None:
        """Return a list that holds one size, as a product of sizes that can be read."""
        sources = self._sources(node)
        if dim in self._passed:
            sources.setdefault(dim, self._passed[dim])
        factors: list[Operand] = []
        for known in (dim, *sources):
            while known in sources and (rest := quotient(dim, known)) is not None:
                tensor, index, is_shape = sources[known]
                sizes = self.insert(node, "Shape", tensor) if is_shape else tensor
                factors.append(self.insert(node, "Gather", sizes, int64(index)))
                dim = rest
        if not isinstance(dim, int) or not isinstance(size := factors[0], str):
            return None
        for factor in (*factors[1:], *([int64(dim)] if dim != 1 else ())):
            size = self.insert(node, "Mul", size, factor)
        return size

    def _sources(self, node: Node) -> _Sources:
        """Return where each size can be read: on an axis of a tensor, or among its elements."""
        if node not in self._readable:
            self._readable[node] = self._among(node.inputs, self._of_inputs)
        return {**self._readable[node]}

    @cached_property
    def _of_inputs(self) -> _Sources:
        inputs = (node.outputs[0] for node in self._frozen.graph.inputs)
        found: _Sources = {}
        for name in inputs:
            for axis, dim in enumerate(self.dims(name)):
                found.setdefault(dim, (name, axis, True))
        return {dim: source for dim, source in found.items() if not isinstance(dim, int)}

    def _among(self, operands: Sequence[str], known: _Sources) -> _Sources:
        frozen, found = self._frozen, {**known}
        for name in operands:
            for axis, dim in enumerate(self.dims(name)):
                found.setdefault(dim, (name, axis, True))
        for name in filter(None, operands[1:]):
            value = frozen.value(name)
            if len(frozen.dims(name)) == 1 and value.shape.dtype.bits == 64:
                for index, dim in enumerate(value.integers or ()):
                    found.setdefault(frozen.inference.facts.simplify(dim), (name, index, False))
        return {dim: source for dim, source in found.items() if not isinstance(dim, int)}
