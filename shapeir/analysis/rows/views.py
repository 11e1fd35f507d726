"""Following the batch through a Reshape or another view.

A view keeps the order of the elements, so the batch keeps the number of elements before it.
"""

from __future__ import annotations

from shapeir.analysis.rows.scene import Scene
from shapeir.analysis.rows.states import Dataless, Rows, State, Trouble
from shapeir.dims import Dim, product
from shapeir.graph import Node
from shapeir.inference import AxisMap


def through_view(scene: Scene, node: Node, axes: AxisMap, state: Rows | Dataless | None) -> State:
    source, result = node.inputs[0], node.outputs[0]
    if isinstance(state, Rows):
        return regrouped(scene, source, result, state)
    varying = scene.varying_axes(source)
    if state is None and not scene.varying_axes(result):
        return None
    if state is not Dataless.EVEN:
        return Dataless.SIZED
    kept = [link.to for axis in varying for link in axes.targets(0, axis)]
    if len(kept) == len(varying) and sorted(kept) == scene.varying_axes(result):
        return Dataless.EVEN
    if len(varying) == 1 and scene.divides(scene.batch, scene.dims(source)[varying[0]]):
        return regrouped(scene, source, result, Rows(varying[0], varying[0], has_data=False))
    return Dataless.SIZED


def regrouped(scene: Scene, source: str, result: str, rows: Rows) -> State:
    old, new = scene.dims(source), scene.dims(result)
    before = scene.facts.simplify(product(old[: rows.first]) * rows.outer)
    first, outer = 0, before
    for axis in range(1, len(new)):
        if (left := scene.times(before, scene.facts.simplify(product(new[:axis])))) is not None:
            first, outer = axis, left
    size: Dim = 1
    for last in range(first, len(new)):
        size *= new[last]
        if scene.divides(outer * scene.facts.simplify(rows.finds or scene.batch), size):
            is_whole = all(first <= axis <= last for axis in scene.varying_axes(result))
            keeps_columns = rows.column_axis == len(old) - 1 and old[-1] == new[-1]
            if rows.finds and (first, outer) != (last, 1):  # each row has another number of finds
                break
            if is_whole and (keeps_columns or not rows.columns):
                axis = len(new) - 1 if rows.columns else 0
                return rows._replace(first=first, last=last, outer=outer, column_axis=axis)
    if not rows.has_data:
        return Dataless.SIZED
    return Trouble("gives sizes in which the batch could not be found", tensor=source)
