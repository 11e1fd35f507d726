"""The ranges of reductions, pools and products, which add up many elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod

from shapeir.inference.intervals import NOTHING, Interval, hull
from shapeir.inference.range_op import RangeOp
from shapeir.inference.rounding import FLOATS, rounded
from shapeir.ops.ranges.arithmetic import power
from shapeir.ops.ranges.curves import RELATIVE_ERROR, log, sqrt
from shapeir.tensor import DType

ZERO, ONE = Interval(0, 0), Interval(1, 1)
_LONGEST_RUN = 1 << 16  # of additions whose errors pile up. Runtimes split longer sums


def summed(op: RangeOp, term: Interval, count: Interval) -> Interval:
    """Return the range of a sum of `count` terms, in any order."""
    found = (term.finite * count).widened(_error(op, count))
    found |= Interval(inf, -inf, *term[2:]) | (ZERO if count.low < 1 else NOTHING)
    partial = _accumulated(op, found)
    return found.or_nan(partial.minus_inf and partial.plus_inf)


def averaged(op: RangeOp, term: Interval, count: Interval) -> Interval:
    """Return the range of a mean, whose sum may overflow before it is divided."""
    total = summed(op, term, count)
    partial = _accumulated(op, total)
    if op.result.dtype.is_integer:
        return (term if partial[:2] == total[:2] else partial) | (
            ZERO if count.low < 1 else NOTHING
        )
    found = term.widened(_error(op, count)) | Interval(inf, -inf, *partial[2:])
    return found | Interval(0, 0, nan=True) if count.low < 1 else found


def _error(op: RangeOp, count: Interval) -> float:
    step = min(op.epsilon, FLOATS[DType.FLOAT].epsilon)
    return (min(count.high, _LONGEST_RUN) + 4) * step


def _accumulated(op: RangeOp, total: Interval) -> Interval:
    """Return a sum as a runtime holds it, which is in float32 for the smaller floats."""
    dtype = op.result.dtype
    return rounded(total, DType.FLOAT if dtype.is_float and dtype.bits < 32 else dtype)


def multiplied(op: RangeOp, factor: Interval, count: Interval) -> Interval | None:
    """Return the range of a product of `count` factors."""
    if not factor.is_finite or not factor.has_finite:
        return None
    size = power(abs(factor), count.within(0)).widened(_error(op, count))
    size |= ZERO if size.low < 1 else NOTHING
    if factor.magnitude <= 1:
        size = size.within(high=1)
    partial = _accumulated(op, size)
    found = size if factor.low >= 0 else size | -size
    return found.or_nan(partial.plus_inf and 0 in factor)


def _root(op: RangeOp, x: Interval, count: Interval, order: float) -> Interval:
    """Return the range of an Lp norm. Its powers may overflow or vanish."""
    if order == 1:
        return summed(op, abs(x), count)
    terms = _accumulated(op, power(abs(x), Interval.of(order)))
    total = _accumulated(op, summed(op, terms, count))
    return sqrt(total) if order == 2 else power(total, Interval.of(1 / order))


def _extreme(op: RangeOp, x: Interval, count: Interval, is_max: bool) -> Interval:
    """Of no elements, or of NaN alone, a runtime gives the number that it starts from."""
    if count.low >= 1 and not x.nan and not (x.minus_inf if is_max else x.plus_inf):
        return x
    if not op.result.dtype.is_float:
        return Interval()
    largest = FLOATS.get(op.result.dtype, FLOATS[DType.FLOAT]).largest
    start = Interval.of(largest, inf)
    return x | (-start if is_max else start)


def reduction(op: RangeOp, x: Interval, *, noop_with_empty_axes: int = 0) -> Interval | None:
    axes = op.attribute("axes") or op.numbers(1)
    if axes is None and op.has_input(1):
        count = op.count(0) | ONE
    else:
        count = op.count(0, axes or (() if noop_with_empty_axes else None))
    found = _reduced(op, x, count)
    # Some releases of onnxruntime hand the input on as it is, without the square or the logarithm.
    return found | x if found and noop_with_empty_axes and not axes else found


def _reduced(op: RangeOp, x: Interval, count: Interval) -> Interval | None:
    match op.op_type.removeprefix("Reduce"):
        case "Sum":
            return summed(op, x, count)
        case "Mean":
            return averaged(op, x, count)
        case "Max" | "Min" as name:
            return _extreme(op, x, count, name == "Max")
        case "Prod":
            return multiplied(op, x, count)
        case "L1":
            return _root(op, x, count, 1)
        case "L2":
            return _root(op, x, count, 2)
        case "SumSquare":
            return summed(op, x.squared(), count)
        case "LogSum":
            return log(_accumulated(op, summed(op, x, count)))
    if not x.is_finite or count.low < 1:
        return Interval(nan=x.nan or x.may_be_inf, minus_inf=True, plus_inf=x.plus_inf or x.nan)
    return (x + log(count)).widened(RELATIVE_ERROR, RELATIVE_ERROR)


def position(op: RangeOp, *, axis: int = 0) -> Interval:
    """Return the range of the positions on an axis of the first input."""
    return Interval(0, max(op.count(0, [axis]).high - 1, 0))


def cumulative(op: RangeOp, x: Interval, *, exclusive: int = 0) -> Interval | None:
    longest = op.count(0, op.numbers(1)).high
    count = Interval(0, max(longest - 1, 0)) if exclusive else Interval(1, max(longest, 1))
    if op.op_type == "CumProd":
        return multiplied(op, x, count)
    # A runtime may round each running total to the dtype, as it stores them all.
    found = summed(op, x, count).widened(min(longest, _LONGEST_RUN) * op.epsilon)
    stored = rounded(found, op.result.dtype)
    return found.or_nan(stored.minus_inf and stored.plus_inf)


def pool(op: RangeOp, x: Interval) -> Interval | Sequence[Interval] | None:
    if op.op_type.startswith("Global"):
        shape = op.shape(0)
        count = op.count(0, range(2, shape.rank) if shape.has_rank else None)
    else:
        kernel = op.attribute("kernel_shape", ())
        # A window holds no element only if padding or dilation lets it miss the whole map.
        pads, dilations = op.attribute("pads", ()), op.attribute("dilations", ())
        is_padded = any(pads) or op.attribute("auto_pad", "").startswith("SAME")
        is_padded |= bool(op.attribute("ceil_mode"))
        may_miss = any(pad >= size for pad, size in zip(pads, kernel * 2))
        may_miss |= is_padded and max(dilations, default=1) > 1
        count = Interval(int(not may_miss), prod(kernel))
        x |= ZERO if op.attribute("count_include_pad") and "Average" in op.op_type else NOTHING
    if "Max" in op.op_type:
        return [_extreme(op, x, count, is_max=True), Interval(-1, op.count(0).high)]
    if "Average" in op.op_type:
        return averaged(op, x, count)
    return _root(op, x, count, op.attribute("p")) if op.attribute("p", 0) > 0 else None


def _dot(op: RangeOp, a: Interval, b: Interval, count: Interval) -> Interval:
    products = a * b
    # Each product may vanish, or be rounded up to the least number of its type.
    return summed(op, products | _accumulated(op, products) if op.epsilon else products, count)


def _plus(op: RangeOp, total: Interval, bias: Interval | None) -> Interval:
    """Add a bias. Where the sum starts from it, each addition rounds it."""
    if bias is None:
        return total
    found = total + bias.widened(RELATIVE_ERROR * 100 if op.epsilon else 0)
    partial = _accumulated(op, total) + bias
    return found | Interval(inf, -inf, *partial[2:])


def matmul(op: RangeOp, a: Interval, b: Interval) -> Interval:
    return _dot(op, a, b, op.count(0, [-1]))


def gemm(op: RangeOp, a: Interval, b: Interval, c: Interval | None, *, transA: int = 0) -> Interval:
    total = _dot(op, a, b, op.count(0, [0 if transA else 1]))
    total = (total | _accumulated(op, total)) * op.attribute("alpha", 1.0)
    beta = op.attribute("beta", 1.0)
    return _plus(op, total, c and (c * beta | (NOTHING if beta else ZERO)))


def matmul_integer(
    op: RangeOp, a: Interval, b: Interval, a_zero: Interval | None, b_zero: Interval | None
) -> Interval:
    return matmul(op, a - (a_zero or 0), b - (b_zero or 0))


def convolution(op: RangeOp, x: Interval, w: Interval, bias: Interval | None) -> Interval:
    shape = op.shape(1)
    summing = range(shape.rank) if shape.has_rank else None
    outputs = 1 if op.op_type == "ConvTranspose" else 0
    count = op.count(1, summing and [axis for axis in summing if axis != outputs])
    count |= ZERO if outputs else NOTHING  # a stride can leave gaps
    is_padded = any(op.attribute("pads", ())) or op.attribute("auto_pad", "").startswith("SAME")
    return _plus(op, _dot(op, x | ZERO if is_padded else x, w, count), bias)


def convolution_integer(
    op: RangeOp, x: Interval, w: Interval, x_zero: Interval | None, w_zero: Interval | None
) -> Interval:
    return convolution(op, x - (x_zero or 0), w - (w_zero or 0), None)


def einsum(op: RangeOp, first: Interval, *others: Interval, equation: str) -> Interval | None:
    """With more than two operands, the order of the sums and products is not known."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(others) > 1 or ("..." in left and arrow and "..." not in right):
        return None
    counts: dict[str, Interval] = {}
    for slot, term in enumerate(left.split(",")):
        before, _, after = term.partition("...")
        for axis, label in (*enumerate(before), *enumerate(after, -len(after))):
            if label not in right if arrow else left.count(label) > 1:
                counts[label] = hull([counts.get(label), op.count(slot, [axis])])
    count = ONE
    for size in counts.values():
        count *= size
    return _dot(op, first, others[0] if others else ONE, count)


def blended(op: RangeOp, x: Interval) -> Interval:
    """Return the range of weighted means of the elements, where a weight may be 0."""
    found = x.widened(RELATIVE_ERROR + 4 * op.epsilon)
    return found.or_nan(x.may_be_inf)
