"""Operators that reduce axes."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import reduce
from itertools import accumulate

from shapeir.dims import Dim, any_of, eq, ge, maximum, minimum, product, total
from shapeir.inference import (
    Axis,
    AxisMap,
    Contents,
    Op,
    Ratio,
    Span,
    Trait,
    Value,
    Whole,
    folds,
    rule,
)
from shapeir.inference.exactness import fits_double
from shapeir.ops import floats
from shapeir.ops.alignment import mixing
from shapeir.ops.ranges import sums
from shapeir.ops.unpadded import counted, unpadded
from shapeir.tensor import TensorShape

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_MOST_COMPARED = 16
_ON_INTEGERS: dict[str, Callable[[Sequence[Dim]], Dim]] = {
    "ReduceMax": lambda dims: reduce(maximum, dims),
    "ReduceMin": lambda dims: reduce(minimum, dims),
    "ReduceProd": product,
    "ReduceSum": total,
}


def reduced(x: TensorShape, axes: Iterable[int], keepdims: int) -> TensorShape:
    """Return `x` without `axes`, or with a size of 1 on each. Only a `keepdims` of 1 keeps them."""
    gone, keeps = set(axes), keepdims == 1
    dims = (1 if axis in gone else dim for axis, dim in enumerate(x) if keeps or axis not in gone)
    return x.with_dims(*dims)


def reducing(x: TensorShape, gone: Container[int], keepdims: int, *others: Whole) -> AxisMap:
    axes = [Axis() if index in gone else Axis(index) for index in range(x.rank)]
    result = [axis for axis in axes if keepdims == 1 or axis.label is not None]
    return AxisMap([axes, *others], [result])


def _reduction_axes(
    op: Op, x: TensorShape, *, keepdims: int, noop_with_empty_axes: int = 0
) -> AxisMap | None:
    given = op.numbers("axes")
    if given is None and op.has("axes"):
        return None
    chosen = given or range(0 if noop_with_empty_axes else x.rank)
    return reducing(x, {op.axis(axis, x) for axis in chosen}, keepdims, Whole.SIZES)


@rule(
    *(f"Reduce{name}" for name in _REDUCTIONS.split()),
    traits=Trait.ALONG_AXES,
    axes=_reduction_axes,
    ranges=sums.reduction,
)
def reduction(
    op: Op,
    x: TensorShape,
    axes: TensorShape | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> TensorShape:
    op.require_rank(axes, 1, name="axes")
    given = op.numbers("axes")
    if given is None and axes:
        kept = (dim if dim == 1 else op.fresh(high=maximum(dim, 1)) for dim in x)
        return TensorShape(kept if keepdims == 1 else None, x.dtype)
    if given:
        return reduced(x, (op.axis(axis, x) for axis in given), keepdims)
    if noop_with_empty_axes:
        return x
    return reduced(x, range(x.rank), keepdims) if keepdims == 1 else x.with_dims()


@folds(*_ON_INTEGERS)
def reduced_elements(op: Op, x: Value) -> Contents:
    if op.result.elements() != 1:
        return None
    is_extreme = op.op_type in ("ReduceMax", "ReduceMin")
    if x.shape.dtype.is_float:
        return _float_extreme(op, x) if is_extreme else None
    if x.integers and not (is_extreme and len(x.integers) > _MOST_COMPARED):
        found = _ON_INTEGERS[op.op_type](x.integers)
        may_round = op.is_exact and not is_extreme and not fits_double(found, *x.integers)
        return None if may_round else (found,)
    span, count = x.span, x.shape.elements()
    if span and span.attained and is_extreme and op.proves(ge(count, 1)):
        return (span.high if op.op_type == "ReduceMax" else span.low,)
    if span and span.low == span.high and op.op_type == "ReduceSum":
        return (span.low * count,)
    return None


def _float_extreme(op: Op, x: Value) -> Contents:
    """Return the largest or least of some sizes, which exporters compare as floats."""
    if x.elements is None or len(x.elements) == 1:
        return x.elements
    ratios = map(floats.as_ratio, x.elements)
    sizes = [ratio.numerator for ratio in ratios if ratio and ratio.denominator == 1]
    if not sizes or len(sizes) < len(x.elements):
        return None
    found = _ON_INTEGERS[op.op_type](sizes)
    return (float(found) if isinstance(found, int) else Ratio(found),)


def _arg_extreme_axes(op: Op, x: TensorShape, *, axis: int, keepdims: int) -> AxisMap:
    return reducing(x, [op.axis(axis, x)], keepdims)


@rule(
    "ArgMax",
    "ArgMin",
    traits=Trait.ALONG_AXES | Trait.POSITIONS,
    axes=_arg_extreme_axes,
    ranges=sums.position,
)
def arg_extreme(op: Op, x: TensorShape, *, axis: int, keepdims: int) -> TensorShape:
    axis = op.axis(axis, x)
    result = reduced(x, [axis], keepdims)
    op.require(
        any_of(ge(x[axis], 1), eq(result.elements(), 0)), "an axis that is not empty", x[axis]
    )
    return result


def _cumulative_axes(op: Op, x: TensorShape) -> AxisMap | None:
    given = op.numbers("axis")
    return mixing(x, op.axes(given, x), Whole.SIZES) if given else None


@rule("CumSum", "CumProd", traits=Trait.ALONG_AXES, axes=_cumulative_axes, ranges=sums.cumulative)
def cumulative(op: Op, x: TensorShape, axis: TensorShape) -> TensorShape:
    op.require_rank(axis, 0, 1, name="axis")
    op.require_single(axis, "axis")
    if x.has_rank and (axes := op.numbers("axis")):
        op.axis(axes[0], x)
    return x


@folds("CumSum")
def running_total(op: Op, x: Value, *, exclusive: int, reverse: int) -> Contents:
    axes, span = op.numbers("axis"), x.span
    if x.integers and x.shape.rank == 1:
        direction = -1 if reverse else 1
        sums = tuple(accumulate(x.integers[::direction], initial=0))
        return (sums[:-1] if exclusive else sums[1:])[::direction]
    if unpadded(x) and axes and not reverse:
        return counted(op, x, axes[0], bool(exclusive))
    if exclusive or reverse or not axes:
        return None
    if span and span.low == span.high and op.proves(ge(span.low, 0)):
        return Span(span.low, span.low * x.shape[axes[0]])
    return None
