"""What NVIDIA's parser refuses, or reads otherwise than was meant."""

from collections.abc import Iterator

import numpy as np

from shapeir.plugin import Context, DType, Graph, Node, Severity, listed
from shapeir_passes.sparse.codes import SPARSE_PARSER, SPARSE_PITFALL

_OPERATORS = (
    "SparseConvolution",
    "Add",
    "QuantAdd",
    "Relu",
    "ScatterDense",
    "Reshape",
    "Transpose",
)
_FEWEST_CHANNELS = 4


def check(context: Context) -> None:
    graph = context.graph
    for node in graph.main.nodes:
        if node.domain or node.op_type not in _OPERATORS:
            message = f"{node.op_type} is not supported by NVIDIA's parser for sparse networks"
            help = f"it reads only {listed(_OPERATORS, most=len(_OPERATORS))}"
            context.report(SPARSE_PARSER, node, message, help=help)
    layers = [node for node in graph.operators("SparseConvolution", domain="") if node.inputs[1:]]
    is_outline = bool(layers) and all(_lacks_weights(graph, node) for node in layers)
    if is_outline:
        message = "every weight is a graph input, so this is an outline that the parser cannot load"
        facts = {"model": "outline"}
        context.report(SPARSE_PARSER, None, message, severity=Severity.INFO, facts=facts)
    for node in layers:
        for phrase in _refusals(graph, node, is_outline):
            context.report(SPARSE_PARSER, node, f"SparseConvolution {phrase}")
        for phrase in _pitfalls(graph, node):
            context.report(SPARSE_PITFALL, node, f"SparseConvolution {phrase}")


def _lacks_weights(graph: Graph, layer: Node) -> bool:
    sources = (graph.producers.get(name) for name in layer.inputs[1:] if name)
    return all(source and source.op_type == "input" for source in sources)


def _refusals(graph: Graph, layer: Node, is_outline: bool) -> Iterator[str]:
    if not any(layer.inputs[2:3]):
        yield "has no bias, but the parser always reads one"
    for role, name in zip(("weight", "bias"), layer.inputs[1:]):
        if name not in graph.producers:
            continue
        storage, dtype = graph.storage(name), graph.shape(name).dtype
        if storage is None and not is_outline:
            yield f"has a {role} that is not an initializer, but the parser reads only initializers"
        elif dtype is not DType.FLOAT16:
            yield f"has a {role} of {dtype}, but the parser reads only float16"
        elif storage not in (None, "raw_data"):
            yield f"has a {role} in {storage}, but the parser reads only raw_data"


def _pitfalls(graph: Graph, layer: Node) -> Iterator[str]:
    attributes, weight = layer.attributes, graph.shape(layer.inputs[1])
    if attributes.get("transposed"):
        yield "is transposed, but the parser ignores that and runs a regular layer"
    if attributes.get("groups", 1) != 1:
        yield f"has {attributes['groups']} groups, but the parser ignores them"
    is_regular = not (attributes.get("subm") or attributes.get("inverse"))
    if is_regular and attributes.get("kernel_size") == (1, 1, 1):
        yield "is a regular 1x1x1 layer, with which users have reported faults"
    channels = weight[0] if weight.has_rank and weight.rank else None
    if isinstance(channels, int) and channels < _FEWEST_CHANNELS:
        yield f"has only {channels} output channels, with which users have reported faults"
    for role, name in zip(("weight", "bias"), layer.inputs[1:]):
        if _overflows(graph, name):
            yield f"has a {role} with values beyond the range of float16"


def _overflows(graph: Graph, tensor: str) -> bool:
    values = graph.small_constant(tensor)
    if values is None or values.dtype.kind != "f":
        return False
    return not (np.abs(values) <= np.finfo(np.float16).max).all()
