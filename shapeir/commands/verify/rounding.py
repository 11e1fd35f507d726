"""Making onnxruntime round every float16 tensor, as a GPU does.

Its CPU provider runs a float16 node in float32, and hands the result to the next such node as it
is. That hides overflow, and values that vanish.
"""

from __future__ import annotations

from collections.abc import Iterator

import onnx
from onnx import helper

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.probes import Scope, import_default, unused_names
from shapeir.graph.functions import nested_nodes, subgraphs
from shapeir.tensor import DType, TensorShape


def round_float16(inference: Inference, model: onnx.ModelProto) -> None:
    """Change a copy of a model, so that each float16 result passes through two Identity nodes.

    The runtime moves one such node to float32 with its neighbours, but leaves a pair alone. So
    the value must be stored in float16. That holds only while graph optimisation is off.
    """
    if not (results := _float16_results(inference)):
        return
    names = unused_names(inference, model)
    for scope in reversed([*_scopes(model)]):  # inner ones first, since their owners are copied
        nodes = []
        for node in scope.node:
            nodes.append(node)
            for slot, name in enumerate(node.output):
                if (node.op_type, name) in results:
                    wide, narrow = next(names), next(names)
                    node.output[slot] = wide
                    nodes.append(helper.make_node("Identity", [wide], [narrow]))
                    nodes.append(helper.make_node("Identity", [narrow], [name]))
        del scope.node[:]
        scope.node.extend(nodes)
    import_default(model, inference)
    for function in model.functions:
        import_default(function, inference)


def _float16_results(inference: Inference) -> set[tuple[str, str]]:
    """Return the operator and the name in the file of each result that is or may be float16."""
    dtypes: dict[DType, set[tuple[str, str]]] = {}
    for node in inference.graph.operators():
        for tensor, name in zip(node.outputs, node.proto.output):
            kind = inference.value(tensor).type if tensor and isinstance(name, str) else None
            if isinstance(kind, TensorShape) and node.inputs and not node.bodies:
                dtypes.setdefault(kind.dtype, set()).add((node.proto.op_type, name))
    known = dtypes.get(DType.FLOAT16, set())
    return known and known | dtypes.get(DType.UNDEFINED, set())


def _scopes(model: onnx.ModelProto) -> Iterator[Scope]:
    """Yield the graph and the functions, each before the graphs inside it."""
    outermost: list[Scope] = [model.graph, *model.functions]
    for scope in outermost:
        yield scope
        yield from subgraphs(nested_nodes(scope.node))
