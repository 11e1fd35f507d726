"""The position of a new token, which is the length of the KV cache and has no axis of its own."""

from __future__ import annotations

from collections.abc import Sequence
from math import cos, sin
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.commands.fix.dynamic.lengths.plan import Number, Plan, doubt, refusal
from shapeir.dims import Dim, Symbol, product
from shapeir.graph import Node

_MOST_ELEMENTS = 1 << 16
_OFFSETS = (0, 1, 2)
"""Some models count positions from 1 or 2."""


def plan_positions(plan: Plan) -> None:
    """Have the constants that hold the position follow the cache, or refuse them."""
    for past in _cache_lengths(plan):
        seen = set[tuple[str, bool]]()
        for node in plan.frozen.graph.main.walk():
            if not plan.frozen.is_elementwise(node) or _is_constant(plan, node.outputs[0]):
                continue
            for slot, name in enumerate(node.inputs):
                if _is_constant(plan, name) and (node, slot) not in plan.demands.tables:
                    _follow(plan, node, slot, past, seen)


def _cache_lengths(plan: Plan) -> Sequence[Symbol]:
    """Return the lengths of the inputs to which the model appends what it has computed."""
    frozen, found = plan.frozen, set[Dim]()
    for name in plan.demands.inputs:
        for node in frozen.graph.readers(name):
            axes = frozen.axes(node)
            links = axes.joined if axes else ()
            if links and node.inputs[links[0].input] == name:
                others = (node.inputs[link.input] for link in links[1:])
                if any(map(frozen.dependence.is_from_data, others)):
                    found.add(plan.dims(name)[links[0].axis])
    return [dim for dim in plan.old.symbols if dim in found]


def _is_constant(plan: Plan, tensor: str) -> bool:
    is_frozen = bool(tensor) and tensor not in plan.values
    return is_frozen and plan.frozen.dependence.is_constant(tensor)


def _follow(plan: Plan, reader: Node, slot: int, past: Symbol, seen: set[tuple[str, bool]]) -> None:
    """Go back from a constant operand to the stored numbers that it is computed from."""
    frozen, size = plan.frozen, plan.old.sizes[past.name]
    pending = [(reader, slot, False)]
    while pending:
        node, slot, is_position = pending.pop()
        name = node.inputs[slot]
        maker, count = frozen.graph.producers[name], product(frozen.dims(name))
        is_position |= node.op_type in ("Cos", "Sin") or (node.op_type, slot) == ("Gather", 1)
        is_small = isinstance(count, int) and 0 < count <= _MOST_ELEMENTS
        array = plan.constants.value(name) if is_small else None
        if array is not None and array.dtype.kind not in "iuf":
            array = None
        if array is not None and is_position and _is_run(array, size):
            if size <= max(_OFFSETS):
                raise doubt(node, size, past)
            plan.edits.numbers[node, slot] = Number(past, offset=np.asarray(array - size))
        elif slots := [at for at in frozen.data_slots(maker) if _holds_values(plan, maker, at)]:
            if (name, is_position) not in seen:
                seen.add((name, is_position))
                pending += [(maker, at, is_position) for at in slots]
        elif array is not None and _may_hold(plan, node, slot, array, size, is_position):
            raise refusal(node, f"reads '{name}', which may hold the position after {past} tokens")


def _holds_values(plan: Plan, node: Node, slot: int) -> bool:
    return (
        slot == 0
        or not plan.frozen.only_moves(node)
        or node.op_type in ("Gather", "Concat", "Slice")
    )


def _is_run(array: NDArray[Any], size: int) -> bool:
    steps = array.ravel() - np.arange(array.size)
    return any((steps == size + offset).all() for offset in _OFFSETS)


def _may_hold(
    plan: Plan, node: Node, slot: int, array: NDArray[Any], size: int, is_position: bool
) -> bool:
    """Return whether stored numbers look like angles, waves or a learned row for one position."""
    if array.dtype.kind != "f":
        return size > max(_OFFSETS) and array.size < size + 2 and bool((array == size).any())
    if is_position:
        return bool((array == size).any())
    precision = 4 * np.finfo(array.dtype).eps
    is_wave = any(np.isclose(array, wave(size), 0, precision).any() for wave in (cos, sin))
    if is_wave and array.size > 1 and np.abs(array).max() <= 1:
        return True
    others = (
        plan.frozen.graph.producers[name] for name in node.inputs if name != node.inputs[slot]
    )
    is_embedded = any(
        other.op_type == "Gather" and _is_constant(plan, other.inputs[0]) for other in others
    )
    return node.op_type == "Add" and array.size > 1 and is_embedded
