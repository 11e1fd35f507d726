"""Lists of what NonZero finds, as masked assignment and the routing of tokens to experts use."""

from __future__ import annotations

from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.states import Offset, Rows
from shapeir.dims import Dim, Symbol, product, symbols_of
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, Use, Whole
from shapeir.tensor import DType


def found_in(scene: Scene, node: Node, rows: Rows) -> Rows | None:
    """Return the state of a NonZero's list: the finds of all rows, with a column for each axis."""
    dims, count = scene.dims(node.inputs[0]), scene.inference.value(node.outputs[0]).shape[1]
    places = scene.times(dims[rows.first], scene.batch)
    if rows.is_cut or rows.outer != 1 or rows.counts_rows or rows.finds:
        return None
    if places is None or not isinstance(count, Symbol):
        return None
    offset = Offset(places, 0, places - 1)
    if len(dims) == 1:
        return Rows(1, 1, offset=offset, finds=count)
    columns = tuple(offset if axis == rows.first else None for axis in range(len(dims)))
    return Rows(1, 1, columns=columns, column_axis=0, finds=count)


def cut_to_same_length(scene: Scene, rows: Rows, old: Dim, new: Dim) -> Rows | None:
    """Return the state of a list that is cut to the length of another, if that removes nothing.

    `masked_scatter` cuts its values so, to the count of a mask that was expanded to their shape.
    """
    each = scene.times(old, rows.finds)
    if each is None or rows.counts_rows or not (own := _counted(scene, rows.finds)):
        return None
    for count in symbols_of(new):
        other = _counted(scene, count) if scene.equal(new, count) else None
        if other and other[0] == own[0] and scene.equal(other[1], own[1] * each):
            return rows._replace(finds=count)
    return None


def _counted(scene: Scene, count: Dim) -> tuple[str, Dim] | None:
    """Return the mask behind the count of a NonZero, and how often it counts each element."""
    node = scene.inference.maker(count) if isinstance(count, Symbol) else None
    if node is None or (node.domain, node.op_type) != ("", "NonZero"):
        return None
    mask = node.inputs[0]
    while _keeps_finds(scene, source := scene.inference.graph.producers[mask]):
        mask = source.inputs[0]
    times = scene.times(product(scene.dims(node.inputs[0])), product(scene.dims(mask)))
    return None if times is None else (mask, times)


def _keeps_finds(scene: Scene, node: Node) -> bool:
    """Return whether a node repeats all elements equally often, and keeps which of them are 0."""
    if not node.is_operator or node.domain or not node.inputs or not scene.dims(node.inputs[0]):
        return False
    if node.op_type == "Cast":
        return scene.inference.value(node.outputs[0]).shape.dtype is DType.BOOL
    return node.op_type == "Expand" or Trait.VIEW in scene.inference.traits(node)


def with_columns(
    scene: Scene, node: Node, axes: AxisMap, old: Rows, new: Rows, output: int
) -> Rows | None:
    """Return the state `new` with the columns that an operator has moved or picked, or None."""
    term, traits = axes.input(0), scene.inference.traits(node)
    if isinstance(term, Whole) or not (Trait.COPIES in traits or node.op_type == "Cast"):
        return None
    axis = old.column_axis
    links = [link for link in axes.targets(0, axis) if link.output == output]
    if (by := term[axis].by) is not None and not links and term[axis].column is None:
        picks = scene.inference.value(node.inputs[by]).integers or ()
        pick = picks[0] if len(picks) == 1 else None
        return new._replace(offset=old.columns[pick]) if isinstance(pick, int) else None
    if len(links) != 1 or links[0].use not in (Use.KEPT, Use.SHIFTED) or links[0].step != 1:
        return None
    start, count = links[0].start, scene.dims(node.outputs[output])[links[0].to]
    if not (isinstance(start, int) and isinstance(count, int)) or start + count > len(old.columns):
        return None
    if count == 1:
        return new._replace(offset=old.columns[start])
    return new._replace(columns=old.columns[start : start + count], column_axis=links[0].to)
