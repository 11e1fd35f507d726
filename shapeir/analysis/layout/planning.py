"""Choosing each tensor's layout, as a user asks or as an engine would."""

from collections.abc import Iterator, Mapping
from functools import cache

from shapeir.analysis.layout.channels import channel_axes
from shapeir.analysis.layout.engines import Engine
from shapeir.analysis.layout.placement import Placement
from shapeir.analysis.layout.plan import Plan, Reorder
from shapeir.analysis.manager import Analyses
from shapeir.analysis.schedule import Schedule
from shapeir.analysis.shapes import Inference
from shapeir.tensor import Layout, TensorShape


def layout_plan(analyses: Analyses, choice: Layout | Engine) -> Plan:
    """Find the layout of each tensor, and the reorders between layouts."""
    inference = analyses.inference
    if isinstance(choice, Engine):
        placed = Placement(inference, choice)
        return Plan(choice.layout, choice, placed.layouts, placed.reorders, placed.steps)
    shapes = _activations(inference, Schedule(inference))
    layouts = _stored_as(inference, choice, shapes)
    return Plan(choice, None, layouts, [*_changes(inference, shapes, layouts)], activations=shapes)


def _activations(inference: Inference, schedule: Schedule) -> dict[str, TensorShape]:
    """Return each tensor of a known rank that is computed from the inputs, in running order."""
    graph = inference.graph
    inputs = (node for body in graph.bodies for node in body.inputs)
    return {
        name: shape
        for node in (*inputs, *graph.operators())
        for name in node.outputs
        if name not in schedule.constants and (shape := inference.final_shape(name)).has_rank
    }


def _stored_as(
    inference: Inference, layout: Layout, shapes: Mapping[str, TensorShape]
) -> dict[str, Layout]:
    axes = channel_axes(inference, layout, shapes)

    @cache
    def fitted(shape: TensorShape, axis: int | None) -> Layout | None:
        is_moved = axis is not None and axis != layout.channel_axis(shape.rank)
        moved = layout.on_axis(axis) if is_moved and axis is not None else layout
        return moved.fitted(shape.dims, shape.dtype) if shape.dtype.bits else None

    return {
        name: found for name, shape in shapes.items() if (found := fitted(shape, axes.get(name)))
    }


def _changes(
    inference: Inference, shapes: Mapping[str, TensorShape], layouts: Mapping[str, Layout]
) -> Iterator[Reorder]:
    """Yield a copy wherever a node's data passes between the layout and a tensor it cannot hold."""
    seen: set[str] = set()
    for node in inference.graph.operators():
        if node.bodies or not node.outputs or 0 not in inference.data_slots(node):
            continue
        x, y = node.inputs[0], node.outputs[0]
        if x in shapes and y in shapes and (x in layouts) != (y in layouts):
            name = x if x in layouts else y
            plain, padded = shapes[name], shapes[name].with_layout(layouts[name])
            if name not in seen and _is_rearranged(padded):
                seen.add(name)
                yield Reorder(name, node, *((padded, plain) if name == x else (plain, padded)))


def _is_rearranged(shape: TensorShape) -> bool:
    return (
        shape.strides != shape.with_layout(Layout.NDARRAY).strides
        or shape.padded_dims != shape.dims
    )
