"""Where to look for inf and NaN. Most models have few such places, and so cost little."""

from collections.abc import Iterator
from math import inf

import numpy as np

from shapeir.plugin import DType, Node, Trait
from shapeir_passes.numerics.model import Model

POLES = ("Div", "Reciprocal", "Log", "Pow", "ReduceLogSum")
"""The operators that have no result at 0."""

_NEAR_THE_LIMIT = 1e30  # of float32
_KEEP_MAGNITUDES = Trait.ELEMENTWISE | Trait.COPIES | Trait.VIEW


def starts(model: Model) -> Iterator[str]:
    """Yield the tensors that may be the first to be inf or NaN, whatever the inputs' ranges."""
    if model.has_float16:
        yield from (node.outputs[0] for node in (*model.narrowings, *model.nodes(*POLES)))
    yield from (log.outputs[0] for log in model.nodes("Log") if _may_be_mask(model, log.inputs[0]))
    huge = []
    for tensor, magnitude in _large_constants(model):
        if magnitude == inf or model.is_float16(tensor):
            yield tensor
        else:
            huge.append(tensor)
    yield from _growing(model, huge)


def _large_constants(model: Model) -> Iterator[tuple[str, float]]:
    """Yield the constants that are infinite or near the limit of their type."""
    graph, inference = model.graph, model.inference
    kinds: dict[object, list[Node]] = {}  # equal constants are looked at once
    for node in graph.operators("Constant", "ConstantOfShape"):
        kinds.setdefault(node.operation or node, []).append(node)
    for nodes in (*kinds.values(), *([node] for node in graph.stored)):
        dtype = inference.value(nodes[0].outputs[0]).shape.dtype
        limit = 1e4 if dtype is DType.FLOAT16 else _NEAR_THE_LIMIT
        if dtype.is_float and (magnitude := _magnitude(model, nodes[0])) > limit:
            yield from ((node.outputs[0], magnitude) for node in nodes if inference.runs(node))


def _magnitude(model: Model, constant: Node) -> float:
    """Return the largest magnitude in a constant, or 0 for one that is a layer's weight."""
    tensor = constant.outputs[0]
    value = model.inference.value(tensor)
    if constant.op_type == "ConstantOfShape":
        fill = constant.attribute("value")
        data = None if fill is None else model.graph.file.array(fill)
    elif value.elements:
        return max((abs(item) for item in value.elements if isinstance(item, float)), default=0)
    else:
        is_table = value.shape.has_rank and value.shape.rank > 1
        is_mask = is_table and any(_keeps(model, node) for node in model.graph.readers(tensor)[:1])
        data = model.graph.small_constant(tensor) if is_mask else None
    if data is None or not data.size or data.dtype.names:
        return 0
    return float(np.abs(data.astype(np.float64)).max())


def _growing(model: Model, huge: list[str]) -> Iterator[str]:
    """Yield where a huge constant is scaled, narrowed, or added to another."""
    tensors, holders = [*huge], {*huge}
    for tensor in tensors:
        for node, _ in model.copies.readers(tensor):
            if not _keeps(model, node) or not model.copies.dtype(node.outputs[0]).is_float:
                continue
            is_sum = node.op_type in ("Add", "Sum", "Sub")
            is_doubled = is_sum and sum(_holds(model, name, holders) for name in node.inputs) > 1
            if is_doubled or _may_grow(model, node, tensor):
                yield node.outputs[0]
            tensors += (name for name in node.outputs if name and name not in holders)
            holders.update(node.outputs)


def _holds(model: Model, tensor: str, holders: set[str]) -> bool:
    return any(source in holders for source in model.inference.control.sources(tensor))


def _may_grow(model: Model, node: Node, tensor: str) -> bool:
    if model.is_cast(node):
        return model.copies.dtype(node.outputs[0]) is not model.copies.dtype(tensor)
    factors = (model.copies.number(name) for name in node.inputs if name != tensor)
    return node.op_type in ("Mul", "Div") and all(factors)


def _may_be_mask(model: Model, tensor: str) -> bool:
    """Return whether a tensor is made from flags or from inputs, with no layer between."""
    tensors, seen = [tensor], {tensor, ""}
    for name in tensors:
        node = model.copies.maker(name)
        if node.is_operator and node.inputs and model.copies.dtype(node.outputs[0]).is_float:
            if not _keeps(model, node):
                return False
            tensors += (operand for operand in node.inputs if operand not in seen)
            seen.update(node.inputs)
    return True


def _keeps(model: Model, node: Node) -> bool:
    return node.is_operator and bool(model.inference.traits(node) & _KEEP_MAGNITUDES)
