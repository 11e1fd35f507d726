"""Lists of what NonZero finds, as masked assignment and the routing of tokens to experts use."""

from __future__ import annotations

from shapeir.analysis.axes import Factor
from shapeir.analysis.rows.context import RowContext
from shapeir.analysis.rows.states import Offset, Rows
from shapeir.dims import Dim, Symbol, product, symbols_of
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, Use, Whole
from shapeir.tensor import DType


def lists_positions(context: RowContext, node: Node) -> bool:
    """Return whether a node lists the position of each element that it finds, as NonZero does."""
    traits = context.inference.traits(node)
    return Trait.SEARCH in traits and Trait.POSITIONS in traits


def found_in(context: RowContext, node: Node, rows: Rows) -> Rows | None:
    """Return the state of a NonZero's list: the finds of all rows, with a column for each axis."""
    dims, count = context.dims(node.inputs[0]), context.inference.value(node.outputs[0]).shape[1]
    places = context.times(dims[rows.axis], context.batch)
    if rows.is_cut or rows.factor.outer != 1 or rows.counts_rows or rows.is_list:
        return None
    if places is None or not isinstance(count, Symbol):
        return None
    offset = Offset(places, 0, places - 1)
    if len(dims) == 1:
        return Rows(Factor(1, count), offset=offset, is_list=True)
    columns = tuple(offset if axis == rows.axis else None for axis in range(len(dims)))
    return Rows(Factor(1, count), columns=columns, column_axis=0, is_list=True)


def cut_to_same_length(context: RowContext, rows: Rows, old: Dim, new: Dim) -> Rows | None:
    """Return the state of a list that is cut to the length of another, if that removes nothing.

    `masked_scatter` cuts its values so, to the count of a mask that was expanded to their shape.
    """
    each = context.times(old, rows.factor.size)
    if each is None or rows.counts_rows or not (own := _counted(context, rows.factor.size)):
        return None
    for count in symbols_of(new):
        other = _counted(context, count) if context.equal(new, count) else None
        if other and other[0] == own[0] and context.equal(other[1], own[1] * each):
            return rows._replace(factor=rows.factor._replace(size=count))
    return None


def _counted(context: RowContext, count: Dim) -> tuple[str, Dim] | None:
    """Return the mask behind the count of a NonZero, and how often it counts each element."""
    node = context.inference.maker(count) if isinstance(count, Symbol) else None
    if node is None or not lists_positions(context, node):
        return None
    mask = node.inputs[0]
    while _keeps_finds(context, source := context.inference.graph.producers[mask]):
        mask = source.inputs[0]
    times = context.times(product(context.dims(node.inputs[0])), product(context.dims(mask)))
    return None if times is None else (mask, times)


def _keeps_finds(context: RowContext, node: Node) -> bool:
    """Return whether a node repeats all elements equally often, and keeps which of them are 0."""
    if not node.is_operator or node.domain or not node.inputs or not context.dims(node.inputs[0]):
        return False
    if node.op_type == "Cast":
        return context.inference.value(node.outputs[0]).shape.dtype is DType.BOOL
    traits = context.inference.traits(node)
    return Trait.VIEW in traits or (Trait.COPIES | Trait.BROADCASTS) in traits


def with_columns(
    context: RowContext, node: Node, axes: AxisMap, old: Rows, new: Rows, output: int
) -> Rows | None:
    """Return the state `new` with the columns that an operator has moved or picked, or None."""
    term, traits = axes.input(0), context.inference.traits(node)
    if isinstance(term, Whole) or not (Trait.COPIES in traits or node.op_type == "Cast"):
        return None
    axis = old.column_axis
    links = [link for link in axes.targets(0, axis) if link.output == output]
    if (by := term[axis].by) is not None and not links and term[axis].column is None:
        picks = context.inference.value(node.inputs[by]).integers or ()
        pick = picks[0] if len(picks) == 1 else None
        return new._replace(offset=old.columns[pick]) if isinstance(pick, int) else None
    if len(links) != 1 or links[0].use not in (Use.KEPT, Use.SHIFTED) or links[0].step != 1:
        return None
    start, count = links[0].start, context.dims(node.outputs[output])[links[0].to]
    if not (isinstance(start, int) and isinstance(count, int)) or start + count > len(old.columns):
        return None
    if count == 1:
        return new._replace(offset=old.columns[start])
    return new._replace(columns=old.columns[start : start + count], column_axis=links[0].to)
