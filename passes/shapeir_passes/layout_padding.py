"""Gives each tensor its layout and padding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shapeir.plugin import (
    Context,
    Engine,
    Graph,
    Layout,
    Node,
    OptionError,
    Pass,
    Step,
    TensorShape,
)

_LAID_OUT = "laid out"
"""The graph attribute that lists the nodes whose shapes an earlier run changed."""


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
        graph = context.graph
        for node in graph.graph.pop(_LAID_OUT, ()):
            _lay_out(node, node.outputs or node.inputs, {})
        if self.layout is None and self.engine is None:
            return Plan()
        from shapeir_passes.layouts.planning import plan

        result, layouts = plan(context, self.layout, self.engine)
        _publish(graph, layouts)
        return result


def _publish(graph: Graph, layouts: Mapping[str, Layout]) -> None:
    nodes = [*dict.fromkeys(graph.producers[name] for name in layouts), *graph.outputs]
    graph.graph[_LAID_OUT] = nodes
    for node in nodes:
        _lay_out(node, node.outputs or node.inputs, layouts)


def _lay_out(node: Node, tensors: Sequence[str], layouts: Mapping[str, Layout]) -> None:
    node.shapes = tuple(
        kind.with_layout(layouts.get(name, Layout.NDARRAY))
        if isinstance(kind, TensorShape)
        else kind
        for name, kind in zip(tensors, node.shapes)
    )
