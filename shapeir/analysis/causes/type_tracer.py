"""Tracing a rank or a dtype back to the nodes that made it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from shapeir.analysis.causes.lineage import MOST_PROBED, Lineage, Role, TraceStep
from shapeir.analysis.causes.probes import Probes
from shapeir.graph import Node
from shapeir.inference.axes import Trait
from shapeir.inference.definitions import Definitions
from shapeir.tensor import DType
from shapeir.tensor.containers import innermost


class TypeTracer:
    def __init__(self, model: Definitions, lineage: Lineage, probes: Probes) -> None:
        self._graph, self._value, self._traits = model.graph, model.value, model.traits
        self._lineage, self._probes = lineage, probes
        self._passes_rank, self._passes_dtype = cache(self._gives_rank), cache(self._gives_dtype)

    def dtype(self, tensor: str) -> DType:
        return innermost(self._value(tensor).type).dtype

    def of_rank(self, tensor: str) -> list[TraceStep]:
        return self._trace(tensor, self._passes_rank, self._lineage.rearranges)

    def of_dtype(self, tensor: str) -> list[TraceStep]:
        return self._trace(tensor, self._passes_dtype, lambda node: False)

    def _trace(
        self,
        tensor: str,
        gives: Callable[[Node, str, str], bool],
        is_suspect: Callable[[Node], bool],
    ) -> list[TraceStep]:
        steps: list[TraceStep] = []
        while len(steps) < self._lineage.reach and (node := self._graph.producers.get(tensor)):
            sources = self._lineage.sources(node, tensor)
            if not sources:
                return [*steps, TraceStep(node, Role.HOLDS, tensor)]
            giver = next((x for x in sources[:MOST_PROBED] if gives(node, x, tensor)), None)
            handing_on = Role.KEEPS if is_suspect(node) else Role.PASSES
            steps.append(TraceStep(node, handing_on if giver else Role.MAKES, tensor))
            tensor = giver or sources[0]
        return steps

    def _gives_rank(self, node: Node, source: str, result: str) -> bool:
        """Return whether `result` has its rank because `source` has."""
        given, made = self._value(source).shape, self._value(result).shape
        if not (given.has_rank and made.has_rank) or given.rank != made.rank:
            return False
        if self._lineage.crosses(source, result) or self._lineage.joins(node):
            return True
        if self._lineage.rearranges(node) and source != node.inputs[0]:
            return False
        if axes := self._lineage.axes(node):
            slots = node.inputs.index(source), node.outputs.index(result)
            if any((link.input, link.output) == slots for link in axes.links):
                return Trait.VIEW not in self._traits(node) or given.dims == made.dims
        return not self._probes.without_rank(node, [source], result).has_rank

    def _gives_dtype(self, node: Node, source: str, result: str) -> bool:
        """Return whether `result` has its dtype because `source` has."""
        if self.dtype(source) != self.dtype(result):
            return False
        are_tensors = all(self._value(name).shape.dtype for name in (source, result))
        if self._lineage.crosses(source, result) or not are_tensors:
            return True
        inputs = {name for name in node.inputs if name}
        blind, seeing = (
            self._probes.without_dtype(node, hidden, result).dtype
            for hidden in (inputs, inputs - {source})
        )
        return not blind and bool(seeing)
