"""Gives each tensor its layout and padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shapeir.plugin import Context, Engine, Layout, Node, OptionError, Pass, Step, TensorShape


class Reorder(NamedTuple):
    """A copy of a tensor into another layout, which `node` is the first to need."""

    tensor: str
    node: Node
    source: TensorShape
    target: TensorShape


class Plan(NamedTuple):
    """What was asked for and what it takes. The padding itself is on the graph's shapes."""

    layout: Layout = Layout.NDARRAY
    engine: Engine | None = None
    reorders: Sequence[Reorder] = ()
    steps: Sequence[Step] = ()  # what the engine runs


@dataclass(frozen=True)
class LayoutPadding(Pass[Plan]):
    """Gives each tensor its layout and padding, and finds the reorders between layouts."""

    layout: str | Layout | None = None
    engine: str | Engine | None = None

    requires = ("default-order", "broadcast-inference")

    def __post_init__(self) -> None:
        if self.layout is not None and self.engine is not None:
            raise OptionError("an engine chooses its own layouts: give a layout or an engine")

    def run(self, context: Context) -> Plan:
        context.graph.publish_shapes(layouts={})  # an earlier run may have chosen others
        if self.layout is None and self.engine is None:
            return Plan()
        from shapeir_passes.layouts.planning import plan

        result, layouts = plan(context, self.layout, self.engine)
        context.graph.publish_shapes(layouts=layouts)
        return result
