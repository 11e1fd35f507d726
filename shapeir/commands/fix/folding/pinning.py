"""Writing pinned sizes and values into the model, so that a runtime refuses any others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

import numpy as np
import onnx

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import Change
from shapeir.dims import symbol
from shapeir.graph import Node, naming
from shapeir.graph.attributes import text
from shapeir.graph.declarations import read_type
from shapeir.graph.editing import Editor
from shapeir.tensor import TensorShape, Type
from shapeir.wording import listed


def pin_inputs(inference: Inference, editor: Editor) -> Iterator[Change]:
    """Declare the dims that `inference` pins, and replace each input that has a value by it."""
    for node in inference.graph.declared:
        name = node.outputs[0]
        kind = inference.input_type(name)
        if numbers := inference.sizes.values.get(name):
            assert isinstance(kind, TensorShape)
            array = np.array(numbers, onnx.helper.tensor_dtype_to_np_dtype(kind.dtype))
            editor.remove_input(node, np.resize(array, cast("tuple[int, ...]", kind.dims)))
            yield Change("fold", node.key, f"removed it, and folded in {listed(numbers)}")
        else:
            yield from _declare(node, kind, editor)


def declare_outputs(inference: Inference, editor: Editor) -> Iterator[Change]:
    """Declare each dim of an output that is a number."""
    for node, kind in zip(inference.graph.outputs, inference.outputs()):
        yield from _declare(node, kind, editor)


def drop_dynamic_annotations(inference: Inference, editor: Editor) -> None:
    """Drop each `value_info` with an open dim, as it may name a dim that is now pinned."""
    editor.drop_annotations(
        naming.resolve(body, text(value.name))
        for body, proto in inference.graph.graph_protos()
        for value in proto.value_info
        if not all(dim.HasField("dim_value") for dim in value.type.tensor_type.shape.dim)
    )


def _declare(node: Node, kind: Type, editor: Editor) -> Iterator[Change]:
    if node.declared and isinstance(kind, TensorShape) and kind.has_rank:
        declared = _with_numbers(node.declared.type, kind)
        if declared != node.declared.type:
            editor.declare(node, declared)
            yield Change("fold", node.key, f"declared it as {_spelt(declared)}")


def _spelt(kind: onnx.TypeProto) -> Type:
    return read_type(kind, lambda _, size: size if isinstance(size, int) else symbol(size or "?"))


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
