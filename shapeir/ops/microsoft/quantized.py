"""Operators from and to integers that stand for floats, with a scale and a zero point."""

from collections.abc import Sequence

from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import AxisMap, Op, Trait, Whole, numbered
from shapeir.ops import macs
from shapeir.ops.alignment import mixing
from shapeir.ops.microsoft.operands import (
    BYTES,
    FLOAT,
    FLOATS,
    INT32,
    INT64,
    Operand,
    Outputs,
    contrib,
    given,
    one_type,
    require_any_shape,
    require_shapes,
    require_single,
)
from shapeir.ops.ranges import selections
from shapeir.ops.standard.linear import matmul
from shapeir.ops.standard.quantization import dequantize, quantize
from shapeir.ops.standard.rearranging import concat, require_sizes
from shapeir.ops.standard.recurrent import recurrent
from shapeir.ops.standard.reductions import reducing, reduction
from shapeir.tensor import DType, TensorShape

_QUANTIZED = (*BYTES, DType.INT16, DType.UINT16, DType.INT4, DType.UINT4)
_LSTM_AXES = "~t ~n _, *, *, *, ~n, _ ~n _, _ ~n _ -> ~t _ ~n _, _ ~n _, _ ~n _"
"""The batch is mixed, as one scale is worked out from all of its rows."""


@contrib(
    "QuantizeLinear", traits=Trait.ELEMENTWISE, axes=quantize.axes, ranges=selections.quantized
)
def early_quantize(
    op: Op, x: TensorShape, scale: TensorShape, zero_point: Operand = None, *, axis: int = 1
) -> TensorShape:
    one_type(op, FLOATS, "x scale")
    one_type(op, _QUANTIZED, "zero_point")
    return quantize(op, x, scale, zero_point, axis=axis)


@contrib(
    "DequantizeLinear",
    traits=Trait.ELEMENTWISE,
    axes=dequantize.axes,
    ranges=selections.dequantized,
)
def early_dequantize(
    op: Op, x: TensorShape, scale: TensorShape, zero_point: Operand = None, *, axis: int = 1
) -> TensorShape:
    one_type(op, (*_QUANTIZED, DType.INT32), "x zero_point")
    one_type(op, FLOATS, "scale")
    return dequantize(op, x, scale, zero_point, axis=axis)


@contrib("QLinearLeakyRelu", "QLinearSigmoid", traits=Trait.ELEMENTWISE, axes="..., * -> ...")
def requantized(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: Operand,
    y_scale: TensorShape,
    y_zero_point: Operand = None,
) -> TensorShape:
    _require_per_tensor(op, "x", "x y")
    return x


def _require_per_tensor(op: Op, data: str, tensors: str, is_enforced: bool = True) -> None:
    """Require bytes of one type, and one scale and one zero point for each of `tensors`.

    Unless it `is_enforced`, the kernel takes a longer scale, and reads only its first element.
    """
    scales = " ".join(f"{name}_scale" for name in tensors.split())
    zero_points = scales.replace("_scale", "_zero_point")
    one_type(op, BYTES, f"{data} {zero_points}")
    one_type(op, FLOAT, scales)
    if is_enforced:
        require_single(op, f"{scales} {zero_points}")
        return
    for name, x in given(op, f"{scales} {zero_points}"):
        if x.is_static and x.elements() != 1:
            op.warn(f"reads only the first element of its {name}, which is {x}")


def _softmax_axes(op: Op, x: TensorShape, *, opset: int, axis: int = -1) -> AxisMap:
    axis = op.axis(axis, x)
    return mixing(x, range(axis, x.rank) if opset < 13 else [axis])


@contrib("QLinearSoftmax", axes=_softmax_axes)
def quantized_softmax(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: Operand,
    y_scale: TensorShape,
    y_zero_point: TensorShape,
    *,
    opset: int,
    axis: int = -1,
) -> TensorShape:
    op.axis(axis, x)
    _require_per_tensor(op, "x", "x y", is_enforced=False)
    return x


def _reduced_axes(op: Op, x: TensorShape, *, axes: Sequence[int], keepdims: int) -> AxisMap:
    return reducing(x, {op.axis(axis, x) for axis in axes} or range(x.rank), keepdims)


@contrib("QLinearReduceMean", axes=_reduced_axes)
def quantized_mean(
    op: Op,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: Operand,
    y_scale: TensorShape,
    y_zero_point: Operand = None,
    *,
    axes: Sequence[int],
    keepdims: int,
) -> TensorShape:
    requantized(op, x, x_scale, x_zero_point, y_scale, y_zero_point)
    return reduction(op, x, keepdims=keepdims)


@contrib("ReduceSumInteger", axes=_reduced_axes)
def integer_sum(op: Op, x: TensorShape, *, axes: Sequence[int], keepdims: int) -> TensorShape:
    wider = {DType.INT8: DType.INT32, DType.UINT8: DType.UINT32}
    dtype = wider.get(one_type(op, BYTES, "x"), DType.UNDEFINED)
    return reduction(op, x, keepdims=keepdims).with_dtype(dtype)


@contrib("QLinearAdd", "QLinearMul", traits=Trait.ELEMENTWISE, axes="..., *, *, ..., * -> ...")
def quantized_binary(
    op: Op,
    a: TensorShape,
    a_scale: TensorShape,
    a_zero_point: TensorShape,
    b: TensorShape,
    b_scale: TensorShape,
    b_zero_point: TensorShape,
    c_scale: TensorShape,
    c_zero_point: Operand = None,
) -> TensorShape:
    _require_per_tensor(op, "a b", "a b c")
    require_shapes(op, (), "a_scale a_zero_point b_scale b_zero_point c_scale c_zero_point")
    return a.with_dims(*op.broadcast(a, b))


