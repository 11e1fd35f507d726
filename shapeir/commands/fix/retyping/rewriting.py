"""Writing a model in the types of a plan.

Each body is written from its last node to its first, so a tensor's readers have all said which
types they need by the time that its producer is written. The one Cast follows the producer.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from shapeir.commands.fix.retyping.functions import Variants
from shapeir.commands.fix.retyping.messages import innermost_type, keep_key, taken_names
from shapeir.commands.fix.retyping.planning import Plan
from shapeir.files import ModelFile
from shapeir.files.converting import Convert, Converter
from shapeir.graph import Body, Node, naming
from shapeir.graph.attributes import text
from shapeir.graph.editing.applying import set_names
from shapeir.graph.functions import opsets_of
from shapeir.graph.tensors import stored_value
from shapeir.tensor import DType

_Name: TypeAlias = Any
"""A name as the file spells it: text, or bytes if it is not UTF-8."""

_USUAL_OPSET = 13  # for the Casts of a model that has no standard operator


def retyped(
    plan: Plan, convert: Convert, replaced: Mapping[str, onnx.TensorProto] | None = None
) -> ModelFile:
    """Return the model in the types of a plan. `convert` makes the elements of constants narrow.

    `replaced` has new data for some constants, and for the fills of some ConstantOfShape nodes.
    """
    return _Rewriter(plan, convert, replaced or {}).file()


@dataclass
class _Call:
    """A function as one call needs it. An input that it reads in both types is given twice."""

    body: Body
    inputs: dict[_Name, dict[DType, _Name]] = field(default_factory=dict)


class _Rewriter:
    def __init__(
        self, plan: Plan, convert: Convert, replaced: Mapping[str, onnx.TensorProto]
    ) -> None:
        self._plan, self._graph, self._replaced = plan, plan.graph, replaced
        self._converter = Converter(plan.graph.file, plan.narrow, convert)
        self._variants = Variants(plan.graph.file.proto, str(plan.narrow))
        self._versions: dict[str, dict[DType, _Name]] = {}  # of each tensor, in the types read
        self._calls: list[_Call] = []  # those that are being written, the innermost last
        self._taken = taken_names(plan.graph)
        self._outputs = {*plan.graph.main.outputs}
        self._shadowed = {*_shadowed(plan.graph.bodies, plan.graph.producers)}
        self._has_new_casts = False

    def file(self) -> ModelFile:
        model = deepcopy(self._graph.file.proto)
        self._write_graph(self._graph.main, model.graph)
        self._variants.write(model)
        self._import_casts(model)
        return self._converter.file_of(model)

    def _import_casts(self, proto: onnx.ModelProto | onnx.FunctionProto) -> None:
        if self._has_new_casts and "" not in opsets_of(proto.opset_import):
            proto.opset_import.add(version=self._graph.opsets.get("", _USUAL_OPSET))

    # Names

    def _fresh(self, name: _Name, dtype: DType) -> str:
        """Return a name for a tensor in another type. Each call of a function gets the same."""
        stem = text(name).encode(errors="backslashreplace").decode()
        return naming.free(f"{stem}_{dtype}", self._taken)

    def _read(self, name: _Name, tensor: str, dtype: DType, is_result: bool = False) -> _Name:
        """Return the name under which a tensor is read in some type."""
        plan = self._plan
        while node := self._graph.producers.get(tensor):
            if self._calls and _function_of(node.body) is not self._calls[-1].body:
                versions = self._calls[-1].inputs.setdefault(name, {})
                return versions.setdefault(dtype, self._fresh(name, dtype) if versions else name)
            if is_result or node not in plan.casts or self._cast_input(node, dtype) is not dtype:
                return self._version(node, name, tensor, dtype)
            if text(node.proto.input[0]) in self._shadowed:
                return self._version(node, name, tensor, dtype)
            name, tensor = node.proto.input[0], node.inputs[0]  # the Cast would do nothing
        return name

    def _version(self, node: Node, name: _Name, tensor: str, dtype: DType) -> _Name:
        versions = self._versions.setdefault(tensor, {})
        if dtype not in versions:
            if tensor in self._outputs:
                keeps_name = dtype is self._plan.old_dtype(tensor)
            elif self._plan.gives_both(node):
                keeps_name = not versions
            else:
                keeps_name = dtype is self._plan.dtype(tensor)
            versions[dtype] = name if keeps_name else self._fresh(name, dtype)
        return versions[dtype]

    def _cast_input(self, node: Node, dtype: DType) -> DType:
        """Return the type that a Cast of the model reads, to give `dtype`."""
        old = self._plan.old_dtype
        is_idle = old(node.inputs[0]) is old(node.outputs[0])
        return dtype if is_idle else self._plan.input_dtype(node, 0)

    def _wanted(self, node: Node, name: _Name) -> dict[DType, _Name]:
        """Return the types that a constant or a Cast must give. One that was never read stays."""
        tensor = node.outputs[0]
        unread = {} if self._graph.readers(tensor) else {self._plan.old_dtype(tensor): name}
        return self._versions.setdefault(tensor, unread)

    # Bodies

    def _write_graph(self, body: Body, proto: onnx.GraphProto) -> None:
        plan = self._plan
        for value, tensor in zip(proto.output, body.outputs):
            dtype = plan.result_dtype(body, tensor)
            set_names(value, "name", [self._read(value.name, tensor, dtype, is_result=True)])
            self._declare(value, tensor, dtype)
        nodes, casts = self._nodes(body), list[onnx.NodeProto]()
        for node in (*body.inputs, *body.initializers):
            if node not in plan.constants:
                name = getattr(node.proto, "values", node.proto).name
                casts += self._new_casts(node, name, node.outputs[0])
        del proto.node[:]
        proto.node.extend([*casts, *nodes])
        self._write_sources(body, proto)
        self._annotate(body, proto)

    def _write_sources(self, body: Body, proto: onnx.GraphProto) -> None:
        plan, listed = self._plan, dict[_Name, list[onnx.ValueInfoProto]]()
        names = {value.name for value in proto.input}
        del proto.initializer[:], proto.sparse_initializer[:]
        for node in body.initializers:
            name, tensor = getattr(node.proto, "values", node.proto).name, node.outputs[0]
            is_constant = node in plan.constants
            versions = self._wanted(node, name) if is_constant else {plan.dtype(tensor): name}
            for dtype, new_name in versions.items():
                stored = self._stored(node, node.proto, dtype is not plan.old_dtype(tensor))
                is_dense = isinstance(stored, onnx.TensorProto)
                added: Any = (proto.initializer if is_dense else proto.sparse_initializer).add()
                added.CopyFrom(stored)
                set_names(added if is_dense else added.values, "name", [new_name])
            if is_constant and name in names:  # old versions of the format list it among the inputs
                listed[name] = [
                    helper.make_tensor_value_info(text(new_name), dtype, node.proto.dims)
                    for dtype, new_name in versions.items()
                ]
        inputs = []
        for value in proto.input:
            tensor = naming.resolve(body, text(value.name))
            self._declare(value, tensor, plan.dtype(tensor))
            inputs += listed.get(value.name, [deepcopy(value)])
        del proto.input[:]
        proto.input.extend(inputs)

    def _annotate(self, body: Body, proto: onnx.GraphProto | onnx.FunctionProto) -> None:
        """Give each annotation the type that its name now has, or drop it if the name is gone."""
        for index, value in reversed([*enumerate(proto.value_info)]):
            tensor = naming.resolve(body, text(value.name))
            node = self._graph.producers.get(tensor)
            if self._plan.old_dtype(tensor) is self._plan.wide or node in self._plan.casts:
                versions = self._versions.get(tensor, {}) if node and node.body is body else {}
                dtypes = [dtype for dtype, name in versions.items() if name == value.name]
                if dtypes:
                    self._declare(value, tensor, dtypes[0])
                else:
                    del proto.value_info[index]

    def _declare(self, value: onnx.ValueInfoProto, tensor: str, dtype: DType) -> None:
        if dtype is not self._plan.old_dtype(tensor) and (held := innermost_type(value.type)):
            held.elem_type = dtype

    def _write_call(self, node: Node, proto: onnx.NodeProto) -> None:
        call = _Call(node.bodies[""])
        body, function = call.body, deepcopy(call.body.proto)
        assert isinstance(function, onnx.FunctionProto)
        self._calls.append(call)
        results = [
            self._read(name, tensor, self._plan.result_dtype(body, tensor), is_result=True)
            for name, tensor in zip(function.output, body.outputs)
        ]
        nodes = self._nodes(body)
        self._calls.pop()
        del function.node[:]
        function.node.extend(nodes)
        self._annotate(body, function)
        formals, inputs = [*function.input], [*proto.input]
        for slot, (formal, name, tensor) in enumerate(
            zip(function.input, proto.input, node.inputs)
        ):
            versions = call.inputs.get(formal, {self._plan.dtype(tensor): formal})
            for dtype, inner in versions.items():
                if inner == formal:
                    inputs[slot] = self._read(name, tensor, dtype)
                else:
                    inputs += (
                        *[""] * (len(formals) - len(inputs)),
                        self._read(name, tensor, dtype),
                    )
                    formals.append(inner)
        set_names(function, "input", formals)
        set_names(function, "output", results)
        set_names(proto, "input", inputs)
        if function != body.proto:
            self._import_casts(function)
            proto.op_type = self._variants.name_of(function)

    # Nodes

    def _nodes(self, body: Body) -> list[onnx.NodeProto]:
        written = [[*self._node(node)] for node in reversed(body.nodes)]
        return [proto for protos in reversed(written) for proto in protos]

    def _node(self, node: Node) -> Iterator[onnx.NodeProto]:
        plan = self._plan
        if plan.gives_both(node):
            for dtype, name in self._wanted(node, node.proto.output[0]).items():
                proto = (
                    self._cast(node, dtype) if node in plan.casts else self._constant(node, dtype)
                )
                set_names(proto, "output", [name])
                if name != node.proto.output[0]:
                    proto.name = name
                yield proto
            return
        proto, outputs = deepcopy(node.proto), [*zip(node.proto.output, node.outputs)]
        if node.is_function_call:
            self._write_call(node, proto)
        else:
            for attribute in proto.attribute if node.bodies else ():
                if body := node.bodies.get(text(attribute.name)):
                    self._write_graph(body, attribute.g)
            inputs = enumerate(zip(proto.input, node.inputs))
            names = [self._read(*read, plan.input_dtype(node, slot)) for slot, read in inputs]
            set_names(proto, "input", names)
            self._set_type_attributes(node, proto)
        names = [t and self._version(node, name, t, plan.dtype(t)) for name, t in outputs]
        if names[:1] != proto.output[:1]:
            keep_key(proto)
        set_names(proto, "output", names)
        yield proto
        for name, tensor in outputs:
            yield from self._new_casts(node, name, tensor) if tensor else ()

    def _new_casts(self, node: Node, name: _Name, tensor: str) -> Iterator[onnx.NodeProto]:
        source = self._version(node, name, tensor, self._plan.dtype(tensor))
        for dtype, target in self._versions[tensor].items():
            if target != source:
                cast = helper.make_node(
                    "Cast", [], [], self._fresh(f"{text(name)}/to", dtype), to=dtype
                )
                set_names(cast, "input", [source])
                set_names(cast, "output", [target])
                self._has_new_casts = True
                yield cast

    def _cast(self, node: Node, dtype: DType) -> onnx.NodeProto:
        """Return a Cast of the model, made to give `dtype`."""
        proto: onnx.NodeProto = deepcopy(node.proto)
        is_narrow = dtype is self._plan.narrow
        source = self._cast_input(node, dtype) if is_narrow else self._plan.input_dtype(node, 0)
        set_names(proto, "input", [self._read(proto.input[0], node.inputs[0], source)])
        if source is dtype:
            proto.op_type = "Identity"
            del proto.attribute[:]
        elif node.attribute("to") != dtype:
            proto.op_type = "Cast"
            _set_attribute(proto, "to", int(dtype))
        return proto

    def _constant(self, node: Node, dtype: DType) -> onnx.NodeProto:
        proto: onnx.NodeProto = deepcopy(node.proto)
        if dtype is self._plan.narrow or node.outputs[0] in self._replaced:
            stored = self._stored(node, stored_value(node), dtype is self._plan.narrow)
            del proto.attribute[:]
            _set_attribute(
                proto, "value" if isinstance(stored, onnx.TensorProto) else "sparse_value", stored
            )
        return proto

    def _stored(self, node: Node, value: Any, is_narrow: bool) -> Any:
        """Return the message of a constant's data."""
        value = self._replaced.get(node.outputs[0], value)
        if not is_narrow:
            return value
        if isinstance(value, onnx.SparseTensorProto):
            values = self._converter.converted(value.values)
            return onnx.SparseTensorProto(values=values, indices=value.indices, dims=value.dims)
        is_array = isinstance(value, np.ndarray)
        return self._converter.converted(numpy_helper.from_array(value) if is_array else value)

    def _set_type_attributes(self, node: Node, proto: onnx.NodeProto) -> None:
        plan = self._plan
        for operands in plan.operands.get(node, ()):
            if operands.attribute is None:
                continue
            dtype = plan.dtype(operands.outputs[0])
            if operands.attribute == "value":
                if dtype is plan.narrow or node.outputs[0] in self._replaced:
                    value = node.attribute("value", np.zeros(1, np.float32))
                    _set_attribute(proto, "value", self._stored(node, value, dtype is plan.narrow))
            elif dtype is plan.narrow or self._reads_narrowed(node):  # whose type it may follow
                _set_attribute(proto, operands.attribute, int(dtype))

    def _reads_narrowed(self, node: Node) -> bool:
        plan, inputs = self._plan, enumerate(node.inputs)
        return any(plan.input_dtype(node, slot) != plan.old_dtype(name) for slot, name in inputs)


def _set_attribute(proto: onnx.NodeProto, name: str, value: Any) -> None:
    others = [deepcopy(attribute) for attribute in proto.attribute if attribute.name != name]
    del proto.attribute[:]
    proto.attribute.extend([*others, helper.make_attribute(name, value)])


def _function_of(body: Body) -> Body | None:
    while body.owner and not body.owner.is_function_call:
        body = body.owner.body
    return body if body.owner else None


def _shadowed(bodies: Sequence[Body], tensors: Container[str]) -> Iterator[str]:
    """Yield the names that mean one tensor inside a subgraph, and another around it."""
    for body in bodies:
        if body.owner and not body.owner.is_function_call:
            for name, tensor in body.names.items():
                outer = naming.resolve(body.owner.body, name)
                if outer != tensor and outer in tensors:
                    yield name
