"""A copy of a model with one more output: a trace of the shape of every tensor that ran.

Only shapes leave the runtime, so it frees each tensor as usual, and any dtype can be watched.
A trace is int64: a negative mark and then dims for each tensor, in an order that can run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any

import onnx
from onnx import helper

from shapeir.analysis.shapes import Inference
from shapeir.graph import Body, Node
from shapeir.graph.functions import all_nodes, domain_of
from shapeir.tensor import SequenceType, TensorShape, Type

ENTER, LEAVE = -1, -2
"""The marks around each iteration of a loop."""

_FIRST_MARK = -3
_INT64 = onnx.TensorProto.INT64
_DEFAULT_OPSET = 13
Scope = onnx.GraphProto | onnx.FunctionProto


@dataclass(frozen=True)
class Probe:
    """A tensor that is watched. Of a sequence, only the length is."""

    tensor: str
    node: Node
    type: Type


class Probed:
    """The `model` gives its trace as the output named `trace`. Each node is named by its key."""

    dtype: int = _INT64  # of the trace

    def __init__(self, inference: Inference) -> None:
        self._inference, self.model = inference, deepcopy(inference.graph.file.proto)
        self._names = unused_names(inference, self.model)
        self.probes: list[Probe] = []
        import_default(self.model, inference)
        graph = self.model.graph
        self.trace = self._joined(graph, self._instrument(inference.graph.main, graph))
        graph.output.append(self._vector(self.trace))

    def records(self, trace: Sequence[Any]) -> Iterator[tuple[Probe, tuple[Any, ...]] | int]:
        """Yield each probe that ran with its dims, and each `ENTER` and `LEAVE`."""
        starts = [index for index, number in enumerate(trace) if number < 0]
        for start, end in zip(starts, [*starts[1:], len(trace)]):
            mark, dims = int(trace[start]), tuple(trace[start + 1 : end])
            yield (self.probes[_FIRST_MARK - mark], dims) if mark <= _FIRST_MARK else mark

    def _instrument(self, body: Body, scope: Scope) -> list[str]:
        """Rebuild the nodes of `scope`, a copy of `body`, and return the parts of its trace."""
        del scope.node[:]
        del scope.value_info[:]  # these are claims, and the runtime would plan its memory by them
        parts: list[str] = []
        results = {output if isinstance(output, str) else output.name for output in scope.output}
        for node in body.nodes:
            copy = deepcopy(node.proto)
            copy.name = node.key.encode(errors="replace").decode()
            names = [*copy.output]
            parts += self._descend(node, copy, scope)
            scope.node.append(copy)
            for tensor, name in zip(node.outputs, names):
                if tensor and isinstance(name, str):
                    parts += self._watch(node, tensor, name, scope, name not in results)
        return parts

    def _watch(self, node: Node, tensor: str, name: str, scope: Scope, declare: bool) -> list[str]:
        kind = self._inference.final_type(tensor)
        if isinstance(kind, TensorShape) and kind.dtype:
            if declare and node.op_type != "Constant":
                # The runtime then refuses to load if it finds another dtype.
                scope.value_info.append(helper.make_tensor_value_info(name, kind.dtype, None))
            dims = self._add(scope, "Shape", name)
        elif isinstance(kind, SequenceType) and isinstance(kind.element, TensorShape):
            length = self._add(scope, "SequenceLength", name)
            dims = self._add(scope, "Reshape", length, self._constant(scope, 1))
        else:
            return []
        return [self._mark(scope, Probe(tensor, node, kind)), dims]

    def _mark(self, scope: Scope, probe: Probe) -> str:
        self.probes.append(probe)
        return self._constant(scope, _FIRST_MARK + 1 - len(self.probes))

    def _descend(self, node: Node, copy: onnx.NodeProto, scope: Scope) -> list[str]:
        """Make a node that has bodies give their trace as one more output."""
        if not node.bodies:
            return []
        graphs = {field.name: field.g for field in copy.attribute if field.name in node.bodies}
        trace, control = next(self._names), self._inference.control.of(node)
        if node.is_function_call:
            self._call(node.bodies[""], copy, trace)
        elif control.branches:
            for name, graph in graphs.items():
                parts = self._instrument(node.bodies[name], graph)
                graph.output.append(self._vector(self._joined(graph, parts)))
            copy.output.append(trace)
        elif control.counter:
            self._loop(node.bodies["body"], graphs["body"], copy, trace, scope)
        else:
            return []
        return [trace]

    def _call(self, body: Body, call: onnx.NodeProto, trace: str) -> None:
        """Give a call a function of its own, since each call has its own shapes."""
        assert isinstance(body.proto, onnx.FunctionProto)
        function = deepcopy(body.proto)
        call.op_type = function.name = next(self._names)
        del call.attribute[:], function.attribute[:], function.attribute_proto[:]  # bound already
        import_default(function, self._inference)
        result = self._joined(function, self._instrument(body, function))
        function.output.insert(0, result)
        call.output.insert(0, trace)
        self.model.functions.append(function)

    def _loop(
        self, body: Body, graph: onnx.GraphProto, loop: onnx.NodeProto, trace: str, scope: Scope
    ) -> None:
        """Carry the trace through the loop as its first variable."""
        so_far, parts = next(self._names), self._instrument(body, graph)
        marked = [so_far, self._constant(graph, ENTER), *parts, self._constant(graph, LEAVE)]
        graph.input.insert(2, self._vector(so_far))
        graph.output.insert(1, self._vector(self._joined(graph, marked)))
        loop.input.extend([""] * (2 - len(loop.input)))
        loop.input.insert(2, self._joined(scope, []))
        loop.output.insert(0, trace)

    def _joined(self, scope: Scope, parts: Sequence[str]) -> str:
        return self._add(scope, "Concat", *parts, axis=0) if parts else self._constant(scope)

    def _constant(self, scope: Scope, *numbers: int, dtype: int | None = None) -> str:
        value = helper.make_tensor("", dtype or self.dtype, [len(numbers)], numbers)
        return self._add(scope, "Constant", value=value)

    def _vector(self, name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, self.dtype, [None])

    def _add(self, scope: Scope, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = next(self._names)
        scope.node.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name


def import_default(owner: onnx.ModelProto | onnx.FunctionProto, inference: Inference) -> None:
    """Let a model or a function use standard operators, if it has none so far."""
    if all(domain_of(opset.domain) for opset in owner.opset_import):
        version = inference.graph.main.opsets.get("", _DEFAULT_OPSET)
        owner.opset_import.append(helper.make_opsetid("", version))


def unused_names(inference: Inference, model: onnx.ModelProto) -> Iterator[str]:
    """Yield names for new tensors and functions in a copy of a model."""
    taken = {name for node in all_nodes(model) for name in node.output}
    taken.update(inference.graph.producers, (function.name for function in model.functions))
    return (name for number in count() if (name := f"shapeir_{number}") not in taken)
