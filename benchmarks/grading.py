"""How well the annotations of a model describe its runs."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import onnx

from benchmarks.formulas import evaluate


class Grade(IntEnum):
    """From best to worst. A tensor gets the worst grade of any of its dims in any run."""

    EXACT = 0
    PARTIAL = 1
    UNKNOWN = 2
    WRONG = 3


class Seen(NamedTuple):
    dtype: int
    shape: tuple[int, ...]


class Run(NamedTuple):
    """The size of each named input dim, and the tensors that came of it, in the graph's order."""

    sizes: Mapping[str, int]
    tensors: Mapping[str, Seen]


def grade(model: onnx.ModelProto, runs: Sequence[Run]) -> dict[str, Grade]:
    """Return a grade for each tensor that the runs recorded."""
    claims = {
        value.name: value.type.tensor_type
        for value in (*model.graph.value_info, *model.graph.output)
        if value.type.tensor_type.HasField("shape")
    }
    grades: dict[str, Grade] = {}
    for run in runs:
        judge = _Judge(run.sizes)
        for name, seen in run.tensors.items():
            here = judge.tensor(claims[name], seen) if name in claims else Grade.UNKNOWN
            grades[name] = max(here, grades.get(name, here))
    return grades


class _Judge:
    """Grades one run. A name that no input has takes its size from the first tensor to use it."""

    def __init__(self, inputs: Mapping[str, int]) -> None:
        self.inputs = inputs
        self.names = dict(inputs)

    def tensor(self, claim: onnx.TypeProto.Tensor, seen: Seen) -> Grade:
        if len(claim.shape.dim) != len(seen.shape):
            return Grade.WRONG
        dtype = _agreement(claim.elem_type, seen.dtype) if claim.elem_type else Grade.PARTIAL
        return max([dtype, *map(self._dim, claim.shape.dim, seen.shape)])

    def _dim(self, dim: onnx.TensorShapeProto.Dimension, size: int) -> Grade:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return _agreement(dim.dim_value, size)
        if not (text := dim.dim_param):
            return Grade.PARTIAL
        if (said := evaluate(text, self.inputs)) is not None:
            return _agreement(said, size)
        if (said := evaluate(text, self.names)) is None:
            said = self.names[text] = size
        return max(Grade.PARTIAL, _agreement(said, size))


def _agreement(said: int, seen: int) -> Grade:
    return Grade.EXACT if said == seen else Grade.WRONG
