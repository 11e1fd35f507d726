"""The changes that a pass may make to a graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from shapeir.graph import naming
from shapeir.graph.drafts import Draft, Drafts
from shapeir.graph.functions import domain_of
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import OUTPUT, Node
from shapeir.graph.rewriting import rewrite

Operand: TypeAlias = str | NDArray[Any] | np.generic
"""A tensor's name, "" for an omitted input, or an array that becomes an initializer."""


class Edits:
    """Collects edits while the graph stays as it is. Each builds on those before it.

    The inputs and outputs of the model keep their names, whatever is done between them.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._drafts = Drafts(graph)
        self._taken = {*graph.producers, *graph.by_key}
        self._forwarded: dict[str, str] = {}  # what stands in for the output of a removed node

    def __bool__(self) -> bool:
        return self._drafts.is_changed

    def allows(self, node: Node) -> bool:
        """Return whether a node may be edited. A function's may not, as all its calls share it."""
        return node.is_operator and not node.body.in_function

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
        if not isinstance(beside, Node) or beside.body.in_function:
            raise ValueError(f"cannot insert beside {beside!r}: give a node outside any function")
        output = self._fresh(f"{beside.key}/{op_type}_output")
        form = _form(op_type, domain, attributes)
        form.name = self._fresh(f"{beside.key}/{op_type}")
        self._drafts.add(Draft(beside, self._operands(beside, inputs), [output], form, is_new=True))
        return output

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
        draft, form = self._editable(node), _form(op_type, domain, attributes)
        operands = draft.inputs if inputs is None else self._operands(node, inputs)
        self._drafts.change(draft, operands)
        draft.form = form

    def remove(self, node: Node) -> None:
        """Remove a node. What read its first output reads its first input instead."""
        draft = self._editable(node)
        if draft.inputs and draft.inputs[0] and draft.outputs and draft.outputs[0]:
            self._drafts.redirect(draft.outputs[0], draft.inputs[0])
            self._forwarded[draft.outputs[0]] = draft.inputs[0]
        self._drafts.drop(draft)

    def rewire(self, old: str, new: str, readers: Iterable[Node] | Node | None = None) -> None:
        """Make `readers` read `new` in place of `old`.

        By default that is all of them, graph outputs included, but for the inserted operators that
        compute `new` itself.
        """
        old, new = self._tensor(old), self._tensor(new)
        if readers is None:
            self._drafts.redirect(old, new, spared=self._drafts.makers_of(new))
            return
        if isinstance(readers, Node):
            readers = [readers]
        for node in readers:
            is_output = isinstance(node, Node) and node.op_type == OUTPUT and not node.is_operator
            draft = self._drafts.ends[self._graph.main] if is_output else self._editable(node)
            if old not in draft.inputs:
                raise ValueError(f"{node.key} does not read '{old}'")
            self._drafts.change(draft, [new if each == old else each for each in draft.inputs])

    def _apply(self) -> bool:
        """Make the edits, or none if they break the graph. Return whether every shape is known."""
        return rewrite(self._graph, self._drafts)

    def _editable(self, node: Node) -> Draft:
        if not isinstance(node, Node) or self._graph.by_key.get(node.key) is not node:
            raise TypeError(f"an edit takes a node of the graph, not {node!r}")
        if not self.allows(node):
            reason = "is inside a function" if node.is_operator else "is no operator"
            raise ValueError(f"cannot edit {node.key}, which {reason}")
        if (draft := self._drafts.of(node)).is_removed:
            raise ValueError(f"cannot edit {node.key}, which is removed already")
        return draft

    def _operands(self, node: Node, inputs: Sequence[Operand]) -> list[str]:
        if isinstance(inputs, str | np.ndarray):
            inputs = [inputs]
        return [self._operand(node, each) for each in inputs]

    def _operand(self, node: Node, operand: Operand) -> str:
        if not isinstance(operand, np.ndarray | np.generic):
            return operand if operand == "" else self._tensor(operand)
        name = self._fresh(f"{node.key}/constant")
        self._drafts.constants[name] = numpy_helper.from_array(np.asarray(operand), name)
        return name

    def _tensor(self, name: object) -> str:
        if not isinstance(name, str):
            raise TypeError(f"an operand is a tensor's name or a numpy array, not {name!r}")
        source = self._graph.producers.get(name)
        if source is None and name not in self._drafts.makers:
            raise ValueError(f"there is no tensor '{name}'")
        if source and source.body.in_function:
            raise ValueError(f"cannot use '{name}', which is inside a function")
        tensor = name
        while tensor in self._forwarded:
            tensor = self._forwarded[tensor]
        if tensor != name:
            self._forwarded[name] = tensor
        return tensor

    def _fresh(self, wanted: str) -> str:
        name = naming.free(wanted.encode(errors="backslashreplace").decode(), self._taken)
        self._taken.add(name)
        return name


def _form(op_type: str, domain: str, attributes: dict[str, Any]) -> onnx.NodeProto:
    """Return an operator with its attributes, and as yet no inputs or outputs."""
    form = onnx.NodeProto(op_type=op_type, domain=domain_of(domain) or None)
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            form.attribute.append(helper.make_attribute(name, numpy_helper.from_array(value)))
        elif value is not None:
            is_empty = isinstance(value, list | tuple) and not value
            kind = onnx.AttributeProto.INTS if is_empty else None
            form.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return form
