"""Attention in which every head has its own keys and values."""

from collections.abc import Sequence
from functools import partial

from shapeir.dims import Dim, eq, ge
from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import Op
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    BYTES,
    FLOATS,
    INT32,
    Operand,
    Outputs,
    contrib,
    given,
    one_type,
    require_any_shape,
    require_shapes,
    require_single,
    require_together,
    share,
)
from shapeir.ops.standard.quantization import require_scale
from shapeir.tensor import DType, TensorShape

_CACHE = "~k n ~h ~t ~d"  # the keys and the values in one tensor


def require_attention_bias(op: Op, bias: Operand, scores: Sequence[Dim]) -> None:
    """Require a bias with the shape of the `scores`, or shared by the batch or by the heads."""
    op.require_rank(bias, 4, name="attention_bias")
    op.require_shape(bias, (None, None, *scores[2:]), "attention_bias")
    if bias and bias.has_rank:
        op.require_stretches(bias.with_dims(*bias[:2]), scores[:2], "attention_bias")


def require_past(op: Op, past_key: TensorShape, keys: TensorShape) -> TensorShape:
    """Require a past key and value that differ from `keys` only in length. Return their shape."""
    cache = keys.with_dim(2, op.ranked(past_key, 4, "past_key")[2])
    require_shapes(op, cache.dims, "past_key past_value")
    return cache


def projection_widths(op: Op, features: Dim, weights: TensorShape, heads: int) -> tuple[Dim, Dim]:
    """Return the widths of the query and of the value, from a matrix that projects all three."""
    weights = op.ranked(weights, 2, "weights")
    op.require_equal(features, weights[0], "inner dimensions")
    require_shapes(op, weights[1:], "bias")
    op.require_at_least(1, num_heads=heads)
    sizes = op.numbers("qkv_hidden_sizes") or (share(op, weights[1], 3, "projections"),) * 3
    if len(sizes) != 3:
        op.fail("three 'qkv_hidden_sizes'", len(sizes), blame="qkv_hidden_sizes")
    query, key, value = sizes
    op.require_equal(query, key, "widths of query and key")
    op.require_equal(weights[1], query + key + value, "widths of weights and projections")
    for size in dict.fromkeys(sizes):
        op.require(ge(size, 1), "projections that are not empty", size)
        share(op, size, heads)
    return query, value


def _has_mask_per_row(op: Op, x: TensorShape, name: str) -> bool:
    """Return False for a list of the starts and ends of all rows, which no axis map describes."""
    mask = op.value(name)
    return mask is None or mask.shape.rank > 1 or op.proves(eq(mask.shape[0], x[0]))


def _attention_axes(op: Op, x: TensorShape) -> str | None:
    if not _has_mask_per_row(op, x, "mask_index"):
        return None
    if op.op_type == "QAttention":
        return f"n ~s _, *, *, *, *, n _..., *, *, {_CACHE} -> n ~s _, {_CACHE}"
    return f"n ~s _, *, *, n _..., {_CACHE}, n _... -> n ~s _, {_CACHE}"


@contrib("Attention", past={"past": 3}, axes=_attention_axes, macs=macs.projected_attention)
def attention(
    op: Op,
    x: TensorShape,
    weights: TensorShape,
    bias: Operand = None,
    mask_index: Operand = None,
    past: Operand = None,
    attention_bias: Operand = None,
    past_sequence_length: Operand = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    past_present_share_buffer: int = 0,
) -> Outputs:
    dtype = one_type(op, FLOATS, "x weights bias past attention_bias")
    one_type(op, INT32, "past_sequence_length")
    y, present, scores = _self_attention(op, x, weights, mask_index, past, num_heads, dtype)
    if past and attention_bias and not past_present_share_buffer:
        op.fail("a past or an attention_bias, but has both", code=WRONG_ARITY)
    require_attention_bias(op, attention_bias, scores)
    return y, present


def _masked_self_attention_axes(op: Op, *operands: Operand) -> str | None:
    if any(operands[8:]):  # with a cache_indirection, a beam reads the cache of other beams
        return None
    return f"n ~s _, *, *, n _, {_CACHE}, n _... -> n ~s _, {_CACHE}"


