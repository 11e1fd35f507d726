"""What a function that gives an operator's ranges sees of a node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from shapeir.dims import Dim, bounds
from shapeir.graph import Node
from shapeir.inference.binding import Binding
from shapeir.inference.intervals import Interval
from shapeir.inference.rounding import FLOATS
from shapeir.inference.values import UNKNOWN, Value
from shapeir.tensor import DType, TensorShape


@dataclass(frozen=True, slots=True)
class RangeOp:
    """One node, with its finished shapes. Inputs go by their slot."""

    _node: Node
    _binding: Binding
    _inputs: Sequence[Value | None]
    _simplify: Callable[[Dim], Dim]
    result: TensorShape
    """The shape of the first output."""

    @property
    def op_type(self) -> str:
        return self._node.op_type

    @property
    def opset(self) -> int:
        return self._binding.opset

    @property
    def output_count(self) -> int:
        return len(self._node.outputs)

    @property
    def epsilon(self) -> float:
        """The relative error of one rounding to the output's dtype, which is 0 for integers."""
        dtype = self.result.dtype
        return 0 if dtype.is_integer else FLOATS.get(dtype, FLOATS[DType.FLOAT16]).epsilon

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return an attribute, or the default of the schema, or else `default`."""
        schema = self._binding.schema
        return self._node.attribute(name, schema.defaults.get(name, default) if schema else default)

    def has_input(self, slot: int) -> bool:
        return self._value(slot) is not None

    def shape(self, slot: int) -> TensorShape:
        """Return the shape of an input, which has no rank if it is omitted."""
        value = self._value(slot)
        return value.shape if value else UNKNOWN

    def numbers(self, slot: int) -> tuple[int, ...] | None:
        """Return the elements of a small integer input, if all are known numbers."""
        value = self._value(slot)
        if value is None or value.integers is None:
            return None
        found = tuple([dim for dim in value.integers if isinstance(dim, int)])
        return found if len(found) == len(value.integers) else None

    def same(self, first: int, second: int) -> bool:
        """Return whether two inputs are one tensor."""
        return self._node.inputs[first] == self._node.inputs[second]

    def count(self, slot: int, axes: Iterable[int] | None = None) -> Interval:
        """Return the number of elements of an input along some axes, or along all."""
        shape, found = self.shape(slot), Interval(1, 1)
        axes = range(len(shape.dims) if shape.has_rank else 1) if axes is None else [*axes]
        if not shape.has_rank or not all(-shape.rank <= axis < shape.rank for axis in axes):
            return Interval(0, inf)
        for axis in {axis % shape.rank for axis in axes}:
            found *= Interval(*bounds(self._simplify(shape[axis]))).within(0)
        return found

    def _value(self, slot: int) -> Value | None:
        return self._inputs[slot] if slot < len(self._inputs) else None
