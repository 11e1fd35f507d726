"""A copy of a model whose trace holds the extremes of every float tensor that ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.probes import Probe, Probed, Scope
from shapeir.commands.verify.rounding import round_float16
from shapeir.graph import Node
from shapeir.tensor import DType, TensorShape

FLOAT16_OVERFLOW = 65520.0
"""The least magnitude that rounds to inf."""

WATCHED = frozenset({DType.FLOAT16, DType.BFLOAT16, DType.FLOAT, DType.DOUBLE})

PROBED = WATCHED | {dtype for dtype in DType if dtype.name.startswith(("FLOAT8E4", "FLOAT8E5"))}
"""With the 8-bit floats, in which a NaN lives on."""


@dataclass(frozen=True)
class Extremes:
    """How far a tensor's values go above and below 0. Both are magnitudes."""

    above: float
    below: float
    has_nan: bool = False

    @classmethod
    def of(cls, array: NDArray[Any]) -> Extremes:
        values = array if array.dtype.kind == "f" else array.astype(np.float32)
        above, below = (float(f.reduce(values, None, initial=0)) for f in (np.fmax, np.fmin))
        return cls(above, -below, bool(np.isnan(values).any()))

    @property
    def fault(self) -> str | None:
        """`NaN`, `inf` or `-inf`, or None if every value is finite."""
        if self.has_nan:
            return "NaN"
        return "inf" if self.above == inf else "-inf" if self.below == inf else None

    @property
    def largest(self) -> float:
        """The larger of the two magnitudes that are finite."""
        return max((size for size in (self.above, self.below) if size < inf), default=0.0)


class ExtremesProbed(Probed):
    dtype = DType.DOUBLE

    def __init__(self, inference: Inference) -> None:
        super().__init__(inference)
        round_float16(inference, self.model)

    def extremes(self, trace: Sequence[float]) -> Iterator[tuple[Probe, Extremes]]:
        """Yield each float tensor that ran, and 0 for each other one that is made from floats."""
        for record in self.records(trace):
            if not isinstance(record, int):
                probe, (above, below, total) = record
                yield probe, Extremes(above, below, isnan(total))

    def _watch(self, node: Node, tensor: str, name: str, scope: Scope, declare: bool) -> list[str]:
        kind = self._inference.final_type(tensor)
        if not isinstance(kind, TensorShape) or not kind.dtype:
            return []
        if kind.dtype not in PROBED:
            inputs = (node.inputs[slot] for slot in self._inference.data_slots(node))
            if not any(self._inference.value(name).shape.dtype in PROBED for name in inputs):
                return []
            return [self._mark(scope, Probe(tensor, node, kind)), self._constant(scope, 0, 0, 0)]
        dtype = DType.DOUBLE if kind.dtype is DType.DOUBLE else DType.FLOAT
        if kind.dtype is not dtype:
            name = self._add(scope, "Cast", name, to=int(dtype))
        flat = self._add(scope, "Reshape", name, self._constant(scope, -1, dtype=DType.INT64))
        # The 0 lets an empty tensor be reduced, and keeps the results from looking like marks.
        flat = self._add(scope, "Concat", flat, self._constant(scope, 0, dtype=dtype), axis=0)
        above, below = (self._add(scope, op_type, flat) for op_type in ("ReduceMax", "ReduceMin"))
        total = self._add(scope, "ReduceSum", self._add(scope, "Abs", flat))  # only it keeps NaN
        results = self._add(scope, "Abs", self._joined(scope, [above, below, total]))
        mark = self._mark(scope, Probe(tensor, node, kind))
        return [mark, self._add(scope, "Cast", results, to=int(self.dtype))]
