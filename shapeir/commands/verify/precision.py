"""The tensors whose real values float16 cannot hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.extremes import FLOAT16_OVERFLOW, WATCHED, Extremes
from shapeir.findings import Finding
from shapeir.findings.runs import NEEDS_FLOAT32
from shapeir.graph import Node
from shapeir.tensor import DType
from shapeir.wording import counted

_FLOAT16_UNDERFLOW = 2.0**-25
"""The greatest magnitude that rounds to 0."""


@dataclass(frozen=True)
class Misfit:
    name: str
    largest: float  # its greatest finite magnitude in any run

    @property
    def fate(self) -> str:
        return "overflows" if self.largest > 1 else "becomes 0"


@dataclass(frozen=True)
class Precision:
    tensors: Sequence[Misfit]
    nodes: Sequence[Node]  # those that write or read one, in the order that they run

    @property
    def node_block_list(self) -> list[str]:
        """The names of the nodes in the file, which is what a converter goes by."""
        names = (node.proto.name for node in self.nodes)
        return [*dict.fromkeys(name for name in names if name and isinstance(name, str))]

    def findings(self) -> Iterator[Finding]:
        if self.tensors:
            first = self.tensors[0]
            message = (
                f"float16 cannot hold {counted(len(self.tensors), 'tensor')}: '{first.name}' "
                f"reaches {first.largest:.3g} and {first.fate}"
            )
            unnamed = sum(not node.proto.name for node in self.nodes)
            help = (
                f"use shapeir fix --float16, or keep {counted(len(self.nodes), 'node')} in float32"
            )
            help += f"; the block list lacks {unnamed} without a name" if unnamed else ""
            yield NEEDS_FLOAT32.at(self.nodes[0].key if self.nodes else None, message, help=help)


def judge_precision(inference: Inference, largest: Mapping[str, float]) -> Precision:
    """Judge the weights, and the tensors whose `largest` magnitude the runs have shown."""
    graph, sizes = inference.graph, {}
    for node in graph.operators():
        for name in filter(None, (*node.inputs, *node.outputs)):
            dtype = inference.value(name).shape.dtype
            if name in sizes or dtype not in WATCHED - {DType.FLOAT16}:
                continue
            data = None if name in largest else graph.constant(name)
            sizes[name] = largest.get(name, 0.0) if data is None else Extremes.of(data).largest
    misfits = [
        Misfit(name, size)
        for name, size in sizes.items()
        if size >= FLOAT16_OVERFLOW or 0 < size <= _FLOAT16_UNDERFLOW
    ]
    names = {misfit.name for misfit in misfits}
    nodes = [n for n in graph.operators() if not names.isdisjoint((*n.inputs, *n.outputs))]
    return Precision(misfits, nodes)
