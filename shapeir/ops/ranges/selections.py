"""The ranges of operators that pick, pad, make or quantise elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np
import onnx
from onnx import numpy_helper

from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.inference.intervals import ANYTHING, NOTHING, Interval, hull
from shapeir.inference.range_op import RangeOp
from shapeir.inference.rounding import FLOATS, rounded
from shapeir.ops.ranges.curves import RELATIVE_ERROR, UNIT
from shapeir.ops.ranges.sums import ZERO, blended, position, summed
from shapeir.tensor import DType

_COUNT = Interval(0, inf)


def unchanged(op: RangeOp, x: Interval | None) -> Interval:
    return x or NOTHING


def joined(op: RangeOp, *parts: Interval) -> Interval:
    return hull(parts)


def inserted(op: RangeOp, sequence: Interval, tensor: Interval) -> Interval:
    return sequence | tensor


def with_zeros(op: RangeOp, x: Interval) -> Interval:
    return x | ZERO


def counts(op: RangeOp) -> Interval:
    return _COUNT


def zero_to_one(op: RangeOp) -> Interval:
    return UNIT


def any_bits(op: RangeOp) -> Interval:
    return ANYTHING


def padded(op: RangeOp, x: Interval, pads: Interval | None, value: Interval | None) -> Interval:
    if op.attribute("mode", "constant") != "constant":
        return x
    return x | (value or Interval.of(op.attribute("value", 0)))


def scattered(op: RangeOp, x: Interval, indices: Interval, updates: Interval) -> Interval | None:
    match op.attribute("reduction", "none"):
        case "add":
            count = op.count(2) | ZERO
            error = min(count.high, 1 << 16) * op.epsilon
            return x.widened(error) + summed(op, updates, count).widened(error)
        case "mul":
            return None
    return x | updates


def one_hot(op: RangeOp, indices: Interval, depth: Interval, values: Interval) -> Interval:
    return values


def top_k(op: RangeOp, x: Interval, *, axis: int = -1) -> Sequence[Interval]:
    return [x, position(op, axis=axis)]


def unique(op: RangeOp, x: Interval) -> Sequence[Interval]:
    places = Interval(0, op.count(0).high)
    return [x, places, places, places]


def non_zero(op: RangeOp) -> Interval:
    shape = op.shape(0)
    if not shape.has_rank:
        return _COUNT
    return hull([ZERO, *(position(op, axis=axis) for axis in range(shape.rank))])


def resampled(op: RangeOp, x: Interval) -> Interval | None:
    """Return the range of a resized map. Outside the map there are zeros, or a given value."""
    mode = op.attribute("mode", "nearest")
    if op.op_type not in ("Resize", "Upsample"):
        x |= ZERO
    elif op.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        x |= Interval.of(op.attribute("extrapolation_value", 0.0))
    if "cubic" in mode:
        return None
    if op.op_type == "RoiAlign":  # its maximum is taken over weighted elements
        return blended(op, x)
    if mode == "nearest":
        return x
    return blended(op, x) if op.result.dtype.is_float else x.widened(0, 1)


def filled(op: RangeOp, *, value: onnx.TensorProto | None = None) -> Interval | None:
    if value is None:
        return ZERO
    if value.data_location == onnx.TensorProto.EXTERNAL or value.data_type not in ARRAY_DTYPES:
        return None
    try:
        return Interval.of_array(numpy_helper.to_array(value))
    except (TypeError, ValueError):  # damaged data, which the loader reports
        return None


def steps(op: RangeOp, start: Interval, limit: Interval, delta: Interval | None) -> Interval:
    """Return the range of a Range. Floats may pass the limit, as their errors add up."""
    delta, is_integer = delta or Interval(1, 1), op.result.dtype.is_integer
    rising = Interval(start.low, limit.high - is_integer) if delta.high > 0 else NOTHING
    falling = Interval(limit.low + is_integer, start.high) if delta.low < 0 else NOTHING
    found = start | rising.within() | falling.within()
    if is_integer or not found.is_bounded:
        return found
    drift = (found - found).high * 1e-2 + found.magnitude * RELATIVE_ERROR
    return found | (found + Interval(-drift * (delta.low < 0), drift * (delta.high > 0)))


def random(op: RangeOp) -> Interval | None:
    if "Uniform" not in op.op_type:
        return None
    return Interval.of(op.attribute("low"), op.attribute("high")).widened(2 * op.epsilon)


def multinomial(op: RangeOp) -> Interval:
    return position(op, axis=-1)


def window(op: RangeOp) -> Interval:
    """A window of one element divides 0 by 0."""
    is_single = not op.attribute("periodic") and op.numbers(0) in (None, (1,))
    return UNIT.widened(0, RELATIVE_ERROR).or_nan(is_single)


def quantized(op: RangeOp, x: Interval, scale: Interval, zero: Interval | None) -> Interval | None:
    dtype = op.result.dtype
    ratio = (x / scale).widened(RELATIVE_ERROR + 2 * FLOATS[DType.FLOAT16].epsilon)
    if dtype in FLOATS:
        largest = FLOATS[dtype].largest
        found = ratio + (zero or ZERO)
        return found.maximum(-largest).minimum(largest) if op.attribute("saturate", 1) else found
    if not dtype.is_integer or ratio.nan:
        return Interval()
    low, high = dtype.limits
    return (ratio.through(np.rint) + (zero or ZERO)).maximum(low).minimum(high)


def dequantized(op: RangeOp, x: Interval, scale: Interval, zero: Interval | None) -> Interval:
    return ((x - (zero or ZERO)) * scale).widened(2 * op.epsilon * (x.magnitude > 256))


def dynamically_quantized(op: RangeOp, x: Interval) -> Sequence[Interval | None]:
    """onnxruntime gives a tensor of zeros the scale 1."""
    spread = rounded((x | ZERO) - (x | ZERO), DType.FLOAT).within(0)._replace(minus_inf=False)
    scale = (spread / 255).widened(RELATIVE_ERROR) | (UNIT if 0 in x or x.nan else NOTHING)
    zero = ZERO if x.least >= 0 and x.is_finite else None
    return [None, scale if x.is_finite else ANYTHING, zero]
