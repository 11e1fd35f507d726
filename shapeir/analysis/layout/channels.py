"""Finding the axis on which each tensor has its channels."""

from collections.abc import Iterator, Mapping

from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.tensor import Layout, TensorShape

_HAS_CHANNELS = Trait.CHANNELS_FIRST | Trait.CHANNELS_LAST

_Link = tuple[str, Mapping[int, int], bool]
"""Another tensor, where each axis of this one lies in it, and whether the shape is regrouped."""


def channel_axes(
    inference: Inference, layout: Layout, shapes: Mapping[str, TensorShape]
) -> dict[str, int]:
    """Spread what convolutions and pools say, and then the layout's own default, along links."""
    links: dict[str, list[_Link]] = {}
    for node in inference.graph.operators():
        for x, y, places, is_reshape in _pairs(inference, node, shapes):
            if layout.axis >= 0 or shapes[x].rank == shapes[y].rank:
                links.setdefault(x, []).append((y, places, is_reshape))
                links.setdefault(y, []).append((x, {b: a for a, b in places.items()}, is_reshape))
    axes: dict[str, int] = {}

    def spread(seeds: Mapping[str, int], through_reshapes: bool) -> None:
        axes.update(seeds)
        queue = [*seeds]
        for name in queue:
            for other, places, is_reshape in links.get(name, ()):
                if (
                    other not in axes
                    and axes[name] in places
                    and (through_reshapes or not is_reshape)
                ):
                    axes[other] = places[axes[name]]
                    queue.append(other)

    spread(dict(_anchored(inference, layout, shapes)), through_reshapes=True)
    for name, shape in shapes.items():
        if name not in axes and (axis := layout.channel_axis(shape.rank)) is not None:
            spread({name: axis}, through_reshapes=False)
    return axes


def _anchored(
    inference: Inference, layout: Layout, shapes: Mapping[str, TensorShape]
) -> Iterator[tuple[str, int]]:
    """Yield the tensors whose channel axis an operator declares, each with that axis."""
    for node in inference.graph.operators():
        traits = inference.traits(node)
        for name in (*node.inputs[:1], *node.outputs[:1]) if traits & _HAS_CHANNELS else ():
            is_last = Trait.CHANNELS_LAST in traits or node.attribute("channels_last")
            rank = shapes[name].rank if name in shapes else 0
            if (axis := layout.channel_axis(rank)) is not None:
                yield name, rank - 1 if is_last else axis


def _pairs(
    inference: Inference, node: Node, shapes: Mapping[str, TensorShape]
) -> Iterator[tuple[str, str, Mapping[int, int], bool]]:
    """Yield the pairs of tensors whose axes a node lines up, in the form of a link."""
    for body in node.bodies.values():
        results = body.outputs[1:] if node.op_type == "Loop" else body.outputs
        formals = (formal.outputs[0] for formal in body.inputs)
        for x, y in (*zip(results, node.outputs), *zip(node.inputs, formals)):
            if x in shapes and y in shapes and shapes[x].rank == shapes[y].rank:
                yield x, y, {axis: axis for axis in range(shapes[x].rank)}, False
    traits = inference.traits(node)
    if traits & _HAS_CHANNELS or not any(name in shapes for name in node.inputs):
        return
    axes, is_elementwise = inference.axes(node), Trait.ELEMENTWISE in traits
    pairs: dict[tuple[str, str], dict[int, int]] = {}
    for link in axes.links if axes else ():
        x, y = node.inputs[link.input], node.outputs[link.output]
        is_data = link.input == 0 or is_elementwise or (axes and axes.joined)
        is_result = link.output == 0 or Trait.COPIES in traits
        if is_data and is_result and x in shapes and y in shapes:
            pairs.setdefault((x, y), {})[link.axis] = link.to
    for (x, y), places in pairs.items():
        if shapes[x].rank == shapes[y].rank and (is_elementwise or Trait.VIEW not in traits):
            # An axis that is reduced, or contracted by a MatMul, leaves one in its place.
            spare = {*range(shapes[x].rank)} - {*places, *places.values()}
            yield x, y, places | {axis: axis for axis in spare}, False
        elif not is_elementwise:
            yield x, y, places, True
