"""The shape inference that onnxruntime makes when it loads a model.

It is onnx's own, node by node. It knows the values of constants but follows no other values, it
goes into every subgraph, and it takes from the annotations what it cannot tell itself.
"""

import re
from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import TypeProto, helper, shape_inference

from shapeir.plugin import Claim, Graph, Node, TensorShape, claims
from shapeir_passes.targets.calls import is_newer_than_onnx, onnx_schema

Dims = tuple[int | str | None, ...] | None
"""A number, a name or nothing for each axis, or None if the rank is not known."""

_LARGEST_READ = 128
"""The elements of a constant that are read. A longer one decides no shape."""


class Loader:
    """One load of a model, with the reason for each node that it refuses in `failures`."""

    def __init__(self, graph: Graph, believes_annotations: bool) -> None:
        self.failures: dict[Node, str] = {}
        self.believed: set[str] = set()  # the tensors to which an annotation added something
        self._graph = graph
        self._answers: dict[Hashable, Sequence[Dims] | str] = {}
        self._claimed = {
            claim.tensor: _dims(claim.type)
            for claim in (claims(graph) if believes_annotations else ())
            if isinstance(claim.type, TensorShape)
        }
        self._dims = {node.outputs[0]: _dims(shape) for node, shape in graph.stored.items()}
        for node, kind in graph.declared.items():
            self._dims[node.outputs[0]] = _dims(kind) if isinstance(kind, TensorShape) else None
        for node in graph.operators():
            self._visit(node)

    def dims(self, tensor: str) -> Dims:
        """Return the dims that onnxruntime has for a tensor after the load."""
        return self._dims.get(tensor, self._claimed.get(tensor))

    @property
    def is_complete(self) -> bool:
        """Whether onnx answered for every node. If not, onnxruntime may know more sizes."""
        nodes = self._graph.operators()
        return all(name in self._dims for node in nodes for name in node.outputs if name)

    def _visit(self, node: Node) -> None:
        if node.op_type == "Constant":  # it becomes an initializer, whatever is declared
            shape = self._graph.shape(name := node.outputs[0])
            # A tensor in a branch that never runs has no shape on the graph.
            array = None if shape.has_rank else self._graph.small_constant(name)
            self._dims[name] = _dims(shape) if array is None else array.shape
            return
        inferred = self._returned(node) if node.bodies else self._inferred(node)
        for name, dims in zip(node.outputs, inferred):
            merged = self._dims[name] = _merged(dims, self._claimed.get(name))
            if merged != dims:
                self.believed.add(name)

    def _returned(self, node: Node) -> Sequence[Dims]:
        """Return what a function or both branches give. Nothing is assumed of a loop."""
        results = [[*map(self._dims.get, body.outputs)] for body in node.bodies.values()]
        if node.is_function_call:
            return results[0]
        return [*map(_common, *results)] if node.op_type == "If" and len(results) == 2 else ()

    def _inferred(self, node: Node) -> Sequence[Dims]:
        """Return the dims of the outputs, or none at all if onnx cannot be asked."""
        operands = [self._operand(name) for name in node.inputs]
        key = (node.operation, *operands)
        if key not in self._answers:
            self._answers[key] = self._ask_onnx(node)
        answer = self._answers[key]
        if isinstance(answer, str):
            self.failures[node] = answer
            return ()
        return answer

    def _operand(self, name: str) -> Hashable:
        source = self._constant_source(name)
        constant = source and (source.operation or source)
        return bool(name), self._graph.shape(name).dtype, self._dims.get(name), constant

    def _constant_source(self, name: str) -> Node | None:
        """Return the node that holds a small constant. A caller may replace an input's default."""
        source = self._graph.producers.get(name)
        if not source or source.op_type not in ("initializer", "Constant") or source.declared:
            return None
        dims = self._dims.get(name)
        sizes = (dim for dim in dims or () if isinstance(dim, int))
        return source if dims is not None and prod(sizes) <= _LARGEST_READ else None

    def _array(self, name: str) -> NDArray[Any] | None:
        return self._graph.small_constant(name) if self._constant_source(name) else None

    def _ask_onnx(self, node: Node) -> Sequence[Dims] | str:
        graph, schema = self._graph, onnx_schema(node.domain, node.op_type, node.opset)
        dtypes = {name: graph.shape(name).dtype for name in node.inputs if name}
        if schema is None or schema.deprecated or not all(dtypes.values()):
            return ()
        if is_newer_than_onnx(node.domain, node.opset):
            return ()
        inputs = [f"input{slot}" if name else "" for slot, name in enumerate(node.inputs)]
        outputs = [f"output{slot}" if name else "" for slot, name in enumerate(node.outputs)]
        proto = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
        proto.attribute.extend(node.proto.attribute)
        types, constants = {}, {}
        for alias, name in filter(all, zip(inputs, node.inputs)):
            types[alias] = helper.make_tensor_type_proto(dtypes[name], self._dims.get(name))
            if (array := self._array(name)) is not None:
                constants[alias] = onnx.numpy_helper.from_array(array, alias)
        try:
            found = shape_inference.infer_node_outputs(schema, proto, types, constants)
        except shape_inference.InferenceError as error:
            return re.sub(r"^(\[\w+\] *)+", "", str(error)).strip()
        except (onnx.checker.ValidationError, RuntimeError, ValueError):
            return ()
        return [_read(found[name]) if name in found else None for name in outputs]


def _dims(shape: TensorShape) -> Dims:
    if not shape.has_rank:
        return None
    return tuple(
        dim if isinstance(dim, int) else None if dim is Claim.OPEN else str(dim) for dim in shape
    )


def _read(kind: TypeProto) -> Dims:
    if not kind.tensor_type.HasField("shape"):
        return None
    dims = kind.tensor_type.shape.dim
    return tuple(
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims
    )


def _merged(inferred: Dims, claimed: Dims) -> Dims:
    """Return what both say. Where they contradict, onnxruntime keeps only what they agree on."""
    if inferred is None or claimed is None:
        return claimed if inferred is None else inferred
    pairs = [*zip(inferred, claimed)]
    clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
    if clash or len(inferred) != len(claimed):
        return _common(inferred, claimed)
    return tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)


def _common(first: Dims, second: Dims) -> Dims:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second))
