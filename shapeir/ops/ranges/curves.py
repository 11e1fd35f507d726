"""The ranges of functions of one number."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf, pi
from typing import Any, NamedTuple

import numpy as np

from shapeir.inference.intervals import NOTHING, Interval
from shapeir.inference.range_op import RangeOp

RELATIVE_ERROR, ABSOLUTE_ERROR = 1e-5, 1e-6
"""How far a runtime's approximation of a function may be from its true value."""

UNIT = Interval(0, 1)
_SIGNED_UNIT = Interval(-1, 1)
_NOT_NEGATIVE = Interval(0, inf)
_erf = np.vectorize(math.erf, otypes=[float])


class Curve(NamedTuple):
    """A monotonic function that runtimes approximate."""

    function: Callable[[Any], Any]
    image: Interval = Interval()
    domain: Interval = Interval()  # it gives NaN outside
    error: float = ABSOLUTE_ERROR

    def __call__(self, x: Interval) -> Interval:
        low, high = self.domain[:2]
        inside = x.within(low, high)._replace(
            nan=x.nan or x.least < low or x.most > high,
            minus_inf=x.minus_inf and low == -inf,
            plus_inf=x.plus_inf and high == inf,
        )
        if x.nan and self.image.is_bounded:  # an approximation may clamp NaN to a number
            inside |= self.domain
        found = inside.through(self.function).widened(RELATIVE_ERROR, self.error)
        return found.within(*self.image[:2])


sigmoid = Curve(lambda x: 1 / (1 + np.exp(-x)), UNIT)
tanh = Curve(np.tanh, _SIGNED_UNIT)
log = Curve(np.log, domain=_NOT_NEGATIVE)
sqrt = Curve(np.sqrt, _NOT_NEGATIVE, _NOT_NEGATIVE, error=0)
exp = Curve(np.exp, _NOT_NEGATIVE, error=1e-37)  # runtimes cut the least results short
_softplus = Curve(lambda x: np.logaddexp(0, x), _NOT_NEGATIVE)
_expm1 = Curve(np.expm1, Interval(-1, inf))
_softsign = Curve(lambda x: np.sign(x) / (1 + 1 / abs(x)), _SIGNED_UNIT)
_CURVES = {
    "Acos": Curve(np.arccos, _NOT_NEGATIVE, _SIGNED_UNIT),
    "Acosh": Curve(np.arccosh, _NOT_NEGATIVE, Interval(1, inf)),
    "Asin": Curve(np.arcsin, domain=_SIGNED_UNIT),
    "Asinh": Curve(np.arcsinh),
    "Atan": Curve(np.arctan),
    "Atanh": Curve(np.arctanh, domain=_SIGNED_UNIT),
    "Erf": Curve(_erf, _SIGNED_UNIT),
    "Exp": exp,
    "Expm1": _expm1,
    "Log": log,
    "Log1p": Curve(np.log1p, domain=Interval(-1, inf)),
    "Sigmoid": sigmoid,
    "Sinh": Curve(np.sinh),
    "Softplus": _softplus,
    "Sqrt": sqrt,
    "Tanh": tanh,
}
_STEPS = {"Ceil": np.ceil, "Floor": np.floor, "Round": np.rint}
_GELU_DIP, _MISH_DIP, _SWISH_DIP, _HARD_SWISH_DIP = -0.1701, -0.3089, -0.2785, -0.3751


