"""Operators that onnxruntime adds to the default domain: early drafts, and TensorRT's plugins."""

from collections.abc import Sequence

from shapeir.dims import Dim, ge, le
from shapeir.inference import Op, Trait, rule
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    FLOATS,
    INDICES,
    Operand,
    Outputs,
    one_type,
    require_any_shape,
)
from shapeir.ops.standard.slicing import slice_
from shapeir.ops.windows import per_axis
from shapeir.tensor import DType, TensorShape, Type

_LAST_DRAFT = 9  # ONNX dropped its experimental operators in opset 10


@rule("Affine", "Scale", until=_LAST_DRAFT, unofficial=True, traits=Trait.ELEMENTWISE)
def activation(op: Op, x: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x")
    return x


@rule(
    "ParametricSoftplus", "ScaledTanh", until=_LAST_DRAFT, unofficial=True, traits=Trait.ELEMENTWISE
)
def parametric(op: Op, x: TensorShape, *, alpha: float, beta: float) -> TensorShape:
    return activation(op, x)


early_thresholded_relu = rule(
    "ThresholdedRelu", until=_LAST_DRAFT, unofficial=True, traits=Trait.ELEMENTWISE
)(activation)


def _mean_variance_axes(op: Op, *, across_channels: int = 0) -> str:
    """Return axes with a mixed batch: onnxruntime takes the statistics over all of its rows."""
    return "~... -> ~..." if across_channels else "~n c ~s... -> ~n c ~s..."


@rule("MeanVarianceNormalization", until=8, unofficial=True, axes=_mean_variance_axes)
def early_mean_variance(op: Op, x: TensorShape) -> TensorShape:
    op.require_rank(x, at_least=2)
    return activation(op, x)


@rule(
    "MemcpyFromHost",
    "MemcpyToHost",
    containers=True,
    unofficial=True,
    traits=Trait.ELEMENTWISE | Trait.VIEW,
    axes="... -> ...",
)
def copy(op: Op, x: Type) -> Type:
    return x


@rule("ImageScaler", until=_LAST_DRAFT, unofficial=True, axes="n ~c h w -> n ~c h w")
def image_scaler(op: Op, x: TensorShape, *, bias: Sequence[float]) -> TensorShape:
    op.require_rank(x, at_least=4)
    op.require_equal(x[1], len(bias), "numbers of channels and of biases")
    return activation(op, x)


@rule(
    "Crop", until=_LAST_DRAFT, unofficial=True, traits=Trait.COPIES, axes="n c ~h ~w -> n c ~h ~w"
)
def crop(
    op: Op, x: TensorShape, *, border: Sequence[int], scale: Sequence[int] = ()
) -> TensorShape:
    x = activation(op, op.ranked(x, 4))
    left, top, right, bottom = per_axis(op, "border", 4, 0)
    sizes: Sequence[Dim] = x[2] - top - bottom, x[3] - left - right
    for size in sizes:
        op.require(ge(size, 0), "an image no smaller than its borders, but that leaves {}", size)
    if scale:
        sizes = per_axis(op, "scale", 2, 0)
        for size, room in zip(sizes, (x[2] - top, x[3] - left)):
            op.require(le(size, room), "a crop within the image, but gets {} of {}", size, room)
    return x.with_dims(*x[:2], *sizes)


@rule("DynamicSlice", until=_LAST_DRAFT, unofficial=True, traits=Trait.COPIES, axes=slice_.axes)
def dynamic_slice(
    op: Op, x: TensorShape, starts: TensorShape, ends: TensorShape, axes: Operand = None
) -> TensorShape:
    one_type(op, INDICES, "starts ends axes")
    return slice_(op, x, starts, ends, axes)


@rule("EfficientNMS_TRT", unofficial=True, axes="n _..., n _..., n _... -> n _, n _ _, n _, n _")
def efficient_nms(
    op: Op,
    boxes: TensorShape,
    scores: TensorShape,
    anchors: Operand = None,
    *,
    max_output_boxes: int,
) -> Outputs:
    one_type(op, FLOATS, "boxes scores anchors")
    op.require_at_least(1, max_output_boxes=max_output_boxes)
    op.require_rank(scores, at_least=3, name="scores")
    batch, count, classes = scores[:3]
    shapes = (batch, count, 4), (batch, count, 1, 4), (batch, count, classes, 4)
    require_any_shape(op, boxes, "input 'boxes'", *shapes)
    kept = scores.with_dims(batch, max_output_boxes)
    found = TensorShape((batch, 1), DType.INT32)
    return found, kept.with_dims(*kept, 4), kept, kept.with_dtype(DType.INT32)


def _pyramid_axes(op: Op, boxes: TensorShape, *levels: TensorShape) -> str:
    return f"n r _{', n c _ _' * len(levels)} -> n r c _ _"


@rule("MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT", unofficial=True, axes=_pyramid_axes)
def pyramid_crop(
    op: Op, boxes: TensorShape, finest: TensorShape, *coarser: TensorShape, pooled_size: int
) -> TensorShape:
    one_type(op, FLOATS, "boxes finest")
    op.require_at_least(1, pooled_size=pooled_size)
    channels = op.ranked(finest, 4, "feature map")[1]
    return finest.with_dims(*op.ranked(boxes, 3, "boxes")[:2], channels, pooled_size, pooled_size)


@rule(
    "DisentangledAttention_TRT",
    unofficial=True,
    axes="n ~q ~k, n ~q _, n ~k _ -> n ~q ~k",
    macs=macs.uncounted,
)
def disentangled_attention(
    op: Op, c2c: TensorShape, c2p: TensorShape, p2c: TensorShape
) -> TensorShape:
    one_type(op, FLOATS, "c2c c2p p2c")
    return c2c
