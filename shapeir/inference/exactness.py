"""Which folded contents hold on every input, for a sweep that may assume nothing about sizes.

Rules compute with unbounded integers and exact ratios. A runtime wraps and rounds.
"""

from shapeir.dims import Dim, Expr, bounds, ge, le
from shapeir.inference.op import Op
from shapeir.inference.values import Contents, Span
from shapeir.tensor import DType

_COMPUTED_AS_DECLARED = (DType.FLOAT, DType.DOUBLE)
"""onnxruntime may compute a narrower float in float32, and round only at the end of a chain."""

_LARGEST_IN_DOUBLE = 1 << 53


def fits_double(*numbers: Dim) -> bool:
    """Return whether integers stay exact in a double, in which onnxruntime computes some."""
    return all(abs(end) <= _LARGEST_IN_DOUBLE for number in numbers for end in bounds(number))


def exact_contents(op: Op, contents: Contents, dtype: DType, may_overflow: bool = True) -> Contents:
    """Return the result of arithmetic without what a runtime may wrap or round in `dtype`."""
    if dtype.is_float:
        if dtype not in _COMPUTED_AS_DECLARED or not isinstance(contents, tuple):
            return None
        return tuple(element if isinstance(element, float) else None for element in contents)
    if not may_overflow:
        return contents
    numbers = (contents.low, contents.high) if isinstance(contents, Span) else contents
    is_exact = isinstance(numbers, tuple) and all(_fits(op, number, dtype) for number in numbers)
    return contents if is_exact else None


def _fits(op: Op, number: object, dtype: DType) -> bool:
    if not isinstance(number, int | Expr):
        return False
    low, high = dtype.limits
    return op.proves(ge(number, low)) and op.proves(le(number, high))
