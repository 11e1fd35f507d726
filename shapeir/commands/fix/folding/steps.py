"""The edits that folding makes.

A step names nodes by their place in `own_nodes`, so the steps for two calls of one function can be
compared, and then made on the function itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from shapeir.graph import Body, Node
from shapeir.graph.editing import Editor
from shapeir.tensor import DType


class Literal(NamedTuple):
    """A small constant. It holds bytes, so that 0.0 and -0.0 differ."""

    dtype: str
    dims: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, dtype: DType, dims: tuple[int, ...], numbers: Sequence[float]) -> Literal:
        name = "float32" if dtype is DType.FLOAT else dtype.name.lower()
        return cls(name, dims, np.array(numbers, name).tobytes())


@dataclass(frozen=True)
class SetConstant:
    """An output of a node is the same at every size."""

    place: int
    slot: int
    literal: Literal


@dataclass(frozen=True)
class Reuse:
    """An output of a node equals that of an earlier one."""

    place: int
    slot: int
    source: tuple[int, int]  # its place and slot


@dataclass(frozen=True)
class SetTarget:
    """A Reshape or an Expand does the same with a constant target."""

    place: int
    target: tuple[int, ...]
    allows_zero: bool = False  # whether 0 is a size, and does not copy a dim


@dataclass(frozen=True)
class TakeBranch:
    """An If always runs one branch."""

    place: int
    branch: str


FoldEdit: TypeAlias = SetConstant | Reuse | SetTarget | TakeBranch


def own_nodes(body: Body) -> Iterator[Node]:
    """Yield the operators of a body and of its subgraphs, but not of the functions it calls."""
    for node in body.nodes:
        if node.bodies and not node.is_function_call:
            for inner in node.bodies.values():
                yield from own_nodes(inner)
        yield node


def make(steps: Iterable[FoldEdit], nodes: Sequence[Node], editor: Editor) -> None:
    """Give the steps to the editor. Equal constants become one initializer."""
    names: dict[Literal, str] = {}

    def constant(node: Node, literal: Literal) -> str:
        if literal not in names:
            array = np.frombuffer(literal.data, literal.dtype).reshape(literal.dims)
            names[literal] = editor.add_constant(node.key, array)
        return names[literal]

    for step in steps:
        node = nodes[step.place]
        match step:
            case SetConstant(slot=slot, literal=literal):
                editor.rewire(node.outputs[slot], constant(node, literal))
            case Reuse(slot=slot, source=(place, source_slot)):
                editor.rewire(node.outputs[slot], nodes[place].outputs[source_slot])
            case SetTarget(target=target):
                literal = Literal.of(DType.INT64, (len(target),), target)
                editor.set_input(node, 1, constant(node, literal))
                if node.attribute("allowzero") and not step.allows_zero:
                    editor.set_attribute(node, "allowzero", None)
            case TakeBranch(branch=branch):
                editor.inline(node, branch)
