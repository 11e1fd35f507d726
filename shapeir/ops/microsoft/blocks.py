"""Operators whose weights are quantised in blocks and packed into bytes."""

from shapeir.dims import Dim, ceildiv, ge
from shapeir.findings.operators import DIM_MISMATCH
from shapeir.inference import Axis, AxisMap, Op, Use, numbered
from shapeir.inference.mac_op import MacOp
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    FLOAT,
    FLOATS,
    INDICES,
    INT32,
    INT64,
    UINT8,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_any_shape,
)
from shapeir.ops.standard.linear import matmul
from shapeir.tensor import DType, TensorShape

_WIDTHS = (2, 4, 8)
_SMALLEST_BLOCK = 16
_PROJECTION = "... _ -> ... _"
_STORED = (
    DType.UINT8,
    *(dtype for dtype in DType if 0 < dtype.bits <= (8 if dtype.is_float else 4)),
)


def _projected(op: Op, a: TensorShape, depth: int, columns: int) -> TensorShape:
    """Return `a` times a matrix whose sizes are the attributes K and N."""
    op.require_at_least(1, K=depth, N=columns)
    return matmul(op, a, a.with_dims(depth, columns)) if a.has_rank else a


def _require_block_size(op: Op, size: int) -> None:
    if size < _SMALLEST_BLOCK or size.bit_count() != 1:
        need = f"a 'block_size' that is a power of 2 and {_SMALLEST_BLOCK} or more"
        op.fail(need, size, blame="block_size")


