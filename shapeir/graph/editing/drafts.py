"""What a graph will be once its edits are made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import onnx

from shapeir.graph import naming
from shapeir.graph.editing.signature import Signature
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import Body, Node
from shapeir.graph.wiring import Wiring


@dataclass(eq=False, slots=True)
class Draft:
    """An operator after the edits so far, or the end of a body, which reads that body's outputs."""

    key: str
    body: Body
    inputs: list[str]
    outputs: list[str]
    node: Node | None = None  # None for a new operator, and for the end of a body
    operator: onnx.NodeProto | None = None  # its type and attributes, if they are new
    name: str | None = None  # its name in the file, if that is new
    captures: Sequence[str] = ()  # what the subgraphs of a new operator read from outside
    is_removed: bool = False


class Drafts(Wiring[str, Draft]):
    """The edits so far. Only the operators that they come near have a draft."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.is_changed = False
        self.existing: dict[Node, Draft] = {}
        self.added: dict[Node | Body, list[Draft]] = {}  # before a node, or last in a body
        self.producers: dict[str, Draft] = {}  # of the new tensors
        self.constants: dict[str, onnx.TensorProto] = {}
        self.inlined: dict[Node, Body] = {}  # the branch that takes the place of an If
        self.renamed: dict[str, str] = {}  # the new name that a tensor gets in the file
        self.maybe_dead: list[str] = []
        self.dead: set[str] = set()
        self.unannotated: set[str] = set()
        self.declarations: list[Callable[[], object]] = []  # changes to types, opsets and versions
        self.ends = {
            body: Draft("an output", body, [*body.outputs], []) for body, _ in graph.graph_protos()
        }
        self.signature = Signature([*graph.main.outputs])
        self._taken = {*graph.producers, *graph.by_key}
        self._readers: dict[str, dict[Draft, None]] = {}
        for end in self.ends.values():
            self._note_reads(end)

    def of(self, node: Node) -> Draft:
        if node not in self.existing:
            self.existing[node] = Draft(node.key, node.body, node.inputs, node.outputs, node)
        return self.existing[node]

    def producer(self, tensor: str) -> Draft | None:
        """Return the operator that computes a tensor, if one does."""
        node = self.graph.producers.get(tensor)
        return self.of(node) if node and node.is_operator else self.producers.get(tensor)

    def readers(self, tensor: str) -> dict[Draft, None]:
        """Return what reads a tensor after the edits so far, as an ordered set."""
        if tensor not in self._readers:
            # An If also counts as a reader of what its branches read, which are listed themselves.
            nodes = (node for node in self.graph.readers(tensor) if tensor in node.inputs)
            editable = (node for node in nodes if node.is_operator and node.body in self.ends)
            self._readers[tensor] = dict.fromkeys(map(self.of, editable))
        return self._readers[tensor]

    def members(self, body: Body) -> Iterator[Draft | Node]:
        """Yield the operators that a body will have, as a node where there is no draft."""
        for node in body.nodes:
            if node in self.added:
                yield from (draft for draft in self.added[node] if not draft.is_removed)
            if node in self.inlined:
                yield from self.members(self.inlined[node])
            elif node not in self.existing or not self.existing[node].is_removed:
                yield self.existing.get(node, node)
        yield from (draft for draft in self.added.get(body, ()) if not draft.is_removed)

    def initializers(self, body: Body) -> list[Node]:
        """Return the initializers of a body, and of the branches that are inlined in it."""
        branches = (self.inlined[node] for node in body.nodes if node in self.inlined)
        moved = (node for branch in branches for node in self.initializers(branch))
        return [*body.initializers, *moved]

    def subgraphs(self, member: Draft | Node) -> list[Body]:
        """Return the subgraphs that an operator has now and keeps."""
        node = member if isinstance(member, Node) else None if member.operator else member.node
        return [body for body in node.bodies.values() if body in self.ends] if node else []

    def host(self, body: Body) -> Body:
        """Return the body that will hold the operators of `body`."""
        while body.owner and self.inlined.get(body.owner) is body:
            body = body.owner.body
        return body

    def fresh(self, wanted: str) -> str:
        """Return a name like `wanted` that no tensor or node has."""
        name = naming.free(wanted.encode(errors="backslashreplace").decode(), self._taken)
        self._taken.add(name)
        return name

    def add(
        self, place: Node | Body, operator: onnx.NodeProto, inputs: list[str], count: int = 1
    ) -> list[str]:
        """Add an operator with `count` outputs, and return their names."""
        body, prefix = (place.body, f"{place.key}/") if isinstance(place, Node) else (place, "")
        key = self.fresh(prefix + operator.op_type)
        outputs = [self.fresh(f"{prefix}{operator.op_type}_output") for _ in range(count)]
        draft = Draft(key, body, [], outputs, name=key)
        is_operator = isinstance(place, Node) and place.is_operator
        self.added.setdefault(place if is_operator else body, []).append(draft)
        self.producers.update(dict.fromkeys(outputs, draft))
        self.maybe_dead += outputs
        self.set_inputs(draft, inputs)
        self.set_operator(draft, operator)
        return outputs

    def set_inputs(self, draft: Draft, inputs: list[str]) -> None:
        self.maybe_dead += draft.inputs
        self.is_changed = True
        super().set_inputs(draft, inputs)
        for tensor in draft.captures:
            self.readers(tensor).pop(draft, None)
        if not draft.is_removed:
            self._note_reads(draft)

    def set_operator(self, draft: Draft, operator: onnx.NodeProto) -> None:
        self._drop_subgraphs(draft)
        draft.operator, self.is_changed = operator, True
        draft.captures = [naming.resolve(draft.body, name) for name in _captured(operator)]
        self._note_reads(draft)

    def drop(self, draft: Draft) -> None:
        self._drop_subgraphs(draft)
        draft.is_removed = True
        self.set_inputs(draft, [])

    def _drop_subgraphs(self, draft: Draft) -> None:
        for body in self.subgraphs(draft):
            self.set_inputs(self.ends[body], [])
            for member in [*self.members(body)] if self.host(body) is body else ():
                self.drop(self.of(member) if isinstance(member, Node) else member)

    def drop_dead(self) -> None:
        """Drop the operators and initializers that the edits have left without a reader."""
        while self.maybe_dead:
            tensor = self.maybe_dead.pop()
            if not tensor or tensor in self.dead or self.readers(tensor):
                continue
            self.dead.add(tensor)
            draft = self.producer(tensor)
            if draft and not any(name and self.readers(name) for name in draft.outputs):
                self.drop(draft)

    def added_before(self, tensor: str) -> set[Draft]:
        """Return the new operators that lead to `tensor` through one another."""
        found, tensors = set(), [tensor]
        while tensors:
            if (draft := self.producers.get(tensors.pop())) and draft not in found:
                found.add(draft)
                tensors += draft.inputs
        return found

    def _note_reads(self, draft: Draft) -> None:
        for tensor in (*draft.inputs, *draft.captures):
            self.readers(tensor)[draft] = None


def _captured(operator: onnx.NodeProto) -> Iterator[str]:
    """Yield the names that the subgraphs of an operator read from outside."""
    for graph in (value.g for value in operator.attribute if value.type == value.GRAPH):
        local = {"", *(value.name for value in graph.input)}
        local.update(tensor.name for tensor in graph.initializer)
        local.update(name for node in graph.node for name in node.output)
        reads = [name for node in graph.node for name in (*node.input, *_captured(node))]
        yield from (
            name for name in (*reads, *(out.name for out in graph.output)) if name not in local
        )
