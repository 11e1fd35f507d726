"""Making edits in a copy of the model, and building the graph again from that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, MutableSequence
from dataclasses import replace
from typing import Any, cast

import onnx
from onnx import helper

from shapeir.findings import Severity
from shapeir.findings.structure import CYCLE, DUPLICATE_TENSOR, UNDEFINED_TENSOR
from shapeir.graph import naming
from shapeir.graph.drafts import Draft, Drafts
from shapeir.graph.graph import Graph
from shapeir.graph.loading import build
from shapeir.graph.nodes import Body, Node, Operation
from shapeir.tensor import Type

_STRUCTURE = (CYCLE.name, DUPLICATE_TENSOR.name, UNDEFINED_TENSOR.name)
_FIRST_IR_WITH_CONSTANTS = 4  # before it, every initializer had to be listed as an input


def rewrite(graph: Graph, drafts: Drafts) -> bool:
    """Make the edits. Return whether every tensor could be given the shape that it had."""
    model = onnx.ModelProto()
    model.CopyFrom(graph.file.proto)
    file = replace(graph.file, proto=model)
    rewriter = _Rewriter(graph, build(file), drafts)
    rewriter.write()
    trial = build(file)
    _refuse_new_faults(graph, trial)
    for body in trial.bodies:
        if not body.in_function:
            _sort(body.proto.node, {id(node.proto): i for i, node in enumerate(body.nodes)})
    shapes = {name: graph.type_of(name) for name, node in graph.producers.items() if node.shapes}
    shapes.update({new: shapes[old] for old, new in rewriter.renamed.items() if old in shapes})
    return _carry(shapes, build(file, graph))


def _refuse_new_faults(before: Graph, after: Graph) -> None:
    known = Counter(each.code for each in before.findings)
    found = Counter(each.code for each in after.findings)
    messages = {each.message for each in before.findings}
    for each in sorted(after.findings, key=lambda finding: finding.message in messages):
        is_fault = each.code in _STRUCTURE and each.severity is Severity.ERROR
        if is_fault and found[each.code] > known[each.code]:
            raise ValueError(f"after its edits, {each.message} (at {each.node})")


def _carry(shapes: dict[str, Type], graph: Graph) -> bool:
    is_whole = True
    for node in graph.by_key.values():
        tensors = node.outputs if node.outputs or node.is_operator else node.inputs
        if all(name in shapes for name in tensors if name):
            node.shapes = tuple(shapes.get(name) for name in tensors)
        else:
            is_whole = False
    return is_whole


class _Rewriter:
    """Writes drafts of `graph` into `twin`, the graph of a copy of its model."""

    def __init__(self, graph: Graph, twin: Graph, drafts: Drafts) -> None:
        self._graph, self._twin, self._drafts = graph, twin, drafts
        self._protos = {
            body: cast(onnx.GraphProto, copy.proto) for body, copy in zip(graph.bodies, twin.bodies)
        }
        self._taken = {*graph.producers, *drafts.makers, *drafts.constants}
        self._inner_names = {name for body in graph.bodies[1:] for name in body.names}
        self._added = [*drafts.added]
        self.renamed: dict[str, str] = {}

    def write(self) -> None:
        stale = self._stale_annotations()
        for body, end in self._drafts.ends.items():
            self._keep_outputs(body, end)
        added: dict[Body, list[Draft]] = {}
        for draft in self._added:
            added.setdefault(cast(Node, draft.node).body, []).append(draft)
        for body in self._drafts.ends:
            self._write_nodes(body, added.get(body, []))
        for body, end in self._drafts.ends.items():
            self._write_outputs(body, end)
        unread = self._unread_weights()
        for body in self._drafts.ends:
            self._tidy(body, stale | unread | {*self.renamed}, unread)
        self._write_constants()

    def _draft(self, node: Node) -> Draft:
        return self._drafts.touched.get(node) or Draft(node, node.inputs, node.outputs)

    def _keep_outputs(self, body: Body, end: Draft) -> None:
        """Give each rewired output a tensor that the body makes, in the main graph by its name."""
        uses = Counter(end.inputs)
        for slot, (old, new) in enumerate(zip(body.outputs, end.inputs)):
            if old == new:
                continue
            if not body.owner and not self._graph.producers[old].is_operator:
                raise ValueError(f"cannot rewire the output '{old}', which no operator makes")
            source = self._drafts.makers[new].node if new in self._drafts.makers else None
            is_made = source is not None or self._graph.producers[new].is_operator
            source = source or self._graph.producers[new]
            if uses[new] > 1 or not is_made or source.body is not body or old in self._inner_names:
                end.inputs[slot] = self._identity(self._graph.producers[old], body, new)
            if not body.owner:
                self.renamed.setdefault(old, self._fresh(old))
                self.renamed[end.inputs[slot]] = old

    def _identity(self, beside: Node, body: Body, tensor: str) -> str:
        if beside.body is not body:
            beside = Node("", body, "Identity", [], [], Operation(onnx.NodeProto()))
        output = self._fresh(tensor)
        form = onnx.NodeProto(op_type="Identity")
        self._added.append(Draft(beside, [tensor], [output], form, is_new=True))
        return output

    def _fresh(self, stem: str) -> str:
        name = naming.free(stem, self._taken)
        self._taken.add(name)
        return name

    def _spelt(self, tensor: str) -> Any:
        """Return the name that a tensor has in the new file."""
        node = self._graph.producers.get(tensor)
        if node is None or tensor in self.renamed:
            return self.renamed.get(tensor, tensor)
        if node.is_operator:
            return node.proto.output[node.outputs.index(tensor)]
        return getattr(node.proto, "values", node.proto).name

    def _write_nodes(self, body: Body, added: list[Draft]) -> None:
        nodes, order = self._protos[body].node, {}
        places = {node: index for index, node in enumerate(body.nodes)}
        kept: list[onnx.NodeProto] = []  # a message keeps its identity only while it is held
        for draft in (*added, *map(self._draft, body.nodes)):
            assert draft.node
            if not draft.is_removed:
                kept.append(nodes.add() if draft.is_new else self._twin.node(draft.node.key).proto)
                self._write_node(kept[-1], draft)
                place = places.get(draft.node, 0 if draft.node.outputs else len(places))
                order[id(kept[-1])] = 2 * place + (not draft.is_new)
        _sort(nodes, order)

    def _write_node(self, proto: onnx.NodeProto, draft: Draft) -> None:
        if draft.form and draft.is_new:
            proto.CopyFrom(draft.form)
        elif draft.form:
            for field in ("attribute", "domain", "overload"):
                proto.ClearField(field)
            proto.MergeFrom(draft.form)
        if draft.form:
            self._import(draft.form.domain)
        for names, tensors in ((proto.input, draft.inputs), (proto.output, draft.outputs)):
            if names != (spelt := [*map(self._spelt, tensors)]):
                names[:] = spelt

    def _import(self, domain: str) -> None:
        imports = self._twin.file.proto.opset_import
        if domain and all(each.domain != domain for each in imports):
            imports.append(helper.make_opsetid(domain, 1))

    def _write_outputs(self, body: Body, end: Draft) -> None:
        for declared, tensor in zip(self._protos[body].output, end.inputs):
            if declared.name != self._spelt(tensor):
                declared.name = self._spelt(tensor)

    def _stale_annotations(self) -> set[str]:
        """Return the tensors that are gone, and those whose type may change and can be inferred."""
        graph, changed, stale = self._graph, set[str](), set[str]()
        for node in graph.operators():
            draft = self._draft(node)
            pairs = (pair for pair in zip(node.inputs, draft.inputs) if pair[0] != pair[1])
            is_retyped = any(graph.type_of(old) != graph.type_of(new) for old, new in pairs)
            if draft.is_removed or draft.form:
                stale.update(node.outputs)
            if draft.form or is_retyped or not changed.isdisjoint((*draft.inputs, *node.captures)):
                changed.update(filter(None, node.outputs))
        return stale | {name for name in changed if graph.shape(name).has_rank}

    def _unread_weights(self) -> set[str]:
        """Return the initializers that only the edits have left unread."""
        drafts = (*map(self._draft, self._graph.operators()), *self._added)
        live = (each for each in (*drafts, *self._drafts.ends.values()) if not each.is_removed)
        read = {tensor for each in live for tensor in each.inputs}
        fixed = (node for body in self._drafts.ends for node in body.initializers)
        names = (node.outputs[0] for node in fixed if not node.declared)
        return {name for name in names if name not in read and self._graph.readers(name)}

    def _tidy(self, body: Body, stale: set[str], unread: set[str]) -> None:
        proto = self._protos[body]
        _discard(proto.value_info, lambda name: naming.resolve(body, name) in stale)
        for entries in (proto.initializer, proto.input):
            _discard(entries, lambda name: naming.resolve(body, name) in unread)

    def _write_constants(self) -> None:
        model = self._twin.file.proto
        for name, tensor in self._drafts.constants.items():
            model.graph.initializer.append(tensor)
            if model.ir_version < _FIRST_IR_WITH_CONSTANTS:
                declared = helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
                model.graph.input.append(declared)


def _discard(entries: MutableSequence[Any], is_unwanted: Callable[[str], bool]) -> None:
    kept = [each for each in entries if not is_unwanted(each.name)]
    if len(kept) < len(entries):
        _sort(entries, {id(each): index for index, each in enumerate(kept)})


def _sort(entries: Any, order: dict[int, int]) -> None:
    """Put messages in an order, given by their identity, and drop those that it leaves out."""
    entries.sort(key=lambda each: (id(each) not in order, order.get(id(each), 0)))
    del entries[len(order) :]
