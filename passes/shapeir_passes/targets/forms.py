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

_PER_COLUMN = {"MatMulInteger": (1, (3,)), "QLinearMatMul": (3, (4, 5))}
"""The slot of the second matrix, and those of its scale and zero point."""


def form_objections(survey: Survey) -> Iterator[tuple[Node, Objection]]:
    failed = {fault.node for fault in survey.context.inference.errors}
    for node in survey.standard(*_PER_TENSOR):
        if node in failed or not survey.context.inference.runs(node):
            continue
        for slot, name in _PER_TENSOR[node.op_type].items():
            shape = survey.graph.shape(node.inputs[slot] if node.inputs[slot:] else "")
            if _is_several(shape):
                phrase = f"{node.op_type} runs on the CPU only with a single {name}, not {shape}"
                yield node, Objection(TARGET_LIMIT, phrase, "quantise that input per tensor")
                break
        else:
            yield from ((node, objection) for objection in _column_objections(survey, node))


def _column_objections(survey: Survey, node: Node) -> Iterator[Objection]:
    """Yield a scale or zero point of the second matrix that would have to be broadcast."""
    matrix_slot, slots = _PER_COLUMN.get(node.op_type, (0, ()))
    matrix = survey.graph.shape(node.inputs[matrix_slot])
    for name in (name for slot, name in enumerate(node.inputs) if slot in slots):
        shape = survey.graph.shape(name)
        if not (_is_several(shape) and shape.is_static and matrix.is_static and matrix.rank > 1):
            continue
        wanted = matrix.with_dim(-2, 1)
        if shape.dims != wanted.dims and (shape.rank, matrix.rank) != (1, 2):
            phrase = f"{node.op_type} runs on the CPU only if '{name}' is {wanted}, not {shape}"
            yield Objection(TARGET_LIMIT, phrase, "a single number works too")
            return


def _is_several(shape: TensorShape) -> bool:
    if not shape.has_rank:
        return False
    return shape.rank > 1 or any(isinstance(dim, int) and dim != 1 for dim in shape)
