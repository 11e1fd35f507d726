"""Making a model refuse a tensor in place of a scalar input, which onnxruntime would take."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
import onnx

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import Change
from shapeir.graph import Graph, Node
from shapeir.graph.editing import Editor
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.containers import innermost

_GUARDABLE = (DType.FLOAT, DType.DOUBLE, DType.FLOAT16, DType.INT32, DType.INT64, DType.BOOL)
_AXES_AS_INPUT = 13


def unchecked_scalars(exact: Inference) -> list[str]:
    """Return the scalar inputs whose open rank may keep a later size from being folded."""
    graph = exact.graph
    open_sizes = {node.key for node in graph.operators() if _measures_open_size(exact, node)}
    scalars = {
        node.outputs[0]: node.key
        for node, kind in graph.declared.items()
        if isinstance(kind, TensorShape)
        and kind.has_rank
        and not kind.rank
        and kind.dtype in _GUARDABLE
    }
    return [
        name
        for name, key in scalars.items()
        if name not in graph.main.outputs
        and not _is_guarded(exact, name)
        and not open_sizes.isdisjoint(nx.descendants(graph, key))
    ]


def _measures_open_size(exact: Inference, node: Node) -> bool:
    if 0 not in exact.definitions.measured_slots(node) or not exact.runs(node):
        return False
    measured, result = (exact.value(names[0]).shape for names in (node.inputs, node.outputs))
    return result.dtype.is_integer and not measured.is_static


def check_scalars(graph: Graph, names: Sequence[str]) -> list[Change]:
    """Pass each of these inputs through a Concat, which needs operands of one rank."""
    editor, nodes = Editor(graph), [graph.producers[name] for name in names]
    changes = [Change("fold", node.key, "added a check that it is a scalar") for node in nodes]
    for name, node in zip(names, nodes):
        if graph.main.opsets.get("", 0) >= _AXES_AS_INPUT:
            vector = editor.insert(node, "Unsqueeze", [name, np.array([0], np.int64)])
        else:
            vector = editor.insert(node, "Unsqueeze", [name], axes=[0])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(innermost(graph.declared[node]).dtype)
        pair = editor.insert(node, "Concat", [vector, np.zeros(1, dtype)], axis=0)
        editor.rewire(name, editor.insert(node, "Gather", [pair, np.array(0, np.int64)]))
    editor.apply()
    return changes


def _is_guarded(exact: Inference, name: str) -> bool:
    """Return whether a tensor's rank reaches no further than through Unsqueeze and Cast."""
    return all(
        exact.value(output).shape.has_rank
        or (reader.op_type in ("Unsqueeze", "Cast") and _is_guarded(exact, output))
        for reader in exact.graph.readers(name)
        for output in reader.outputs
    )
