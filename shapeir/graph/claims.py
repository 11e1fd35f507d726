"""What a model says about its own tensors. These are claims to check, never facts."""

from collections.abc import Iterator
from dataclasses import dataclass

import onnx

from shapeir.dims import Dim, symbol
from shapeir.graph.attributes import text
from shapeir.graph.declarations import read_type
from shapeir.graph.graph import Graph
from shapeir.graph.naming import resolve
from shapeir.graph.nodes import Node
from shapeir.tensor import Type
from shapeir.tensor.containers import VARIES


@dataclass(frozen=True)
class Claim:
    """The type that a `value_info`, an output or a subgraph's input declares for a tensor.

    A named dim is a symbol of that name, and one that is left open is `Claim.OPEN`.
    """

    tensor: str
    producer: Node
    type: Type

    OPEN = VARIES


def claims(graph: Graph) -> Iterator[Claim]:
    """Yield every claim about a tensor that exists, outside functions."""
    kinds: dict[bytes, Type] = {}
    for body, proto in graph.graph_protos():
        for value in (*(proto.input if body.owner else ()), *proto.value_info, *proto.output):
            tensor = resolve(body, text(value.name))
            if (spelt := value.type.SerializeToString()) and tensor in graph.producers:
                if spelt not in kinds:
                    kinds[spelt] = claimed_type(value.type)
                yield Claim(tensor, graph.producers[tensor], kinds[spelt])


def claimed_type(proto: onnx.TypeProto) -> Type:
    return read_type(proto, _claimed)


def _claimed(_: int, size: int | str | None) -> Dim:
    if size is None:
        return VARIES
    return size if isinstance(size, int) else symbol(size, 0)
