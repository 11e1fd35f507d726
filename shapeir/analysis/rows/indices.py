"""Indices that count the rows, as in `x[arange(batch), last]` or `row * length + position`."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.searches import with_columns
from shapeir.analysis.rows.states import Offset, Rows, State
from shapeir.dims import Dim, all_of, ge, lt, product
from shapeir.graph import Node
from shapeir.inference import Axis, AxisMap, Span, Trait, Use, Whole
from shapeir.tensor import DType

_MAX_STEPS_BACK = 8
_LARGEST_INDEX = (1 << 31) - 1  # a larger bound only tells the type
_UNBOUNDED = Offset(0, None, None)


def counted_rows(context: RowContext, tensor: str) -> Rows | None:
    """Return the state of a Range over the rows, or over a whole number of places in each."""
    span, dims = context.inference.value(tensor).contents, context.dims(tensor)
    axes = [axis for axis, dim in enumerate(dims) if dim != 1]
    if not (isinstance(span, Span) and span.step and len(axes) == 1) or context.varies(span.low):
        return None
    if (places := context.times(dims[axes[0]], context.batch)) is None:
        return None
    offset = Offset(places * span.step, span.low, span.low + (places - 1) * span.step)
    return context.rows_on(axes[0], has_data=False)._replace(offset=offset)


def carried(
    context: RowContext, node: Node, axes: AxisMap, states: Sequence[State], rows: Rows, output: int
) -> State:
    """Return the state `rows` with the offsets of the inputs, or None if those are lost."""
    counting = [
        state if isinstance(state, Rows) and state.counts_rows else None for state in states
    ]
    offsets = [state and state.offset for state in counting]
    is_index = context.inference.value(node.outputs[output]).shape.dtype in (
        DType.INT32,
        DType.INT64,
    )
    if not is_index or node.domain:
        return None
    if counting[0] and (node.op_type == "Cast" or _only_moves(context, node, axes, counting)):
        if counting[0].columns:
            return with_columns(context, node, axes, counting[0], rows, output)
        return rows._replace(offset=counting[0].offset)
    if any(state and state.columns for state in counting):
        return None
    if node.op_type == "Concat" and _joins_columns(context, node):
        return rows._replace(
            columns=tuple(offsets), column_axis=len(context.dims(node.inputs[0])) - 1
        )
    parts = [offset or _bounds(context, name) for offset, name in zip(offsets, node.inputs)]
    offset = _computed(context, node, *parts) if len(parts) == 2 else None
    if offset and offset.stride == 0:  # the numbers of the rows have cancelled
        return rows
    return rows._replace(offset=offset) if offset else None


def _only_moves(context: RowContext, node: Node, axes: AxisMap, counting: Sequence[State]) -> bool:
    """Return whether every element of the output is an element of the first input."""
    term = axes.input(0)
    if isinstance(term, Whole) or Trait.COPIES not in context.inference.traits(node):
        return False
    indices = {axis.by for axis in term}
    others = (slot for slot in range(1, len(node.inputs)) if slot not in indices)
    if any(counting[1:]) or any(axes.input(slot) is not Whole.SIZES for slot in others):
        return False
    return all(axis.use in (Use.KEPT, Use.INDEXED) for axis in term)


def _joins_columns(context: RowContext, node: Node) -> bool:
    widths = [context.dims(name)[-1] for name in (*node.inputs, node.outputs[0])]
    return widths == [*[1] * len(node.inputs), len(node.inputs)]


def _computed(context: RowContext, node: Node, a: Offset, b: Offset) -> Offset | None:
    """Return the offset of a sum or a difference, or of arithmetic with one number."""
    usual = a.is_usual and b.is_usual
    if node.op_type == "Add":
        return Offset(a.stride + b.stride, _sum(a.low, b.low), _sum(a.high, b.high), usual)
    if node.op_type == "Sub":
        return Offset(a.stride - b.stride, _sum(a.low, b.high, -1), _sum(a.high, b.low, -1), usual)
    if node.op_type == "Mul" and _number(context, b) is None:
        a, b = b, a
    if (number := _number(context, b)) is None:
        return None
    if node.op_type == "Mul":
        return Offset(a.stride * number, _sum(0, a.low, number), _sum(0, a.high, number), usual)
    stride = 0 if a.stride == 0 else context.times(a.stride, number)
    is_natural = a.low is not None and context.facts.proves(all_of(ge(a.low, 0), ge(a.stride, 0)))
    if stride is None or not context.facts.proves(ge(number, 1)):
        return None
    if node.op_type == "Mod" and (is_natural or not node.attribute("fmod")):
        return Offset(0, 0, number - 1)
    if node.op_type == "Div" and is_natural:
        return Offset(stride, 0, None if a.high is None else a.high // number, usual)
    return None


def _number(context: RowContext, offset: Offset) -> Dim | None:
    """Return the one value that all rows have, if it is not negative."""
    number = offset.low if offset.stride == 0 and offset.low == offset.high else None
    return number if number is not None and context.facts.proves(ge(number, 0)) else None


def _sum(a: Dim | None, b: Dim | None, factor: Dim = 1) -> Dim | None:
    return None if a is None or b is None else a + b * factor


def _bounds(context: RowContext, tensor: str, steps: int = _MAX_STEPS_BACK) -> Offset:
    """Return bounds on integers that do not count the rows, also where data decides them."""
    found = _formulas(context, tensor, steps)
    if found.low is None and abs(low := context.interval(tensor).low) < _LARGEST_INDEX:
        found = found._replace(low=int(low), is_usual=False)
    if found.high is None and abs(high := context.interval(tensor).high) < _LARGEST_INDEX:
        found = found._replace(high=int(high), is_usual=False)
    return found


def _formulas(context: RowContext, tensor: str, steps: int) -> Offset:
    """Return bounds in terms of the sizes, such as `seq - 1`, which an interval cannot hold."""
    inference = context.inference
    node, value = inference.graph.producers.get(tensor), inference.value(tensor)
    if value.span and not (context.varies(value.span.low) or context.varies(value.span.high)):
        return Offset(0, value.span.low, value.span.high)
    axes = inference.axes(node) if node and node.inputs and not node.domain and steps else None
    if node is None or axes is None or value.shape.dtype.bits < 32:
        return _UNBOUNDED
    source, traits = node.inputs[0], inference.traits(node)
    if Trait.POSITIONS in traits and Trait.SEARCH not in traits and tensor == node.outputs[-1]:
        return Offset(0, 0, _sum(_combined(context, node, axes), -1))
    if not inference.value(source).shape.dtype.is_integer:
        return _UNBOUNDED
    if node.op_type == "Cast" or Trait.VIEW in traits or _only_moves(context, node, axes, ()):
        return _bounds(context, source, steps - 1)
    if node.op_type == "ReduceSum" and (count := _combined(context, node, axes)) is not None:
        each = _bounds(context, source, steps - 1)
        return Offset(0, _sum(0, each.low, count), _sum(0, each.high, count), is_usual=False)
    if len(node.inputs) != 2 or Trait.ELEMENTWISE not in traits:
        return _UNBOUNDED
    a, b = (_bounds(context, name, steps - 1) for name in node.inputs)
    return _computed(context, node, a, b) or _UNBOUNDED


def _combined(context: RowContext, node: Node, axes: AxisMap) -> Dim | None:
    """Return how many elements of the first input go into each element of the result."""
    count = product(
        size
        for axis, size in enumerate(context.dims(node.inputs[0]))
        if not any(link.use is Use.KEPT for link in axes.targets(0, axis))
    )
    return None if context.varies(count) else count


def offset_for(context: RowContext, indices: str, picks: Rows, axis: Axis) -> Offset | None:
    """Return the offset of the indices on `axis`, if no other axis gets indices with one."""
    if not picks.columns:
        is_single = axis.column is None or context.dims(indices)[-1] == 1
        return picks.offset if is_single else None
    is_on_last_axis = picks.column_axis == len(context.dims(indices)) - 1
    if axis.column is None or not is_on_last_axis or sum(map(bool, picks.columns)) != 1:
        return None
    return picks.columns[axis.column]


def stays_in_row(context: RowContext, offset: Offset) -> bool | None:
    """Return whether indices stay within their own row's part, or None if that is not known."""
    if offset.low is None or offset.high is None:
        return None
    if context.facts.proves(all_of(ge(offset.low, 0), lt(offset.high, offset.stride))):
        return True
    # Alone, a negative index counts from the end of its own row. In a batch it leaves the row.
    return False if offset.is_usual and context.facts.proves(lt(offset.low, 0)) else None
