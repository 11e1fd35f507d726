"""The one way to change a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from shapeir.collector import collection_paused
from shapeir.graph import naming
from shapeir.graph.attributes import text
from shapeir.graph.editing.applying import apply
from shapeir.graph.editing.drafts import Draft, Drafts
from shapeir.graph.editing.functions import write_function
from shapeir.graph.editing.patterns import Match, Pattern, find_matches
from shapeir.graph.functions import FunctionId, domain_of
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import OUTPUT, Node
from shapeir.graph.type_writer import TypeWriter
from shapeir.tensor import Type
from shapeir.tensor.containers import innermost

Operand: TypeAlias = str | NDArray[Any] | np.generic
"""A tensor's name, "" for an omitted input, or an array that becomes an initializer."""

Declared: TypeAlias = Type | onnx.TypeProto


class Editor:
    """Collects edits while the graph stays as it is. An edit builds on those before it.

    The inputs and outputs of the model keep their names, whatever is done between them.
    """

    def __init__(self, graph: Graph) -> None:
        self.repeats = False
        self._graph = graph
        self._drafts = Drafts(graph)
        self._forwarded: dict[str, str] = {}  # what stands in for the output of a removed node

    def __bool__(self) -> bool:
        return self._drafts.is_changed

    def allows(self, node: Node) -> bool:
        """Return whether a node may be edited. A function's may not, as all its calls share it."""
        return node.is_operator and not node.body.in_function

    def matches(self, pattern: Pattern) -> list[Match]:
        """Find a pattern such as `("Relu", ("Add", "x", "y"))` in the graph as it was."""
        return find_matches(self._graph, pattern)

    def repeat(self) -> None:
        """Have the pass run again once its edits are made, unless it has made none."""
        self.repeats = True

    def insert(
        self,
        beside: Node,
        op_type: str,
        inputs: Sequence[Operand],
        /,
        *,
        domain: str = "",
        **attributes: Any,
    ) -> str:
        """Add an operator to the graph or subgraph of `beside`, and return its output's name."""
        return self.insert_multi(beside, op_type, inputs, 1, domain=domain, **attributes)[0]

    def insert_multi(
        self,
        beside: Node,
        op_type: str,
        inputs: Sequence[Operand],
        count: int,
        /,
        *,
        domain: str = "",
        **attributes: Any,
    ) -> list[str]:
        """Add an operator that has `count` outputs, and return their names."""
        if not isinstance(beside, Node) or beside.body not in self._drafts.ends:
            raise ValueError(f"cannot insert beside {beside!r}: give a node outside any function")
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"an operator needs 1 or more outputs, not {count!r}")
        operator = _operator(op_type, domain, attributes)
        return self._drafts.add(beside, operator, self._operands(beside, inputs), count)

    def replace(
        self,
        node: Node,
        op_type: str,
        inputs: Sequence[Operand] | None = None,
        /,
        *,
        domain: str = "",
        **attributes: Any,
    ) -> None:
        """Make a node another operator. It keeps its name, outputs and by default inputs."""
        draft, operator = self._editable(node), _operator(op_type, domain, attributes)
        operands = draft.inputs if inputs is None else self._operands(node, inputs)
        self._drafts.set_inputs(draft, operands)
        self._drafts.set_operator(draft, operator)

    def remove(self, node: Node) -> None:
        """Remove a node. What read its first output reads its first input instead."""
        draft = self._editable(node)
        if any(draft.inputs[:1]) and any(draft.outputs[:1]):
            self._forward(draft.outputs[0], draft.inputs[0])
        self._drafts.drop(draft)

    def rewire(self, old: str, new: str, readers: Iterable[Node] | Node | None = None) -> None:
        """Make `readers` read `new` in place of `old`.

        By default that is all of them, graph outputs included, but for the inserted operators that
        compute `new` itself.
        """
        old, new, drafts = self._tensor(old), self._tensor(new), self._drafts
        if readers is None:
            drafts.redirect(old, new, drafts.readers(old), spared=drafts.added_before(new))
            return
        for node in [readers] if isinstance(readers, Node) else readers:
            is_output = isinstance(node, Node) and node.op_type == OUTPUT and not node.is_operator
            draft = drafts.ends[self._graph.main] if is_output else self._editable(node)
            if old not in draft.inputs:
                raise ValueError(f"{node.key} does not read '{old}'")
            drafts.redirect(old, new, [draft])

    def declare(self, node: Node, kind: Declared) -> None:
        """Change the declared type of an input or an output."""
        if node.declared is None:
            raise ValueError(f"{node.key} is neither an input nor an output")
        proto = _type_proto(kind)
        self._declare(lambda: cast(onnx.ValueInfoProto, node.declared).type.CopyFrom(proto))

    def add_input(self, name: str, kind: Declared) -> str:
        """Add an input to the model, and return its name, which gets a number if it is taken."""
        name = self._drafts.fresh(name)
        self._drafts.signature.added_inputs[name] = _type_proto(kind)
        self._drafts.is_changed = True
        return name

    def remove_input(self, node: Node, substitute: Operand | None = None) -> None:
        """Remove an input of the model, and its default. What reads it reads `substitute`."""
        if node not in self._graph.declared:
            raise ValueError(f"{node.key} is not an input of the model")
        name = node.outputs[0]
        if substitute is not None:
            self._forward(name, self._operand(name, substitute))
        self._drafts.signature.removed_inputs.add(name)
        self._drafts.is_changed = True

    def add_output(self, tensor: str, kind: Declared | None = None, name: str | None = None) -> str:
        """Make a tensor of the main graph the last output. Return its name, by default the same."""
        tensor, drafts = self._tensor(tensor), self._drafts
        name = tensor if name is None or name == tensor else drafts.fresh(name)
        if name in drafts.signature.outputs or name in drafts.signature.added_outputs:
            raise ValueError(f"the model has an output '{name}' already")
        proto = _type_proto(self._graph.type_of(tensor) if kind is None else kind)
        end = drafts.ends[self._graph.main]
        drafts.signature.outputs.append(name)
        drafts.signature.added_outputs[name] = proto
        drafts.set_inputs(end, [*end.inputs, tensor])
        return name

    def remove_output(self, name: str) -> None:
        """Remove an output of the model, and the operators that only it needs."""
        signature, end = self._drafts.signature, self._drafts.ends[self._graph.main]
        if name not in signature.outputs:
            raise ValueError(f"the model has no output '{name}'")
        slot = signature.outputs.index(name)
        del signature.outputs[slot]
        signature.removed_slots.append(slot)
        self._drafts.set_inputs(end, [*end.inputs[:slot], *end.inputs[slot + 1 :]])

    # The rest is for built-in passes, and is not part of the interface for plugins.

    def apply(self) -> bool:
        """Make the edits, or none if they break the graph. Return whether every shape is known.

        The editor is of no use afterwards.
        """
        with collection_paused():
            return apply(self._drafts)

    def inputs_of(self, node: Node) -> list[str]:
        """Return the inputs that a node has after the edits so far."""
        return [*self._drafts.of(node).inputs]

    def count_readers(self, tensor: str) -> int:
        """Return how many operators and lists of outputs read a tensor after the edits so far."""
        return len(self._drafts.readers(tensor))

    def set_input(self, node: Node, slot: int, operand: Operand) -> None:
        """Set one input of a node. Optional inputs before it that the node lacks stay omitted."""
        draft = self._editable(node)
        inputs = [*draft.inputs, *[""] * (slot + 1 - len(draft.inputs))]
        inputs[slot] = self._operand(node.key, operand)
        self._drafts.set_inputs(draft, inputs)

    def set_attribute(self, node: Node, name: str, value: Any) -> None:
        """Set one attribute of a node, or remove it if `value` is None."""
        draft = self._editable(node)
        if self._drafts.subgraphs(draft):
            self._declare(lambda: _set_attribute(node.proto, name, value))
            return
        operator = onnx.NodeProto()
        operator.CopyFrom(draft.operator or node.proto)
        for field in ("name", "input", "output", "metadata_props"):
            operator.ClearField(field)
        _set_attribute(operator, name, value)
        self._drafts.set_operator(draft, operator)

    def add_constant(self, stem: str, value: NDArray[Any] | np.generic) -> str:
        """Add an initializer that several nodes may read, and return its name."""
        return self._operand(stem, value)

    def set_function(self, name: FunctionId, edited: Graph) -> None:
        """Give a function the nodes of a graph that came from `function_as_graph`."""
        self._declare(lambda: write_function(self._graph.file.proto, name, edited.file.proto.graph))

    def inline(self, node: Node, branch: str) -> None:
        """Replace an If by its "then_branch" or "else_branch"."""
        draft, body, drafts = self._editable(node), node.bodies[branch], self._drafts
        drafts.inlined[node] = body
        # Another subgraph may use the same names, which is allowed only while both are subgraphs.
        for inner in (*body.initializers, *body.nodes):
            for tensor in filter(None, inner.outputs):
                drafts.renamed[tensor] = drafts.fresh(tensor.rpartition(naming.SEPARATOR)[2])
            if inner.is_operator:
                drafts.of(inner).name = inner.proto.name and drafts.fresh(text(inner.proto.name))
        for old, new in zip(node.outputs, drafts.ends[body].inputs):
            if old:
                self._forward(old, new)
        drafts.drop(draft)

    def return_through_identity(self, node: Node, branch: str, slot: int) -> None:
        """Make a subgraph of `node` return one of its outputs through a new Identity."""
        end = self._drafts.ends[node.bodies[branch]]
        outputs = [*end.inputs]
        (outputs[slot],) = self._drafts.add(end.body, _operator("Identity"), [outputs[slot]])
        self._drafts.set_inputs(end, outputs)

    def rename(self, node: Node, name: str) -> None:
        """Give a node `name`, with a number after it if that is taken."""
        self._editable(node).name = self._drafts.fresh(name)
        self._drafts.is_changed = True

    def sort(self) -> None:
        """Store the nodes in an order that can run. Every other edit does that too."""
        self._drafts.is_changed = True

    def drop_dead(self) -> None:
        """Drop every operator and initializer that no output needs, not only the orphaned ones."""
        drafts = self._drafts
        for body in drafts.ends:
            for node in (*body.nodes, *(node for node in body.initializers if not node.declared)):
                if node.outputs and not any(name and drafts.readers(name) for name in node.outputs):
                    drafts.maybe_dead += node.outputs
                    drafts.is_changed = True

    def drop_annotations(self, tensors: Iterable[str]) -> None:
        """Drop the `value_info` of tensors, and the shapes that subgraphs declare for them."""
        self._drafts.unannotated.update(tensors)
        self._drafts.is_changed = True

    def set_ir_version(self, version: int) -> None:
        self._declare(lambda: setattr(self._graph.file.proto, "ir_version", version))

    def set_opset(self, domain: str, version: int) -> None:
        """Import a version of a domain. No operator is converted."""

        def change() -> None:
            imports = self._graph.file.proto.opset_import
            found = [opset for opset in imports if domain_of(opset.domain) == domain_of(domain)]
            for opset in found or [imports.add(domain=domain)]:
                opset.version = version

        self._declare(change)

    def _declare(self, change: Callable[[], object]) -> None:
        self._drafts.declarations.append(change)
        self._drafts.is_changed = True

    def _forward(self, old: str, new: str) -> None:
        self._drafts.redirect(old, new, self._drafts.readers(old))
        if old != new:
            self._forwarded[old] = new

    def _editable(self, node: Node) -> Draft:
        if not isinstance(node, Node) or self._graph.by_key.get(node.key) is not node:
            raise TypeError(f"an edit takes a node of the graph, not {node!r}")
        if not self.allows(node):
            reason = "is inside a function" if node.is_operator else "is not an operator"
            raise ValueError(f"cannot edit {node.key}, which {reason}")
        if (draft := self._drafts.of(node)).is_removed:
            raise ValueError(f"cannot edit {node.key}, which is removed already")
        return draft

    def _operands(self, node: Node, inputs: Sequence[Operand]) -> list[str]:
        if isinstance(inputs, str | np.ndarray):
            inputs = [inputs]
        return [self._operand(node.key, operand) for operand in inputs]

    def _operand(self, stem: str, operand: Operand) -> str:
        if not isinstance(operand, np.ndarray | np.generic):
            return operand if operand == "" else self._tensor(operand)
        name = self._drafts.fresh(f"{stem}/constant")
        self._drafts.constants[name] = numpy_helper.from_array(np.asarray(operand), name)
        self._drafts.maybe_dead.append(name)
        return name

    def _tensor(self, name: object) -> str:
        if not isinstance(name, str):
            raise TypeError(f"an operand is a tensor's name or a numpy array, not {name!r}")
        source = self._graph.producers.get(name)
        is_new = name in self._drafts.producers or name in self._drafts.constants
        if source is None and not is_new and name not in self._drafts.signature.added_inputs:
            raise ValueError(f"there is no tensor '{name}'")
        if source and source.body.in_function:
            raise ValueError(f"cannot use '{name}', which is inside a function")
        tensor = name
        while tensor in self._forwarded:
            tensor = self._forwarded[tensor]
        if tensor != name:
            self._forwarded[name] = tensor
        return tensor


def _type_proto(kind: Declared) -> onnx.TypeProto:
    if isinstance(kind, onnx.TypeProto):
        return kind
    if not isinstance(kind, Type) or not innermost(kind).dtype:
        raise ValueError(f"an input or an output needs a type with a known dtype, not {kind!r}")
    return TypeWriter().proto(kind)


def _operator(
    op_type: str, domain: str = "", attributes: dict[str, Any] | None = None
) -> onnx.NodeProto:
    """Return an operator with its attributes, and as yet no inputs or outputs."""
    operator = onnx.NodeProto(op_type=op_type, domain=domain_of(domain) or None)
    for name, value in (attributes or {}).items():
        _set_attribute(operator, name, value)
    return operator


def _set_attribute(operator: onnx.NodeProto, name: str, value: Any) -> None:
    for index in reversed(range(len(operator.attribute))):
        if operator.attribute[index].name == name:
            del operator.attribute[index]
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    if value is not None:
        is_empty = isinstance(value, list | tuple) and not value
        kind = onnx.AttributeProto.INTS if is_empty else None
        operator.attribute.append(helper.make_attribute(name, value, attr_type=kind))
