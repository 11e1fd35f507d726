"""Operands that the spec allows, and that onnxruntime's CPU kernels refuse on every run."""

from collections.abc import Iterator, Mapping

from shapeir.plugin import DType, Node, TensorShape, listed
from shapeir_passes.targets.candidate import Candidate, certain
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.limits import rules_of
from shapeir_passes.targets.survey import Objection, Survey

_PER_TENSOR: Mapping[str, Mapping[int, str]] = {
    "MatMulInteger": {2: "a_zero_point"},
    "QLinearMatMul": {1: "a_scale", 2: "a_zero_point", 6: "y_scale", 7: "y_zero_point"},
    "ConvInteger": {3: "w_zero_point"},
}
"""The inputs, by slot, that must be one number for the whole tensor."""

_PER_COLUMN = {"MatMulInteger": (1, (3,)), "QLinearMatMul": (3, (4, 5))}
"""The slot of the second matrix, and those of its scale and zero point."""
_POOLS = ("AveragePool", "LpPool", "MaxPool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
_INTERPOLATED_RANKS = {"linear": (2, 3, 4, 5), "cubic": (2, 4)}


def form_objections(survey: Survey) -> Iterator[tuple[Node, Objection]]:
    failed = {fault.node for fault in survey.context.inference.errors}
    for node in survey.standard(*_PER_TENSOR, *_NEEDS):
        if node in failed or not survey.context.inference.runs(node):
            continue
        if node.op_type in _PER_TENSOR:
            yield from ((node, objection) for objection in _scale_objections(survey, node))
        for need in certain(Candidate(survey.context, node), _NEEDS.get(node.op_type, ())):
            yield node, Objection(TARGET_LIMIT, f"{node.op_type} needs {need}")


def _scale_objections(survey: Survey, node: Node) -> Iterator[Objection]:
    for slot, name in _PER_TENSOR[node.op_type].items():
        shape = survey.graph.shape(node.inputs[slot] if node.inputs[slot:] else "")
        if _is_several(shape):
            phrase = f"{node.op_type} runs on the CPU only with a single {name}, not {shape}"
            yield Objection(TARGET_LIMIT, phrase, "quantise that input per tensor")
            return
    yield from _column_objections(survey, node)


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


def interpolated(candidate: Candidate, axes: set[int]) -> Iterator[str]:
    """Ask that there is a kernel for a Resize that changes these axes."""
    mode, rank = candidate.resize_modes()[0], len(candidate.dims())
    if (ranks := _INTERPOLATED_RANKS.get(mode)) is None:
        return
    has_channels_last = rank == 4 and 3 not in axes
    if rank not in ranks:
        yield f"an input of rank {listed(ranks, 'or')} in {mode} mode, not {rank}"
    elif rank > 3 and (0 in axes or (1 in axes and not has_channels_last)):
        yield f"to keep the batch and the channels in {mode} mode"


def _resize(candidate: Candidate) -> Iterator[str]:
    # Constant scales are refused earlier, at load.
    if candidate.resize_modes()[0] != "nearest" and not candidate.numbers("scales"):
        yield from interpolated(candidate, candidate.resized_axes())


def _cubic_sampling(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("mode") == "cubic" and len(candidate.dims()) == 5:
        yield "2 spatial axes in cubic mode, not 3"


def _float16_scatter(candidate: Candidate) -> Iterator[str]:
    reduction = candidate.node.attribute("reduction", "none")
    has_kernel = ("none",) if candidate.node.op_type == "ScatterND" else ("none", "max", "min")
    if candidate.dtype() is DType.FLOAT16 and reduction not in has_kernel:
        yield f"another type than float16 for the reduction '{reduction}'"


_NEEDS = rules_of(
    {
        **{op_type: [["spatial", 1, 2, 3]] for op_type in (*_POOLS, "MaxUnpool")},
        "DeformConv": [["spatial", 2]],
        "GridSample": [["spatial", 2, 3]],
        "LRN": [["spatial", 2]],
    },
    {
        "GridSample": (_cubic_sampling,),
        "Resize": (_resize,),
        "ScatterElements": (_float16_scatter,),
        "ScatterND": (_float16_scatter,),
    },
)
