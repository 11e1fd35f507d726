"""Operators that rescale or mask a tensor, and keep its shape."""

from collections.abc import Sequence

from shapeir.dims import divisible, ge
from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import Op, rule
from shapeir.ops.standard.quantization import dtype_named, require_scale
from shapeir.tensor import DType, TensorShape


@rule("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "LogCumSumExp")
def along_axis(op: Op, x: TensorShape, *, axis: int) -> TensorShape:
    op.axis(axis, x)
    return x


@rule("BatchNormalization")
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


@rule("InstanceNormalization")
def instance_normalization(
    op: Op, x: TensorShape, scale: TensorShape, bias: TensorShape
) -> TensorShape:
    op.require_rank(x, at_least=3)
    op.require_shape(scale, [x[1]], "scale")
    op.require_shape(bias, [x[1]], "bias")
    return x


@rule("GroupNormalization", since=21)
def group_normalization(
    op: Op, x: TensorShape, scale: TensorShape, bias: TensorShape, *, num_groups: int
) -> TensorShape:
    if num_groups < 1:
        op.fail(f"1 or more groups, but has {num_groups}")
    op.require_rank(x, at_least=2)
    need = f"channels that divide into {num_groups} groups"
    op.require(divisible(x[1], num_groups), need, x[1], spoils=False)
    count = x[1] if op.opset >= 21 else num_groups
    for name, operand in {"scale": scale, "bias": bias}.items():
        if operand.has_rank:
            require_scale(op, operand.with_dims(operand.elements()), name, count)
    return x


# ONNX has withdrawn the first version, with a scale for each group, but onnxruntime runs it.
by_group = rule("GroupNormalization", since=18, until=20, unofficial=True)(group_normalization)


@rule("LayerNormalization", since=17)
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
            op.require(ge(size, 1), "axes to normalise that are not empty", size, spoils=False)
        op.require_stretches(scale, x.dims, "scale")
        op.require_stretches(bias, x.dims, "bias")
        statistics = statistics.with_dims(*x[:axis], *[1] * (x.rank - axis))
    return x, statistics, statistics


@rule("RMSNormalization")
def rms_normalization(op: Op, x: TensorShape, scale: TensorShape, *, axis: int = -1) -> TensorShape:
    return layer_normalization(op, x, scale, axis=axis)[0].with_dtype(scale.dtype)


@rule("MeanVarianceNormalization", since=9)
def mean_variance_normalization(op: Op, x: TensorShape, *, axes: Sequence[int]) -> TensorShape:
    if not all(-x.rank <= axis < x.rank for axis in axes):
        op.warn(f"has the axes {list(axes)} at rank {x.rank}, which only onnxruntime allows")
    return x


@rule("LRN")
def local_response_normalization(op: Op, x: TensorShape, *, size: int) -> TensorShape:
    if size < 1:
        op.fail(f"a 'size' of 1 or more, but it is {size}")
    op.require_rank(x, at_least=3)
    return x


@rule("Dropout")
def dropout(
    op: Op,
    x: TensorShape,
    ratio: TensorShape | None = None,
    training_mode: TensorShape | None = None,
) -> tuple[TensorShape, TensorShape]:
    op.require_shape(ratio, (), "ratio")
    op.require_shape(training_mode, (), "training mode")
    return x, x.with_dtype(DType.BOOL) if op.opset >= 10 else x


@rule("SwiGLU", "GeGLU")
def gated(op: Op, gate: TensorShape, x: TensorShape, *, approximate: str = "none") -> TensorShape:
    op.require_choice("approximate", approximate, ("none", "tanh"))
    if gate.has_rank:
        op.require_shape(x, gate.dims, "second input")
    return gate if gate.has_rank else x
