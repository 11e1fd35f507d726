"""Operators that rescale or mask a tensor, and keep its shape."""

from collections.abc import Sequence

from shapeir.dims import divisible, ge
from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import Axis, AxisMap, Op, Trait, numbered, rule
from shapeir.ops.alignment import broadcast_term, mixing
from shapeir.ops.ranges import norms, selections
from shapeir.ops.standard.quantization import dtype_named, require_scale
from shapeir.tensor import DType, TensorShape

_BY_GROUP = "n ~c ~s..., *, * -> n ~c ~s..."


def _along_axis_axes(op: Op, x: TensorShape, *, axis: int) -> AxisMap:
    """Before opset 13, Softmax and its relatives flatten the axes from `axis` on."""
    axis = op.axis(axis, x)
    flattens = op.opset < 13 and op.op_type != "LpNormalization"
    return mixing(x, range(axis, x.rank if flattens else axis + 1))


@rule(
    "Softmax",
    "LogSoftmax",
    "Hardmax",
    "LpNormalization",
    "LogCumSumExp",
    traits=Trait.ALONG_AXES,
    axes=_along_axis_axes,
    ranges=norms.along_axis,
)
def along_axis(op: Op, x: TensorShape, *, axis: int) -> TensorShape:
    op.axis(axis, x)
    return x


def _trains_by_attribute(op: Op) -> bool:
    return op.opset < 7 and not op.attribute("is_test")


def _batch_normalization_axes(op: Op, x: TensorShape, *, spatial: int = 1) -> AxisMap:
    """In training, the statistics come from the whole batch."""
    channels = range(1, min(x.rank, 2) if spatial else x.rank)
    trains = op.output_count > 1 or op.attribute("training_mode") or _trains_by_attribute(op)
    axes = numbered(x.rank, set(range(x.rank)).difference(channels) if trains else ())
    statistics = [[axes[index] for index in channels] or [Axis()]] * 4
    return AxisMap([axes, *statistics], [axes, *statistics])


@rule(
    "BatchNormalization",
    traits=Trait.CHANNELS_FIRST,
    axes=_batch_normalization_axes,
    ranges=norms.batch_normalization,
)
def batch_normalization(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    bias: TensorShape,
    mean: TensorShape,
    variance: TensorShape,
    *,
    spatial: int = 1,
    training_mode: int | None = None,
) -> tuple[TensorShape, ...]:
    if training_mode is not None and op.output_count != (wanted := 3 if training_mode else 1):
        mode = "training" if training_mode else "inference"
        op.fail(f"{wanted} of its outputs in {mode}, but has {op.output_count}", code=WRONG_ARITY)
    op.require_rank(x, at_least=1)
    if x.has_rank:
        channels = (x[1:2] if spatial else x[1:]) or (1,)
        operands = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
        for name, operand in operands.items():
            op.require_shape(operand, channels, name)
    return x, mean, variance, mean, variance


@rule(
    "InstanceNormalization",
    traits=Trait.CHANNELS_FIRST,
    axes="n c ~s..., c, c -> n c ~s...",
    ranges=norms.by_group,
)
def instance_normalization(
    op: Op, x: TensorShape, scale: TensorShape, bias: TensorShape
) -> TensorShape:
    op.require_rank(x, at_least=3)
    op.require_shape(scale, [x[1]], "scale")
    op.require_shape(bias, [x[1]], "bias")
    return x


@rule(
    "GroupNormalization",
    since=21,
    traits=Trait.CHANNELS_FIRST,
    axes=_BY_GROUP,
    ranges=norms.by_group,
)
def group_normalization(
    op: Op, x: TensorShape, scale: TensorShape, bias: TensorShape, *, num_groups: int
) -> TensorShape:
    op.require_at_least(1, num_groups=num_groups)
    op.require_rank(x, at_least=2)
    need = f"channels that divide into {num_groups} groups"
    op.require(divisible(x[1], num_groups), need, x[1], affects_dims=False)
    count = x[1] if op.opset >= 21 else num_groups
    for name, operand in {"scale": scale, "bias": bias}.items():
        if operand.has_rank:
            require_scale(op, operand.with_dims(operand.elements()), name, count)
    return x


# ONNX has withdrawn the first version, with a scale for each group, but onnxruntime runs it.
by_group = rule(
    "GroupNormalization",
    since=18,
    until=20,
    unofficial=True,
    traits=Trait.CHANNELS_FIRST,
    axes=_BY_GROUP,
    ranges=norms.by_group,
)(group_normalization)


