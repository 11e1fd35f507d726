"""The axes that callers size, other than the batch: how far they grow and where they come from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from math import inf

from shapeir.analysis.contract.examples import at_and_past
from shapeir.analysis.manager import Analyses
from shapeir.analysis.tracing.suspicion import TensorAxis
from shapeir.dims import Dim, Symbol, bounds, evaluate, symbol, symbols_of
from shapeir.dims.printing import display_name
from shapeir.findings import Culprit
from shapeir.graph import Node
from shapeir.inference.axes import Link, Trait, Use
from shapeir.inference.values import Value

_NEARBY = Trait.COPIES | Trait.CHANNELS_FIRST | Trait.CHANNELS_LAST


class DynamicAxes:
    """Answers the questions that all searches for a frozen size share."""

    def __init__(self, analyses: Analyses) -> None:
        self.analyses, self.graph = analyses, analyses.graph
        self.inference = analyses.inference
        self._is_dynamic: dict[Value | None, bool] = {}
        self.grows = cache(self._grows)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The input dims that are not pinned, apart from the batch."""
        batch = {
            axis.dim.name for axis in self.inference.batch_axes if isinstance(axis.dim, Symbol)
        }
        return symbols_of(*(dim for name, dim in self.inference.dims.items() if name not in batch))

    def dims(self, tensor: str) -> Sequence[Dim]:
        """Return the dims of a tensor, or none if its rank is unknown."""
        shape = self.inference.value(tensor).shape
        return shape.dims if shape.has_rank else ()

    def running(self, *op_types: str) -> list[Node]:
        """Return the standard operators of some types, less those in a branch that never runs."""
        return [*filter(self.inference.runs, self.graph.operators(*op_types, domain=""))]

    def candidates(self, nodes: Iterable[Node]) -> Iterable[list[Node]]:
        """Return the nodes whose first input has a dynamic axis, with identical ones in a group."""
        value, is_dynamic = self.inference.values.get, self._is_dynamic
        groups: dict[object, list[Node]] = {}
        for node in nodes:
            if not node.inputs or not node.outputs:
                continue
            first = value(node.inputs[0])
            if first not in is_dynamic:
                is_dynamic[first] = not self.symbols.isdisjoint(
                    symbols_of(*self.dims(node.inputs[0]))
                )
            if is_dynamic[first] and self.inference.runs(node):
                groups.setdefault((node.operation, *map(value, node.inputs)), []).append(node)
        return groups.values()

    def _grows(self, dim: Dim) -> bool:
        """Return whether a size rests on dynamic axes alone, and grows with them without end."""
        return symbols_of(dim) <= self.symbols and self.ceiling(dim) == inf

    def ceiling(self, dim: Dim) -> float:
        """Return the most that a formula can be, even beyond the sizes that a user gave."""
        bounded = (unknown for unknown in symbols_of(dim) & self.symbols if unknown.bounds[1] < inf)
        opened = {unknown.name: symbol(unknown.name, 0) for unknown in bounded}
        return bounds(evaluate(dim, opened) if opened else dim)[1]

    def examples(self, dim: Dim, size: int) -> tuple[str, str] | None:
        """Return, as text, input sizes at which `dim` is `size`, and others where it is more."""
        found = at_and_past(self.analyses.contract.sizes_of, dim, size)
        return found and (_spelled(found[0]), _spelled(found[1]))

    def keeps_order(self, node: Node, link: Link) -> bool:
        """Return whether the far end of an input axis only reaches the far end of the output's.

        Windows and recurrent layers mix positions, but an early result rests on early positions.
        """
        if link.use is not Use.MIXED:
            return True
        return bool(self.inference.traits(node) & _NEARBY or node.attribute("hidden_size"))

    def sharing(self, tensor: str, dim: Dim) -> list[TensorAxis]:
        """Return the axes of a tensor whose sizes have a dynamic dim in common with `dim`."""
        wanted = symbols_of(dim) & self.symbols
        return [
            (tensor, i) for i, size in enumerate(self.dims(tensor)) if wanted & symbols_of(size)
        ]

    def path(self, place: TensorAxis) -> list[TensorAxis]:
        """Return the way of an axis from a graph input, or else from where it can be followed."""
        later: dict[TensorAxis, TensorAxis | None] = {place: None}
        pending, start = [place], place
        while pending:
            start = pending.pop()
            if self.is_input(start[0]):
                break
            for source in self._sources(*start):
                if source not in later:
                    later[source] = start
                    pending.append(source)
        found = [start]
        while following := later[found[-1]]:
            found.append(following)
        return found

    def is_input(self, tensor: str) -> bool:
        return tensor in self.inference.declared

    def _sources(self, tensor: str, axis: int) -> list[TensorAxis]:
        flow, node = self.inference.axis_flow, self.graph.producers.get(tensor)
        if node and node.inputs and Trait.VIEW in self.inference.traits(node):
            return self.across_view((tensor, axis), node.inputs[0])
        hops = flow.backward(tensor, flow.whole(tensor, axis))
        ordered = (hop for hop in hops if not hop.link or self.keeps_order(hop.node, hop.link))
        places = [(hop.tensor, hop.factor.axis) for hop in ordered]
        size = self.dims(tensor)[axis]
        return [place for place in places[::-1] if place in self.sharing(place[0], size)]

    def across_view(self, place: TensorAxis, other: str) -> list[TensorAxis]:
        """Return the axes on the `other` side of a view that grow with an axis."""
        axes = self.inference.axis_flow.overlapping(*place, other)
        growing = self.sharing(other, self.dims(place[0])[place[1]])
        return [(other, axis) for _, axis in growing if axis in axes]

    def readers(self, tensor: str) -> list[Node]:
        """Return the nodes that read a tensor whole, also across the borders of bodies."""
        uses, dims = self.inference.control.uses(tensor), self.dims(tensor)
        return [node for node, slot in uses if self.dims(node.reads[slot]) == dims]

    def blame(self, node: Node, slot: int) -> list[Culprit]:
        """Return the node that makes an operand, and the operand."""
        return [Culprit(self.maker(node.inputs[slot]).key), Culprit(node.key, operand=slot)]

    def maker(self, tensor: str) -> Node:
        """Return the node that makes a tensor, from across any borders if there is just one."""
        sources = self.inference.control.sources(tensor)
        is_whole = len(sources) == 1 and self.dims(sources[0]) == self.dims(tensor)
        return self.graph.producers[sources[0] if is_whole else tensor]


def _spelled(sizes: dict[str, int]) -> str:
    return ", ".join(f"{display_name(name)}={size}" for name, size in sizes.items())