@contrib("MatMulNBits", axes=_PROJECTION, macs=macs.matmul)
def matmul_nbits(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    scales: TensorShape,
    zero_points: Operand = None,
    g_idx: Operand = None,
    bias: Operand = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> TensorShape:
    dtype = one_type(op, FLOATS, "a scales bias")
    one_type(op, UINT8, "b")
    one_type(op, INT32, "g_idx")
    op.require_dtype(zero_points, DType.UINT8, dtype, name="zero_points")
    op.require_choice("bits", bits, _WIDTHS)
    _require_block_size(op, block_size)
    y = _projected(op, a, K, N)
    op.require_shape(bias, (N,), "bias")
    if b.is_empty or weight_prepacked:  # an adapter that is off, or a layout for one device
        return y
    blocks = -(-K // block_size)
    op.require_shape(b, (N, blocks, block_size * bits // 8), "weight")
    require_any_shape(op, scales, "input 'scales'", (N, blocks), (N * blocks,))
    if zero_points and zero_points.dtype:
        width = ceildiv(blocks * bits, 8) if zero_points.dtype is DType.UINT8 else blocks
        require_any_shape(op, zero_points, "input 'zero_points'", (N, width), (N * width,))
    require_any_shape(op, g_idx, "g_idx", (K,), (blocks * block_size,))
    return y


@contrib("MatMulBnb4", axes=_PROJECTION, macs=macs.matmul)
def matmul_bnb4(
    op: Op,
    a: TensorShape,
    b: TensorShape,
    absmax: TensorShape,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
) -> TensorShape:
    one_type(op, FLOATS, "a absmax")
    one_type(op, UINT8, "b")
    op.require_choice("quant_type", quant_type, (0, 1))
    _require_block_size(op, block_size)
    for name, x, per_element in (("weight", b, 2), ("absmax", absmax, block_size)):
        if x.has_rank:
            count, least = x.elements(), ceildiv(K * N, per_element)
            need = f"enough elements in its {name}, but it has {{}} instead of {{}}"
            op.require(ge(count, least), need, count, least, code=DIM_MISMATCH)
    return _projected(op, a, K, N) if transB else _projected(op, a, N, K)


@contrib("MatMulFpQ4", axes="... _, *, # -> ... _", macs=macs.matmul)
def matmul_fp_q4(op: Op, a: TensorShape, b: TensorShape, b_shape: TensorShape) -> TensorShape:
    one_type(op, FLOAT, "a")
    one_type(op, UINT8, "b")
    one_type(op, INT64, "b_shape")
    op.require_shape(b_shape, (2,), "b_shape")
    return matmul(op, a, TensorShape(op.ints("b_shape")))


def _packed_axes(op: Op, *operands: Operand) -> str | None:
    return None if op.op_type == "MatMulPacked" and any(operands[2:]) else _PROJECTION


def _packed_macs(op: MacOp) -> Dim | None:
    return macs.matmul(op) if op.op_type == "MatMulPacked" else macs.uncounted(op)


@contrib("MatMulPacked", "MatMulNBitsQLoRA", axes=_packed_axes, macs=_packed_macs)
def matmul_packed(
    op: Op, a: TensorShape, b: TensorShape, *rest: Operand, K: int, N: int
) -> TensorShape:
    one_type(op, FLOATS, "a")
    one_type(op, UINT8, "b")
    return _projected(op, a, K, N)


@contrib("MatMulNBitsMlp", axes="... ~e, ... ~e -> ... _, ... ~e", macs=macs.uncounted)
def matmul_nbits_mlp(op: Op, a: TensorShape, *rest: Operand, K: int, N: int) -> Outputs:
    one_type(op, FLOATS, "a")
    return _projected(op, a, K, N), a


@contrib(
    "MatMulNBitsQkv", axes="... ~e, ... ~e -> ... _, ... _, ... _, ... ~e", macs=macs.uncounted
)
def matmul_nbits_qkv(op: Op, a: TensorShape, *rest: Operand, K: int, Nq: int, Nkv: int) -> Outputs:
    one_type(op, FLOATS, "a")
    key = _projected(op, a, K, Nkv)
    return _projected(op, a, K, Nq), key, key, a


@contrib(
    "MatMulBlockQuantizedFp4Weight",
    "MatMulBlockQuantizedFp8Weight",
    axes=_PROJECTION,
    macs=macs.matmul,
)
def matmul_small_floats(
    op: Op, a: TensorShape, b: TensorShape, scales: TensorShape, *rest: Operand
) -> TensorShape:
    one_type(op, FLOATS, "a")
    columns, width = op.ranked(b, 2, "weight")
    return matmul(op, a, b.with_dims(width * (2 if "Fp4" in op.op_type else 1), columns))


@contrib("GatherPacked", axes="v@1 _..., ... -> ... _")
def gather_packed(
    op: Op,
    data: TensorShape,
    indices: TensorShape,
    *,
    K: int,
    packed_type: int,
    output_dtype: int = DType.BFLOAT16,
) -> TensorShape:
    one_type(op, UINT8, "data")
    one_type(op, INDICES, "indices")
    op.require_at_least(1, K=K)
    return TensorShape((*indices, K), DType.of(output_dtype))


def _gather_axes(
    op: Op, data: TensorShape, indices: TensorShape, *, gather_axis: int = 0
) -> AxisMap:
    """Return the axes of a Gather whose table has mixed axes, as its blocks share scales."""
    axis = op.axis(gather_axis, data)
    table = numbered(data.rank, mixed=range(data.rank))
    table[axis] = Axis(axis, Use.INDEXED, by=1)
    picks = [Axis(("indices", index)) for index in range(indices.rank)]
    return AxisMap([table, picks], [[*table[:axis], *picks, *table[axis + 1 :]]])


@contrib("GatherBlockQuantized", axes=_gather_axes)
def gather_block_quantized(
    op: Op,
    data: TensorShape,
    indices: TensorShape,
    scales: TensorShape,
    zero_points: Operand = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> TensorShape:
    """An index that is out of range gives zeros."""
    dtype = one_type(op, FLOATS, "scales")
    one_type(op, INDICES, "indices")
    stored = one_type(op, _STORED, "data zero_points")
    if not (stored and data.has_rank and indices.has_rank):
        return TensorShape(None, dtype)
    gather_axis = op.axis(gather_axis, data, "gather_axis")
    axis = op.axis(quantize_axis, data, "quantize_axis")
    packed = 1
    if stored is DType.UINT8:
        op.require_choice("bits", bits, _WIDTHS)
        op.require_choice("gather_axis", gather_axis, (0,))
        op.require_choice("quantize_axis", axis, (data.rank - 1,))
        packed = 8 // bits
    data = data.with_dim(-1, data[-1] * packed)
    if block_size or not stored.is_float:
        _require_block_size(op, block_size)
    blocks = data.with_dim(axis, ceildiv(data[axis], block_size) if block_size else 1)
    if stored.is_float:
        op.require_stretches(scales, blocks.dims, "input 'scales'")
    else:
        op.require_shape(scales, blocks.dims, "input 'scales'")
    zeros = blocks.with_dim(axis, ceildiv(blocks[axis], packed))
    op.require_shape(zero_points, zeros.dims, "input 'zero_points'")
    return TensorShape((*data[:gather_axis], *indices, *data[gather_axis + 1 :]), dtype)
