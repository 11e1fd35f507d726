"""Operators that pick elements by their values."""

from shapeir.dims import Dim, ge, le, maximum, minimum, total
from shapeir.findings.operators import INVALID_OPERAND
from shapeir.inference import Axis, AxisMap, Op, Span, Trait, Use, Value, Whole, numbered, rule
from shapeir.ops.alignment import mixing
from shapeir.ops.ranges import selections
from shapeir.tensor import DType, TensorShape


def _top_k_axes(op: Op, x: TensorShape, *, axis: int) -> AxisMap:
    axes = numbered(x.rank, [op.axis(axis, x)])
    return AxisMap([axes, Whole.SIZES], [axes, axes])


@rule("TopK", traits=Trait.ALONG_AXES | Trait.POSITIONS, axes=_top_k_axes, ranges=selections.top_k)
def top_k(
    op: Op, x: TensorShape, k: TensorShape | None = None, *, axis: int
) -> tuple[TensorShape, TensorShape]:
    op.require_shape(k, [1], "k")
    axis, count = op.axis(axis, x), op.scalar("k")
    op.require(ge(count, 0), "a k of 0 or more", count, code=INVALID_OPERAND)
    need = "a k no larger than its axis, but k is {} and the axis has size {}"
    op.require(le(count, x[axis]), need, count, x[axis])
    y = x.with_dim(axis, count)
    return y, y


@rule(
    "NonZero", traits=Trait.SEARCH | Trait.POSITIONS, axes="_... -> _ _", ranges=selections.non_zero
)
def non_zero(op: Op, x: TensorShape) -> Value:
    if not x.has_rank:
        return Value(x.with_dims(op.unknown(), op.fresh()))
    if x.is_scalar:
        op.warn("gives one row for a scalar in onnxruntime, and none by the spec")
    value = op.value("x")
    elements = value.elements if value else None
    if x.rank == 1 and elements and all(isinstance(element, int | float) for element in elements):
        places = tuple(index for index, element in enumerate(elements) if element)
        return Value(x.with_dims(1, len(places)), places)
    count = _count_true(op, "x", x.elements())
    if x.rank == 1 and count == x[0]:
        return Value(x.with_dims(1, count), Span(0, count - 1, step=1))
    return Value(x.with_dims(x.rank or 1, count))


def _compress_axes(op: Op, x: TensorShape, *, axis: int | None = None) -> AxisMap | str:
    if axis is None:
        return "_..., _ -> _"
    axis = op.axis(axis, x)
    return mixing(x, [axis], [Axis(axis, Use.MIXED)])


@rule("Compress", traits=Trait.SEARCH | Trait.COPIES, axes=_compress_axes)
def compress(
    op: Op, x: TensorShape, condition: TensorShape, *, axis: int | None = None
) -> TensorShape:
    op.require_rank(x, at_least=1)
    length = op.ranked(condition, 1, "condition")[0]
    if axis is None and not x.has_rank:
        return x.with_dims(op.fresh(high=length))
    size = x.elements() if axis is None else x[op.axis(axis, x)]
    count = _count_true(op, "condition", minimum(size, length))
    return x.with_dims(count) if axis is None else x.with_dim(axis, count)


def _count_true(op: Op, name: str, length: Dim) -> Dim:
    """Return how many of the first `length` elements of an input are not 0."""
    value = op.value(name)
    assert value
    span = value.span
    if length == 0 or (span and op.proves(ge(span.low, 1))):
        return length
    if isinstance(length, int):
        if (array := op.array(name)) is not None and array.dtype.kind in "biuf":
            return int(array.ravel()[:length].astype(bool).sum())
        if value.integers and value.shape.dtype is DType.BOOL:
            return total(value.integers[:length])
    return op.fresh(high=length)


def _unique_axes(op: Op, *, axis: int | None = None) -> str:
    """Whole slices are compared, so no axis is kept."""
    return "_... -> _, _, _, _" if axis is None else "~... -> ~..., _, _, _"


@rule("Unique", traits=Trait.SEARCH, axes=_unique_axes, ranges=selections.unique)
def unique(op: Op, x: TensorShape, *, axis: int | None = None) -> tuple[TensorShape, ...]:
    if axis is None and not x.has_rank:
        size: Dim = op.unknown()
    else:
        size = x.elements() if axis is None else x[op.axis(axis, x)]
    count = size if size in (0, 1) else op.fresh(int(op.proves(ge(size, 1))), size)
    y = x.with_dims(count) if axis is None else x.with_dim(axis, count)
    return y, x.with_dims(count), x.with_dims(size), x.with_dims(count)


@rule(
    "NonMaxSuppression", traits=Trait.SEARCH, axes="n b _, n _ b -> _ _", ranges=selections.counts
)
def non_max_suppression(
    op: Op,
    boxes: TensorShape,
    scores: TensorShape,
    max_output_boxes_per_class: TensorShape | None = None,
    *,
    center_point_box: int,
) -> TensorShape:
    op.require_choice("center_point_box", center_point_box, (0, 1))
    boxes, scores = op.ranked(boxes, 3, "boxes"), op.ranked(scores, 3, "scores")
    op.require_shape(boxes, [None, None, 4], "input 'boxes'")
    batch = op.require_equal(boxes[0], scores[0], "batch sizes")
    count = op.require_equal(boxes[1], scores[2], "numbers of boxes and of scores")
    limit = op.scalar("max_output_boxes_per_class", 0)
    most = batch * scores[1] * minimum(count, maximum(limit, 0))
    return TensorShape([0 if most == 0 else op.fresh(high=most), 3], DType.INT64)
