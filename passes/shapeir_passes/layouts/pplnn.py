"""ppl.nn on x86 with FMA or AVX-512."""

from collections.abc import Sequence

from shapeir.plugin import Engine, Layout, Step
from shapeir_passes.layouts.filters import filter_of

Slots = Sequence[int] | None


def _conv(step: Step) -> Slots:
    counts = filter_of(step)
    if not counts or not (counts.groups == 1 or counts.is_depthwise or counts.fills(step.block)):
        return None
    is_dense = all(dilation == 1 for dilation in step.node.attribute("dilations", ()))
    is_narrow = counts.groups == 1 and counts.inputs < step.block
    return () if is_dense and is_narrow and not step.inputs[0].is_blocked else (0,)


def _arithmetic(step: Step) -> Slots:
    """One blocked operand is enough, and any other image joins it."""
    ranks = [operand.shape.rank if operand.shape.has_rank else None for operand in step.inputs]
    blocked = {rank for rank, operand in zip(ranks, step.inputs) if operand.is_blocked}
    return [slot for slot, rank in enumerate(ranks) if rank in blocked] or None


def _max_pool(step: Step) -> Slots:
    return step.follow() if len(step.outputs) == 1 else None


def _resize(step: Step) -> Slots:
    return step.follow() if step.node.attribute("mode") != "cubic" else None


def _reduction(step: Step) -> Slots:
    return step.follow() if step.node.attribute("keepdims", 1) else None


_KEEPERS = """
    Abs AveragePool BatchNormalization Ceil Clip Cos Erf Exp Floor GlobalAveragePool HardSigmoid
    HardSwish Identity LeakyRelu Log Neg PRelu Pad Relu RoiAlign Sigmoid Sign Sin Split Sqrt Tanh
"""
_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")

X86 = Engine(
    "pplnn-x86",
    Layout.N16CX,
    {
        **dict.fromkeys(_KEEPERS.split(), Step.follow),
        **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
        **dict.fromkeys(_REDUCTIONS, _reduction),
        "Concat": Step.follow_all,
        "Conv": _conv,
        "MaxPool": _max_pool,
        "Resize": _resize,
    },
    exit_order=(0, 2, 3, 1),
    evidence="it follows the source of ppl.nn, and was not compared with a run",
)
