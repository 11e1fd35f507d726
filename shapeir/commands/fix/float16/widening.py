"""Taking all float16 out of a model, which gives what a converter started from.

It works on the file alone, since a Cast that a converter forgot leaves the types unknown.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import helper

from shapeir.commands.fix.retyping.messages import innermost_type, keep_key, taken_names
from shapeir.files import ModelFile
from shapeir.files.converting import Converter
from shapeir.files.tensors import tensors_in
from shapeir.graph import Graph, naming
from shapeir.graph.functions import all_nodes, nested_nodes, subgraphs
from shapeir.tensor import DType

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type", "precision")


def widened(graph: Graph) -> ModelFile | None:
    """Return the model in float32, with its inputs and outputs as they are. None if it is so."""
    model = deepcopy(graph.file.proto)
    converter = Converter(graph.file, DType.FLOAT, lambda array: array.astype(np.float32))
    fed = {name for node in graph.declared for name in node.outputs}
    ports = [*(value for value in model.graph.input if value.name in fed), *model.graph.output]
    narrow = {value.name for value in ports if value.type.tensor_type.elem_type == DType.FLOAT16}
    for tensor in tensors_in(model):
        if tensor.data_type == DType.FLOAT16 and tensor.name not in fed:
            wide = converter.converted(deepcopy(tensor))
            wide.name = tensor.name
            tensor.CopyFrom(wide)
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.name in _TYPE_ATTRIBUTES and attribute.i == DType.FLOAT16:
                attribute.i = DType.FLOAT
    for value in _annotations(model, fed):
        if (held := innermost_type(value.type)) and held.elem_type == DType.FLOAT16:
            held.elem_type = DType.FLOAT
    taken = taken_names(graph)
    _cast_ports(model.graph, {n: naming.free(f"{n}_float32", taken) for n in sorted(narrow)}, fed)
    return None if model == graph.file.proto else converter.file_of(model)


def _annotations(model: onnx.ModelProto, fed: set[str]) -> Iterator[onnx.ValueInfoProto]:
    """Yield every declared type, but those of the model's inputs and outputs."""
    yield from (value for value in model.graph.input if value.name not in fed)
    yield from model.graph.value_info
    for function in model.functions:
        yield from function.value_info
    for graph in subgraphs(all_nodes(model)):
        yield from (*graph.input, *graph.value_info, *graph.output)


def _cast_ports(graph: onnx.GraphProto, inner: dict[str, str], fed: set[str]) -> None:
    """Put a Cast between each float16 input or output and the tensor that `inner` names for it."""
    if not inner:
        return
    for node in nested_nodes(graph.node):
        if node.output and node.output[0] in inner:
            keep_key(node)
        for names in (node.input, node.output):
            for slot, name in enumerate(names):
                if name in inner:
                    names[slot] = inner[name]
    values: list[Any] = [
        *graph.value_info,
        *(tensor for tensor in graph.initializer if tensor.name not in fed),
    ]
    for body in subgraphs(nested_nodes(graph.node)):
        values += (*body.input, *body.initializer, *body.value_info, *body.output)
    for value in values:
        if value.name in inner:
            value.name = inner[value.name]
    first = [helper.make_node("Cast", [n], [inner[n]], to=DType.FLOAT) for n in inner if n in fed]
    last = [
        helper.make_node("Cast", [inner[n]], [n], to=DType.FLOAT16) for n in inner if n not in fed
    ]
    nodes = [*first, *graph.node, *last]
    del graph.node[:]
    graph.node.extend(nodes)
