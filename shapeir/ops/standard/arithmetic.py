"""The contents of elementwise results: shape arithmetic, as exporters write it."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from shapeir.dims import (
    Condition,
    Dim,
    Expr,
    all_of,
    any_of,
    bounds,
    eq,
    ge,
    gt,
    indicator,
    le,
    lt,
    maximum,
    minimum,
    ne,
    negate,
    product,
    select,
    truth,
)
from shapeir.inference import Contents, Element, Op, Ratio, Span, Value, folds
from shapeir.inference.exactness import exact_contents, fits_double
from shapeir.ops import floats
from shapeir.ops.elements import stretched
from shapeir.ops.unpadded import combined, unpadded
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.broadcasting import aligned

_LARGEST_EXPONENT = 4
_COMPARISONS: dict[str, Callable[[Dim, Dim], Condition]] = {
    "Equal": eq,
    "Greater": gt,
    "GreaterOrEqual": ge,
    "Less": lt,
    "LessOrEqual": le,
}
_NUMPY: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Sum": np.add,
}
_INTEGER: dict[str, Callable[..., Dim]] = {
    "Abs": lambda a: maximum(a, -a),
    "Add": operator.add,
    "And": lambda a, b: indicator(all_of(truth(a), truth(b))),
    "Max": maximum,
    "Min": minimum,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": lambda a: indicator(negate(truth(a))),
    "Or": lambda a, b: indicator(any_of(truth(a), truth(b))),
    "Relu": lambda a: maximum(a, 0),
    "Sign": lambda a: maximum(minimum(a, 1), -1),
    "Sub": operator.sub,
    "Xor": lambda a, b: indicator(ne(a, b)),
}


@folds(*{**_NUMPY, **_INTEGER}, "Mod", "Pow")
def arithmetic(op: Op, first: Value, *others: Value) -> Contents:
    is_float = first.shape.dtype.is_float
    if op.opset < 7 and any(x.shape != first.shape and x.shape.elements() != 1 for x in others):
        return None  # the operands do not line up as in numpy

    def compute(*operands: Any) -> Element:
        if is_float:
            return _on_floats(op, op.op_type, first.shape.dtype, operands)
        found = _on_integers(op, *operands)
        if op.is_exact and _may_differ(op, operands, found):
            return None
        return _wrapped(found, op.result.dtype)

    def fold(*operands: Element) -> Element:
        if op.op_type in ("Max", "Min", "Sum"):
            return reduce(compute, operands)
        return compute(*operands)

    if (elements := _each(op, fold, first, *others)) is not None:
        return elements
    if any(map(unpadded, (first, *others))):
        return combined(op, fold, first, *others)
    if op.op_type == "Neg" and (a := first.span):
        return _unwrapped(Span(-a.high, -a.low, a.attained), op.result.dtype)
    if len(others) == 1 and (a := first.span) and (b := others[0].span):
        return _unwrapped(_on_spans(op, a, b, first, others[0]), op.result.dtype)
    return None


def _each(op: Op, function: Callable[..., Element], *values: Value) -> tuple[Element, ...] | None:
    """Return `function` of the elements that meet in a broadcast, if all of them are known."""
    columns = []
    for value in values:
        if (column := stretched(value, op.result)) is None:
            return None
        columns.append(column)
    found = tuple(map(function, *columns))
    return found if op.result.dtype.is_float or None not in found else None


def _on_integers(op: Op, a: Dim, *others: Any) -> Dim | None:
    if op.op_type in _INTEGER:
        return _INTEGER[op.op_type](a, *others)
    if not others:
        return None
    b: Dim = others[0]
    if op.op_type in _COMPARISONS:
        return indicator(_COMPARISONS[op.op_type](a, b))
    if op.op_type == "Pow":
        exponent = next((power for power in range(_LARGEST_EXPONENT + 1) if power == b), None)
        if isinstance(a, int) and isinstance(b, int) and abs(a) <= 2 and 0 <= b < 53:
            return int(a**b)
        return None if exponent is None else product([a] * exponent)
    if b == 0:
        return None
    if op.op_type == "Mod" and not op.attribute("fmod"):
        return a % b
    if op.proves(ge(b, 0)):
        quotient = floats.truncate(op, a, b)
    elif op.proves(le(b, 0)):
        quotient = -floats.truncate(op, a, -b)
    else:
        quotient = select(ge(b, 0), floats.truncate(op, a, b), -floats.truncate(op, a, -b))
    return quotient if op.op_type == "Div" else a - b * quotient


def _may_differ(op: Op, operands: Sequence[Element], result: Dim | None) -> bool:
    """Return whether onnxruntime computes an integer in doubles, and may round or saturate it."""
    if result is None or not (op.op_type == "Pow" or op.attribute("fmod")):
        return False
    numbers = [operand for operand in operands if isinstance(operand, int | Expr)]
    return not (fits_double(result, *numbers) and exact_contents(op, (result,), op.result.dtype))


def _wrapped(number: Dim | None, dtype: DType) -> Dim | None:
    """Return a number as an integer of `dtype` holds it."""
    if number is None or dtype is DType.BOOL:
        return number
    if not dtype.is_integer or _holds(dtype, number):
        return number
    low, high = dtype.limits
    return (number - low) % (high - low + 1) + low


def _holds(dtype: DType, number: Dim) -> bool:
    """Return whether `number` fits an integer type. Any size is taken to fit 32 bits."""
    if isinstance(number, Expr) and (dtype is DType.INT64 or dtype is DType.INT32):
        return True
    (low, high), (least, most) = dtype.limits, bounds(number)
    return low <= least and (most <= high or (most == math.inf and dtype.bits >= 32))


def _unwrapped(span: Span | None, dtype: DType) -> Span | None:
    """Return `span`, unless some of its elements may wrap around in `dtype`."""
    return span if span and _holds(dtype, span.low) and _holds(dtype, span.high) else None


def _on_floats(op: Op, name: str, dtype: DType, operands: Sequence[Element]) -> Element:
    if name == "Pow":
        return floats.power(dtype, *operands)
    if name == "Relu":
        name, operands = "Max", (*operands, 0.0)
    numbers = [operand for operand in operands if isinstance(operand, float)]
    if len(numbers) == len(operands):
        found = floats.computed(_NUMPY[name], dtype, *numbers) if name in _NUMPY else None
        return int(found) if found is not None and name in _COMPARISONS else found
    if name in ("Mul", "Div"):
        ratios = [floats.as_factor(operand, dtype) for operand in operands]
    else:
        ratios = [*map(floats.as_ratio, operands)]
    known = [ratio for ratio in ratios if ratio]
    result = _on_ratios(op, name, *known) if len(known) == len(operands) else None
    if isinstance(result, Ratio) and name in ("Mul", "Div") and dtype is DType.FLOAT and numbers:
        return floats.without_drift(op, result, numbers[0])
    return result


def _on_ratios(op: Op, name: str, a: Ratio, b: Ratio | None = None) -> Element:
    match name:
        case "Floor":
            return Ratio(floats.floor(a))
        case "Ceil":
            return Ratio(floats.ceil(a))
        case "Neg":
            return floats.negative(a)
        case "Abs":
            return Ratio(_INTEGER[name](a.numerator), a.denominator, a.rounded)
        case "Round":
            return Ratio(floats.nearest(a))
        case "Reciprocal":
            return floats.divide(op, Ratio(1), a)
        case "Add" | "Sum" | "Sub" if b:
            return floats.add(a, floats.negative(b) if name == "Sub" else b)
        case "Mul" if b:
            return floats.multiply(a, b)
        case "Div" if b:
            return floats.divide(op, a, b)
    if b is None or (a.rounded and b.rounded):
        return None
    left, right = a.numerator * b.denominator, b.numerator * a.denominator
    if name in _COMPARISONS:
        return indicator(_COMPARISONS[name](left, right))
    if name in ("Min", "Max"):
        extreme = _INTEGER[name](left, right)
        return Ratio(extreme, a.denominator * b.denominator, a.rounded or b.rounded)
    return None


def _on_spans(op: Op, a: Span, b: Span, first: Value, second: Value) -> Span | None:
    if op.op_type in _COMPARISONS:
        return _compared(op, a, b)
    if op.op_type in ("Add", "Mul", "Min", "Max") and a.low == a.high:
        a, b, first = b, a, second
    elif op.op_type == "Sub" and a.low == a.high:
        return Span(a.low - b.high, a.low - b.low, b.attained)
    elif b.low != b.high:
        return _on_grid(op, a, b) if _are_crossed(first.shape, second.shape) else None
    step = a.step if op.result.elements() == first.shape.elements() else None
    found = _with_number(op, a, b.low, step)
    return found if found is None or a.attained else Span(found.low, found.high, attained=False)


def _with_number(op: Op, a: Span, number: Dim, step: int | None) -> Span | None:
    """Return the span of the results where each element of `a` meets the same `number`."""
    if op.op_type in ("Add", "Sub"):
        shift = number if op.op_type == "Add" else -number
        return Span(a.low + shift, a.high + shift, step=step)
    if op.op_type == "Mul" and op.proves(ge(number, 1)):
        scaled = step * number if step and isinstance(number, int) else None
        return Span(a.low * number, a.high * number, step=scaled)
    if op.op_type == "Mul" and op.proves(le(number, 0)):
        return Span(a.high * number, a.low * number)
    if op.op_type == "Div" and op.proves(ge(number, 1)):
        return Span(floats.truncate(op, a.low, number), floats.truncate(op, a.high, number))
    if op.op_type in ("Mul", "Div"):
        first, last = (_on_integers(op, end, number) for end in (a.low, a.high))
        if first is None or last is None:
            return None
        keeps_order = ge(number, 0)
        if op.proves(keeps_order):
            return Span(first, last)
        return Span(select(keeps_order, first, last), select(keeps_order, last, first))
    if op.op_type in ("Min", "Max"):
        extreme = _INTEGER[op.op_type]
        return Span(extreme(a.low, number), extreme(a.high, number))
    return None


def _are_crossed(a: TensorShape, b: TensorShape) -> bool:
    """Return whether each element of one meets each of the other, as a row's and a column's do."""
    return a.has_rank and b.has_rank and all(1 in pair for pair in aligned([a.dims, b.dims]))


def _on_grid(op: Op, a: Span, b: Span) -> Span | None:
    """Return the span of flat indices such as `row * width + column`, or of relative positions."""
    if op.op_type == "Add":
        return Span(a.low + b.low, a.high + b.high, a.attained and b.attained)
    if op.op_type == "Sub":
        return Span(a.low - b.high, a.high - b.low, a.attained and b.attained)
    return None


def _compared(op: Op, a: Span, b: Span) -> Span | None:
    """Return the one answer that a comparison gives for all elements, if it has just one."""
    if op.op_type == "Equal":
        apart = op.proves(any_of(lt(a.high, b.low), lt(b.high, a.low)))
        return Span(0, 0) if apart else None
    compare = _COMPARISONS[op.op_type]
    corners = (compare(a.low, b.high), compare(a.high, b.low))
    if op.proves(all_of(*corners)):
        return Span(1, 1)
    return Span(0, 0) if op.proves(negate(any_of(*corners))) else None


@folds("Where")
def where(op: Op, condition: Value, x: Value, y: Value) -> Contents:
    def pick(test: Dim, a: Element, b: Element) -> Element:
        if isinstance(a, int | Expr) and isinstance(b, int | Expr):
            return select(truth(test), a, b)
        if test not in (0, 1):
            return None
        return a if test == 1 else b

    if (elements := _each(op, pick, condition, x, y)) is not None:
        return elements
    if any(map(unpadded, (condition, x, y))):
        return combined(op, pick, condition, x, y)
    test = condition.span
    if test and test.low == test.high and isinstance(test.low, int):
        chosen = x if test.low else y
        span = chosen.span.shuffled() if chosen.span else None
        return stretched(chosen, op.result) or span
    return None


@folds("Clip")
def clip(op: Op, x: Value, low: Value | None = None, high: Value | None = None) -> Contents:
    dtype = x.shape.dtype
    limits: list[tuple[str, Element]] = []
    for name, attribute, operand in (("Max", "min", low), ("Min", "max", high)):
        if operand:
            limits.append((name, operand.elements[0] if operand.elements else None))
        elif op.has(attribute):
            limits.append((name, op.attribute(attribute)))
    if x.contents is None or any(bound is None for _, bound in limits):
        return None

    def clipped(element: Any) -> Any:
        for name, bound in limits:
            if dtype.is_float:
                element = _on_floats(op, name, dtype, (element, bound))
            else:
                element = _INTEGER[name](element, bound)
        return element

    if x.elements is not None:
        return tuple(map(clipped, x.elements))
    if unpadded(x):
        return combined(op, clipped, x)
    span = x.span
    return Span(clipped(span.low), clipped(span.high), span.attained) if span else None


@folds("Cast", "CastLike")
def cast(op: Op, x: Value) -> Contents:
    source, target = x.shape.dtype, op.result.dtype
    if source is target:
        return x.contents
    if (fed := unpadded(x)) and fed.last is not None:
        return combined(op, lambda element: _cast(op, element, target), x)
    if x.elements is None:
        if target not in (DType.INT32, DType.INT64):
            return None
        return _unwrapped(x.contents, target) if isinstance(x.contents, Span) else x.contents
    found = tuple([_cast(op, element, target) for element in x.elements])
    return found if target.is_float or None not in found else None


def _cast(op: Op, element: Element, target: DType) -> Element:
    if target.is_float:
        if isinstance(element, int) and op.is_exact and not fits_double(element):
            return None  # numpy would round it twice
        if isinstance(element, int | float):
            return floats.computed(float, target, element)
        return floats.as_ratio(element) if target in (DType.FLOAT, DType.DOUBLE) else None
    if isinstance(element, float):
        if target is DType.BOOL:
            return int(element != 0)
        if not target.is_integer:
            return None
        low, high = target.limits
        return math.trunc(element) if low <= element <= high else None
    if element is None or not (target.is_integer or target is DType.BOOL):
        return None
    if target is DType.BOOL:
        return indicator(truth(element.numerator if isinstance(element, Ratio) else element))
    if isinstance(element, Ratio):
        element = floats.truncate(op, element.numerator, element.denominator)
    return _wrapped(element, target) if target.bits >= 8 else None
