"""Operators that compute sizes from the shapes of the inputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shapeir.commands.fix.changes import RepairError
from shapeir.dims import Dim, Expr, Symbol, bounds
from shapeir.dims.expr import Apply, Function
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor, Operand


def int64(*numbers: int) -> NDArray[np.int64]:
    return np.array(numbers, np.int64)


class Inserter(ABC):
    """Inserts operators that compute sizes, and equal ones only once."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self._inserted: dict[Hashable, str] = {}

    def insert(self, node: Node, op_type: str, /, *inputs: Operand, **attributes: Any) -> str:
        """Add an operator, unless an equal one was added before."""
        operands = [
            item if isinstance(item, str) else (item.dtype, item.shape, item.tobytes())
            for item in inputs
        ]
        key = (node.body, op_type, *operands, repr(attributes))
        if key not in self._inserted:
            self._inserted[key] = self.editor.insert(node, op_type, inputs, **attributes)
        return self._inserted[key]

    def vector(self, node: Node, dims: Sequence[Dim]) -> Operand:
        """Return a list of int64 for `node` to read."""
        parts: list[Operand] = []
        for is_number, run in groupby(dims, lambda dim: isinstance(dim, int)):
            if is_number:
                parts.append(np.array([*run], np.int64))
            else:
                parts += [self._size(node, dim) for dim in run]
        if len(parts) > 1:
            return self.insert(node, "Concat", *parts, axis=0)
        return parts[0] if parts else int64()

    def scalar(self, node: Node, dim: Dim, dtype: int = TensorProto.INT64) -> str:
        """Return one number of rank 0."""
        size = self.insert(node, "Reshape", self._size(node, dim), int64())
        return size if dtype == TensorProto.INT64 else self.insert(node, "Cast", size, to=dtype)

    @abstractmethod
    def _size(self, node: Node, dim: Dim) -> Operand:
        """Return a list that holds one size."""


class SizeWriter(Inserter):
    """Gives a tensor for any formula over the dims of the inputs, for `node` to read."""

    def __init__(self, editor: Editor, sources: Mapping[str, tuple[str, int]]) -> None:
        """`sources` has a tensor and an axis for the name of each symbol."""
        super().__init__(editor)
        self.sources = {**sources}

    def _size(self, node: Node, dim: Dim) -> Operand:
        if not isinstance(dim, Expr):
            return int64(dim)
        if isinstance(dim, Symbol):
            if dim.name not in self.sources:
                reason = f"needs the size {dim}, which no input has"
                raise RepairError(f"cannot make it dynamic: {node.op_type} '{node.key}' {reason}")
            tensor, axis = self.sources[dim.name]
            return self.insert(node, "Gather", self.insert(node, "Shape", tensor), int64(axis))
        if isinstance(dim, Apply):
            return self._function(node, dim)
        terms = [
            self._fold(node, "Mul", [*atoms, *([factor] if factor != 1 else ())])
            for atoms, factor in dim.terms
        ]
        terms += [int64(dim.constant)] if dim.constant else []
        return reduce(lambda a, b: self.insert(node, "Add", a, b), terms)

    def _fold(self, node: Node, op_type: str, dims: Sequence[Dim]) -> Operand:
        sizes = (self._size(node, dim) for dim in dims)
        return reduce(lambda a, b: self.insert(node, op_type, a, b), sizes)

    def _function(self, node: Node, dim: Apply) -> Operand:
        first, second = dim.arguments[-2:]
        if dim.function is Function.FLOORDIV:
            if bounds(first)[0] >= 0:
                return self._fold(node, "Div", dim.arguments)
            rest = self._fold(node, "Mod", dim.arguments)  # Div alone would round toward 0
            whole = self.insert(node, "Sub", self._size(node, first), rest)
            return self.insert(node, "Div", whole, self._size(node, second))
        match dim.function:  # Min and Max take no integers before opset 12
            case Function.MIN:
                test = self._fold(node, "Less", [first, second])
            case Function.MAX:
                test = self._fold(node, "Less", [second, first])
            case Function.BROADCAST:
                test = self._fold(node, "Equal", [second, 1])
            case Function.IF_ZERO:
                test = self._fold(node, "Equal", [dim.arguments[0], 0])
            case _:
                test = self._fold(node, "Less", [-1, dim.arguments[0]])
        return self.insert(node, "Where", test, self._size(node, first), self._size(node, second))
