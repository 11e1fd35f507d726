"""Constants that may have been made from a length, and that no dynamic axis has met."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from shapeir.analysis.axes import quotient
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths.demands import pull
from shapeir.commands.fix.dynamic.lengths.extents import refuse_extents
from shapeir.commands.fix.dynamic.lengths.operands import padding, padding_by_axis
from shapeir.commands.fix.dynamic.lengths.plan import COMMON_SIZE, Demands, Operand, Plan, doubt
from shapeir.commands.fix.dynamic.lengths.scalars import MOST_ELEMENTS, precision, scales_attention
from shapeir.dims import Dim, product
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.inference.control import closure

_LARGEST_READ = 1 << 12
_MOST_NUMBERS = 4
"""Among more different numbers, as in weights, one may well equal a size."""

_NUMBER_SLOTS = {"Expand": 0, "Tile": 0, "Pad": 2, "ScatterElements": 2, "ScatterND": 2}
"""These operands go into the elements of a result, and `Scalars` skips them."""

_USUAL_SLOPES = np.array([0.01, 0.02, 0.05, 0.1, 1 / 6, 0.2, 0.25], np.float32)


def refuse_leftovers(plan: Plan) -> None:
    """Refuse what keeps an old size, though nothing shows that it should."""
    _refuse_fixed_outputs(plan)
    kept = [*_kept_constants(plan)]
    for root in dict.fromkeys(node.inputs[slot] for node, slot in kept):
        _refuse_lost_axes(plan, root)
    for node, slot in kept:
        if node.is_operator:
            _refuse_new_axes(plan, node, slot)
        if _takes_number(plan, node, slot):
            _refuse_operand(plan, node, node.inputs[slot])
    for node in plan.frozen.graph.operators():
        if _is_in_play(plan, node):
            _refuse_counts(plan, node)
            _refuse_own_numbers(plan, node)
            refuse_extents(plan, node)


def _refuse_fixed_outputs(plan: Plan) -> None:
    """Refuse an output that has a size like a dynamic one, and takes it from a constant."""
    frozen = plan.frozen
    everything = product(plan.old.symbols)
    demands = plan.demands
    for node in frozen.graph.outputs:
        for axis, size in enumerate(plan.dims(node.inputs[0])):
            is_telling = isinstance(size, int) and size > COMMON_SIZE
            likely = plan.known(size, everything) if is_telling else []
            if is_telling and not frozen.dependence.is_from_data(node.inputs[0]):
                counts = ((quotient(size, plan.old.of(dim)), dim) for dim in plan.old.symbols)
                likely += [count * dim for count, dim in counts if count]
                near = (dim + step for dim in plan.old.symbols for step in (-1, 1))
                likely += [dim for dim in near if plan.old.of(dim) == size]
            for dim in likely[:1]:
                plan.demands = trial = Demands()
                try:
                    pull(plan, node, 0, {axis: plan.factors(dim)})
                except RepairError:
                    continue
                finally:
                    plan.demands, plan.pulled = demands, set()
                if trial.count and not trial.inputs:
                    raise doubt(frozen.graph.producers[node.inputs[0]], size, dim)


def _refuse_lost_axes(plan: Plan, root: str) -> None:
    """Refuse a constant that is computed over an axis like a dynamic one, as a count of ones is."""
    frozen = plan.frozen
    for node, tensor in _origins(plan, root):
        if Trait.COPIES in frozen.traits(node) and frozen.numbers(root) is not None:
            continue  # sizes are picked from a list, and the other rules judge these numbers
        for axis, size, dim in _like_lengths(plan, frozen.dims(tensor)):
            if not _has_axis(plan, root, size) and _is_regular(plan, tensor, axis):
                raise doubt(node, size, dim)


def _refuse_new_axes(plan: Plan, node: Node, slot: int) -> None:
    """Refuse a factor of a product that alone gives the result an axis like a dynamic one."""
    frozen, tensor = plan.frozen, node.inputs[slot]
    if frozen.is_elementwise(node) or Trait.COPIES in frozen.traits(node):
        return  # `question_new_axes` tries both readings of these
    for axis, size, dim in _like_lengths(plan, frozen.dims(tensor)):
        axes = frozen.axes(node)
        sources = (axes.sources(0, link.to) for link in axes.targets(slot, axis)) if axes else ()
        if any(len(links) == 1 for links in sources) and _is_regular(plan, tensor, axis):
            raise doubt(node, size, dim)


def _refuse_counts(plan: Plan, node: Node) -> None:
    """Refuse as many repeats, as much padding or as much noise as a dynamic axis had positions."""
    frozen = plan.frozen
    counts: list[Dim] = []
    if operator_of(node) == "Tile" and frozen.dependence.is_from_data(node.inputs[0]):
        repeats = plan.edits.sizes.get((node, 1)) or plan.value(node.inputs[1]).integers or ()
        counts = [count for count, dim in zip(repeats, plan.dims(node.inputs[0])) if dim != 1]
    elif operator_of(node) == "Pad":
        counts = [*(padding(plan, node) or ())]
        for axis, amounts in padding_by_axis(plan, node).items():
            for amount in amounts if _weights_need(plan, node, axis, sum(amounts)) else ():
                counts.remove(amount)
    elif not node.inputs and Trait.RANDOM in frozen.traits(node):
        counts = [*plan.dims(node.outputs[0])]
    for _, size, dim in _like_lengths(plan, counts):
        raise doubt(node, size, dim)


def _weights_need(plan: Plan, pad: Node, axis: int, amount: int) -> bool:
    """Return whether the layers around a Pad explain its amount, by their reach or their width."""
    graph, size = plan.frozen.graph, plan.dims(pad.outputs[0])[axis]
    readers = graph.readers(pad.outputs[0])
    makers = [graph.producers[name] for node in readers for name in node.inputs if name]
    for node in (*readers, *makers):
        is_layer = operator_of(node) in ("Conv", "Gemm", "MatMul")
        if not is_layer or not plan.frozen.dependence.is_constant(node.inputs[1]):
            continue
        weights = plan.dims(node.inputs[1])
        if node.op_type == "Conv" and node in readers and axis >= 2:
            dilations = node.attribute("dilations") or [1] * len(weights)
            # A kernel as long as the padding may have been cut to the length too.
            if dilations[axis - 2] > 1 and amount == dilations[axis - 2] * (weights[axis] - 1):
                return True
        elif size in weights[:2]:
            return not _is_regular(plan, node.inputs[1], weights.index(size))
    return False


def _takes_number(plan: Plan, node: Node, slot: int) -> bool:
    """Return whether an operand goes into the elements of a result, and was not judged yet."""
    frozen, operator = plan.frozen, operator_of(node)
    if not node.is_operator or node.bodies:
        return not node.is_function_call  # whose nodes read it themselves
    if operator in _NUMBER_SLOTS:
        return _NUMBER_SLOTS[operator] == slot
    result = node.outputs[0]
    if operator == "Concat":  # unless it joins a list of sizes
        return frozen.dependence.is_from_data(result) or bool(plan.grown(result))
    if frozen.only_moves(node) or frozen.inference.definitions.axes_parameter(node).slot == slot:
        return False
    # No dynamic axis leads to `length - lengths`, which is where left padding ends.
    if result not in plan.values or (operator, slot) == ("Pow", 1):
        return True
    count = product(frozen.dims(node.inputs[slot]))
    return isinstance(count, int) and count > MOST_ELEMENTS


def _refuse_operand(plan: Plan, node: Node, tensor: str) -> None:
    count = product(plan.frozen.dims(tensor))
    is_small = isinstance(count, int) and 0 < count <= _LARGEST_READ
    array = plan.constants.value(tensor) if is_small else None
    if array is not None and not scales_attention(plan, node, array):
        blamed = node if node.is_operator else plan.frozen.graph.producers[tensor]
        _refuse_numbers(plan, blamed, array)


def _refuse_numbers(plan: Plan, node: Node, array: NDArray[Any]) -> None:
    """Refuse a number that a dynamic axis had as its size, its inverse or its last index."""
    if array.dtype.kind not in "iuf":
        return
    is_float = array.dtype.kind == "f"
    numbers = np.unique(np.abs(array[np.isfinite(array)].astype(np.float64)))
    if len(numbers) > _MOST_NUMBERS:  # then only a step tells, as between the rows of a flat index
        steps = np.unique(np.diff(numbers))
        numbers = steps if len(steps) == 1 else steps[:0]
    for number in filter(None, numbers.tolist()):
        forms = [number, 1 / number] if is_float else [number]
        forms += [number + 1] if number > COMMON_SIZE and not is_float else []
        whole = [round(n) for n in forms if abs(n - np.rint(n)) <= n * precision(array)]
        for _, _, dim in _like_lengths(plan, whole):
            raise doubt(node, f"{number:g}", dim)


def _refuse_own_numbers(plan: Plan, node: Node) -> None:
    """Look at the attributes of a node, and at the constants that its bodies return."""
    for name, value in () if node.is_function_call else node.attributes.items():
        if isinstance(value, onnx.TensorProto):
            _refuse_numbers(plan, node, np.asarray(plan.frozen.graph.file.array(value)))
        elif isinstance(value, float) and not _is_customary(plan, node, name, value):
            _refuse_numbers(plan, node, np.array(value, np.float32))
    for body in () if node.is_function_call else node.bodies.values():
        for name in body.outputs:
            if name not in plan.values:
                _refuse_operand(plan, node, name)


def _is_customary(plan: Plan, node: Node, name: str, value: float) -> bool:
    """Return whether an attribute has a value that models have at any length."""
    if name == "alpha" and plan.frozen.is_elementwise(node):
        return np.float32(value) in _USUAL_SLOPES
    if name == "scale" and "Attention" in node.op_type and 0 < value < 1:  # by the width of a head
        widths = plan.dims(node.inputs[0])[-1:]
        return any(quotient(width, round(value**-2)) for width in widths)
    return name in ("epsilon", "momentum", "seed") or node.op_type == "Dropout"


def _is_in_play(plan: Plan, node: Node) -> bool:
    """Return whether a node gives more than constants in the copy."""
    results, is_constant = filter(None, node.outputs), plan.frozen.dependence.is_constant
    return any(name in plan.values or not is_constant(name) for name in results)


def _like_lengths(plan: Plan, sizes: Sequence[Dim]) -> Iterator[tuple[int, int, Dim]]:
    """Yield each fixed size that a dynamic axis had, with its index and the formula of the axis."""
    for index, size in enumerate(sizes):
        if isinstance(size, int) and size > COMMON_SIZE:
            for dim in plan.known(size, product(plan.old.symbols))[:1]:
                yield index, size, dim


def _kept_constants(plan: Plan) -> Iterator[Operand]:
    """Yield the constant operands that the copy would read as they are."""
    graph, is_from_data = plan.frozen.graph, plan.frozen.dependence.is_from_data
    rewritten = {*plan.demands.tables, *plan.edits.sizes, *plan.edits.numbers}
    readers = (node for node in graph.operators() if _is_in_play(plan, node))
    for node in (*readers, *graph.outputs):
        for slot, name in enumerate(node.inputs):
            is_kept = name and name not in plan.values and (node, slot) not in rewritten
            if is_kept and not is_from_data(name) and not plan.frozen.measures(node):
                yield node, slot


def _origins(plan: Plan, root: str) -> Iterator[tuple[Node, str]]:
    """Yield the tensors whose elements go into a constant, each with the node that reads it."""
    producers = plan.frozen.graph.producers

    def operands(tensor: str) -> list[str]:
        node = producers[tensor]
        slots = plan.frozen.data_slots(node) if node.is_operator else ()
        return [node.inputs[slot] for slot in slots if node.inputs[slot]]

    for tensor in closure([root], operands):
        yield from ((producers[tensor], name) for name in operands(tensor))


def _has_axis(plan: Plan, tensor: str, size: Dim) -> bool:
    """Return whether a size is still on an axis, where the other rules have judged it."""
    return any(quotient(dim, size) for dim in plan.frozen.dims(tensor))


def _is_regular(plan: Plan, tensor: str, axis: int) -> bool:
    """Return whether a constant is a mask, a ramp or cut to size on an axis, unlike weights."""
    maker = plan.frozen.graph.producers[tensor]
    if operator_of(maker) == "Slice":  # the first rows of a learned table
        return plan.frozen.dims(maker.inputs[0])[axis] != plan.frozen.dims(tensor)[axis]
    if (array := plan.constants.value(tensor)) is None or array.dtype.kind not in "biuf":
        return False
    is_mask = ((array == array.min()) | (array == array.max())).all() if array.size else False
    return bool(is_mask) or np.allclose(np.diff(array.astype(np.float64), 2, axis), 0, atol=1e-6)
