"""A model of one node. Like nodes give equal models, so that they can share a session."""

from __future__ import annotations

from collections.abc import Callable

import onnx
from onnx import helper

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.storage import Stored
from shapeir.graph import Node
from shapeir.graph.functions import nested_nodes
from shapeir.graph.naming import resolve
from shapeir.graph.tensors import stored_value
from shapeir.graph.type_writer import TypeWriter
from shapeir.tensor import TensorShape


def lone_node(
    inference: Inference, node: Node, stored: Callable[[str], Stored], is_specific: bool
) -> tuple[onnx.ModelProto, dict[str, Stored]]:
    """Return the model, and its feeds. Its outputs are those that the node does not omit.

    If it `is_specific`, it declares the sizes of its inputs and holds its constants.
    """
    source, feeds = inference.graph.file.proto, {}
    model = onnx.ModelProto(ir_version=max(source.ir_version, 4))
    opsets = {**inference.graph.opsets, **node.body.opsets}
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())
    graph, copy = model.graph, model.graph.node.add()
    copy.CopyFrom(node.proto)
    for field in ("name", "doc_string", "metadata_props"):
        copy.ClearField(field)
    copy.input[:] = [name and f"shapeir input {n}" for n, name in enumerate(node.inputs)]
    copy.output[:] = [name and f"shapeir output {n}" for n, name in enumerate(node.outputs)]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in copy.output if name)
    reads = {name: tensor for name, tensor in zip(copy.input, node.inputs) if name}
    if node.bodies:
        model.functions.extend(source.functions)
        reads |= _captures(node)
    for name, tensor in reads.items():
        weight = stored_value(inference.graph.producers.get(tensor)) if is_specific else None
        if isinstance(weight, onnx.TensorProto) and tensor not in inference.declared:
            graph.initializer.append(weight)
            graph.initializer[-1].name = name
        else:
            feeds[name] = stored(tensor)
            graph.input.add(name=name, type=_type(inference, tensor, feeds[name], is_specific))
    return model, feeds


def _captures(node: Node) -> dict[str, str]:
    """Return the outer tensors that a node's bodies read, by their names in the file."""
    names = (name for inner in nested_nodes([node.proto]) for name in inner.input if name)
    captures = {*node.captures}
    return {name: tensor for name in names if (tensor := resolve(node.body, name)) in captures}


def _type(inference: Inference, tensor: str, stored: Stored, is_specific: bool) -> onnx.TypeProto:
    kind = inference.value(tensor).type
    if stored.dtype and isinstance(kind, TensorShape):
        # The runtime takes a vector of sizes to be empty if its length is not declared.
        dims = stored.shape if is_specific or len(stored.shape) == 1 else [None] * len(stored.shape)
        return helper.make_tensor_type_proto(stored.dtype, dims)
    return TypeWriter().proto(kind)
