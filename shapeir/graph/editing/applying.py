"""Writing the edits into the model, and indexing that again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import ne
from typing import Any, cast

import onnx
from onnx import helper

from shapeir.files.data_files import data_locations
from shapeir.files.payloads import LARGE_BYTES
from shapeir.files.wire import header
from shapeir.graph import naming
from shapeir.graph.attributes import text
from shapeir.graph.editing.drafts import Drafts
from shapeir.graph.editing.ordering import NodeOrDraft, Ordering
from shapeir.graph.graph import Graph
from shapeir.graph.loading import FIRST_IR_WITH_DEFAULTS, build
from shapeir.graph.nodes import Body, Node


def apply(drafts: Drafts) -> bool:
    """Make the edits, or raise ValueError and make none. Return whether every shape is known."""
    graph = drafts.graph
    drafts.drop_dead()
    _keep_output_names(drafts)
    ordering = Ordering(drafts)
    ordering.refuse_new_faults()
    _own_model(graph)
    _Update(drafts).make(ordering)
    is_new = drafts.constants or drafts.declarations or drafts.signature
    return not is_new and all(node.shapes or not node.outputs for node in graph.by_key.values())


def _keep_output_names(drafts: Drafts) -> None:
    """Give each rewired output a tensor that its body computes, in the main graph by its name."""
    inner_names = {name for body in drafts.graph.bodies[1:] for name in body.names}
    for body, end in drafts.ends.items():
        uses = Counter(end.inputs)
        names = body.outputs if body.owner else drafts.signature.outputs
        for slot, (old, new) in enumerate(zip(names, end.inputs)):
            if old == new:
                continue
            is_free = drafts.producer(old) or old in drafts.signature.removed_inputs
            if not body.owner and not is_free and old not in drafts.signature.added_outputs:
                raise ValueError(f"cannot rewire the output '{old}', which no operator makes")
            producer = drafts.producer(new)
            is_local = producer and drafts.host(producer.body) is body
            if uses[new] > 1 or not is_local or old in inner_names:
                end.inputs[slot] = drafts.add(body, onnx.NodeProto(op_type="Identity"), [new])[0]
            if not body.owner:
                drafts.renamed.setdefault(old, drafts.fresh(old))
                drafts.renamed[end.inputs[slot]] = old
    for tensor in drafts.renamed:  # only nodes with a draft are written
        drafts.producer(tensor)
        drafts.readers(tensor)


def _own_model(graph: Graph) -> None:
    """Move the graph onto a copy of its model, if that is still the caller's own ModelProto."""
    if graph.file.path or graph.file.is_copy:
        return
    model = onnx.ModelProto()
    model.CopyFrom(graph.file.proto)
    graph.file = replace(graph.file, proto=model, is_copy=True)
    twin = build(graph.file)
    for body, copy in zip(graph.bodies, twin.bodies):
        body.proto = copy.proto
    for key, node in graph.by_key.items():
        node.proto, node.declared = twin.node(key).proto, twin.node(key).declared


