"""Finding the axis on which each tensor has its channels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from shapeir.plugin import BROADCASTING, UNARY, Context, Dim, Layout, Node, TensorShape, product
from shapeir_passes.default_order import DefaultOrder

_ANCHORS = """
    AveragePool BatchNormalization Conv ConvInteger ConvTranspose DeformConv FusedConv
    GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GroupNormalization DepthToSpace
    InstanceNormalization LRN LpPool MaxPool MaxUnpool QLinearAveragePool QLinearConv
    QLinearGlobalAveragePool RoiAlign SpaceToDepth NhwcConv NhwcFusedConv NhwcMaxPool
"""
"""The operators that say where the channels of their first input and output are."""

_KEEPERS = """
    BiasGelu CastLike CumSum DequantizeLinear Dropout DynamicQuantizeLinear Expand FastGelu
    LayerNormalization LogSoftmax LpNormalization MatMul PRelu Pad QLinearLeakyRelu QLinearSigmoid
    QuantizeLinear QuickGelu RMSNormalization ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum Resize Slice Softmax Split Tile Upsample
"""
_FROM_FIRST = frozenset((*UNARY, *_KEEPERS.split()))
_FROM_ALL = frozenset((*BROADCASTING, "Concat", "QLinearAdd", "QLinearConcat", "QLinearMul"))
_RESHAPES = frozenset(("Flatten", "Reshape", "Squeeze", "Unsqueeze"))

_Link = tuple[str, Sequence[int | None] | None]
"""Another tensor, and where each axis of this one lies in it. None means in the same place."""


def channel_axes(
    context: Context, layout: Layout, shapes: Mapping[str, TensorShape]
) -> dict[str, int]:
    """Spread what convolutions and pools say, and then the layout's own default, along links."""
    links = _Links(context, shapes, across_ranks=layout.axis >= 0)
    axes: dict[str, int] = {}

    def spread(seeds: Mapping[str, int], through_reshapes: bool) -> None:
        axes.update(seeds)
        queue = [*seeds]
        for name in queue:
            for other, places in links.of(name, through_reshapes):
                axis = axes[name] if places is None else places[axes[name]]
                if other not in axes and axis is not None:
                    axes[other] = axis
                    queue.append(other)

    spread(dict(_anchored(context, layout, shapes)), through_reshapes=True)
    for name, shape in shapes.items():
        if name not in axes and (axis := layout.channel_axis(shape.rank)) is not None:
            spread({name: axis}, through_reshapes=False)
    return axes


def _anchored(
    context: Context, layout: Layout, shapes: Mapping[str, TensorShape]
) -> Iterator[tuple[str, int]]:
    for node in context.graph.operators(*_ANCHORS.split()):
        is_last = node.op_type.startswith("Nhwc") or node.attribute("channels_last")
        for name in (*node.inputs[:1], *node.outputs[:1]):
            rank = shapes[name].rank if name in shapes else 0
            if (axis := layout.channel_axis(rank)) is not None:
                yield name, rank - 1 if is_last else axis


class _Links:
    def __init__(
        self, context: Context, shapes: Mapping[str, TensorShape], across_ranks: bool
    ) -> None:
        self._shapes, self._across_ranks = shapes, across_ranks
        self._orders = context.result(DefaultOrder)
        self._links: dict[str, list[_Link]] = {}
        self._reshapes: dict[str, list[str]] = {}
        self._places = cache(_places)
        for node in context.graph.operators():
            self._add(node)

    def of(self, name: str, through_reshapes: bool) -> Iterator[_Link]:
        yield from self._links.get(name, ())
        if not through_reshapes:
            return
        for other in self._reshapes.get(name, ()):
            old, new = self._shapes[name].dims, self._shapes[other].dims
            if self._across_ranks or len(old) == len(new):
                yield other, self._places(old, new)

    def _add(self, node: Node) -> None:
        for body in node.bodies.values():
            results = body.outputs[1:] if node.op_type == "Loop" else body.outputs
            for inner, outer in zip(results, node.outputs):
                self._join(inner, outer)
            for outer, each in zip(node.inputs, body.inputs):
                self._join(outer, each.outputs[0])
        if node.bodies or not (node.inputs and node.outputs):
            return
        x, y = node.inputs[0], node.outputs[0]
        if node.op_type in _FROM_ALL:
            for name in node.inputs:
                self._join(name, y)
        elif node.op_type in _FROM_FIRST:
            for name in node.outputs:
                self._join(x, name)
        elif node.op_type == "Transpose" and (order := self._orders.permutation(node)):
            self._join(x, y, [*order])
        elif node.op_type in _RESHAPES and x in self._shapes and y in self._shapes:
            self._reshapes.setdefault(x, []).append(y)
            self._reshapes.setdefault(y, []).append(x)

    def _join(self, x: str, y: str, order: list[int] | None = None) -> None:
        """Say that axis `i` of `y` is axis `order[i]` of `x`."""
        a, b = self._shapes.get(x), self._shapes.get(y)
        if a and b and a.rank == b.rank:
            inverse = None if order is None else [*map(order.index, range(a.rank))]
            self._links.setdefault(x, []).append((y, inverse))
            self._links.setdefault(y, []).append((x, order))


def _places(old: Sequence[Dim], new: Sequence[Dim]) -> list[int | None]:
    """Return where a reshape leaves each axis, or None for one that it splits or merges."""
    found = {(product(new[:axis]), size): axis for axis, size in enumerate(new) if size != 1}
    return [found.get((product(old[:axis]), size)) for axis, size in enumerate(old)]
