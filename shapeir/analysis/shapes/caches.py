"""Finding the input dims that may be 0: a KV cache is empty in the first step."""

from collections import Counter
from collections.abc import Iterable, Iterator

from shapeir.analysis.shapes.batch import named_like_a_batch
from shapeir.dims import Dim, Symbol
from shapeir.graph import Body, Graph, Node
from shapeir.inference.rules import RuleBook
from shapeir.tensor import TensorShape
from shapeir.tensor.containers import innermost

_MAX_STEPS_BACK = 6
_KEEP_AXES = frozenset({"Identity", "Cast", "CastLike", "Split", "DequantizeLinear"})


def cache_dims(graph: Graph, rules: RuleBook) -> set[Symbol]:
    """Return the dims along which an input is concatenated, or is an attention operator's past.

    In a merged decoder, these include the dims that only the branch for later steps reads.
    """
    found = _dims_of_one_branch(graph)
    for parts in _grown(graph, rules):
        uses = Counter(_input_dim(graph, tensor, axis) for tensor, axis in parts)
        found.update(dim for dim, count in uses.items() if count == 1)  # equal parts are a stack
    return {dim for dim in found if isinstance(dim, Symbol) and not _is_batch(graph, dim)}


def _dims_of_one_branch(graph: Graph) -> set[Dim | None]:
    """Return the dims of those inputs alone that one branch reads, of an If on a flag input."""
    branches = [
        branch
        for node in graph.operators("If", domain="")
        if node.inputs and _source(graph, node.inputs[0], 0)[0] in graph.declared
        for branch in node.bodies.values()
    ]
    if not branches:
        return set()
    optional: set[Dim | None] = set()
    required: set[Dim] = set()
    for node, kind in graph.declared.items():
        readers = [
            reader for reader in graph.readers(node.outputs[0]) if node.outputs[0] in reader.inputs
        ]
        is_optional = readers and any(_all_inside(readers, branch) for branch in branches)
        if innermost(kind).has_rank:
            (optional if is_optional else required).update(innermost(kind).dims)
    return optional - required


def _all_inside(nodes: Iterable[Node], branch: Body) -> bool:
    def is_inside(node: Node | None) -> bool:
        return node is not None and (node.body is branch or is_inside(node.owner))

    return all(map(is_inside, nodes))


def _input_dim(graph: Graph, tensor: str, axis: int) -> Dim | None:
    node, axis = _source(graph, tensor, axis)
    shape = graph.declared.get(node) if node else None
    is_axis = isinstance(shape, TensorShape) and shape.has_rank and -shape.rank <= axis < shape.rank
    return shape[axis] if isinstance(shape, TensorShape) and is_axis else None


def _is_batch(graph: Graph, dim: Symbol) -> bool:
    """Return whether a dim is named like a batch, or leads each of several inputs."""
    shapes = [*map(innermost, graph.declared.values())]
    leads = (shape.has_rank and shape.rank > 1 and shape[0] is dim for shape in shapes)
    return named_like_a_batch(dim.name) or (len(shapes) > 1 and all(leads))


def _grown(graph: Graph, rules: RuleBook) -> Iterator[list[tuple[str, int]]]:
    """Yield the tensors that one node joins, each with its axis."""
    near = {"input", "Transpose", "Gather", "Squeeze", *_KEEP_AXES}
    for node in graph.operators("Concat", domain=""):
        sources = [graph.producers.get(tensor) for tensor in node.inputs]
        tensors = [
            t for t, source in zip(node.inputs, sources) if source and source.op_type in near
        ]
        cuts = [source for source in sources if source and source.op_type == "Slice"]
        if len(cuts) == 1 and _is_window(graph, cuts[0]):  # two cuts are a roll
            tensors.append(cuts[0].inputs[0])
        if tensors and isinstance(axis := node.attribute("axis"), int):
            yield [(tensor, axis) for tensor in tensors]
    for op_type, nodes in graph.by_type.items():
        if "Att" not in op_type and not nodes[0].domain:  # of ONNX's own, only attention has a past
            continue
        for node in nodes:
            if rule := rules.rule(node.domain, op_type, node.opset or 1):
                named = dict(zip(rule.parameters.inputs, node.inputs))
                yield from ([(named.get(name, ""), axis)] for name, axis in rule.past.items())


def _is_window(graph: Graph, cut: Node) -> bool:
    """Return whether a Slice keeps the newest entries of an input, as a sliding window does."""
    source = graph.producers.get(cut.inputs[0]) if len(cut.inputs) > 1 else None
    starts = graph.small_constant(cut.inputs[1]) if source and source.op_type == "input" else None
    return starts is not None and starts.dtype.kind == "i" and bool((starts < 0).any())


def _source(graph: Graph, tensor: str, axis: int) -> tuple[Node | None, int]:
    """Follow an axis back through operators that only rearrange or unpack a cache."""
    node = graph.producers.get(tensor)
    for _ in range(_MAX_STEPS_BACK):
        if node is None or not node.inputs:
            break
        if node.op_type == "Transpose":
            order = node.attribute("perm")
            if not isinstance(order, tuple) or not -len(order) <= axis < len(order):
                return None, axis
            axis = order[axis]
        elif _drops_first_axis(graph, node):
            axis = axis + 1 if axis >= 0 else axis
        elif node.op_type not in _KEEP_AXES:
            break
        node = graph.producers.get(node.inputs[0])
    return node, axis


def _drops_first_axis(graph: Graph, node: Node) -> bool:
    if node.op_type not in ("Gather", "Squeeze"):
        return False
    source = graph.producers.get(node.inputs[0])
    if source is None or source.op_type not in ("input", "Split"):
        return False
    operand = graph.small_constant(node.inputs[-1])
    if node.op_type == "Gather":
        return node.attribute("axis", 0) == 0 and operand is not None and operand.ndim == 0
    axes = node.attribute("axes", None if operand is None else tuple(operand.flat))
    return bool(axes == (0,))
