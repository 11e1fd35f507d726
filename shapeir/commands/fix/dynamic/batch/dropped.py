"""Giving a new first axis to operators that work on a tensor whose batch of 1 was dropped."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapeir.commands.fix.dynamic.batch.frozen import FrozenBatch
from shapeir.commands.fix.dynamic.frozen import listed_axes, operator_of
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor
from shapeir.inference import Trait


def can_take_new_axis(frozen: FrozenBatch, node: Node, slots: Sequence[int]) -> bool:
    """Return whether a node can work row by row once the inputs at `slots` have a new axis."""
    operator = operator_of(node)
    if frozen.is_elementwise(node) or operator == "Concat":
        return True
    if operator == "MatMul":
        a, b = (len(frozen.dims(name)) for name in node.inputs)
        return (slots == [0] and b <= 2) or min(a, b) >= 2
    if operator == "Gather" and slots == [1]:
        return bool(node.attribute("axis", 0) == 0)
    if slots != [0]:
        return False
    if Trait.ALONG_AXES in frozen.traits(node):
        return bool(listed_axes(frozen, node))
    return operator in ("Transpose", "Expand", "Tile", "Trilu")


def shift_axes(frozen: FrozenBatch, editor: Editor, node: Node, slots: Sequence[int]) -> bool:
    """Make a node count its axes from the one after the batch. Return whether it changed."""
    operator, rank = operator_of(node), len(frozen.dims(node.inputs[0]))
    if operator == "Transpose":
        order = node.attribute("perm") or range(rank)[::-1]
        editor.set_attribute(node, "perm", [0, *(axis + 1 for axis in order)])
    elif operator == "Tile":
        repeats = editor.insert(node, "Concat", [np.ones(1, np.int64), node.inputs[1]], axis=0)
        editor.set_input(node, 1, repeats)
    elif Trait.ALONG_AXES in frozen.traits(node) and (operator != "Gather" or slots == [0]):
        return _shift_named_axes(frozen, editor, node, rank)
    else:
        return False
    return True


def _shift_named_axes(frozen: FrozenBatch, editor: Editor, node: Node, rank: int) -> bool:
    given = frozen.inference.definitions.axes_parameter(node)
    listed = listed_axes(frozen, node) or ()
    if given.name == "axis" and listed[0] < 0:
        return False
    axes = [axis % rank + 1 for axis in listed]
    value = axes[0] if given.name == "axis" else axes
    if given.slot is None:
        editor.set_attribute(node, given.name, value)
    else:  # all integer operands of a node have one type
        dtype = index_type(frozen, node.inputs[1]) if any(node.inputs[1:2]) else np.int64
        editor.set_input(node, given.slot, np.array(value, dtype))
    return True


def index_type(frozen: FrozenBatch, tensor: str) -> type[np.int32 | np.int64]:
    return np.int32 if frozen.value(tensor).shape.dtype.bits == 32 else np.int64
