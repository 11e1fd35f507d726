"""The order in which a body's nodes run, with function calls opened up."""

from collections.abc import Iterator, Sequence

from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import Trait


class Schedule:
    """Which nodes run, what they really read, and which tensors rest on stored ones alone.

    Unlike in `dependence`, a static shape is no constant here. If it were, pinning a dim would
    turn activations into parameters, and a formula would not give the cost at that size.
    """

    def __init__(self, inference: Inference) -> None:
        self._inference, graph = inference, inference.graph
        self._sources: dict[str, str] = {}  # what a function returns, for each output of a call
        self.constants = {"", *(node.outputs[0] for node in graph.stored)}
        for node in graph.operators():
            if node.is_function_call:
                for transfer in inference.control.of(node).transfers:
                    (self._sources[transfer.target],) = self.sources([transfer.source])
                    if transfer.source in self.constants:
                        self.constants.add(transfer.target)
            elif self.is_constant(node):
                self.constants.update(node.outputs)

    def is_constant(self, node: Node) -> bool:
        return self.constants.issuperset(node.inputs) and self.is_pure(node)

    def is_pure(self, node: Node) -> bool:
        """Return whether a node's inputs and attributes alone decide its outputs."""
        if node.bodies or Trait.RANDOM in self._inference.traits(node):
            return False
        return any(node.inputs) or node.op_type == "Constant"

    def running(self, nodes: Sequence[Node]) -> Iterator[Node]:
        """Yield those of `nodes` that can run, with a function's own in place of each call."""
        for node in nodes:
            if node.is_function_call:
                yield from self.running(node.bodies[""].nodes)
            elif self._inference.runs(node):
                yield node

    def sources(self, tensors: Sequence[str]) -> Sequence[str]:
        """Return `tensors` under the names that the nodes which compute them give."""
        return [self._sources.get(name, name) for name in tensors] if self._sources else tensors

    def reads(self, node: Node) -> Sequence[str]:
        """Return a node's inputs, and then what its subgraphs capture."""
        return self.sources([*node.inputs, *node.captures] if node.captures else node.inputs)
