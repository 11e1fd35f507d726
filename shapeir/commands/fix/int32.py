"""Narrowing int64 to int32, wherever the numbers fit on every input that the copy takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import Interval, value_ranges
from shapeir.analysis.ranges.weights import survey
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.states import fed_back
from shapeir.commands.fix.changes import Change, Kept, grouped
from shapeir.commands.fix.retyping import Operands, Plan, retyped
from shapeir.dims import bounds
from shapeir.graph import Graph, Node
from shapeir.graph.loading import build
from shapeir.inference import Trait
from shapeir.tensor import DType, TensorShape
from shapeir.wording import counted

_KIND = "int32"
_LOW, _HIGH = DType.INT32.limits

_SUM_FIRST = ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
"""onnxruntime may hold a sum that is larger than the result of these in the type of the tensors."""


def narrow_integers(inference: Inference) -> tuple[list[Change], list[Kept]]:
    """Narrow the graph in place. Return the changes, and what stays int64."""
    graph = inference.graph
    fits = _Fits(Analyses.of(inference))
    plan = Plan(fits.inference, DType.INT64, DType.INT32, fits.objection)
    file, kept = retyped(plan, _clamped), grouped(DType.INT64, plan.kept)
    if file.proto == graph.file.proto:
        return [], kept
    changes = [*_changes(plan)]
    build(file, graph)
    return changes, kept


def _clamped(array: NDArray[Any]) -> NDArray[np.int32]:
    """Only the bounds of a Slice can be out of range here."""
    return np.asarray(np.clip(array, _LOW, _HIGH), np.int32)


def _changes(plan: Plan) -> Iterator[Change]:
    inputs = [node for node in plan.narrowed if node in plan.graph.declared]
    yield from (Change(_KIND, node.key, "takes int32 in place of int64") for node in inputs)
    if count := len(plan.narrowed) - len(inputs):
        yield Change(_KIND, None, f"made {counted(count, 'node')} work in int32")
    elif not inputs:
        yield Change(_KIND, None, "took int64 out of Casts and constants")


def _is_inside(interval: Interval) -> bool:
    return not interval.has_finite or (interval.low >= _LOW and interval.high <= _HIGH)


class _Fits:
    """Knows the ranges that hold once the inputs are int32, and relies on nothing else."""

    def __init__(self, analyses: Analyses) -> None:
        self._graph: Graph = analyses.graph
        self._inputs = {node: _input_objection(analyses, node) for node in self._graph.declared}
        narrowed = (node for node, objection in self._inputs.items() if not objection)
        limits = {node.outputs[0]: (_LOW, _HIGH) for node in narrowed}
        exact = analyses.at(Sizes(value_ranges=limits, weights=True, exact=True))
        self.inference, self._range = exact.inference, exact.get(value_ranges).of

    def objection(self, operands: Operands) -> str | None:
        """Return why some operands must stay int64."""
        node = operands.node
        if node in self._inputs:
            return self._inputs[node]
        if node.domain and not node.bodies and Trait.COPIES not in self.inference.traits(node):
            return f"{node.op_type} may treat the two types differently"
        inputs = [name for name in operands.inputs if not _is_inside(self._range(name))]
        if inputs and not (node.op_type == "Slice" and self._may_clamp(operands, inputs)):
            return "it reads numbers that may not fit in int32"
        if not all(_is_inside(self._range(name)) for name in operands.outputs):
            return "its result may not fit in int32"
        if self._overflows_inside(node):
            return f"a step inside {node.op_type} may not fit in int32"
        return None

    def _overflows_inside(self, node: Node) -> bool:
        match node.op_type:
            case "Range":
                start, limit, _ = map(self._range, node.inputs)
                return not _is_inside(limit - start)
            case "Mod":  # it divides first
                dividend, divisor = map(self._range, node.inputs)
                return _LOW in dividend and -1 in divisor
        return node.op_type in _SUM_FIRST

    def _may_clamp(self, operands: Operands, large: list[str]) -> bool:
        """Return whether a Slice takes the same elements once its large bounds are clamped."""
        node, graph = operands.node, self._graph
        shape = self.inference.value(node.inputs[0]).shape
        is_short = shape.has_rank and all(bounds(dim)[1] < _HIGH for dim in shape)
        for slot in (slot for slot in operands.slots if node.inputs[slot] in large):
            name = node.inputs[slot]
            array = None if graph.producers[name].declared else graph.small_constant(name)
            if array is None or slot not in (1, 2):
                return False
            # As an end, onnxruntime takes the largest number of either type for "all the rest".
            is_open = (array == DType.INT64.limits[1]) & (slot == 2)
            is_beyond = is_short & ((array < _LOW) | (slot == 1))
            if not (is_open | is_beyond | (array == _clamped(array))).all():
                return False
        return True


def _input_objection(analyses: Analyses, node: Node) -> str | None:
    graph, name = analyses.graph, node.outputs[0]
    kind = graph.declared[node]
    if not isinstance(kind, TensorShape) or kind.dtype is not DType.INT64:
        return "it is no tensor of int64"
    if name in graph.main.outputs:
        return "it is also an output, which keeps its type"
    if name in analyses.get(fed_back).values():
        return "it is a state, and the output that is fed back to it keeps its type"
    default = analyses.get(survey, name)
    if default and (default.fault or not _is_inside(default.interval)):
        return "its default may not fit in int32"
    return None