class _Update:
    """Writes drafts that are known to be sound."""

    def __init__(self, drafts: Drafts) -> None:
        self._drafts, self._graph = drafts, drafts.graph
        self._model = drafts.graph.file.proto
        self._constants = [
            tensor for name, tensor in drafts.constants.items() if name not in drafts.dead
        ]
        is_annotated = any(body.proto.value_info for body in drafts.ends)
        self._stale = self._stale_annotations() if is_annotated else set()
        unread = (self._graph.producers.get(tensor) for tensor in drafts.dead)
        self._unread = {node for node in unread if node in self._graph.stored and not node.declared}
        self._unread.update(self._graph.producers[name] for name in drafts.signature.removed_inputs)

    def make(self, ordering: Ordering) -> None:
        for change in self._drafts.declarations:
            change()
        self._drafts.signature.extend(self._model.graph)
        self._mark_external()
        for body in self._drafts.ends:
            for node in body.nodes:
                node.proto = node.proto  # held from now on, as its position is about to change
        for body, members in ordering.bodies.items():
            proto = cast(onnx.GraphProto, body.proto)
            _arrange(proto.node, [self._message(member, body) for member in members])
            for declared, tensor in zip(proto.output, self._drafts.ends[body].inputs):
                if declared.name != self._spelling(tensor):
                    set_names(declared, "name", [self._spelling(tensor)])
            self._tidy(body, proto)
        self._write_constants()
        self._reload()

    def _spelling(self, tensor: str) -> Any:
        """Return the name that a tensor has in the edited file."""
        node = self._graph.producers.get(tensor)
        if node is None or not node.body.names or tensor in self._drafts.renamed:
            return self._drafts.renamed.get(tensor, tensor)
        if node.is_operator:
            return node.proto.output[node.outputs.index(tensor)]
        return getattr(node.proto, "values", node.proto).name

    def _message(self, member: NodeOrDraft, body: Body) -> onnx.NodeProto:
        """Return the message of an operator among those of `body`, with its edits made."""
        if isinstance(member, Node):
            return cast(onnx.NodeProto, member.proto)
        proto: onnx.NodeProto
        if member.node and member.body is body and not member.operator:
            proto = member.node.proto
        else:  # other nodes may share the attributes of the old message, so it stays as it is
            proto = body.proto.node.add()
            if member.node:
                proto.CopyFrom(member.node.proto)
        if member.operator:
            for field in ("attribute", "domain", "overload"):
                proto.ClearField(field)
            proto.MergeFrom(member.operator)
            imports = self._model.opset_import
            if proto.domain and all(opset.domain != proto.domain for opset in imports):
                imports.append(helper.make_opsetid(proto.domain, 1))
        if member.name is not None:
            proto.name = member.name
        for field, tensors in (("input", member.inputs), ("output", member.outputs)):
            if getattr(proto, field) != (spelt := [*map(self._spelling, tensors)]):
                set_names(proto, field, spelt)
        return proto

    def _stale_annotations(self) -> set[str]:
        """Return the tensors that are gone, and those whose type may change and can be inferred."""
        drafts, graph = self._drafts, self._graph
        stale, retyped, changed = {*drafts.renamed, *drafts.unannotated}, list[str](), set[str]()
        for node, draft in drafts.existing.items():
            if draft.is_removed or draft.operator:
                stale.update(node.outputs)
            types = ([*map(graph.type_of, reader.inputs)] for reader in (node, draft))
            if not draft.is_removed and (draft.operator or ne(*types)):
                retyped += node.outputs
        while retyped:
            if (tensor := retyped.pop()) and tensor not in changed:
                changed.add(tensor)
                retyped += (name for node in graph.readers(tensor) for name in node.outputs)
        return stale | {tensor for tensor in changed if graph.shape(tensor).has_rank}

    def _mark_external(self) -> None:
        """Have large new arrays saved externally if the old weights, not yet dropped, are."""
        file = self._graph.file
        large = {tensor.name for tensor in self._constants if len(tensor.raw_data) >= LARGE_BYTES}
        if large and (file.added_external or data_locations(self._model)):
            self._graph.file = replace(file, added_external=file.added_external | large)

    def _write_constants(self) -> None:
        self._model.graph.initializer.extend(self._constants)
        if self._model.ir_version < FIRST_IR_WITH_DEFAULTS:
            self._model.graph.input.extend(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                for tensor in self._constants
            )

    def _tidy(self, body: Body, proto: onnx.GraphProto) -> None:
        """Drop unread initializers and stale annotations, and adopt those of inlined branches."""
        dense, sparse, dropped = list[Any](), list[Any](), set[str]()
        if not body.owner:
            dropped |= self._drafts.signature.removed_inputs
        for node in self._drafts.initializers(body):
            if node in self._unread:
                dropped.add(node.outputs[0])
                continue
            tensor, is_dense = node.proto, isinstance(node.proto, onnx.TensorProto)
            if node.body is not body:
                entries: Any = proto.initializer if is_dense else proto.sparse_initializer
                tensor = entries.add()
                tensor.CopyFrom(node.proto)
                (tensor if is_dense else tensor.values).name = self._spelling(node.outputs[0])
            (dense if is_dense else sparse).append(tensor)
        _arrange(proto.initializer, dense)
        _arrange(proto.sparse_initializer, sparse)
        for values, gone in ((proto.input, dropped), (proto.value_info, dropped | self._stale)):
            kept = [value for value in values if naming.resolve(body, text(value.name)) not in gone]
            _arrange(values, kept)
        for value in (*proto.input, *proto.output) if body.owner else ():
            is_stale = naming.resolve(body, text(value.name)) in self._drafts.unannotated
            if is_stale and value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")

    def _reload(self) -> None:
        """Index the edited model again, and give each tensor the shape that it had."""
        graph, renamed = self._graph, self._drafts.renamed
        shapes = {
            renamed.get(name, name): graph.type_of(name)
            for name, node in graph.producers.items()
            if node.shapes
        }
        kept = {}
        for node in build(graph.file, graph).by_key.values():
            tensors = node.outputs if node.outputs or node.is_operator else node.inputs
            is_declared = self._drafts.declarations and node in graph.declared
            if not is_declared and all(name in shapes for name in tensors if name):
                kept[node] = tuple(shapes.get(name) for name in tensors)
        graph.publish_shapes(kept)


def set_names(message: Any, field: str, names: Sequence[str | bytes]) -> None:
    """Set a field to names from the model. Assigning would refuse those that are not UTF-8."""
    number = message.DESCRIPTOR.fields_by_name[field].number
    encoded = (n.encode(errors="surrogateescape") if isinstance(n, str) else n for n in names)
    message.ClearField(field)
    message.MergeFromString(b"".join(header(number, len(name)) + name for name in encoded))


def _arrange(entries: Any, wanted: Sequence[Any]) -> None:
    """Make a repeated field hold the `wanted` ones of its messages, in order, with no copying."""
    order = {id(message): index for index, message in enumerate(wanted)}
    entries.sort(key=lambda message: order.get(id(message), len(order)))
    del entries[len(order) :]
