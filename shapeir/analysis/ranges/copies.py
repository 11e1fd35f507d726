"""Where the elements of a tensor come from and go to, past casts, views and bodies."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from shapeir.analysis.ranges.walk import ValueRanges
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.tensor import DType

_ADD_ELEMENTS = ("Concat", "Pad", "CenterCropPad", "Trilu", "TensorScatter")


class Copies:
    """The graph as it is without the nodes that only cast, pick or rearrange elements."""

    def __init__(self, inference: Inference, ranges: ValueRanges) -> None:
        self.graph, self._inference, self._ranges = inference.graph, inference, ranges
        self._is_copy: dict[Hashable, bool] = {}
        self._sources: dict[str, str] = {}

    def dtype(self, tensor: str) -> DType:
        return self._inference.value(tensor).shape.dtype

    def is_copy(self, node: Node) -> bool:
        """Return whether each element of the outputs is one of the first input, perhaps cast."""
        if not (node.is_operator and node.inputs) or node.bodies:
            return False
        if node.operation not in self._is_copy:
            copies = bool(self._inference.traits(node) & (Trait.CASTS | Trait.COPIES | Trait.VIEW))
            self._is_copy[node.operation] = copies and node.op_type not in _ADD_ELEMENTS
        return self._is_copy[node.operation]

    def before(self, tensor: str) -> list[str]:
        """Return the tensors of which a tensor is a copy. There are several after a branch."""
        if transfers := self._inference.control.into(tensor):
            return [*dict.fromkeys(transfer.source for transfer in transfers)]
        node = self.graph.producers.get(tensor)
        return [node.inputs[0]] if node and self.is_copy(node) else []

    def source(self, tensor: str) -> str:
        """Return the first tensor that held the elements, as far as only one can have."""
        names = [tensor]
        while names[-1] not in self._sources and len(before := self.before(names[-1])) == 1:
            self._sources[names[-1]] = names[-1]  # which ends a cycle
            names += before
        found = self._sources.get(names[-1], names[-1])
        self._sources.update(dict.fromkeys(names, found))
        return found

    def maker(self, tensor: str) -> Node:
        """Return the node that made the elements of a tensor."""
        return self.graph.producers[self.source(tensor)]

    def number(self, tensor: str) -> float | None:
        """Return the one finite number that fills a constant, as it was before any cast."""
        is_constant = tensor and (
            self.graph.tensor(self.source(tensor)).is_constant
            or self._inference.dependence.is_from_sizes(tensor)
        )
        return self._ranges.of(self.source(tensor)).number if is_constant else None

    def readers(self, tensor: str) -> Iterator[tuple[Node, int]]:
        """Yield each node that reads the elements of a tensor, with the slot."""
        for node, slot in self._inference.control.uses(tensor):
            if not node.is_operator or node.bodies or self._inference.reads_data(node, slot):
                yield node, slot

    def uses(self, tensor: str) -> Iterator[tuple[Node, int]]:
        """Yield the readers of a tensor and of its copies that do more than copy it."""
        names, seen = [tensor], {tensor}
        for name in names:
            for node, slot in self.readers(name):
                if slot or not self.is_copy(node):
                    yield node, slot
                else:
                    names += (output for output in node.outputs if output and output not in seen)
                    seen.update(node.outputs)
