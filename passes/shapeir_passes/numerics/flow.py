"""Short walks from a tensor to where its values come from, and to where they go."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from shapeir.plugin import Context, DType, Node, Trait, value_ranges

FLOAT16_MAX = 65504.0
CASTS = ("Cast", "CastLike")
MOST_STEPS = 32
"""How far a walk goes. It keeps the cost for each candidate fixed, however deep the model is."""

_DOMAINS = ("", "com.microsoft")
_MOVES = Trait.COPIES | Trait.VIEW
_ADDS_VALUES = ("Concat", "Pad", "CenterCropPad", "Trilu", "TensorScatter")


def overflows(number: float) -> bool:
    """Return whether a number is infinite once it is rounded to float16."""
    return abs(number) >= 65520


def vanishes(number: float) -> bool:
    """Return whether a number is 0 once it is rounded to float16."""
    return abs(number) <= 2.0**-25


class Flow:
    """The graph as the checks see it: the border of a function is invisible."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.graph, self.inference = context.graph, context.inference
        self._moves: dict[object, bool] = {}
        self._data: dict[Node, NDArray[Any] | None] = {}

    def nodes(self, *op_types: str) -> list[Node]:
        """Return the operators of these types that may run."""
        found = self.graph.operators(*op_types)
        return [node for node in found if self._runs(node)]

    def _runs(self, node: Node) -> bool:
        is_whole = node.inputs and node.outputs and node.shapes and not node.bodies
        return bool(is_whole) and node.domain in _DOMAINS and self.inference.runs(node)

    @cached_property
    def narrowings(self) -> list[Node]:
        """The casts from another type to float16."""
        casts = (
            node for node in self.graph.operators("Cast") if node.attribute("to") == DType.FLOAT16
        )
        return [
            node
            for node in (*filter(self._runs, casts), *self.nodes("CastLike"))
            if self.is_float16(node.outputs[0]) and not self.is_float16(node.inputs[0])
        ]

    @cached_property
    def has_float16(self) -> bool:
        """Whether an input, a weight or the result of a cast is float16."""
        kinds = (*self.graph.declared.values(), *self.graph.stored.values())
        if any(getattr(kind, "dtype", None) is DType.FLOAT16 for kind in kinds):
            return True
        casts = {node.operation: node for node in self.graph.operators("Cast")}
        return any(node.attribute("to") == DType.FLOAT16 for node in casts.values())

    def dtype(self, tensor: str) -> DType:
        return self.inference.value(tensor).shape.dtype

    def is_float16(self, tensor: str) -> bool:
        return self.dtype(tensor) is DType.FLOAT16

    def is_wide(self, tensor: str) -> bool:
        """Return whether a tensor's type reaches at least as far as float32."""
        return self.dtype(tensor) in (DType.FLOAT, DType.DOUBLE, DType.BFLOAT16)

    def bounds(self, tensor: str) -> tuple[float, float]:
        """Return the least and the greatest value that a tensor may hold."""
        found = self._context.analyses.get(value_ranges).of(tensor)
        return found.least, found.most

    def reach(self, tensor: str) -> float:
        """Return the greatest magnitude that a tensor may hold."""
        return max(map(abs, self.bounds(tensor)))

    def producer(self, tensor: str) -> Node | None:
        """Return the node that computes a tensor, which may be inside a function."""
        node = self.graph.producers.get(tensor)
        while node and node.is_function_call:
            returned = dict(zip(node.outputs, node.bodies[""].outputs))
            tensor = returned.get(tensor, "")
            node = self.graph.producers.get(tensor)
        if node is None or not node.shapes:
            return None
        is_empty = node.is_operator and not node.inputs and node.op_type != "Constant"
        return None if is_empty else node

    def readers(self, tensor: str) -> Iterator[tuple[Node, str]]:
        """Yield each node that reads a tensor's elements, with the name under which it does."""
        for node in dict.fromkeys(self.graph.readers(tensor)):
            if node.is_function_call:
                for result, returned in zip(node.outputs, node.bodies[""].outputs):
                    if result and returned == tensor:
                        yield from self.readers(result)
            elif node.op_type == "CastLike" and node.inputs[0] != tensor:
                continue
            elif node.op_type not in ("Shape", "Size"):
                yield node, tensor

    def moves(self, node: Node) -> bool:
        """Return whether a node only casts, picks or rearranges the elements of its first input."""
        found = self._moves.get(node.operation)
        if found is None:
            found = self._moves[node.operation] = node.is_operator and (
                node.op_type in CASTS
                or (node.op_type not in _ADDS_VALUES and bool(self.inference.traits(node) & _MOVES))
            )
        return found and bool(node.inputs)

    def trail(self, tensor: str) -> list[Node]:
        """Return the nodes that moved a tensor's elements, and last the one that made them."""
        found: list[Node] = []
        while len(found) < MOST_STEPS and (node := self.producer(tensor)):
            found.append(node)
            if not self.moves(node):
                break
            tensor = node.inputs[0]
        return found

    def source(self, tensor: str) -> Node | None:
        """Return the node that made a tensor's elements."""
        trail = self.trail(tensor)
        return trail[-1] if trail else None

    def data(self, node: Node | None) -> NDArray[Any] | None:
        """Return the numbers of a constant, or the folded result of a node. Weights give None."""
        if node is None:
            return None
        if node not in self._data:
            found = self._read(node)
            if found is not None and (found.dtype.kind in "OSUc" or found.dtype.names):
                found = None
            self._data[node] = found if found is not None and found.size else None
        return self._data[node]

    def _read(self, node: Node) -> NDArray[Any] | None:
        if node.op_type == "ConstantOfShape":
            value = node.attribute("value")
            return np.zeros(1) if value is None else self.graph.file.array(value)
        if len(node.outputs) != 1:
            return None
        value = self.inference.value(node.outputs[0])
        if value.elements and all(isinstance(item, int | float) for item in value.elements):
            return np.array(value.elements, float).reshape(
                cast("tuple[int, ...]", value.shape.dims)
            )
        return self.graph.small_constant(node.outputs[0])

    def number(self, tensor: str) -> float | None:
        """Return the one number that fills a tensor, as it was before any cast."""
        data = self.data(self.source(tensor))
        if data is None or (data.size > 1 and not (data == data.flat[0]).all()):
            return None
        return float(data.flat[0])

    def always_meets(
        self, tensor: str, goal: Callable[[Node, str], bool], passes: Callable[[Node], bool]
    ) -> bool:
        """Return whether every path from a tensor soon meets a goal, over nodes that it passes."""
        pending, seen = [tensor], {tensor}
        while pending:
            for node, name in self.readers(pending.pop()):
                if goal(node, name):
                    continue
                if not node.is_operator or not passes(node) or len(seen) > 8 * MOST_STEPS:
                    return False
                pending += (output for output in node.outputs if output and output not in seen)
                seen.update(node.outputs)
        return True

    def upstream(self, tensor: str) -> set[Node]:
        """Return the nearest nodes whose elements a tensor depends on."""
        tensors, found = [tensor], set[Node]()
        for name in tensors:
            node = self.producer(name)
            if node and node not in found and len(found) < 4 * MOST_STEPS:
                found.add(node)
                tensors += () if node.op_type in ("Shape", "Size") else node.inputs
        return found
