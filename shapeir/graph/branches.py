"""Branches that cannot run at the inferred shapes, and would so stop a model from loading.

onnxruntime infers both branches of an If when it loads a model, the one never taken included.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import networkx as nx
import onnx
from onnx import numpy_helper

from shapeir.dims import Origin, origin_of
from shapeir.graph.editing import Editor
from shapeir.graph.graph import Graph
from shapeir.graph.nodes import Body, Node
from shapeir.tensor import DType, TensorShape, Type
from shapeir.tensor.containers import VARIES, map_dims

Spell = Callable[[Type], onnx.TypeProto]


def hazards(graph: Graph, spell: Spell) -> Iterator[tuple[Body, dict[str, str]]]:
    """Yield each such branch, inner ones first, with the file's name for each tensor at fault."""
    for body in reversed(graph.bodies):
        is_branch = body.owner and body.owner.op_type == "If" and not body.in_function
        if is_branch and any(map(_is_shapeless, body.nodes)):
            captured = _captured(body)
            infers = partial(_infers, graph, body, captured)
            if not infers(spell) and infers(lambda kind: spell(_without_dims(kind))):
                yield body, {k: v for k, v in captured.items() if _is_computed(graph, k)}


def upstream(graph: Graph, tensors: Iterable[str]) -> set[str]:
    """Return `tensors` and those of operators from which a runtime could work their shapes out."""
    keys = {graph.producers[tensor].key for tensor in tensors}
    layers = nx.bfs_layers(graph.reverse(copy=False), [*keys]) if keys else ()
    nodes = (graph.node(key) for layer in layers for key in layer)
    return {tensor for node in nodes if node.is_operator for tensor in node.outputs}


def shield(graph: Graph, branches: Iterable[tuple[Body, Mapping[str, str]]]) -> None:
    """Make branches read their tensors through a Reshape that only hides their dims."""
    editor, dtypes = Editor(graph), dict[str, DType]()

    def add(body: Body, op_type: str, dtype: DType, *inputs: str, **attributes: Any) -> str:
        output = editor.insert(body.nodes[0], op_type, inputs, **attributes)
        dtypes[output] = dtype
        return output

    for body, tensors in branches:
        # A zero that is random in name only, since constant folding would see through any other.
        fraction = add(body, "RandomUniform", DType.FLOAT, shape=[1], high=0.5)
        zero = add(body, "Cast", DType.INT64, fraction, to=int(DType.INT64))
        for tensor in tensors:
            dims = add(body, "Add", DType.INT64, add(body, "Shape", DType.INT64, tensor), zero)
            hidden = add(body, "Reshape", graph.shape(tensor).dtype, tensor, dims)
            readers = [node for node in _nested(body) if tensor in editor.inputs_of(node)]
            editor.rewire(tensor, hidden, readers)
    editor.apply()
    added = (name for name in dtypes if name in graph.producers)
    graph.publish_shapes(
        {graph.producers[name]: (TensorShape(None, dtypes[name]),) for name in added}
    )


def _is_shapeless(node: Node) -> bool:
    shapes = (kind for kind in node.shapes if isinstance(kind, TensorShape))
    return any(not shape.has_rank or origin_of(*shape.dims) is Origin.FAULT for shape in shapes)


def _without_dims(kind: Type) -> Type:
    return map_dims(kind, lambda _: VARIES)


def _is_computed(graph: Graph, tensor: str) -> bool:
    shape = graph.shape(tensor)
    has_dims = bool(shape.dtype) and shape.has_rank and shape.rank > 0
    return has_dims and not graph.tensor(tensor).is_constant


def _nested(body: Body) -> Iterator[Node]:
    return (node for node in body.walk() if not node.body.in_function)


def _captured(body: Body) -> dict[str, str]:
    outer = {*body.owner.captures} if body.owner else set()
    read = (pair for node in _nested(body) for pair in zip(node.inputs, node.proto.input))
    return {tensor: name for tensor, name in read if tensor in outer and isinstance(name, str)}


def _infers(graph: Graph, body: Body, captured: Mapping[str, str], spell: Spell) -> bool:
    """Return whether onnx can infer a branch, where `spell` gives the types that it captures."""
    source = graph.file.proto
    model = onnx.ModelProto(ir_version=source.ir_version, opset_import=source.opset_import)
    model.graph.MergeFromString(body.proto.SerializeToString())
    for tensor, name in captured.items():
        kind, value = graph.type_of(tensor), graph.small_constant(tensor)
        if value is not None and value.dtype.kind in "biuf":
            model.graph.initializer.append(numpy_helper.from_array(value, name))
        else:
            model.graph.input.add(name=name, type=spell(kind))
    try:
        onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return False
    return True
