"""Attention over sequences without their padding, or within a window. These need a GPU."""

from collections.abc import Sequence

from shapeir.dims import divisible
from shapeir.inference import Op
from shapeir.ops import macs
from shapeir.ops.microsoft.attention import projection_widths, require_attention_bias
from shapeir.ops.microsoft.operands import (
    FLOATS,
    INT32,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_together,
    share,
)
from shapeir.ops.windows import per_axis
from shapeir.tensor import DType, TensorShape


@contrib("RemovePadding")
def remove_padding(op: Op, x: TensorShape, counts: TensorShape) -> Outputs:
    one_type(op, FLOATS, "x")
    one_type(op, INT32, "counts")
    batch, length, hidden = op.ranked(x, 3)
    op.require_shape(counts, (batch,), "input 'sequence_token_count'")
    offsets = (TensorShape(dims, DType.INT32) for dims in ((batch, length), (batch + 1,), (1,)))
    return x.with_dims(op.fresh(high=batch * length), hidden), *offsets


@contrib("RestorePadding")
def restore_padding(op: Op, x: TensorShape, token_offset: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x")
    one_type(op, INT32, "token_offset")
    return x.with_dims(*op.ranked(token_offset, 2, "token_offset"), op.ranked(x, 2)[1])


@contrib("PackedAttention", macs=macs.uncounted)
def packed_attention(
    op: Op,
    x: TensorShape,
    weights: TensorShape,
    bias: TensorShape,
    token_offset: TensorShape,
    starts: TensorShape,
    attention_bias: Operand = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
) -> TensorShape:
    one_type(op, FLOATS, "x weights bias attention_bias")
    x = op.ranked(x, 2)
    _require_packing(op, token_offset, starts, attention_bias, num_heads)
    return x.with_dim(1, projection_widths(op, x[1], weights, num_heads)[1])


@contrib("PackedMultiHeadAttention", macs=macs.uncounted)
def packed_multi_head_attention(
    op: Op,
    query: TensorShape,
    key: Operand,
    value: Operand,
    bias: Operand,
    token_offset: TensorShape,
    starts: TensorShape,
    attention_bias: Operand = None,
    *,
    num_heads: int,
) -> TensorShape:
    one_type(op, FLOATS, "query key value bias attention_bias")
    require_together(op, "key value")
    _require_packing(op, token_offset, starts, attention_bias, num_heads)
    query = op.ranked(query, 2 if value else 4, "query")
    if value is None:
        op.require_shape(query, (None, num_heads, 3, None), "packed query")
        return query.with_dims(query[0], num_heads * query[3])
    op.require_shape(key, query.dims, "key")
    op.require_shape(value, (query[0], None), "value")
    return query.with_dim(1, op.ranked(value, 2, "value")[1])


def _require_packing(
    op: Op, token_offset: TensorShape, starts: TensorShape, bias: Operand, heads: int
) -> None:
    op.require_at_least(1, num_heads=heads)
    one_type(op, INT32, "token_offset starts")
    batch, length = op.ranked(token_offset, 2, "token_offset")
    op.require_shape(starts, (batch + 1,), "cumulative_sequence_length")
    require_attention_bias(op, bias, (batch, heads, length, length))


@contrib("PagedAttention", "SparsePagedAttention", macs=macs.uncounted)
def paged_attention(
    op: Op,
    query: TensorShape,
    key: Operand,
    value: Operand,
    key_cache: TensorShape,
    value_cache: Operand,
    starts: TensorShape,
    past_seqlens: TensorShape,
    block_table: TensorShape,
    *rest: Operand,
    num_heads: int,
    kv_num_heads: int,
    v_head_size: int = 0,
) -> Outputs:
    one_type(op, FLOATS, "query key value")
    one_type(op, INT32, "starts past_seqlens block_table")
    op.require_at_least(1, num_heads=num_heads, kv_num_heads=kv_num_heads)
    tokens, width = op.ranked(query, 2, "query")
    size = share(op, width, num_heads if key else num_heads + 2 * kv_num_heads)
    op.require_shape(key, (tokens, kv_num_heads * size), "key")
    op.require_shape(key_cache, (None, None, kv_num_heads, None), "key_cache")
    batch = op.ranked(block_table, 2, "block_table")[0]
    op.require_shape(starts, (batch + 1,), "cumulative_sequence_length")
    op.require_shape(past_seqlens, (batch,), "past_seqlens")
    y = query.with_dims(tokens, num_heads * (v_head_size if v_head_size > 0 else size))
    return (y, key_cache, value_cache) if value_cache else (y, key_cache)


def _longformer_axes(op: Op) -> str | None:
    is_plain = op.op_type == "LongformerAttention"
    return "n ~s _, *, *, n ~s, *, *, n ~s -> n ~s _" if is_plain else None


@contrib(
    "LongformerAttention", "QOrderedLongformerAttention", axes=_longformer_axes, macs=macs.uncounted
)
def longformer_attention(
    op: Op, x: TensorShape, *rest: TensorShape, num_heads: int, window: int
) -> TensorShape:
    op.require_at_least(1, num_heads=num_heads, window=window)
    x = op.ranked(x, 3)
    share(op, x[2], num_heads)
    need = f"a length that is a multiple of {2 * window}, twice its window"
    op.require(divisible(x[1], 2 * window), need, x[1], affects_dims=False)
    return x


@contrib("QOrderedAttention", macs=macs.uncounted)
def ordered_attention(
    op: Op, x: TensorShape, *rest: Operand, num_heads: int, qkv_hidden_sizes: Sequence[int] = ()
) -> TensorShape:
    one_type(op, (DType.INT8,), "x")
    x = op.ranked(x, 3)
    return x.with_dim(2, per_axis(op, "qkv_hidden_sizes", 3, 1)[2]) if qkv_hidden_sizes else x


@contrib(
    "DecoderAttention",
    axes="~s n _, _ n _, *, *, *, n _, n _..., n _... -> ~s n _, n _..., n _...",
    macs=macs.uncounted,
)
def decoder_attention(
    op: Op, query: TensorShape, key: TensorShape, *rest: Operand, num_heads: int
) -> Outputs:
    """Flags that come with each run decide whether the caches grow."""
    one_type(op, FLOATS, "query key")
    op.require_at_least(1, num_heads=num_heads)
    _, batch, hidden = query = op.ranked(query, 3, "query")
    op.require_shape(key, (None, batch, hidden), "key")
    cache = query.with_dims(batch, num_heads, op.fresh(), share(op, hidden, num_heads))
    return query, cache, cache