def layer_normalization_axes(
    op: Op, x: TensorShape, scale: TensorShape, bias: TensorShape | None = None, *, axis: int = -1
) -> AxisMap:
    axis = op.axis(axis, x)
    axes = numbered(x.rank, range(axis, x.rank))
    statistics = [*axes[:axis], *[Axis()] * (x.rank - axis)]
    inputs = [axes, broadcast_term(scale, axes), broadcast_term(bias, axes)]
    return AxisMap(inputs, [axes, statistics, statistics])


@rule(
    "LayerNormalization",
    since=17,
    traits=Trait.ALONG_AXES | Trait.BROADCASTS,
    axes=layer_normalization_axes,
    ranges=norms.layer_normalization,
)
def layer_normalization(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    bias: TensorShape | None = None,
    *,
    axis: int = -1,
    stash_type: int = 1,
) -> tuple[TensorShape, ...]:
    statistics = TensorShape(None, dtype_named(op, "stash_type", stash_type))
    if x.has_rank:
        axis = op.axis(axis, x)
        for size in x[axis:]:
            op.require(
                ge(size, 1), "axes to normalise that are not empty", size, affects_dims=False
            )
        op.require_stretches(scale, x.dims, "scale")
        op.require_stretches(bias, x.dims, "bias")
        statistics = statistics.with_dims(*x[:axis], *[1] * (x.rank - axis))
    return x, statistics, statistics


@rule(
    "RMSNormalization",
    traits=Trait.ALONG_AXES | Trait.BROADCASTS,
    axes=layer_normalization_axes,
    ranges=norms.rms_normalization,
)
def rms_normalization(op: Op, x: TensorShape, scale: TensorShape, *, axis: int = -1) -> TensorShape:
    return layer_normalization(op, x, scale, axis=axis)[0].with_dtype(scale.dtype)


def _mean_variance_axes(op: Op, x: TensorShape, *, axes: Sequence[int]) -> AxisMap:
    are_valid = axes and all(-x.rank <= axis < x.rank for axis in axes)
    return mixing(x, axes if are_valid else range(x.rank))


@rule("MeanVarianceNormalization", since=9, axes=_mean_variance_axes, ranges=selections.any_bits)
def mean_variance_normalization(op: Op, x: TensorShape, *, axes: Sequence[int]) -> TensorShape:
    if not all(-x.rank <= axis < x.rank for axis in axes):
        op.warn(f"has the axes {list(axes)} at rank {x.rank}, which only onnxruntime allows")
    return x


@rule(
    "LRN", traits=Trait.CHANNELS_FIRST, axes="n ~c s... -> n ~c s...", ranges=norms.local_response
)
def local_response_normalization(op: Op, x: TensorShape, *, size: int) -> TensorShape:
    op.require_at_least(1, size=size)
    op.require_rank(x, at_least=3)
    return x


def random_in_training(op: Op) -> Trait:
    """Return the trait of a dropout that may train."""
    mode = op.value("training_mode")
    is_standard = op.op_type == "Dropout"
    may_train = mode.integers != (0,) if mode else is_standard and _trains_by_attribute(op)
    return Trait.RANDOM if may_train else Trait.NONE


def _dropout_axes(op: Op) -> str:
    """In training, each position draws its own random number."""
    return "~..., *, * -> ~..., ~..." if random_in_training(op) else "..., *, * -> ..."


@rule(
    "Dropout",
    traits=Trait.ELEMENTWISE,
    axes=_dropout_axes,
    ranges=norms.dropout,
    node_traits=random_in_training,
)
def dropout(
    op: Op,
    x: TensorShape,
    ratio: TensorShape | None = None,
    training_mode: TensorShape | None = None,
) -> tuple[TensorShape, TensorShape]:
    op.require_shape(ratio, (), "ratio")
    op.require_shape(training_mode, (), "training mode")
    return x, x.with_dtype(DType.BOOL) if op.opset >= 10 else x


@rule("SwiGLU", "GeGLU", traits=Trait.ELEMENTWISE, ranges=norms.gated)
def gated(op: Op, gate: TensorShape, x: TensorShape, *, approximate: str = "none") -> TensorShape:
    op.require_choice("approximate", approximate, ("none", "tanh"))
    if gate.has_rank:
        op.require_shape(x, gate.dims, "second input")
    return gate if gate.has_rank else x