@contrib(
    "DecoderMaskedSelfAttention", axes=_masked_self_attention_axes, macs=macs.projected_attention
)
def decoder_masked_self_attention(
    op: Op,
    x: TensorShape,
    weights: TensorShape,
    bias: TensorShape,
    mask: Operand,
    past: TensorShape,
    *rest: Operand,
    num_heads: int,
) -> Outputs:
    dtype = one_type(op, FLOATS, "x weights bias past")
    return _self_attention(op, x, weights, None, past, num_heads, dtype)[0], past


@contrib(
    "QAttention",
    past={"past": 3},
    axes=_attention_axes,
    macs=partial(macs.projected_attention, past=8),
)
def quantized_attention(
    op: Op,
    x: TensorShape,
    weights: TensorShape,
    bias: TensorShape,
    x_scale: TensorShape,
    weight_scale: TensorShape,
    mask_index: Operand = None,
    x_zero_point: Operand = None,
    weight_zero_point: Operand = None,
    past: Operand = None,
    *,
    num_heads: int,
) -> Outputs:
    one_type(op, BYTES, "x x_zero_point")
    one_type(op, BYTES, "weights weight_zero_point")
    dtype = one_type(op, FLOATS, "bias x_scale weight_scale past")
    y, present, _ = _self_attention(op, x, weights, mask_index, past, num_heads, dtype)
    require_single(op, "x_scale x_zero_point")
    for name, operand in given(op, "weight_scale weight_zero_point"):
        require_scale(op, operand, name, 3 * y[2])
    return y, present


