"""Finding the axis on which each tensor has its channels."""

from collections.abc import Iterator, Mapping

from shapeir.analysis.axes import Hop
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.tensor import Layout, TensorShape

_HAS_CHANNELS = Trait.CHANNELS_FIRST | Trait.CHANNELS_LAST


def channel_axes(
    inference: Inference, layout: Layout, shapes: Mapping[str, TensorShape]
) -> dict[str, int]:
    """Spread what convolutions and pools say, and then the layout's own default, along axes."""
    axes: dict[str, int] = {}

    def spread(seeds: Mapping[str, int], through_reshapes: bool) -> None:
        axes.update(seeds)
        queue = [*seeds]
        for name in queue:
            for node, other, axis in _neighbours(inference, name, axes[name]):
                if other in axes or other not in shapes:
                    continue
                keeps_rank = shapes[other].rank == shapes[name].rank
                traits = inference.traits(node)
                is_view = Trait.VIEW in traits and Trait.ELEMENTWISE not in traits
                may_reshape = through_reshapes and Trait.ELEMENTWISE not in traits
                may_reshape &= keeps_rank or layout.axis >= 0
                if may_reshape or (keeps_rank and not is_view):
                    axes[other] = axis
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


def _neighbours(inference: Inference, tensor: str, axis: int) -> Iterator[tuple[Node, str, int]]:
    """Yield the tensors one node away that have the same axis, each with its place there."""
    flow = inference.axis_flow
    channels = flow.whole(tensor, axis)
    for hop in (*flow.forward(tensor, channels), *flow.backward(tensor, channels)):
        is_whole = hop.factor == flow.whole(hop.tensor, hop.factor.axis)
        is_certain = channels.size != 1 or hop.factor.axis == axis  # a view may put a 1 anywhere
        if (hop.link or (is_whole and is_certain)) and _moves_data(inference, hop):
            yield hop.node, hop.tensor, hop.factor.axis
    for node in (inference.graph.producers[tensor], *inference.graph.readers(tensor)):
        ends = (*node.inputs[:1], *node.outputs[:1])
        if tensor in ends and _replaces(inference, node, axis):
            yield from ((node, end, axis) for end in ends)


def _moves_data(inference: Inference, hop: Hop) -> bool:
    """Return whether a hop is between a node's data and its result, and not weights or indices."""
    traits, axes, link = inference.traits(hop.node), inference.axes(hop.node), hop.link
    if link is None or axes is None:
        return True
    is_data = link.input == 0 or Trait.ELEMENTWISE in traits or bool(axes.joined)
    return is_data and (link.output == 0 or Trait.COPIES in traits) and not traits & _HAS_CHANNELS


def _replaces(inference: Inference, node: Node, axis: int) -> bool:
    """Return whether a node reduces or contracts an axis, and leaves a new one in its place."""
    axes, dims = inference.axes(node), inference.axis_flow.dims
    if axes is None or not node.inputs or inference.traits(node) & (_HAS_CHANNELS | Trait.VIEW):
        return False
    links = [link for link in axes.links if link.input == link.output == 0]
    is_linked = any(axis in (link.axis, link.to) for link in links)
    return bool(links) and not is_linked and len(dims(node.inputs[0])) == len(dims(node.outputs[0]))