@contrib("MulInteger", traits=Trait.ELEMENTWISE, axes="..., *, ..., * -> ...")
def integer_product(
    op: Op, a: TensorShape, a_zero_point: Operand, b: TensorShape, b_zero_point: Operand = None
) -> TensorShape:
    _require_per_tensor(op, "a b", "a b")
    return TensorShape(op.broadcast(a, b), DType.INT32)


@contrib("QLinearWhere", traits=Trait.ELEMENTWISE, axes="..., ..., *, *, ..., * -> ...")
def quantized_where(
    op: Op,
    condition: TensorShape,
    x: TensorShape,
    x_scale: TensorShape,
    x_zero_point: TensorShape,
    y: TensorShape,
    y_scale: TensorShape,
    y_zero_point: TensorShape,
    z_scale: TensorShape,
    z_zero_point: TensorShape,
) -> TensorShape:
    one_type(op, (DType.BOOL,), "condition")
    _require_per_tensor(op, "x y", "x y z")
    return x.with_dims(*op.broadcast(condition, x, y))


def _concat_axes(op: Op, *operands: TensorShape, axis: int) -> AxisMap:
    """Return a mixed axis for the joined one, as every part has a scale of its own."""
    axes = numbered(op.result.rank, mixed=[axis])
    inputs = [axes if slot % 3 == 2 else Whole.DATA for slot in range(len(operands))]
    return AxisMap(inputs, [axes])


@contrib("QLinearConcat", axes=_concat_axes)
def quantized_concat(
    op: Op, y_scale: TensorShape, y_zero_point: TensorShape, *triples: Operand, axis: int
) -> TensorShape:
    inputs = [operand for operand in triples if operand]
    if not inputs or len(inputs) % 3 or len(inputs) < len(triples):
        op.fail("a tensor, a scale and a zero point for each input", code=WRONG_ARITY)
    _require_per_tensor(op, "", "y", is_enforced=False)
    for x, scale, zero_point in zip(inputs[::3], inputs[1::3], inputs[2::3]):
        op.require_dtype(x, y_zero_point.dtype)
        op.require_dtype(scale, DType.FLOAT, name="scale")
        op.require_dtype(zero_point, y_zero_point.dtype, name="zero point")
    return concat(op, *inputs[::3], axis=axis)


@contrib("DynamicQuantizeLSTM", axes=_LSTM_AXES, macs=macs.recurrence)
def quantized_lstm(
    op: Op,
    x: TensorShape,
    w: TensorShape,
    r: TensorShape,
    b: Operand,
    sequence_lens: Operand,
    initial_h: Operand,
    initial_c: Operand,
    p: Operand,
    w_scale: TensorShape,
    w_zero_point: TensorShape,
    r_scale: TensorShape,
    r_zero_point: TensorShape,
    *,
    hidden_size: int,
    direction: str = "forward",
) -> Outputs:
    one_type(op, FLOAT, "x b initial_h initial_c p w_scale r_scale")
    one_type(op, BYTES, "w r w_zero_point r_zero_point")
    one_type(op, INT32, "sequence_lens")
    w, r = (op.ranked(weights, 3, "weights").permuted((0, 2, 1)) for weights in (w, r))
    operands = (x, w, r, b, sequence_lens, initial_h, initial_c, p)
    outputs = recurrent(op, *operands, hidden_size=hidden_size, direction=direction)
    for name, operand in given(op, "w_scale w_zero_point r_scale r_zero_point"):
        require_any_shape(op, operand, name, w[:1], w[:2])
    return outputs


@contrib("QuantizeWithOrder", "QOrderedGelu", "QOrderedLayerNormalization")
def to_ordered(op: Op, x: TensorShape, scale: TensorShape, *rest: Operand) -> TensorShape:
    """The order of these operators' elements in memory does not show in their shapes."""
    one_type(op, FLOAT, "scale")
    return x.with_dtype(DType.INT8)


@contrib("DequantizeWithOrder")
def from_ordered(op: Op, x: TensorShape, scale: TensorShape, *, to: int) -> TensorShape:
    one_type(op, (DType.INT8,), "x")
    op.require_choice("to", to, (int(DType.FLOAT), int(DType.FLOAT16)))
    return x.with_dtype(DType.of(to))


@contrib("QOrderedMatMul", macs=macs.uncounted)
def ordered_matmul(
    op: Op, a: TensorShape, a_scale: TensorShape, b: TensorShape, *rest: Operand
) -> TensorShape:
    one_type(op, (DType.INT8,), "a b")
    return matmul(op, a, b)


@contrib("QuantizeBFP", axes="* -> *")
def to_block_floats(op: Op, x: TensorShape, *, bfp_type: int) -> Outputs:
    one_type(op, FLOATS, "x")
    per_axis = TensorShape((x.rank,), DType.INT64)
    return TensorShape((op.unknown(),), DType.UINT8), per_axis, per_axis


@contrib("DequantizeBFP", axes="*, #, * -> *")
def from_block_floats(
    op: Op,
    x: TensorShape,
    shape: TensorShape,
    strides: TensorShape,
    *,
    bfp_type: int,
    dtype: int = 1,
) -> TensorShape:
    one_type(op, INT64, "shape strides")
    dims = op.ints("shape")
    require_sizes(op, dims or (), "a shape")
    return TensorShape(dims, DType.of(dtype))