def _self_attention(
    op: Op,
    x: TensorShape,
    weights: TensorShape,
    mask: Operand,
    past: Operand,
    heads: int,
    dtype: DType,
) -> tuple[TensorShape, TensorShape, tuple[Dim, ...]]:
    """Return the output, the present and the dims of the scores."""
    batch, sequence, features = op.ranked(x, 3)
    key_width, value_width = projection_widths(op, features, weights, heads)
    length = kept = sequence
    if past:
        op.require_equal(key_width, value_width, "widths of key and value")
        past = op.ranked(past, 5, "past")
        op.require_shape(past, (2, batch, heads, None, value_width // heads), "past")
        length = kept = past[3] + sequence
        if op.attribute("past_present_share_buffer") and op.has("past_sequence_length"):
            length, kept = op.scalar("past_sequence_length") + sequence, past[3]
    _require_mask_index(op, mask, batch, sequence, length)
    present = TensorShape((2, batch, heads, kept, value_width // heads), dtype)
    return (
        present.with_dims(batch, sequence, value_width),
        present,
        (batch, heads, sequence, length),
    )


def _require_mask_index(op: Op, mask: Operand, batch: Dim, sequence: Dim, length: Dim) -> None:
    one_type(op, INT32, "mask_index")
    if mask and mask.has_rank and mask.rank == 4:
        op.require_shape(mask, (batch, 1, None, mask[2]), "mask")
        op.require(ge(mask[2], length), "a mask that covers every token", mask[2], length)
        return
    ends = (batch,), (2 * batch,), (3 * batch + 2,)
    uniform = (batch, 1), (1, 1)
    require_any_shape(op, mask, "mask", *ends, (batch, length), *uniform, (batch, sequence, length))


def _multi_head_axes(op: Op, query: TensorShape, key: Operand = None) -> str | None:
    """Return the axes of both multi-head operators, which order their inputs differently."""
    mask = op.value("mask")
    if op.has("cache_indirection") or not _has_mask_per_row(op, query, "mask"):
        return None
    is_ordered = op.attribute("unidirectional") or op.has("past_sequence_length")
    token = "s" if key and not is_ordered else "~s"
    masks = f"n {token} _" if mask and mask.shape.rank == 3 else "n _..."
    bias = "*, " if op.op_type == "MultiHeadAttention" else ""
    caches = "n ~h ~t ~d, n ~h ~t ~e"
    inputs = f"n {token} _..., n _..., n _..., {bias}{masks}, n _ {token} _, {caches}"
    return f"{inputs} -> n {token} _, {caches}, n _ {token} _"


@contrib(
    "MultiHeadAttention",
    past={"past_key": 2, "past_value": 2},
    axes=_multi_head_axes,
    macs=macs.multi_head_attention,
)
def multi_head_attention(
    op: Op,
    query: TensorShape,
    key: Operand = None,
    value: Operand = None,
    bias: Operand = None,
    mask: Operand = None,
    attention_bias: Operand = None,
    past_key: Operand = None,
    past_value: Operand = None,
    past_sequence_length: Operand = None,
    cache_indirection: Operand = None,
    *,
    num_heads: int,
) -> Outputs:
    dtype = one_type(op, FLOATS, "query key value bias attention_bias past_key past_value")
    one_type(op, INT32, "mask past_sequence_length cache_indirection")
    op.require_at_least(1, num_heads=num_heads)
    keys, values = _keys_and_values(op, query, key, value, num_heads)
    batch, sequence, length = keys[0], query[1], keys[2]
    op.require_shape(bias, (num_heads * (2 * keys[3] + values[3]),), "bias")
    kept = length
    if require_together(op, "past_key past_value") and past_key:
        past = require_past(op, past_key, keys)[2]
        length = kept = past + length
        if past_sequence_length:  # the past is a buffer, of which this much is in use
            require_single(op, "past_sequence_length")
            length, kept = op.scalar("past_sequence_length") + keys[2], past
    ends = (batch,), (3 * batch + 2,)
    if not past_sequence_length:
        require_any_shape(op, mask, "mask", *ends, (batch, length), (batch, sequence, length))
        require_attention_bias(op, attention_bias, (batch, num_heads, sequence, length))
    shapes = (
        (batch, sequence, num_heads * values[3]),
        keys.with_dim(2, kept).dims,
        values.with_dim(2, kept).dims,
        (batch, num_heads, sequence, length),
    )
    return tuple(TensorShape(dims, dtype) for dims in shapes)


def _keys_and_values(
    op: Op, query: TensorShape, key: Operand, value: Operand, heads: int
) -> tuple[TensorShape, TensorShape]:
    """Return the new keys and values as batch, heads, length and head size, however they come."""
    if key is None:
        require_together(op, "key value")
        if op.op_type != "MultiHeadAttention":
            batch, length, width = op.ranked(query, 3, "query")
            return (query.with_dims(batch, heads, length, share(op, width, 3 * heads)),) * 2
        op.require_rank(query, 5, name="packed query")
        op.require_shape(query, (None, None, heads, 3, None), "packed query")
        return (query.with_dims(query[0], heads, query[1], query[4]),) * 2
    op.require_rank(query, 3, name="query")
    batch, size = query[0], share(op, query[2], heads)
    if value is None:
        op.require_rank(key, 5, name="packed key")
        op.require_shape(key, (batch, None, heads, 2, size), "packed key")
        return (key.with_dims(batch, heads, key[1], size),) * 2
    op.require_rank(key, 3, 4, name="key")
    op.require_rank(value, key.rank, name="value")
    if key.rank == 4:
        op.require_shape(key, (batch, heads, None, size), "key")
        op.require_shape(value, key.dims, "value")
        return (key.with_dims(batch, heads, key[2], size),) * 2
    op.require_shape(key, (batch, None, query[2]), "key")
    op.require_shape(value, (batch, key[1], None), "value")
    keys = key.with_dims(batch, heads, key[1], size)
    return keys, keys.with_dim(3, share(op, value[2], heads))


@contrib(
    "DecoderMaskedMultiHeadAttention",
    axes=_multi_head_axes,
    macs=partial(macs.multi_head_attention, past=5),
)
def decoder_masked_attention(
    op: Op,
    query: TensorShape,
    key: Operand = None,
    value: Operand = None,
    mask: Operand = None,
    attention_bias: Operand = None,
    past_key: Operand = None,
    past_value: Operand = None,
    past_sequence_length: Operand = None,
    beam_width: Operand = None,
    cache_indirection: Operand = None,
    bias: Operand = None,
    *,
    num_heads: int,
) -> Outputs:
    query = op.ranked(query, 3, "query")
    op.require(eq(query[1], 1), "one new token", query[1])
    if key and key.has_rank:
        op.require_shape(value, key.dims, "value")
    if past_key and not (past_sequence_length and op.attribute("past_present_share_buffer")):
        need = "a past_sequence_length and 'past_present_share_buffer' with a past"
        op.fail(need, blame="past_present_share_buffer")
    operands = (bias, mask, attention_bias, past_key, past_value, past_sequence_length)
    return multi_head_attention(op, query, key, value, *operands, num_heads=num_heads)
