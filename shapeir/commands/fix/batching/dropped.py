"""Giving a new first axis to operators that work on a tensor whose batch of 1 was dropped."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapeir.commands.fix.batching.places import Frozen, operator_of
from shapeir.graph import Node
from shapeir.graph.editing.editor import Editor

_DEFAULT_AXIS = {
    **dict.fromkeys(("ArgMax", "ArgMin", "Concat", "Gather", "Split"), 0),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax", "TopK", "LpNormalization"), -1),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), -1),
}
_AXES_SLOT = {"CumSum": 1, "Slice": 3}


def can_take_new_axis(frozen: Frozen, node: Node, slots: Sequence[int]) -> bool:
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
    if operator in _AXES_SLOT or operator.startswith("Reduce"):
        return bool(listed_axes(frozen, node))
    return operator in _DEFAULT_AXIS or operator in ("Transpose", "Expand", "Tile", "Trilu")


def shift_axes(frozen: Frozen, editor: Editor, node: Node, slots: Sequence[int]) -> bool:
    """Make a node count its axes from the one after the batch. Return whether it changed."""
    operator, rank = operator_of(node), len(frozen.dims(node.inputs[0]))
    if operator == "Transpose":
        order = node.attribute("perm") or range(rank)[::-1]
        editor.set_attribute(node, "perm", [0, *(axis + 1 for axis in order)])
    elif operator == "Tile":
        repeats = editor.insert(node, "Concat", [np.ones(1, np.int64), node.inputs[1]], axis=0)
        editor.set_input(node, 1, repeats)
    elif operator in _AXES_SLOT or operator.startswith("Reduce"):
        axes = [axis % rank + 1 for axis in listed_axes(frozen, node) or ()]
        first_with_input = {"Slice": 10, "CumSum": 0, "ReduceSum": 13}.get(operator, 18)
        if (node.opset or 0) < first_with_input:
            editor.set_attribute(node, "axes", axes)
        else:
            is_slice = operator == "Slice"
            dtype = index_type(frozen, node.inputs[1]) if is_slice else np.int64
            operand = np.array(axes[0] if operator == "CumSum" else axes, dtype)
            editor.set_input(node, _AXES_SLOT.get(operator, 1), operand)
    elif operator in _DEFAULT_AXIS and (operator != "Gather" or slots == [0]):
        is_old_softmax = operator.endswith("max") and (node.opset or 0) < 13
        axis = node.attribute("axis", 1 if is_old_softmax else _DEFAULT_AXIS[operator])
        if axis < 0:
            return False
        editor.set_attribute(node, "axis", axis + 1)
    else:
        return False
    return True


def index_type(frozen: Frozen, tensor: str) -> type[np.int32 | np.int64]:
    return np.int32 if frozen.inference.value(tensor).shape.dtype.bits == 32 else np.int64


def listed_axes(frozen: Frozen, node: Node) -> Sequence[int] | None:
    slot = _AXES_SLOT.get(node.op_type, 1)
    has_operand = any(node.inputs[slot : slot + 1])
    listed = frozen.numbers(node.inputs[slot]) if has_operand else node.attribute("axes", ())
    if listed is None or listed or node.attribute("noop_with_empty_axes"):
        return listed
    if node.op_type != "Slice":
        return range(len(frozen.dims(node.inputs[0])))
    count = frozen.dims(node.inputs[1])[0] if node.inputs[1:] else len(node.attribute("starts"))
    return range(count) if isinstance(count, int) else None
