"""What becomes of an interval when its elements are stored in a dtype."""

from math import ceil, floor, frexp, inf, isinf, ldexp
from typing import NamedTuple

from shapeir.inference.intervals import ANYTHING, UNBOUNDED, Interval
from shapeir.tensor import DType


class FloatFormat(NamedTuple):
    digits: int  # binary ones, with the leading 1
    least_exponent: int  # the least number above 0 is 2 to this power
    largest: float
    has_inf: bool = True

    @property
    def epsilon(self) -> float:
        """The largest relative error of one rounding."""
        return ldexp(1, -self.digits)

    def nearest(self, number: float) -> float:
        """Round to the nearest, with ties to even. The result may be above `largest`."""
        if abs(number) > 2 * self.largest or self.digits == FLOATS[DType.DOUBLE].digits:
            return float(number)
        exponent = max(frexp(number)[1] - self.digits, self.least_exponent)
        return ldexp(round(ldexp(number, -exponent)), exponent) if number else 0.0


FLOATS = {
    DType.DOUBLE: FloatFormat(53, -1074, 1.7976931348623157e308),
    DType.FLOAT: FloatFormat(24, -149, 3.4028234663852886e38),
    DType.FLOAT16: FloatFormat(11, -24, 65504.0),
    DType.BFLOAT16: FloatFormat(8, -133, 3.3895313892515355e38),
    DType.FLOAT8E4M3FN: FloatFormat(4, -9, 448.0, has_inf=False),
    DType.FLOAT8E4M3FNUZ: FloatFormat(4, -10, 240.0, has_inf=False),
    DType.FLOAT8E5M2: FloatFormat(3, -16, 57344.0),
    DType.FLOAT8E5M2FNUZ: FloatFormat(3, -17, 57344.0, has_inf=False),
    DType.FLOAT4E2M1: FloatFormat(2, -1, 6.0, has_inf=False),
}
_NARROW = 32  # below this many bits, ordinary data reaches the limits of an integer type


def any_of_type(dtype: DType) -> Interval:
    """Return the interval of a finite tensor of which only the dtype is known."""
    if dtype is not DType.BOOL and not dtype.is_integer:
        return UNBOUNDED
    low, high = dtype.limits
    return Interval(low, high) if dtype.bits < _NARROW else Interval(-inf if low else 0, inf)


def rounded(interval: Interval, dtype: DType) -> Interval:
    """Return what a dtype holds of an interval: floats overflow and vanish, and integers wrap."""
    if dtype in FLOATS:
        return _as_float(interval, FLOATS[dtype])
    if dtype is DType.BOOL or dtype.is_integer:
        return _as_integer(interval, dtype)
    return UNBOUNDED if interval.is_finite else ANYTHING


def _as_float(interval: Interval, kind: FloatFormat) -> Interval:
    if interval.has_finite:
        low, high, largest = kind.nearest(interval.low), kind.nearest(interval.high), kind.largest
        interval = Interval(
            low,
            high,
            interval.nan,
            interval.minus_inf or any(-inf < end < -largest for end in (low, high)),
            interval.plus_inf or any(largest < end < inf for end in (low, high)),
        )
        interval = interval.within(
            low if isinf(low) else -largest, high if isinf(high) else largest
        )
        if interval.low > largest or interval.high < -largest:
            interval = interval.within(inf, -inf)
    if kind.digits < FLOATS[DType.BFLOAT16].digits and not interval.is_finite:
        # These may saturate, and some have NaN in place of inf.
        interval |= Interval(-kind.largest, kind.largest, nan=True)
        return interval if kind.has_inf else interval.finite.or_nan()
    return interval


def _as_integer(interval: Interval, dtype: DType) -> Interval:
    whole = any_of_type(dtype)
    if not interval.is_finite:
        return whole
    if not interval.has_finite:
        return interval
    low = interval.low if isinf(interval.low) else floor(interval.low)
    high = interval.high if isinf(interval.high) else ceil(interval.high)
    least, most = dtype.limits
    fits = all(least <= end <= most or end in whole[:2] for end in (low, high))
    return Interval(low, high) if fits else whole
