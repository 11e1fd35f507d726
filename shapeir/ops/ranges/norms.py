"""The ranges of normalisations, and of layers whose outputs are bounded by design."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from shapeir.inference.intervals import ANYTHING, NOTHING, Interval, hull
from shapeir.inference.range_op import RangeOp
from shapeir.inference.rounding import rounded
from shapeir.ops.ranges.curves import RELATIVE_ERROR, UNIT, gelu, log, sqrt, swish
from shapeir.ops.ranges.sums import ONE, ZERO, blended
from shapeir.tensor import DType

_STATISTICS_ERROR = 1e-2  # of a mean or a variance
_CANCELLATION = 1e-6  # the share of a sum of squares that float32 may get wrong


def along_axis(op: RangeOp, x: Interval, *, axis: int = -1) -> Interval | None:
    """A row that holds only -inf gives NaN, and an interval cannot rule that out."""
    flattens = op.opset < 13 and op.op_type != "LpNormalization"
    count = _from_axis(op, axis) if flattens else op.count(0, [axis])
    match op.op_type:
        case "Softmax" | "LogSoftmax" | "Hardmax" if count.high == 1 and x.is_finite:
            return ZERO if op.op_type == "LogSoftmax" else ONE
        case "Softmax":
            return UNIT.or_nan(not x.is_finite)
        case "Hardmax":
            return UNIT
        case "LogSoftmax" if x == Interval.of(-inf):
            return NOTHING.or_nan()
        case "LogSoftmax" if x.is_finite:
            gaps = (x - x).within(high=0) - (log(count.within(1)) | ZERO)
            return gaps.widened(RELATIVE_ERROR, RELATIVE_ERROR)
        case "LpNormalization":
            found = Interval(-1 if x.least < 0 else 0, 1 if x.most > 0 else 0)
            return found.widened(_STATISTICS_ERROR).or_nan(not x.is_finite)
    return None


def _from_axis(op: RangeOp, axis: int) -> Interval:
    """Return the number of elements of the first input on `axis` and those after it."""
    shape = op.shape(0)
    if not shape.has_rank:
        return op.count(0)
    return op.count(0, range(axis, 0 if axis < 0 else shape.rank))


def _standardised(op: RangeOp, x: Interval, count: Interval, *, centres: bool = True) -> Interval:
    """Return the range of `x` over its deviation, which is at most the root of `count`."""
    is_own_mean = centres and count.high == 1
    reach = 0 if is_own_mean else sqrt(count).high * (1 + _STATISTICS_ERROR)
    found = Interval(0 if not centres and x.least >= 0 else -reach, reach)
    dtype = DType.DOUBLE if op.shape(0).dtype is DType.DOUBLE else DType.FLOAT
    squares = rounded((x - x if centres else x).squared() * count.within(1), dtype)
    if not x.is_finite or (centres and not squares.is_finite):
        return ANYTHING if centres else found.or_nan()
    return found if op.attribute("epsilon", 1e-5) > 0 else ANYTHING


def _may_cancel(x: Interval, margin: float) -> bool:
    """Return whether a difference of squares that should be 0 may round below `-margin`."""
    return x.is_bounded and x.squared().most * _CANCELLATION > margin


def _affine(op: RangeOp, x: Interval, scale: Interval, bias: Interval | None) -> Interval:
    error = RELATIVE_ERROR + 2 * op.epsilon
    return (x * scale).widened(error) + (bias or ZERO).widened(error)


def layer_normalization(
    op: RangeOp, x: Interval, scale: Interval, bias: Interval | None
) -> Sequence[Interval | None]:
    count = _from_axis(op, op.attribute("axis", -1))
    return [_affine(op, _standardised(op, x, count), scale, bias)]


def rms_normalization(op: RangeOp, x: Interval, scale: Interval) -> Interval:
    count = _from_axis(op, op.attribute("axis", -1))
    return _affine(op, _standardised(op, x, count, centres=False), scale, None)


def skip_layer_normalization(
    op: RangeOp, x: Interval, skip: Interval, scale: Interval, *biases: Interval | None
) -> Sequence[Interval | None]:
    centres = "Simplified" not in op.op_type
    after, before, *_ = (*biases, None, None) if centres else (None, *biases, None)
    total = (x + skip).widened(2 * op.epsilon) + (before or ZERO).widened(2 * op.epsilon)
    standard = _standardised(op, total, op.count(0, [-1]), centres=centres)
    return [_affine(op, standard, scale, after), None, None, total]


def by_group(op: RangeOp, x: Interval, scale: Interval, bias: Interval) -> Interval:
    if op.op_type == "GroupNormalization" and _may_cancel(x, op.attribute("epsilon", 1e-5)):
        return ANYTHING
    count = _from_axis(op, 2 if op.op_type == "InstanceNormalization" else 1)
    if x.is_bounded:  # the input and its mean are scaled apart, so even one element leaves an error
        count |= Interval(2, 2)
    return _affine(op, _standardised(op, x, count), scale, bias)


def batch_normalization(
    op: RangeOp, x: Interval, scale: Interval, bias: Interval, mean: Interval, variance: Interval
) -> Interval:
    trains = op.output_count > 1 or op.attribute("training_mode")
    if trains or (op.opset < 7 and not op.attribute("is_test")):
        return _affine(op, _standardised(op, x, op.count(0)), scale, bias)
    if variance.low == -inf:  # one that was not read is taken to be a real variance
        variance = variance.within(0)
    factor = scale / sqrt(variance + op.attribute("epsilon"))
    # Runtimes scale the input and the mean apart, so the error is relative to each.
    error = RELATIVE_ERROR + 2 * op.epsilon
    found = _affine(op, x.widened(error) - mean.widened(error), factor, bias)
    apart = rounded(x * factor, op.result.dtype) - rounded(mean * factor, op.result.dtype)
    return found | Interval(inf, -inf, *apart[2:])


def local_response(op: RangeOp, x: Interval, *, alpha: float, beta: float, bias: float) -> Interval:
    if alpha < 0 or beta < 0 or bias < 1e-9 or beta > 8 or not x.is_finite:
        return ANYTHING
    if alpha and _may_cancel(x, bias * _STATISTICS_ERROR / (alpha * max(beta, 1))):
        return ANYTHING
    return (x * Interval(0, bias**-beta)).widened(_STATISTICS_ERROR)


def dropout(
    op: RangeOp, x: Interval, ratio: Interval | None, training: Interval | None
) -> Sequence[Interval]:
    if not (training and training.high > 0) and (op.opset >= 7 or op.attribute("is_test")):
        return [x, UNIT]
    ratio = (ratio or Interval.of(op.attribute("ratio", 0.5))).within(0, 1 - 2**-24)
    return [x | (x * (ONE / (ONE - ratio) | ZERO)).widened(RELATIVE_ERROR), UNIT]


def gated(op: RangeOp, gate: Interval, x: Interval) -> Interval:
    opened = gelu(gate) if op.op_type == "GeGLU" else swish(gate, op.attribute("alpha", 1.0))
    return opened * x


def biased_gelu(op: RangeOp, x: Interval, bias: Interval | None) -> Interval:
    if op.op_type == "QuickGelu":
        return swish(x, op.attribute("alpha", 1.702))
    return gelu(rounded(x + bias, op.result.dtype) if bias else x)


def probabilities(op: RangeOp, *operands: Interval | None) -> Interval:
    return UNIT.or_nan(not sum(filter(None, operands), ZERO).is_finite)


def attention(op: RangeOp, *operands: Interval | None) -> Sequence[Interval | None]:
    """The output is a weighted mean of the values. A row that is all masked may give 0 or NaN."""
    keys, values = hull(operands[1:5:3]), hull(operands[2:6:3])  # each with its cache
    found = blended(op, values | ZERO).widened(_STATISTICS_ERROR)
    return [found.or_nan(not hull(operands).is_finite), keys, values, ANYTHING]


def recurrent(op: RangeOp, *operands: Interval | None) -> Sequence[Interval | None] | None:
    """With the default activations, a state lies between its first value and a Tanh."""
    usual = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
    named = [name.lower() for name in op.attribute("activations", ())]
    if named not in ([], usual[op.op_type], usual[op.op_type] * 2):
        return None
    first = hull(operands[5:6]) if op.op_type == "GRU" else NOTHING
    state = blended(op, Interval(-1, 1) | first).or_nan(not hull(operands).is_finite)
    return [state, state | hull(operands[5:6])]


def loss(op: RangeOp, scores: Interval, labels: Interval, weights: Interval | None) -> Interval:
    """A mean is divided by the weights of the labels that count, which may add up to 0."""
    may_lack = op.attribute("ignore_index") is not None or (weights and weights.low <= 0)
    if not hull([scores, weights]).is_finite or (op.attribute("reduction") == "mean" and may_lack):
        return ANYTHING
    return Interval()
