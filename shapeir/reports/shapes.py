"""Every tensor's shape, as a table or as JSON."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from shapeir.graph import Graph
from shapeir.graph.annotation import reserved_names
from shapeir.graph.type_writer import TypeWriter
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.tensor import TensorShape, Type, describe
from shapeir.tensor.containers import innermost


def tensors(graph: Graph) -> Iterator[tuple[str, str, Type]]:
    """Yield the name, the producer's type and the type of each input and each node's output."""
    for node in (*graph.declared, *graph.operators()):
        for name, kind in zip(node.outputs, node.shapes):
            if kind:
                yield name, node.op_type, kind


def shape_rows(graph: Graph) -> Iterator[Row]:
    spelt = cache(_cells)
    rows: list[tuple[Piece, ...]] = [tuple(map(heading, ("tensor", "from", "dtype", "shape")))]
    rows += ((name, faint(op_type), *spelt(kind)) for name, op_type, kind in tensors(graph))
    return table(rows)


def _cells(kind: Type) -> tuple[str, str]:
    dtype = str(innermost(kind).dtype or "?")
    if not isinstance(kind, TensorShape):
        return dtype, describe(kind)
    padded = kind.with_dims(*kind.padded_dims) if kind.has_rank else kind
    is_padded = padded is not kind
    return dtype, f"{kind}, stored as {padded} in {kind.layout}" if is_padded else str(kind)


def shapes_json(graph: Graph) -> list[dict[str, Any]]:
    """Return each tensor's name, dtype and shape. For a container those are its tensors'."""
    writer = TypeWriter(reserved_names(graph))

    @cache
    def fields(kind: Type) -> dict[str, Any]:
        shape = innermost(kind)
        return {
            "dtype": str(shape.dtype) if shape.dtype else None,
            "shape": [*map(writer.size, shape)] if shape.has_rank else None,
            **({} if kind is shape else {"container": describe(kind).split()[0]}),
        }

    return [{"name": name, **fields(kind)} for name, _, kind in tensors(graph)]
