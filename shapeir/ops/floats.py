"""Arithmetic on floats that depend on sizes, as far as it provably equals a runtime's.

Sizes are taken to be small enough for float32 to hold them, and their products with the small
numerators below, exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from shapeir.dims import Dim, ceildiv, ge, lt, select
from shapeir.inference import Element, Op, Ratio
from shapeir.tensor import DType

NUMPY_TYPES = {DType.FLOAT: np.float32, DType.DOUBLE: np.float64, DType.FLOAT16: np.float16}
_HALF_ULP = {DType.FLOAT: Fraction(1, 1 << 25), DType.DOUBLE: Fraction(1, 1 << 54)}
_LARGEST_DENOMINATOR = 1 << 10
_LARGEST_PLAIN_TERM = 16
_FLOAT32_ROUNDING = Fraction(1, 1 << 24)


def computed(function: Callable[..., object], dtype: DType, *numbers: float) -> float | None:
    """Return `function` of known numbers, rounded as in a tensor of `dtype`."""
    if dtype not in NUMPY_TYPES:
        return None
    kind = NUMPY_TYPES[dtype]
    with np.errstate(all="ignore"):
        return float(kind(function(*map(kind, numbers))))  # type: ignore[arg-type]


def as_ratio(element: Element) -> Ratio | None:
    """Return an integer or a float as a ratio, unless arithmetic with it would round."""
    if not isinstance(element, float):
        return element if element is None or isinstance(element, Ratio) else Ratio(element)
    if not math.isfinite(element):
        return None
    numerator, denominator = element.as_integer_ratio()
    return Ratio(numerator, denominator) if denominator <= _LARGEST_DENOMINATOR else None


def as_factor(element: Element, dtype: DType) -> Ratio | None:
    """Like `as_ratio`, but 0.7 gives 7/10: it is so near that 10 times it rounds to 7."""
    if not isinstance(element, float) or not math.isfinite(element) or as_ratio(element):
        return as_ratio(element)
    simple = Fraction(element).limit_denominator(_LARGEST_DENOMINATOR)
    is_near = abs(Fraction(element) - simple) < abs(simple) * _HALF_ULP.get(dtype, 0)
    return Ratio(simple.numerator, simple.denominator) if is_near else None


def drift_limit(factor: float, simple: Fraction) -> int:
    """Return a bound on `n * p` below which `n * factor` floors in float32 as `n * p/q` does.

    A product that is not whole lies at least 1/q from an integer. Below the bound, the error of the
    factor and the rounding of the product together are less than that.
    """
    return math.ceil(1 / (abs(Fraction(factor) / simple - 1) + _FLOAT32_ROUNDING))


def without_drift(op: Op, result: Ratio, factor: float) -> Ratio:
    """Return a float32 product or quotient with `factor`, left unknown at sizes where it may drift.

    With a plain factor such as 7/10, that takes sizes of about a million, which are not expected.
    """
    simple = Fraction(factor).limit_denominator(_LARGEST_DENOMINATOR)
    term = abs(simple.numerator if op.op_type == "Mul" else simple.denominator)
    if simple == factor or term <= _LARGEST_PLAIN_TERM:
        return result
    is_exact = lt(result.numerator, drift_limit(factor, simple))
    if op.proves(is_exact):
        return result
    numerator = select(is_exact, result.numerator, op.unknown())
    return Ratio(numerator, result.denominator, result.rounded)


def add(a: Ratio, b: Ratio) -> Ratio | None:
    if (a.rounded and b.denominator != 1) or (b.rounded and a.denominator != 1):
        return None
    numerator = a.numerator * b.denominator + b.numerator * a.denominator
    return _ratio(numerator, a.denominator * b.denominator)


def negative(a: Ratio) -> Ratio:
    return Ratio(-a.numerator, a.denominator, a.rounded)


def multiply(a: Ratio, b: Ratio) -> Ratio | None:
    if a.rounded or b.rounded:
        return None
    return _ratio(a.numerator * b.numerator, a.denominator * b.denominator)


def divide(op: Op, a: Ratio, b: Ratio) -> Ratio | None:
    for sign in (1, -1):
        if op.proves(ge(sign * b.numerator, 1)):
            return multiply(a, Ratio(sign * b.denominator, sign * b.numerator, b.rounded))
    return None


def power(dtype: DType, base: Element, exponent: Element) -> Element:
    """Return a power only where it is exact, since libraries round the others differently."""
    if isinstance(base, float) and isinstance(exponent, int | float):
        found = computed(np.power, dtype, base, exponent)
        is_simple = found is not None and abs(found) < 1 << 24 and as_ratio(found)
        wide = computed(np.power, DType.DOUBLE, base, exponent)
        return found if is_simple and found == wide else None
    return multiply(base, base) if isinstance(base, Ratio) and exponent == 2 else None


def _ratio(numerator: Dim, denominator: Dim) -> Ratio:
    is_dyadic = isinstance(denominator, int) and denominator.bit_count() == 1
    return Ratio(numerator, denominator, not is_dyadic)


def floor(a: Ratio) -> Dim:
    return a.numerator // a.denominator


def ceil(a: Ratio) -> Dim:
    return ceildiv(a.numerator, a.denominator)


def nearest(a: Ratio) -> Dim:
    """Return the nearest integer, or the even one of two."""
    if a.denominator == 1:
        return a.numerator
    twice, period = 2 * a.numerator, 4 * a.denominator
    return (twice + a.denominator) // period + (twice + 3 * a.denominator - 1) // period


def truncate(op: Op, numerator: Dim, denominator: Dim) -> Dim:
    """Return a quotient rounded towards 0, for a denominator that is not negative."""
    if op.proves(ge(numerator, 0)):
        return numerator // denominator
    return select(ge(numerator, 0), numerator // denominator, -(-numerator // denominator))
