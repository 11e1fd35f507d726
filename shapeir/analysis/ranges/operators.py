"""Asking the definition of an operator for the intervals of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import chain, repeat
from math import isnan
from typing import Any, NamedTuple

from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, bounds
from shapeir.errors import InternalError, crash
from shapeir.graph import Node
from shapeir.inference import Trait, Whole
from shapeir.inference.binding import Binding
from shapeir.inference.intervals import ANYTHING, IS_EXACT, UNBOUNDED, Interval, hull
from shapeir.inference.range_op import RangeOp
from shapeir.inference.rounding import rounded
from shapeir.inference.rules import Parameters
from shapeir.tensor import DType
from shapeir.tensor.containers import innermost
from shapeir.wording import printable

_NO_DATA = (Whole.SIZES, Whole.SHAPE)


class _Declared(NamedTuple):
    binding: Binding
    function: Callable[..., Any] | None
    inputs: int | None  # how many the function takes, or None for all
    attributes: dict[str, Any]


class Operators:
    """The intervals of the outputs of nodes that have no bodies. Equal nodes share the work."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._declared: dict[Hashable, _Declared] = {}
        self._results: dict[Hashable, Sequence[Interval]] = {}
        self._failed = {fault.node for fault in inference.errors}

    def dtype(self, tensor: str) -> DType:
        """Return the type of the elements of a tensor, or of the tensors in a sequence."""
        return innermost(self._inference.value(tensor).type).dtype

    def needs(self, node: Node) -> Sequence[str]:
        """Return the inputs on whose values the outputs of a node depend."""
        declared = self._declaration(node)
        if node in self._failed or declared.binding.faults:
            return ()
        if declared.function:
            return node.inputs[: declared.inputs]
        traits = self._inference.traits(node)
        if Trait.VIEW in traits:
            return node.inputs[:1]
        if Trait.COPIES in traits:
            return self._copied(node)
        dtypes = map(self.dtype, filter(None, node.outputs))
        return node.inputs if any(dtype.is_float or not dtype for dtype in dtypes) else ()

    def apply(self, node: Node, operands: Sequence[Interval | None]) -> Sequence[Interval]:
        """Return the interval of each output, from those of the inputs that the node `needs`."""
        value, operands = self._inference.value, self._guarded(node, operands)
        is_paired = len(node.inputs) > 1 and node.inputs[0] == node.inputs[1]
        values = map(value, (*node.inputs, *node.outputs))
        key = (node.operation, is_paired, len(operands), *operands, *values)
        if key not in self._results:
            found = self._compute(node, operands)
            otherwise = UNBOUNDED if hull(operands).is_finite else ANYTHING
            pairs = zip(chain(found, repeat(None)), map(self.dtype, node.outputs))
            self._results[key] = [rounded(one or otherwise, dtype) for one, dtype in pairs]
        return self._results[key]

    def _guarded(
        self, node: Node, operands: Sequence[Interval | None]
    ) -> Sequence[Interval | None]:
        """Take out of `x` what `Where(IsNaN(x), other, x)` or the same with IsInf replaces."""
        if node.op_type != "Where" or node.domain or len(operands) != 3 or not operands[2]:
            return operands
        test, kept = self._inference.graph.producers.get(node.inputs[0]), operands[2]
        if test is None or test.domain or test.inputs != node.inputs[2:]:
            return operands
        if test.op_type == "IsNaN":
            kept = kept._replace(nan=False)
        elif test.op_type == "IsInf":
            kept = kept._replace(
                minus_inf=kept.minus_inf and not test.attribute("detect_negative", 1),
                plus_inf=kept.plus_inf and not test.attribute("detect_positive", 1),
            )
        return [*operands[:2], kept]

    def _compute(
        self, node: Node, operands: Sequence[Interval | None]
    ) -> Sequence[Interval | None]:
        inference, declared = self._inference, self._declaration(node)
        if node in self._failed or declared.binding.faults:
            return ()
        if declared.function is None:
            traits = inference.traits(node)
            if Trait.VIEW in traits:
                return operands
            if Trait.COPIES not in traits:
                return ()
            # The built-in operators that pad say so themselves. A plugin's may pad with zeros.
            padding = None if declared.binding.is_builtin else Interval(0, 0)
            return [hull([*operands, padding])] * len(node.outputs)
        inputs = [inference.value(name) if name else None for name in node.inputs]
        result = inference.value(node.outputs[0]).shape
        op = RangeOp(node, declared.binding, inputs, self._size, result)
        omitted = [None] * ((declared.inputs or 0) - len(operands))
        try:
            return _vetted(declared.function(op, *operands, *omitted, **declared.attributes))
        except Exception as error:
            subject = f"the ranges of {node.op_type} failed at {node.key}"
            if declared.binding.is_builtin:
                message = f"{subject}: {type(error).__name__}: {error}"
                raise InternalError(printable(message)) from error
            raise crash(subject, error) from error

    def _size(self, dim: Dim) -> Dim:
        return self._inference.facts.simplify(dim)

    def _copied(self, node: Node) -> Sequence[str]:
        """Return the inputs whose elements a node copies, without its indices and sizes."""
        dtype = self.dtype(node.outputs[0])
        slots = [
            slot
            for slot, name in enumerate(node.inputs)
            if name and (self.dtype(name) in (dtype, DType.UNDEFINED) or not dtype)
        ]
        if len(slots) > 1 and not dtype.is_float and (axes := self._inference.axes(node)):
            terms = [term for term in axes.inputs if not isinstance(term, Whole)]
            unread = {axis.by for term in terms for axis in term}
            unread |= {slot for slot, term in enumerate(axes.inputs) if term in _NO_DATA}
            slots = [slot for slot in slots if slot not in unread]
        return [node.inputs[slot] for slot in slots or range(len(node.inputs))]

    def _declaration(self, node: Node) -> _Declared:
        if node.operation not in self._declared:
            rules = self._inference.rules
            binding = self._inference.definitions.binding(node)
            function = rules.ranges(node.domain, node.op_type, binding.opset)
            declared = _Declared(binding, None, None, {})
            if function:
                parameters = Parameters.of(function)
                count = None if parameters.variadic else len(parameters.inputs)
                declared = _Declared(binding, function, count, binding.arguments_for(parameters))
            self._declared[node.operation] = declared
        return self._declared[node.operation]


class ExactOperators(Operators):
    """The same with no room for a runtime's errors, and at one small size of each dynamic axis."""

    def _compute(
        self, node: Node, operands: Sequence[Interval | None]
    ) -> Sequence[Interval | None]:
        token = IS_EXACT.set(True)
        try:
            return super()._compute(node, operands)
        finally:
            IS_EXACT.reset(token)

    def _size(self, dim: Dim) -> Dim:
        low, high = bounds(super()._size(dim))
        return int(min(max(low, 2), high))


def _vetted(returned: Any) -> Sequence[Interval | None]:
    """Return what a function gave as a list, or refuse it if it is no intervals."""
    found = [returned] if returned is None or isinstance(returned, Interval) else [*returned]
    for interval in found:
        if not isinstance(interval, Interval | None):
            raise TypeError(f"it must return Intervals, not {returned!r}")
        if interval and (isnan(interval.low) or isnan(interval.high)):
            raise ValueError("a bound is NaN")
    return found
