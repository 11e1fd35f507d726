"""What a graph will be once its edits are made."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

import onnx

from shapeir.graph.graph import Graph
from shapeir.graph.nodes import Body, Node


@dataclass(eq=False)
class Draft:
    """An operator after the edits so far, or the end of a body, which reads that body's outputs."""

    node: Node | None  # itself, or if it `is_new` the node that it stands beside
    inputs: list[str]
    outputs: list[str]
    form: onnx.NodeProto | None = None  # the operator and attributes, if they are new
    is_new: bool = False
    is_removed: bool = False


class Drafts:
    """The operators that edits have touched, and who reads each tensor now."""

    def __init__(self, graph: Graph) -> None:
        self.is_changed = False
        self.touched: dict[Node, Draft] = {}
        self.added: list[Draft] = []
        self.makers: dict[str, Draft] = {}  # of the new tensors
        self.constants: dict[str, onnx.TensorProto] = {}
        bodies = (body for body in graph.bodies if not body.in_function)
        self.ends: dict[Body, Draft] = {body: Draft(None, [*body.outputs], []) for body in bodies}
        self._graph = graph
        self._readers: dict[str, dict[Draft, None]] = {}  # some may have stopped reading it
        self._listed: set[str] = set()  # the tensors whose readers in the graph are among those
        for end in self.ends.values():
            self._note_reads(end)

    def of(self, node: Node) -> Draft:
        if node not in self.touched:
            self.touched[node] = Draft(node, [*node.inputs], node.outputs)
        return self.touched[node]

    def add(self, draft: Draft) -> None:
        self.added.append(draft)
        self.makers[draft.outputs[0]] = draft
        self.change(draft, draft.inputs)

    def change(self, draft: Draft, inputs: list[str]) -> None:
        draft.inputs, self.is_changed = inputs, True
        self._note_reads(draft)

    def drop(self, draft: Draft) -> None:
        draft.is_removed = self.is_changed = True

    def redirect(self, old: str, new: str, spared: Container[Draft] = ()) -> None:
        """Make all that reads `old` read `new`."""
        if old == new:
            return
        for draft in self._take_readers(old):
            if draft in spared:
                self._note_reads(draft)
            elif old in draft.inputs and not draft.is_removed:
                self.change(draft, [new if each == old else each for each in draft.inputs])

    def makers_of(self, tensor: str) -> set[Draft]:
        """Return the inserted operators that lead to `tensor` by way of one another."""
        found, tensors = set(), [tensor]
        while tensors:
            if (maker := self.makers.get(tensors.pop())) and maker not in found:
                found.add(maker)
                tensors += maker.inputs
        return found

    def _take_readers(self, tensor: str) -> list[Draft]:
        nodes = () if tensor in self._listed else self._graph.readers(tensor)
        self._listed.add(tensor)
        editable = (node for node in nodes if node.is_operator and not node.body.in_function)
        return [*dict.fromkeys((*map(self.of, editable), *self._readers.pop(tensor, ())))]

    def _note_reads(self, draft: Draft) -> None:
        for tensor in draft.inputs:
            self._readers.setdefault(tensor, {})[draft] = None
