"""Constants that may have been sized from a length, and that no dynamic axis has met."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapeir.analysis.axes import quotient
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths.demands import pull
from shapeir.commands.fix.dynamic.lengths.plan import Demands, Operand, Plan, doubt
from shapeir.dims import Dim, product
from shapeir.graph import Node
from shapeir.inference import Trait

_COMMON = 3
"""Axes up to this size are so common that they are no sign of a length."""


def refuse_leftovers(plan: Plan) -> None:
    """Refuse what keeps an old size, though nothing shows that it should."""
    _refuse_fixed_outputs(plan)
    kept = [*_kept_constants(plan)]
    for root in dict.fromkeys(node.inputs[slot] for node, slot in kept):
        _refuse_lost_axes(plan, root)
    for node, slot in kept:
        if node.is_operator:
            _refuse_new_axes(plan, node, slot)
    for node in plan.frozen.graph.operators():
        _refuse_counts(plan, node)


def _refuse_fixed_outputs(plan: Plan) -> None:
    """Refuse an output that has a size like a dynamic one, and takes it from a constant."""
    frozen = plan.frozen
    everything = product(plan.old.symbols)
    demands = plan.demands
    for node in frozen.graph.outputs:
        for axis, size in enumerate(plan.dims(node.inputs[0])):
            is_telling = isinstance(size, int) and size > _COMMON
            likely = plan.known(size, everything) if is_telling else []
            if is_telling and not frozen.inference.dependence.is_from_data(node.inputs[0]):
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
        if Trait.COPIES in frozen.inference.traits(node) and frozen.numbers(root) is not None:
            continue  # sizes are picked from a list, and the other rules judge these numbers
        for axis, size, dim in _like_lengths(plan, frozen.dims(tensor)):
            if not _has_axis(plan, root, size) and _is_regular(plan, tensor, axis):
                raise doubt(node, size, dim)


def _refuse_new_axes(plan: Plan, node: Node, slot: int) -> None:
    """Refuse a factor of a product that alone gives the result an axis like a dynamic one."""
    frozen, tensor = plan.frozen, node.inputs[slot]
    if frozen.is_elementwise(node) or Trait.COPIES in frozen.inference.traits(node):
        return  # `question_new_axes` tries both readings of these
    for axis, size, dim in _like_lengths(plan, frozen.dims(tensor)):
        axes = frozen.axes(node)
        sources = (axes.sources(0, link.to) for link in axes.targets(slot, axis)) if axes else ()
        if any(len(links) == 1 for links in sources) and _is_regular(plan, tensor, axis):
            raise doubt(node, size, dim)


def _refuse_counts(plan: Plan, node: Node) -> None:
    """Refuse data that is repeated as often, or noise that is as long, as a dynamic axis was."""
    inference = plan.frozen.inference
    counts: Sequence[Dim] = ()
    if operator_of(node) == "Tile" and inference.dependence.is_from_data(node.inputs[0]):
        repeats = plan.edits.sizes.get((node, 1)) or plan.value(node.inputs[1]).integers or ()
        counts = [count for count, dim in zip(repeats, plan.dims(node.inputs[0])) if dim != 1]
    elif not node.inputs and Trait.RANDOM in inference.traits(node):
        counts = plan.dims(node.outputs[0])
    for _, size, dim in _like_lengths(plan, counts):
        raise doubt(node, size, dim)


def _like_lengths(plan: Plan, sizes: Sequence[Dim]) -> Iterator[tuple[int, int, Dim]]:
    """Yield each fixed size that a dynamic axis had, with its index and the formula of the axis."""
    for index, size in enumerate(sizes):
        if isinstance(size, int) and size > _COMMON:
            for dim in plan.known(size, product(plan.old.symbols))[:1]:
                yield index, size, dim


def _kept_constants(plan: Plan) -> Iterator[Operand]:
    """Yield the constant operands that the copy would read as they are."""
    graph, is_from_data = plan.frozen.graph, plan.frozen.inference.dependence.is_from_data
    rewritten = {*plan.demands.tables, *plan.edits.sizes, *plan.edits.numbers}
    readers = (
        node
        for node in graph.operators()
        if any(name in plan.values or is_from_data(name) for name in filter(None, node.outputs))
    )
    for node in (*readers, *graph.outputs):
        for slot, name in enumerate(node.inputs):
            is_kept = name and name not in plan.values and (node, slot) not in rewritten
            if is_kept and not is_from_data(name) and not plan.frozen.measures(node):
                yield node, slot


def _origins(plan: Plan, root: str) -> Iterator[tuple[Node, str]]:
    """Yield the tensors whose elements go into a constant, each with the node that reads it."""
    frozen, pending, seen = plan.frozen, [root], {"", root}
    while pending:
        node = frozen.graph.producers[pending.pop()]
        for slot in frozen.data_slots(node) if node.is_operator else ():
            if (name := node.inputs[slot]) not in seen:
                seen.add(name)
                pending.append(name)
                yield node, name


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
