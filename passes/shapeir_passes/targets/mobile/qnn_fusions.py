"""The groups of nodes that QNN takes as one, though it refuses some of them alone."""

from collections.abc import Iterator

from shapeir.plugin import DType, Graph, Node
from shapeir_passes.targets.operands import Origins

MAX_RANK = 5


def fused_nodes(graph: Graph, origins: Origins) -> set[Node]:
    """Return the nodes of every group whose shapes are static."""
    groups = (
        *(_gelu(graph, node) for node in graph.operators("Erf", domain="")),
        *(_shuffle(graph, node) for node in graph.operators("Transpose", domain="")),
        *(
            _dynamic_quantisation(graph, origins, node)
            for node in graph.operators("DynamicQuantizeLinear", domain="")
        ),
    )
    return {node for group in groups if _is_static(graph, group) for node in group}


def _is_static(graph: Graph, group: list[Node]) -> bool:
    return all(graph.shape(name).is_static for node in group for name in node.inputs if name)


def _next(graph: Graph, node: Node, op_type: str) -> Node | None:
    """Return the only reader of a node's first output, if it is of this type."""
    readers = [*dict.fromkeys(graph.readers(node.outputs[0]))]
    return readers[0] if len(readers) == 1 and readers[0].operator == op_type else None


def _maker(graph: Graph, tensor: str, *op_types: str) -> Node | None:
    node = graph.producers.get(tensor)
    return node if node is not None and node.operator in op_types else None


def _gelu(graph: Graph, erf: Node) -> list[Node]:
    """`x * (1 + erf(x / sqrt(2))) * 0.5`, in any order. The provider does not read the numbers."""
    scaling = _maker(graph, erf.inputs[0], "Div", "Mul")
    add = _next(graph, erf, "Add")
    first = _next(graph, add, "Mul") if add else None
    if not (scaling and add and first and _next(graph, scaling, "Erf")):
        return []
    x = scaling.inputs[0]
    shape = graph.shape(x)
    if shape.dtype not in (DType.FLOAT, DType.FLOAT16) or not 0 < _rank(graph, x) <= MAX_RANK:
        return []
    for before in filter(None, (_maker(graph, name, "Mul") for name in first.inputs)):
        if x in before.inputs:
            return [scaling, erf, add, before, first]
    second = _next(graph, first, "Mul")
    if second and x in (*first.inputs, *second.inputs):
        return [scaling, erf, add, first, second]
    return []


def _rank(graph: Graph, tensor: str) -> int:
    shape = graph.shape(tensor)
    return shape.rank if shape.has_rank else 0


def _shuffle(graph: Graph, transpose: Node) -> list[Node]:
    """A Transpose of 6 axes between two Reshapes, which drops a leading axis of size 1."""
    before = _maker(graph, transpose.inputs[0], "Reshape")
    after = _next(graph, transpose, "Reshape")
    if not (before and after and _next(graph, before, "Transpose")):
        return []
    inner, outer = (before.outputs[0], transpose.outputs[0]), (before.inputs[0], after.outputs[0])
    fits = all(_rank(graph, x) == MAX_RANK + 1 and graph.shape(x)[0] == 1 for x in inner)
    is_small = all(_rank(graph, x) <= MAX_RANK for x in outer)
    return [before, transpose, after] if fits and is_small else []


def _dynamic_quantisation(graph: Graph, origins: Origins, quantise: Node) -> list[Node]:
    """A DynamicQuantizeLinear with the layers that read it, which then run on floats."""
    group = [quantise]
    for reader in graph.readers(quantise.outputs[0]):
        if not (layer := [*_layer(graph, origins, quantise, reader)]):
            return []
        group += layer
    return group if group[1:] else []


def _layer(graph: Graph, origins: Origins, quantise: Node, reader: Node) -> Iterator[Node]:
    if reader.operator == "DequantizeLinear" and reader.inputs == quantise.outputs:
        yield reader
    elif reader.operator in ("MatMulInteger", "ConvInteger"):
        weights, zero_point = reader.inputs[1], reader.inputs[2:3]
        rank = 2 if reader.operator == "MatMulInteger" else 4
        fits = weights in origins.constant and _rank(graph, weights) == rank
        cast = _next(graph, reader, "Cast")
        rescaling = _next(graph, cast, "Mul") if cast else None
        if fits and zero_point == quantise.outputs[2:] and cast and rescaling:
            yield from (reader, cast, rescaling)
