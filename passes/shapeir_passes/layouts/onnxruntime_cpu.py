"""The NCHWc rules of onnxruntime 1.32's CPU provider, with all optimisations on."""

from collections.abc import Sequence

from shapeir.plugin import DType, Engine, Layout, Operand, Step
from shapeir_passes.layouts.filters import IMAGE_RANK, filter_of
from shapeir_passes.layouts.fusions import FUSED_CONV, ROUNDS, is_per_channel

Slots = Sequence[int] | None

_ALIGNMENT = 4
"""A reorder into blocks moves this many channels at once."""

_LONGEST_CHAIN = 256


def _conv(step: Step) -> Slots:
    counts = filter_of(step)
    if not counts or not all(operand.is_constant for operand in step.inputs[1:]):
        return None
    if counts.groups == 1 and counts.inputs < step.block:
        return ()
    if counts.groups == 1 or counts.is_depthwise:
        return (0,) if counts.groups * counts.inputs % _ALIGNMENT == 0 else None
    return (0,) if counts.fills(step.block) else None


def _fills_blocks(x: Operand, block: int) -> bool:
    is_image = x.shape.has_rank and x.shape.rank == IMAGE_RANK and x.shape.dtype is DType.FLOAT
    return is_image and isinstance(x.shape[1], int) and x.shape[1] % block == 0


def _pool(step: Step) -> Slots:
    counts_overhang = step.node.attribute("ceil_mode") and step.node.attribute("count_include_pad")
    fits = len(step.outputs) == 1 and _fills_blocks(step.inputs[0], step.block)
    return (0,) if fits and not counts_overhang else None


def _global_pool(step: Step) -> Slots:
    return _pool(step) if step.inputs[0].is_blocked or not step.inputs[0].producer else None


def _sum(step: Step) -> Slots:
    channels = {operand.shape[1] for operand in step.inputs if operand.is_blocked}
    return step.follow_all() if len(channels) == 1 else None


def _product(step: Step) -> Slots:
    """A scale for each channel becomes a depthwise Conv. Nothing else may broadcast."""
    for slot, (x, other) in enumerate(zip(step.inputs, step.inputs[::-1])):
        if x.is_blocked and is_per_channel(other, x):
            return (slot,)
    if not step.follow_all() or len({operand.shape for operand in step.inputs}) > 1:
        return None
    is_fixed = all(isinstance(size, int) for size in step.inputs[0].shape[2:])
    return step.follow_all() if is_fixed or len({*map(_sized_by, step.inputs)}) == 1 else None


def _sized_by(x: Operand) -> Operand:
    """Return the first blocked tensor of a chain. Only within one are open sizes seen as equal."""
    for _ in range(_LONGEST_CHAIN):
        maker = x.producer
        if not maker or maker.operator in ("Resize", "Upsample"):
            break
        sources = [operand for operand in maker.inputs if operand.is_blocked]
        if not sources or (maker.operator in ("Conv", FUSED_CONV) and not _conv(maker)):
            break
        x = sources[0]
    return x


def _concat(step: Step) -> Slots:
    fits = all(_fills_blocks(operand, step.block) for operand in step.inputs)
    return step.follow_all() if fits and step.node.attribute("axis") == 1 else None


def _batch_normalization(step: Step) -> Slots:
    is_fixed = len(step.outputs) == 1 and all(operand.is_constant for operand in step.inputs[1:])
    return step.follow() if is_fixed and step.node.attribute("spatial", 1) else None


def _resize(step: Step) -> Slots:
    attribute = step.node.attribute
    mode, mapping = attribute("mode", "nearest"), attribute("coordinate_transformation_mode")
    if (step.node.opset or 0) < 11:
        has_kernel = mode in ("nearest", "linear")
    elif mode == "nearest":
        has_kernel = mapping == "asymmetric" and attribute("nearest_mode") == "floor"
    else:
        has_kernel = mode == "linear" and mapping in (
            None,
            "asymmetric",
            "align_corners",
            "half_pixel",
        )
    scales = _scales(step) if has_kernel and step.inputs[0].is_blocked else []
    is_whole = len(scales) == IMAGE_RANK and all(scale >= 1 and scale % 1 == 0 for scale in scales)
    return (0,) if is_whole and scales[:2] == [1, 1] else None


def _scales(resize: Step) -> list[float]:
    given = [size for size in resize.inputs[-1].elements or () if isinstance(size, int | float)]
    if len(resize.inputs) < 4:
        return given
    return [
        new / old for new, old in zip(given, resize.inputs[0].shape) if isinstance(old, int) and old
    ]


_ACTIVATIONS = "Gelu HardSigmoid HardSwish Relu Sigmoid Tanh"
_RULES = {
    **dict.fromkeys(_ACTIVATIONS.split(), Step.follow),
    **dict.fromkeys(("com.microsoft.Gelu", "com.microsoft.QuickGelu"), Step.follow),
    **dict.fromkeys(("Conv", FUSED_CONV), _conv),
    **dict.fromkeys(("AveragePool", "MaxPool"), _pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), _global_pool),
    **dict.fromkeys(("Add", "Sum"), _sum),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "BatchNormalization": _batch_normalization,
    "Concat": _concat,
    "Mul": _product,
}

ENGINES = tuple(
    Engine(name, layout, _RULES, ROUNDS, (0, 2, 3, 1), "it was compared with onnxruntime 1.32")
    for name, layout in (("onnxruntime-avx512", Layout.N16CX), ("onnxruntime-avx2", Layout.N8CX))
)
