"""Indices that count the rows, as in `x[arange(batch), last]` or `row * length + position`."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.searches import with_columns
from shapeir.analysis.rows.states import Offset, Rows, State
from shapeir.dims import Dim, all_of, ge, lt
from shapeir.graph import Node
from shapeir.inference import Axis, AxisMap, Span, Trait, Use, Whole
from shapeir.tensor import DType

_MAX_STEPS_BACK = 8
_UNBOUNDED = Offset(0, None, None)


def counted_rows(scene: Scene, tensor: str) -> Rows | None:
    """Return the state of a Range over the rows, or over a whole number of places in each."""
    span, dims = scene.inference.value(tensor).contents, scene.dims(tensor)
    axes = [axis for axis, dim in enumerate(dims) if dim != 1]
    if not (isinstance(span, Span) and span.step and len(axes) == 1) or scene.varies(span.low):
        return None
    if (places := scene.times(dims[axes[0]], scene.batch)) is None:
        return None
    offset = Offset(places * span.step, span.low, span.low + (places - 1) * span.step)
    return Rows(axes[0], axes[0], has_data=False, offset=offset)


def carried(
    scene: Scene, node: Node, axes: AxisMap, states: Sequence[State], rows: Rows, output: int
) -> State:
    """Return the state `rows` with the offsets of the inputs, or None if those are lost."""
    counting = [
        state if isinstance(state, Rows) and state.counts_rows else None for state in states
    ]
    offsets = [state and state.offset for state in counting]
    is_index = scene.inference.value(node.outputs[0]).shape.dtype in (DType.INT32, DType.INT64)
    if not is_index or node.domain:
        return None
    if counting[0] and (node.op_type == "Cast" or _only_moves(scene, node, axes, counting)):
        if counting[0].columns:
            return with_columns(scene, node, axes, counting[0], rows, output)
        return rows._replace(offset=counting[0].offset)
    if any(state and state.columns for state in counting):
        return None
    if node.op_type == "Concat" and _joins_columns(scene, node):
        return rows._replace(
            columns=tuple(offsets), column_axis=len(scene.dims(node.inputs[0])) - 1
        )
    parts = [offset or _bounds(scene, name) for offset, name in zip(offsets, node.inputs)]
    offset = _computed(scene, node, *parts) if len(parts) == 2 else None
    if offset and offset.stride == 0:  # the numbers of the rows have cancelled
        return rows
    return rows._replace(offset=offset) if offset else None


def _only_moves(scene: Scene, node: Node, axes: AxisMap, counting: Sequence[State]) -> bool:
    """Return whether every element of the output is an element of the first input."""
    term = axes.input(0)
    if isinstance(term, Whole) or Trait.COPIES not in scene.inference.traits(node):
        return False
    indices = {axis.by for axis in term}
    others = (slot for slot in range(1, len(node.inputs)) if slot not in indices)
    if any(counting[1:]) or any(axes.input(slot) is not Whole.SIZES for slot in others):
        return False
    return all(axis.use in (Use.KEPT, Use.INDEXED) for axis in term)


def _joins_columns(scene: Scene, node: Node) -> bool:
    widths = [scene.dims(name)[-1] for name in (*node.inputs, node.outputs[0])]
    return widths == [*[1] * len(node.inputs), len(node.inputs)]


def _computed(scene: Scene, node: Node, a: Offset, b: Offset) -> Offset | None:
    """Return the offset of a sum, a difference or a product with one number."""
    if node.op_type == "Add":
        return Offset(a.stride + b.stride, _sum(a.low, b.low), _sum(a.high, b.high))
    if node.op_type == "Sub":
        return Offset(a.stride - b.stride, _sum(a.low, b.high, -1), _sum(a.high, b.low, -1))
    for offset, factor in ((a, b), (b, a)) if node.op_type == "Mul" else ():
        number = factor.low if factor.stride == 0 and factor.low == factor.high else None
        if number is not None and scene.facts.proves(ge(number, 0)):
            low, high = _sum(0, offset.low, number), _sum(0, offset.high, number)
            return Offset(offset.stride * number, low, high)
    return None


def _sum(a: Dim | None, b: Dim | None, factor: Dim = 1) -> Dim | None:
    return None if a is None or b is None else a + b * factor


def _bounds(scene: Scene, tensor: str, steps: int = _MAX_STEPS_BACK) -> Offset:
    """Return bounds on integers that do not count the rows, also where data decides them."""
    node = scene.inference.graph.producers.get(tensor)
    span = scene.inference.value(tensor).span
    if span and not (scene.varies(span.low) or scene.varies(span.high)):
        return Offset(0, span.low, span.high)
    if node is None or node.domain or not node.inputs or not steps:
        return _UNBOUNDED
    if node.op_type in ("ArgMax", "ArgMin") and (dims := scene.dims(node.inputs[0])):
        return Offset(0, 0, dims[node.attribute("axis", 0)] - 1)
    source = scene.inference.value(node.inputs[0]).shape
    axes = scene.inference.axes(node)
    is_view = Trait.VIEW in scene.inference.traits(node)
    if node.op_type == "Cast" or is_view or (axes and _only_moves(scene, node, axes, ())):
        is_wide = scene.inference.value(tensor).shape.dtype.bits >= 32 and source.dtype.is_integer
        return _bounds(scene, node.inputs[0], steps - 1) if is_wide else _UNBOUNDED
    if len(node.inputs) != 2 or not source.dtype.is_integer:
        return _UNBOUNDED
    a, b = (_bounds(scene, name, steps - 1) for name in node.inputs)
    if node.op_type == "Mod" and not node.attribute("fmod") and b.low is not None:
        return Offset(0, 0, _sum(b.high, -1)) if scene.facts.proves(ge(b.low, 1)) else _UNBOUNDED
    return _computed(scene, node, a, b) or _UNBOUNDED


def offset_for(scene: Scene, indices: str, picks: Rows, axis: Axis) -> Offset | None:
    """Return the offset of the indices on `axis`, if no other axis gets indices with one."""
    if not picks.columns:
        is_single = axis.column is None or scene.dims(indices)[-1] == 1
        return picks.offset if is_single else None
    is_on_last_axis = picks.column_axis == len(scene.dims(indices)) - 1
    if axis.column is None or not is_on_last_axis or sum(map(bool, picks.columns)) != 1:
        return None
    return picks.columns[axis.column]


def stays_in_row(scene: Scene, offset: Offset) -> bool | None:
    """Return whether indices stay within their own row's part, or None if that is not known."""
    if offset.low is None or offset.high is None:
        return None
    if scene.facts.proves(all_of(ge(offset.low, 0), lt(offset.high, offset.stride))):
        return True
    # Alone, a negative index counts from the end of its own row. In a batch it leaves the row.
    return False if scene.facts.proves(lt(offset.low, 0)) else None
