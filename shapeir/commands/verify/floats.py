"""The float32 tensors of a model, and the steps between them across If, Loop, Scan and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.magnitude import Magnitude
from shapeir.graph import Node
from shapeir.graph.tensors import TensorUse
from shapeir.inference.control import closure
from shapeir.tensor import DType


class Floats:
    """Each tensor goes by the name that it has where it is made."""

    def __init__(self, inference: Inference, magnitudes: Mapping[str, Magnitude]) -> None:
        self.inference, self.graph = inference, inference.graph
        self._magnitudes = magnitudes
        self.nodes = [node for node in self.graph.operators() if not node.bodies]

    def __iter__(self) -> Iterator[str]:
        """Yield the tensors that have had a value."""
        return (name for name in self._magnitudes if not self.inference.control.into(name))

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._magnitudes or self.inference.value(tensor).shape.dtype is DType.FLOAT

    def __getitem__(self, tensor: str) -> Magnitude:
        return self._magnitudes.get(tensor) or Magnitude()

    def is_stored(self, tensor: str) -> bool:
        """Return whether the file holds the values, if only as the fill of a ConstantOfShape."""
        maker = self.graph.producers[tensor]
        return self.graph.tensor(tensor).is_constant or maker.operator == "ConstantOfShape"

    def uses(self, tensor: str) -> list[TensorUse]:
        """Return where the values of a tensor are read. A graph output is a use too."""
        return [
            use
            for use in self.inference.control.uses(tensor)
            if not use.node.is_operator or self.inference.reads_data(*use)
        ]

    def operands(self, node: Node, slots: Iterable[int] | None = None) -> list[str]:
        """Return the floats whose values a node reads, in some of its slots or in all."""
        if not node.is_operator:
            return []
        slots = self.inference.data_slots(node) if slots is None else slots
        names = (node.inputs[slot] for slot in slots if slot < len(node.inputs))
        sources = self.inference.control.sources
        return [source for name in names if name and name in self for source in sources(name)]

    def results(self, node: Node) -> list[str]:
        return [name for name in node.outputs if name and name in self] if node.is_operator else []

    def around(self, tensors: Iterable[str]) -> Iterator[Node]:
        """Yield the nodes that make or read some tensors."""
        for tensor in tensors:
            nodes = (self.graph.producers[tensor], *(use.node for use in self.uses(tensor)))
            yield from (node for node in nodes if node.is_operator)

    def after(self, starts: Iterable[str], passes: Callable[[TensorUse], bool]) -> list[str]:
        """Return some tensors, and all that is made from them by the uses that `passes` accepts."""

        def following(tensor: str) -> Iterator[str]:
            for use in filter(passes, self.uses(tensor)):
                yield from self.results(use.node)

        return closure(starts, following)

    def before(self, starts: Iterable[str], accepts: Callable[[str], bool]) -> list[str]:
        """Return some tensors, and all that they are made from, as far as those are accepted."""
        return closure(
            filter(accepts, starts),
            lambda tensor: filter(accepts, self.operands(self.graph.producers[tensor])),
        )
