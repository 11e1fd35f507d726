"""A model's inputs and outputs as onnxruntime reports them, which is all that Triton sees."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapeir.analysis.shapes import Inference
from shapeir.graph.loading import FIRST_IR_WITH_DEFAULTS
from shapeir.tensor import TensorShape, Type
from shapeir.triton.config import ANY
from shapeir.triton.folding import FoldingLoader
from shapeir.triton.schema import DATA_TYPES
from shapeir_passes.targets.loader import Loader


@dataclass(frozen=True)
class ReportedTensor:
    """An input or an output of the model."""

    node: str
    type: Type
    dims: tuple[int, ...]  # empty for a scalar, and also if onnxruntime knows no rank
    has_default: bool = False
    is_read: bool = True  # whether a node reads this input
    may_be_refined: bool = False  # whether onnxruntime may know more of `type` than `dims` says

    @property
    def data_type(self) -> str | None:
        """Triton's name for its dtype, if there is one."""
        return DATA_TYPES.get(self.type.dtype) if isinstance(self.type, TensorShape) else None

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.type, TensorShape) and self.type.has_rank and not self.type.rank

    def may_report(self, axis: int, size: int) -> bool:
        """Return whether onnxruntime may report this size for an axis."""
        kind = self.type
        if self.may_be_refined and isinstance(kind, TensorShape) and kind.has_rank:
            return size == self.dims[axis] or (size,) == kind[axis : axis + 1]
        return size == self.dims[axis]


@dataclass(frozen=True)
class ReportedSignature:
    inputs: Mapping[str, ReportedTensor]
    outputs: Mapping[str, ReportedTensor]

    @classmethod
    def of(cls, inference: Inference, folds: bool = True) -> ReportedSignature:
        graph = inference.graph
        loader = FoldingLoader(inference) if folds else Loader(graph, believes_annotations=True)
        has_defaults = graph.file.proto.ir_version >= FIRST_IR_WITH_DEFAULTS
        may_be_refined = not loader.is_complete
        inputs, outputs = {}, {}
        for node, kind in graph.declared.items():
            if has_defaults or node not in graph.stored:
                name = node.outputs[0]
                dims, is_read = _sizes(loader.dims(name)), bool(graph.readers(name))
                inputs[name] = ReportedTensor(node.key, kind, dims, node in graph.stored, is_read)
        for node, declared in zip(graph.outputs, graph.file.proto.graph.output):
            name = node.inputs[0]
            kind = inference.final_type(name)
            if isinstance(kind, TensorShape) and (dtype := declared.type.tensor_type.elem_type):
                kind = kind.with_dtype(kind.dtype.of(dtype))
            dims = _sizes(loader.dims(name))
            if may_be_refined and not dims and isinstance(kind, TensorShape) and kind.has_rank:
                dims = tuple(dim if isinstance(dim, int) else ANY for dim in kind)
            outputs[name] = ReportedTensor(node.key, kind, dims, may_be_refined=may_be_refined)
        return cls(inputs, outputs)

    @property
    def required(self) -> dict[str, ReportedTensor]:
        """The inputs without a default."""
        return {name: port for name, port in self.inputs.items() if not port.has_default}


def _sizes(dims: Sequence[object] | None) -> tuple[int, ...]:
    return tuple(dim if isinstance(dim, int) else ANY for dim in dims or ())
