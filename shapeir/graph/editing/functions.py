"""Editing a function as a graph of its own. The edits then hold for all its calls."""

from dataclasses import replace

import onnx
from onnx import helper

from shapeir.graph.functions import FunctionId, domain_of, id_of, opsets_of
from shapeir.graph.graph import Graph
from shapeir.graph.loading import build


def function_as_graph(graph: Graph, name: FunctionId) -> Graph:
    """Return a copy of a function as a model, whose inputs and outputs have no types."""
    function = _find(graph.file.proto, name)
    model = onnx.ModelProto(ir_version=onnx.IR_VERSION, opset_import=function.opset_import)
    model.graph.node.extend(function.node)
    model.graph.value_info.extend(function.value_info)
    model.graph.input.extend(onnx.ValueInfoProto(name=tensor) for tensor in function.input)
    model.graph.output.extend(onnx.ValueInfoProto(name=tensor) for tensor in function.output)
    return build(replace(graph.file, proto=model, is_copy=True))


def write_function(model: onnx.ModelProto, name: FunctionId, body: onnx.GraphProto) -> None:
    """Give a function the nodes of a graph. Initializers, which it cannot have, become nodes."""
    function = _find(model, name)
    constants = [
        *(helper.make_node("Constant", [], [t.name], value=t) for t in body.initializer),
        *(
            helper.make_node("Constant", [], [sparse.values.name], sparse_value=sparse)
            for sparse in body.sparse_initializer
        ),
    ]
    del function.node[:], function.value_info[:]
    function.node.extend([*constants, *body.node])
    function.value_info.extend(body.value_info)
    if constants and "" not in opsets_of(function.opset_import):
        function.opset_import.extend(o for o in model.opset_import if not domain_of(o.domain))


def _find(model: onnx.ModelProto, name: FunctionId) -> onnx.FunctionProto:
    functions = reversed(model.functions)  # of two with one name, the loader takes the last
    return next(f for f in functions if id_of(f) == name)
