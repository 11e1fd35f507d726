"""The ranges of elementwise operators of several inputs, and of casts."""

from __future__ import annotations

import operator
from functools import reduce
from math import inf, isinf, trunc

import numpy as np

from shapeir.inference.intervals import ANYTHING, NOTHING, Interval, hull
from shapeir.inference.range_op import RangeOp
from shapeir.inference.rounding import rounded
from shapeir.ops.ranges.curves import RELATIVE_ERROR, leaky, truth
from shapeir.tensor import DType

_EXACT_IN_DOUBLE = 2**53


def elementwise(op: RangeOp, a: Interval, *others: Interval) -> Interval | None:
    match op.op_type:
        case "Max":
            return reduce(Interval.maximum, others, a)
        case "Min":
            return reduce(Interval.minimum, others, a)
        case "Sum":
            return _sum(op, a, *others)
        case "Mean":
            return (_sum(op, a, *others) / (len(others) + 1)).widened(4 * op.epsilon)
        case "Where":
            return hull([others[0] if a.high > 0 else None, others[1] if a.low < 1 else None])
    return _binary(op, a, others[0])


def _sum(op: RangeOp, *terms: Interval) -> Interval:
    """Runtimes differ in whether they round each partial sum."""
    stepwise = reduce(lambda total, term: rounded(total + term, op.result.dtype), terms)
    return stepwise | reduce(operator.add, terms).widened(
        len(terms) * op.epsilon * (len(terms) > 2)
    )


def _binary(op: RangeOp, a: Interval, b: Interval) -> Interval | None:
    match op.op_type:
        case "Add":
            return a + b
        case "Sub":
            return a - b
        case "Mul":
            return a.squared() if op.same(0, 1) else a * b
        case "Div" if op.result.dtype.is_integer:
            return _truncated((a / b.within(1) | a / b.within(high=-1)).finite)
        case "Div":
            return a / b
        case "Mod":
            return _remainder(op, a, b)
        case "Pow":
            return _truncated(power(a, b)) if op.result.dtype.is_integer else power(a, b)
        case "And":
            return a.minimum(b)
        case "Or":
            return a.maximum(b)
        case "Xor":
            return abs(a - b)
        case "BitwiseAnd" if a.low >= 0 or b.low >= 0:
            return Interval(0, min(x.high for x in (a, b) if x.low >= 0))
        case "BitwiseOr" | "BitwiseXor" if a.low >= 0 and b.low >= 0:
            return Interval(0, 0) | (a + b)
        case "BitShift" if op.attribute("direction") == "RIGHT" and a.low >= 0:
            return Interval(0, 0) | a
    return _compared(op, a, b)


def _compared(op: RangeOp, a: Interval, b: Interval) -> Interval | None:
    has_nan = a.nan or b.nan
    if op.op_type.startswith("Less"):
        a, b = b, a
    match op.op_type:
        case "Greater" | "Less":
            return truth(a.most > b.least, a.least <= b.most or has_nan)
        case "GreaterOrEqual" | "LessOrEqual":
            return truth(a.most >= b.least, a.least < b.most or has_nan)
        case "Equal":
            is_same = a.number is not None and a.number == b.number
            return truth(a.least <= b.most and b.least <= a.most, not is_same)
    return None


def _remainder(op: RangeOp, a: Interval, b: Interval) -> Interval:
    is_integer = op.result.dtype.is_integer
    if b.may_be_inf:
        return (a.finite | Interval(0, 0) | b).or_nan()
    if op.attribute("fmod"):  # with the sign of the dividend
        most = max(b.magnitude - is_integer, 0)
        found = (a.finite | Interval(0, 0)).within(-most, most)
    else:
        found = Interval(min(b.low + is_integer, 0), max(b.high - is_integer, 0))
        found = found.within(high=a.high) if a.low >= 0 and b.low >= 0 else found
    return found.or_nan(not is_integer and (0 in b or b.nan or not a.is_finite))


def power(base: Interval, exponent: Interval) -> Interval:
    """Return the range of `base` to the power of `exponent`."""
    number = exponent.number
    if number == 2:
        return base.squared().widened(RELATIVE_ERROR)
    if number is not None and number > 0 and number % 1 == 0:
        return base.through(lambda x: x ** float(number), 0).widened(RELATIVE_ERROR)
    if number is not None and base.is_finite and base.has_finite and base.high < 0:
        if number % 1:
            return NOTHING.or_nan()
        return base.through(lambda x: x ** float(number)).widened(RELATIVE_ERROR)
    found = _power_of_size(abs(base), exponent)
    if base.nan or exponent.nan:
        found |= Interval(1, 1, nan=True)
    is_whole = number is not None and number % 1 == 0
    may_be_odd = number is None or number % 2 == 1
    if may_be_odd and (base.least < 0 or (0 in base and exponent.least < 0)):  # 0 may be -0
        found |= -found
    return found.or_nan(base.least < 0 and not is_whole).widened(RELATIVE_ERROR)


def _power_of_size(size: Interval, exponent: Interval) -> Interval:
    """Return the range of a power whose base is 0 or more. It is monotonic in both."""
    if exponent.is_bounded and exponent.is_finite and exponent.has_finite:
        low, high = float(exponent.low), float(exponent.high)
        found = size.through(lambda x: x**low) | size.through(lambda x: x**high)
        return found | Interval(0, inf) if found.plus_inf and low < high else found
    if (exponent.least >= 0 and size.most <= 1) or (exponent.most <= 0 and size.least >= 1):
        return Interval(0, 1)
    by_zero = 0 in size and exponent.least < 0
    return Interval(0, inf, plus_inf=size.plus_inf or by_zero or not exponent.is_finite)


def _truncated(x: Interval) -> Interval:
    """Return the range of the elements once they are cut to whole numbers."""
    if any(isinstance(end, float) and _EXACT_IN_DOUBLE <= abs(end) < inf for end in x[:2]):
        x = x.widened(2 / _EXACT_IN_DOUBLE)
    low, high = (end if isinf(end) else trunc(end) for end in x[:2])
    return x._replace(low=low, high=high)


def prelu(op: RangeOp, x: Interval, slope: Interval) -> Interval:
    """Older runtimes multiply the side that does not apply by 0, which turns inf into NaN."""
    return leaky(x, slope).or_nan(not (x | slope).is_finite)


def clip(op: RangeOp, x: Interval, low: Interval | None, high: Interval | None) -> Interval:
    """A bound that is omitted is the largest finite number, but not in every runtime."""
    low, high = low or _bound(op, "min"), high or _bound(op, "max")
    if low:
        x = x.maximum(low)
    elif x.minus_inf:
        x |= Interval(-inf, -1)
    if high:
        return x.minimum(high)
    return x | Interval(1, inf) if x.plus_inf else x


def _bound(op: RangeOp, name: str) -> Interval | None:
    number = op.attribute(name)
    is_default = number is None or abs(number) == np.finfo(np.float32).max
    return None if is_default else rounded(Interval.of(number), op.result.dtype)


def cast(op: RangeOp, x: Interval) -> Interval:
    source, target = op.shape(0).dtype, op.result.dtype
    if source is DType.STRING:
        return ANYTHING
    if target is DType.BOOL:
        return truth(x.number != 0, 0 in x)
    if target.is_integer and target.bits >= 8:
        return _truncated(x)
    if source is DType.DOUBLE or source.is_integer:  # a runtime may round twice, by way of float32
        return x | rounded(x, DType.FLOAT) if target.is_float and target.bits < 32 else x
    return x
