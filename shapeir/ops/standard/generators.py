"""Operators that make a tensor out of numbers."""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from shapeir.dims import Dim, Expr, ceildiv, ge, lt, maximum, minimum, ne
from shapeir.findings.operators import INVALID_OPERAND
from shapeir.inference import Contents, Element, Op, Ratio, Span, Value, folds, rule
from shapeir.inference.constants import contents_of
from shapeir.ops import floats
from shapeir.ops.elements import static_dims, uniform
from shapeir.ops.ranges import selections
from shapeir.ops.standard.rearranging import require_sizes
from shapeir.tensor import DType, TensorShape

_PLAIN_VALUES = {"int": DType.INT64, "float": DType.FLOAT, "string": DType.STRING}
_VALUE_ATTRIBUTES = (
    "value",
    "sparse_value",
    *(f"value_{kind}{plural}" for kind in _PLAIN_VALUES for plural in ("", "s")),
)


@rule("Constant", axes="-> _...")
def constant(op: Op) -> Value:
    given = [name for name in _VALUE_ATTRIBUTES if op.has(name)]
    if len(given) != 1:
        op.fail(f"exactly one value, but has {len(given)}", blame=given)
    value = op.attribute(given[0])
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        tensor = value if isinstance(value, onnx.TensorProto) else value.values
        return Value(TensorShape(value.dims, DType.of(tensor.data_type)))
    dtype = _PLAIN_VALUES[given[0].removeprefix("value_").removesuffix("s")]
    shape = TensorShape([len(value)] if isinstance(value, tuple) else (), dtype)
    if dtype is DType.STRING:
        return Value(shape)
    return Value(shape, contents_of(np.array(value, np.int64 if dtype is DType.INT64 else None)))


@rule("ConstantOfShape", axes="# -> ...", ranges=selections.filled)
def constant_of_shape(
    op: Op, shape: TensorShape, *, value: onnx.TensorProto | None = None
) -> TensorShape:
    if value is not None and math.prod(value.dims) != 1:
        op.fail(f"a value of one element, but it has the dims {list(value.dims)}", blame="value")
    if value is not None and len(value.dims) != 1:
        op.warn(f"has a value of rank {len(value.dims)}, and onnxruntime takes only rank 1")
    op.require_rank(shape, 1, name="shape")
    dims = op.ints("shape")
    require_sizes(op, dims or (), "a shape")
    return TensorShape(dims, DType.FLOAT if value is None else DType.of(value.data_type))


@folds("ConstantOfShape")
def filled(op: Op, *, value: onnx.TensorProto | None = None) -> Contents:
    elements = (0.0,) if value is None else op.contents(value)
    return uniform(elements[0], op.result) if isinstance(elements, tuple) else None


@rule("Range", axes="*, #, * -> _", ranges=selections.steps)
def range_(op: Op, start: TensorShape, limit: TensorShape, delta: TensorShape) -> TensorShape:
    operands = {"start": start, "limit": limit, "delta": delta}
    for name, operand in operands.items():
        if operand.has_rank and operand.dims:
            # onnxruntime takes a vector of one, except where it can count at load.
            is_constant = all(op.array(operand) is not None for operand in operands)
            op.require_rank(operand, *((0,) if is_constant else (0, 1)), name=name)
            op.require_single(operand, name)
            op.warn(f"has a {name} of rank 1, where the spec asks for a scalar")
    read = op.floats if start.dtype.is_float else op.ints
    first, stop, step = ((read(name) or (None,))[0] for name in operands)
    if step == 0:
        op.fail("a step other than 0", code=INVALID_OPERAND)
    stride = step.numerator if isinstance(step, Ratio) else step
    if isinstance(stride, Expr):
        op.require(ne(stride, 0), "a step other than 0", stride, code=INVALID_OPERAND)
    may_round = (
        op.is_exact and start.dtype.is_float and not all(map(_is_plain, (first, stop, step)))
    )
    count = None if may_round else _count(op, (first, stop, step))
    return start.with_dims(op.fresh() if count is None else op.named(maximum(count, 0)))


def _is_plain(number: Element) -> bool:
    """Return whether a float is such that float32 holds its difference from another exactly."""
    return isinstance(number, float) and abs(number) <= 1 << 20 and (8 * number).is_integer()


def _count(op: Op, operands: Sequence[Element]) -> Dim | None:
    first, stop, step = operands
    if isinstance(first, float) and isinstance(stop, float) and isinstance(step, float):
        steps = (stop - first) / step
        return math.ceil(steps) if math.isfinite(steps) else None
    a, b, stride = map(floats.as_ratio, operands)
    length = floats.add(b, floats.negative(a)) if a and b else None
    if not length or not stride or length.rounded or stride.rounded:
        return None
    numerator = length.numerator * stride.denominator
    denominator = length.denominator * stride.numerator
    if op.proves(ge(denominator, 1)):
        return ceildiv(numerator, denominator)
    return ceildiv(-numerator, -denominator) if op.proves(lt(denominator, 0)) else None


@folds("Range")
def counted(op: Op, start: Value, limit: Value, delta: Value) -> Contents:
    if not (start.integers and delta.integers):
        return None
    first, step = start.integers[0], delta.integers[0]
    if (dims := static_dims(op.result)) is not None:
        return tuple([first + index * step for index in range(dims[0])])
    last = first + (op.result[0] - 1) * step
    if op.proves(ge(step, 1)):
        return Span(first, last, step=step if isinstance(step, int) else None)
    if op.proves(lt(step, 0)):
        return Span(last, first)
    return Span(minimum(first, last), maximum(first, last))