def unary(op: RangeOp, x: Interval) -> Interval | None:
    name = op.op_type
    if name in _CURVES:
        return _CURVES[name](x)
    if name in _STEPS:
        return x if op.result.dtype.is_integer else x.through(_STEPS[name])
    match name:
        case "Abs":
            return abs(x)
        case "Neg":
            return -x
        case "Not":
            return -x + 1
        case "BitwiseNot" if x.is_bounded:
            least, most = op.result.dtype.limits
            return -x + (least + most)
        case "IsNaN":
            return truth(x.nan, x.has_finite or x.may_be_inf)
        case "IsInf":
            return truth(x.may_be_inf, may_be_false=True)
        case "Sign":
            return x.through(np.sign) | (_SIGNED_UNIT if x.nan else NOTHING)
        case "Reciprocal":
            return (Interval(1, 1) / x).widened(RELATIVE_ERROR)
        case "Cosh":
            return Curve(np.cosh, Interval(1, inf))(abs(x))
        case "Sin" | "Cos":
            return _wave(x, np.sin if name == "Sin" else np.cos)
        case "Tan":
            is_one_branch = x.least > -1.57 and x.most < 1.57
            return Curve(np.tan)(x) if is_one_branch else Interval(nan=not x.is_finite)
        case "Softsign":
            return _softsign(x).or_nan(x.may_be_inf)
    return _activation(op, x)


def _activation(op: RangeOp, x: Interval) -> Interval | None:
    alpha: float = op.attribute("alpha", 1.0)
    below, above = x.minimum(0), x.maximum(0)
    match op.op_type:
        case "Relu":
            return above
        case "LeakyRelu":
            return leaky(x, Interval.of(alpha))
        case "ThresholdedRelu":
            return x.within(alpha)._replace(minus_inf=False) | Interval(0, 0)
        case "Shrink":
            bias, edge = float(op.attribute("bias")), float(op.attribute("lambd"))
            found = (x.within(high=-edge) + bias) | (x.within(edge) - bias) | Interval(0, 0)
            return found.widened(RELATIVE_ERROR, int(op.result.dtype.is_integer))
        case "HardSigmoid":
            line = (x * alpha).widened(RELATIVE_ERROR) + float(op.attribute("beta"))
            return line.widened(0, ABSOLUTE_ERROR).maximum(0).minimum(1)
        case "Elu" | "Selu":
            found = above | (_expm1(below) * alpha)
            return (found * float(op.attribute("gamma", 1.0))).widened(RELATIVE_ERROR)
        case "Celu":
            return (above | (_expm1(below / alpha) * alpha)).widened(RELATIVE_ERROR)
        case "Gelu":
            return gelu(x)
        case "Mish":
            return self_gated(x, _MISH_DIP)
        case "HardSwish":
            return self_gated(x, _HARD_SWISH_DIP)
        case "Swish":
            return swish(x, alpha)
    return None


def truth(may_be_true: bool, may_be_false: bool) -> Interval:
    """Return the interval of a bool."""
    return Interval(int(may_be_true and not may_be_false), int(may_be_true))


def leaky(x: Interval, slope: Interval) -> Interval:
    """Return the range of `x` where its negative elements are scaled by `slope`."""
    kept = x.within(0)._replace(minus_inf=False)
    return kept | (x.within(high=0)._replace(plus_inf=False) * slope) if x.least <= 0 else x


def self_gated(x: Interval, dip: float) -> Interval:
    """Return the range of `x` times a gate from 0 to 1, which is never below `dip`."""
    found = (x * UNIT).widened(RELATIVE_ERROR)
    # An approximated gate may not quite close, which shows far below 0.
    floor = dip + (min(x.low, 0) * ABSOLUTE_ERROR if x.low > -inf else 0)
    return found.within(floor) | (Interval(0, 0) if x.minus_inf else NOTHING)


def gelu(x: Interval) -> Interval:
    return self_gated(x, _GELU_DIP)


def swish(x: Interval, alpha: float = 1.0) -> Interval:
    return self_gated(x, _SWISH_DIP / alpha if alpha > 0 else -inf)


def _wave(x: Interval, function: Callable[[Any], Any]) -> Interval:
    found = _SIGNED_UNIT
    if x.has_finite and x.magnitude < 100 * pi and x.high - x.low < 2 * pi:
        first = math.floor(x.low / (pi / 2))
        turns = [(first + step) * pi / 2 for step in range(6)]
        found = x.finite.through(function, *turns).widened(0, RELATIVE_ERROR).within(-1, 1)
    return found.or_nan(not x.is_finite)
