"""The tensors whose real values float16 cannot hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import inf

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.extremes import FLOAT16_OVERFLOW, WATCHED, Extremes
from shapeir.commands.verify.fills import find_fills
from shapeir.commands.verify.floats import Floats
from shapeir.commands.verify.magnitude import LARGE, Magnitude
from shapeir.findings import Finding
from shapeir.findings.runs import NEEDS_FLOAT32
from shapeir.graph import Node
from shapeir.tensor import DType
from shapeir.wording import counted

_FLOAT16_UNDERFLOW = 2.0**-25
"""The greatest magnitude that rounds to 0."""


class Fate(StrEnum):
    """Why float16 cannot hold a tensor, the gravest first."""

    OVERFLOWS = "overflows"
    VANISHES = "becomes 0"
    MASKS = "fill of a mask"


@dataclass(frozen=True)
class Misfit:
    name: str
    largest: float  # its greatest finite magnitude in any run
    fate: Fate
    maker: str  # the type of the node that gives it

    def __str__(self) -> str:
        if self.fate is Fate.MASKS:
            return f"'{self.name}' holds the fill of a mask, {-self.largest:.3g}"
        return f"'{self.name}' reaches {self.largest:.3g} and {self.fate}"


@dataclass(frozen=True)
class Precision:
    tensors: Sequence[Misfit]
    nodes: Sequence[Node]  # those that write or read one, in the order that they run

    @property
    def node_block_list(self) -> list[str]:
        """The names of the nodes in the file, which is what a converter goes by."""
        names = (node.proto.name for node in self.nodes)
        return [*dict.fromkeys(name for name in names if name and isinstance(name, str))]

    def groups(self) -> list[list[Misfit]]:
        """Gather the tensors that are alike, as in each layer of a model, the gravest first."""
        groups: dict[tuple[Fate, str], list[Misfit]] = {}
        for tensor in sorted(self.tensors, key=lambda tensor: [*Fate].index(tensor.fate)):
            maker = "" if tensor.fate is Fate.MASKS else tensor.maker
            groups.setdefault((tensor.fate, maker), []).append(tensor)
        return [*groups.values()]

    def findings(self) -> Iterator[Finding]:
        if self.tensors:
            first = self.groups()[0][0]
            node = next(n for n in self.nodes if first.name in (*n.inputs, *n.outputs))
            message = f"float16 cannot hold {counted(len(self.tensors), 'tensor')}: {first}"
            unnamed = sum(not node.proto.name for node in self.nodes)
            help = (
                f"use shapeir fix --float16, or keep {counted(len(self.nodes), 'node')} in float32"
            )
            help += f"; the block list lacks {unnamed} without a name" if unnamed else ""
            yield NEEDS_FLOAT32.at(node.key, message, help=help)


def judge_precision(inference: Inference, seen: Mapping[str, Magnitude]) -> Precision:
    """Judge the weights, and the tensors that the runs have `seen`."""
    graph, magnitudes = inference.graph, dict[str, Magnitude]()
    for node in graph.operators():
        for name in filter(None, (*node.inputs, *node.outputs)):
            dtype = inference.value(name).shape.dtype
            if name in magnitudes or dtype not in WATCHED - {DType.FLOAT16}:
                continue
            magnitudes[name] = seen.get(name) or Magnitude()
            if name not in seen and (data := graph.constant(name)) is not None:
                include(magnitudes[name], Extremes.of(data))
    filled = find_fills(Floats(inference, magnitudes)).filled
    misfits = [
        Misfit(name, magnitude.largest, fate, graph.producers[name].op_type)
        for name, magnitude in magnitudes.items()
        if (fate := _fate(magnitude, name in filled))
    ]
    names = {misfit.name for misfit in misfits}
    nodes = [n for n in graph.operators() if not names.isdisjoint((*n.inputs, *n.outputs))]
    return Precision(misfits, nodes)


def include(magnitude: Magnitude, extremes: Extremes) -> None:
    """Widen a magnitude to the finite extremes of one run."""
    above, below = (size if size < inf else 0.0 for size in (extremes.above, extremes.below))
    magnitude.low, magnitude.high = min(magnitude.low, -below), max(magnitude.high, above)
    magnitude.unmasked = max(magnitude.unmasked, above, below if below <= LARGE else 0.0)


def _fate(magnitude: Magnitude, is_filled: bool) -> Fate | None:
    if magnitude.largest >= FLOAT16_OVERFLOW:
        return Fate.MASKS if is_filled and magnitude.high < FLOAT16_OVERFLOW else Fate.OVERFLOWS
    return Fate.VANISHES if 0 < magnitude.largest <= _FLOAT16_UNDERFLOW else None
