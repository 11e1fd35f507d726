"""Finding a Reshape that has the example's length beside a -1."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from shapeir.analysis.tracing.dynamic_axes import DynamicAxes
from shapeir.analysis.tracing.suspicion import Suspicion
from shapeir.dims import Dim, eq, product, symbols_of
from shapeir.graph import Node


class _Frozen(NamedTuple):
    """An input axis that meets a constant, and the size at which the two agree."""

    axis: int
    length: Dim  # of that axis, times any other dynamic ones that the constant covers
    size: int


def regrouping_views(axes: DynamicAxes) -> Iterator[Suspicion]:
    """Yield, for each length, the first Reshape that moves part of it into another axis."""
    reported: set[Dim] = set()
    for node, *_ in axes.candidates(axes.running("Reshape")):
        target = axes.inference.value(node.inputs[-1]).integers or ()
        old, new = axes.dims(node.inputs[0]), axes.dims(node.outputs[0])
        if -1 not in target or len(new) != len(target):
            continue
        free = target.index(-1)
        if all(dim in new for dim in old if not isinstance(dim, int)):
            continue
        frozen = _frozen_after(axes, old, new, free)
        if not frozen and (
            frozen := _frozen_after(axes, old[::-1], new[::-1], len(new) - 1 - free)
        ):
            frozen = frozen._replace(axis=len(old) - 1 - frozen.axis)
        if not frozen or frozen.length in reported:
            continue
        if axes.analyses.contract.holds(eq(frozen.length, frozen.size)) is not None:
            continue
        if _is_undone(axes, node, new[free], old[frozen.axis]):
            continue
        if not (examples := axes.examples(frozen.length, frozen.size)):
            continue
        reported.add(frozen.length)
        yield Suspicion(
            "size",
            node,
            f"Reshape to {list(target)} has a fixed {frozen.size} where its input has "
            f"{frozen.length}, so the -1 moves the difference into another axis. If {frozen.size} "
            f"was the example's size, the model is right at {examples[0]} and wrong at "
            f"{examples[1]}",
            "take the size from the input's shape when exporting",
            axes.path((node.inputs[0], frozen.axis)),
            [*filter(None, [axes.graph.producers.get(node.inputs[-1])])],
            culprits=axes.blame(node, len(node.inputs) - 1),
        )


def _frozen_after(
    axes: DynamicAxes, old: Sequence[Dim], new: Sequence[Dim], free: int
) -> _Frozen | None:
    """Return the dynamic axis inside which the sizes after the -1 begin.

    If the -1 holds only the rest of that axis, the view cuts it into frames, which is sound.
    """
    size, axis = product(new[free + 1 :]), len(old) - 1
    while axis >= 0 and _divides(old[axis], size):
        size, axis = size // old[axis], axis - 1
    if axis < 0 or not isinstance(size, int) or size < 2 or not axes.grows(old[axis]):
        return None
    if old[axis] % size == 0:
        return None
    before = product(new[:free])
    start = max(index for index in range(axis + 1) if _divides(product(old[:index]), before))
    replaces_a_one = len(old) == len(new) and free < axis and product(old[: free + 1]) == before
    if start == axis and not replaces_a_one:
        return None
    if len(old) == len(new) and new[axis] == size:
        return _Frozen(axis, old[axis], size)
    for first in range(min(start + 1, axis), axis + 1):
        covered = old[first : axis + 1]
        static = prod(dim for dim in covered if isinstance(dim, int))
        length = product(dim for dim in covered if not isinstance(dim, int))
        if _divides(static, size) and axes.grows(length):
            return _Frozen(axis, length, size // static)
    return None


def _divides(part: Dim, whole: Dim) -> bool:
    return part != 0 and (whole // part) * part == whole


def _is_undone(axes: DynamicAxes, view: Node, blocks: Dim, length: Dim) -> bool:
    """Return whether a later Reshape restores the length, as after work on blocks of fixed size."""
    seen, pending = {view.outputs[0]}, [view.outputs[0]]
    while pending:
        for node, _ in axes.inference.control.uses(pending.pop()):
            for tensor in {*node.outputs} - seen:
                dims = axes.dims(tensor)
                if node.op_type == "Reshape" and length in axes.inference.axis_flow.dims(tensor):
                    return True
                if symbols_of(blocks) <= symbols_of(*dims):
                    seen.add(tensor)
                    pending.append(tensor)
    return False
