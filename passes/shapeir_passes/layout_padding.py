"""Gives each tensor its layout and padding."""

from dataclasses import dataclass

from shapeir.plugin import Context, Dim, Layout, Pass, TensorShape, total


@dataclass(frozen=True)
class LayoutPadding(Pass[Dim]):
    """Gives each tensor its layout and padding, and counts the wasted bytes."""

    layout: Layout = Layout.NDARRAY

    requires = ("default-order", "broadcast-inference")

    def run(self, context: Context) -> Dim:
        wasted: list[Dim] = []
        for node in context.graph.by_key.values() if self.layout != Layout.NDARRAY else ():
            shapes = [
                each.with_layout(self.layout) if isinstance(each, TensorShape) else each
                for each in node.shapes
            ]
            node.data["shapes"] = tuple(shapes)
            sized = [
                s for s in shapes if isinstance(s, TensorShape) and s.has_rank and s.dtype.bits
            ]
            wasted += (each.bytes(padded=True) - each.bytes() for each in sized)
        return total(wasted)
