"""Writing pinned sizes into the declared types, since the folded model works at no others."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from shapeir.analysis.shapes import Inference
from shapeir.graph import Node, naming
from shapeir.graph.attributes import text
from shapeir.graph.editing import Editor
from shapeir.repairs.changes import Change
from shapeir.tensor import TensorShape, Type


def declare_pinned(inference: Inference, editor: Editor) -> Iterator[Change]:
    """Declare the pinned dims of the inputs, and the dims of the outputs that follow from them."""
    graph = inference.graph
    inputs = {node: inference.input_type(node.outputs[0]) for node in graph.declared}
    if not (changes := [*_declare(inputs, editor)]):
        return
    yield from changes
    yield from _declare(dict(zip(graph.outputs, inference.outputs())), editor)
    editor.drop_annotations(
        naming.resolve(body, text(value.name))
        for body, proto in graph.graph_protos()
        for value in proto.value_info
        if not all(dim.HasField("dim_value") for dim in value.type.tensor_type.shape.dim)
    )


def _declare(kinds: dict[Node, Type], editor: Editor) -> Iterator[Change]:
    for node, kind in kinds.items():
        if node.declared and isinstance(kind, TensorShape) and kind.has_rank:
            declared = _with_numbers(node.declared.type, kind)
            if declared != node.declared.type:
                editor.declare(node, declared)
                yield Change("fold", node.key, f"declared it as {kind}")


def _with_numbers(old: onnx.TypeProto, shape: TensorShape) -> onnx.TypeProto:
    """Return `old` with each dim that is a number in `shape`. Other dims keep their names."""
    new = onnx.TypeProto()
    new.CopyFrom(old)
    if not old.HasField("tensor_type"):
        return new
    dims = new.tensor_type.shape.dim
    if not old.tensor_type.HasField("shape") or len(dims) != shape.rank:
        del dims[:]
        new.tensor_type.shape.SetInParent()
        dims.extend(onnx.TensorShapeProto.Dimension() for _ in shape.dims)
    for dim, size in zip(dims, shape.dims):
        if isinstance(size, int):
            dim.dim_value = size
    return new
