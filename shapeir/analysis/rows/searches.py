"""Lists of what NonZero finds, as masked assignment and the routing of tokens to experts use."""

from __future__ import annotations

from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.states import Offset, Rows
from shapeir.dims import Symbol
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, Use, Whole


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
