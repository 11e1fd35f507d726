"""Operands that the spec allows, and that onnxruntime's CPU kernels refuse on every run."""

from collections.abc import Iterator, Mapping

from shapeir.plugin import Node, TensorShape
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.survey import Objection, Survey

_PER_TENSOR: Mapping[str, Mapping[int, str]] = {
    "MatMulInteger": {2: "a_zero_point"},
    "QLinearMatMul": {1: "a_scale", 2: "a_zero_point", 6: "y_scale", 7: "y_zero_point"},
    "ConvInteger": {3: "w_zero_point"},
}
"""The inputs, by slot, that must be one number for the whole tensor."""


def form_objections(survey: Survey) -> Iterator[tuple[Node, Objection]]:
    failed = {fault.node for fault in survey.context.inference.errors}
    for node in survey.standard(*_PER_TENSOR):
        if node in failed or node in survey.context.inference.never_run:
            continue
        for slot, name in _PER_TENSOR[node.op_type].items():
            shape = survey.graph.shape(node.inputs[slot] if node.inputs[slot:] else "")
            if _is_several(shape):
                phrase = f"{node.op_type} runs on the CPU only with a single {name}, not {shape}"
                yield node, Objection(TARGET_LIMIT, phrase, "quantise that input per tensor")
                break


def _is_several(shape: TensorShape) -> bool:
    if not shape.has_rank:
        return False
    return shape.rank > 1 or any(isinstance(dim, int) and dim != 1 for dim in shape)
