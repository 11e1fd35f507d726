"""Attention in which groups of heads share keys and values, which are kept in a cache."""

from shapeir.dims import Dim, all_of, any_of, divisible, eq, ge, gt, le, maximum
from shapeir.findings.operators import INDEX_RANGE, WRONG_ARITY
from shapeir.inference import Op
from shapeir.ops import macs
from shapeir.ops.microsoft.attention import require_attention_bias, require_past
from shapeir.ops.microsoft.operands import (
    BYTES,
    FLOAT,
    FLOATS,
    INT32,
    INT64,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_elements,
    require_shapes,
    require_single,
    require_together,
    share,
)
from shapeir.tensor import DType, TensorShape

_CACHES = (*FLOATS, *BYTES, DType.FLOAT8E4M3FN)
_ALIGNMENT = 8
_TOKENS = "n ~s _, n ~s _, n ~s _"
_PAST = "n ~h ~t ~d, n ~h ~t ~e"


def _head_size(
    op: Op, query: TensorShape, key: Operand, value: Operand, heads: int, kv_heads: int
) -> Dim:
    """Return the size of a head. Without a key and a value, the query has them packed in."""
    op.require_at_least(1, num_heads=heads, kv_num_heads=kv_heads)
    if heads % kv_heads:
        need = "'num_heads' to be a multiple of 'kv_num_heads'"
        op.fail(need, heads, kv_heads, blame=("num_heads", "kv_num_heads"))
    size = share(op, query[-1], heads if key else heads + 2 * kv_heads)
    op.require(divisible(size, _ALIGNMENT), f"a head size that is a multiple of {_ALIGNMENT}", size)
    if key and key.has_rank:
        op.require_shape(key, (*query[:-2], None, kv_heads * size), "key")
        op.require_shape(value, key.dims, "value")
    return size


def _require_rotary_caches(op: Op, cos: Operand, size: Dim, length: Dim) -> None:
    if not require_together(op, "cos_cache sin_cache") or cos is None:
        return
    positions, half = op.ranked(cos, 2, "cos_cache")
    require_shapes(op, (positions, half), "sin_cache")
    op.require(
        divisible(size, 2 * _ALIGNMENT),
        "a head size that is a multiple of 16 for rotary embedding",
        size,
    )
    fits = all_of(le(2 * half, size), divisible(half, _ALIGNMENT))
    need = (
        "rotary caches whose width is a multiple of 8 and at most half the head size, but gets {} "
        "for {}"
    )
    op.require(fits, need, half, size, affects_dims=False)
    need = "a row of its rotary caches for each position, but gets {} positions for {}"
    op.require(le(length, positions), need, length, positions, code=INDEX_RANGE, affects_dims=False)


def _group_query_axes(op: Op, query: TensorShape, *, do_rotary: int = 0) -> str | None:
    lengths, positions = op.value("seqlens_k"), op.value("position_ids")
    if lengths is None or not op.proves(eq(lengths.shape[0], query[0])):
        return None
    rotary = "*, *, n _"
    if positions and do_rotary:
        # For a prompt, the CPU kernel counts every row from the first position of the first row.
        follows_past = gt(op.scalar("total_sequence_length"), query[1])
        if not op.proves(all_of(follows_past, eq(positions.shape[1], query[1]))):
            return None
        rotary = "p@9 _, p@9 _, n ~s"
    inputs = f"{_TOKENS}, {_PAST}, n _..., *, {rotary}, n _ ~s _, *, *, *, *, *, n"
    return f"{inputs} -> n ~s _, {_PAST}, n _ ~s _"


@contrib(
    "GroupQueryAttention",
    past={"past_key": 2, "past_value": 2},
    axes=_group_query_axes,
    macs=macs.group_query_attention,
)
def group_query_attention(
    op: Op,
    query: TensorShape,
    key: Operand,
    value: Operand,
    past_key: Operand,
    past_value: Operand,
    seqlens_k: TensorShape,
    total_sequence_length: TensorShape,
    cos_cache: Operand = None,
    sin_cache: Operand = None,
    position_ids: Operand = None,
    attention_bias: Operand = None,
    head_sink: Operand = None,
    k_scale: Operand = None,
    v_scale: Operand = None,
    q_norm_weight: Operand = None,
    k_norm_weight: Operand = None,
    query_seqlens: Operand = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    kv_cache_bit_width: int = 0,
    sliding_window_cache: int = 0,
    local_window_size: int = -1,
    qk_output: int = 0,
) -> Outputs:
    dtype = one_type(op, FLOATS, "query key value cos_cache sin_cache attention_bias head_sink")
    cached = one_type(op, _CACHES, "past_key past_value") if past_key else dtype
    one_type(op, INT32, "seqlens_k total_sequence_length query_seqlens")
    one_type(op, INT64, "position_ids")
    one_type(op, FLOAT, "k_scale v_scale")

    require_together(op, "key value")
    require_single(op, "total_sequence_length")
    batch, sequence, _ = query = op.ranked(query, 3, "query")
    size = _head_size(op, query, key, value, num_heads, kv_num_heads)
    _require_cache_scales(op, kv_cache_bit_width, kv_num_heads * size)
    length = op.scalar("total_sequence_length")
    new = key[1] if key and key.has_rank else sequence
    cache = TensorShape((batch, kv_num_heads, 0, size // 2 if kv_cache_bit_width == 4 else size))
    if require_together(op, "past_key past_value") and past_key:
        cache = require_past(op, past_key, cache)
    if new != 0 or not past_key:  # a layer that shares another's cache brings no keys
        op.require_equal(sequence, new, "lengths of query and key")
    if sliding_window_cache == 1:
        op.require_at_least(1, local_window_size=local_window_size)
        need = "a cache that holds its window, but gets {} for {}"
        op.require(ge(cache[2], local_window_size), need, cache[2], local_window_size)
    else:
        cache = cache.with_dim(2, _present_length(op, cache[2], new, length))
    _require_step(op, batch, sequence, length)
    op.require_rank(seqlens_k, at_least=1, name="seqlens_k")
    require_elements(op, seqlens_k, batch, "seqlens_k")
    require_shapes(op, (batch,), "query_seqlens")
    require_shapes(op, (num_heads,), "head_sink")
    require_shapes(op, (size,), "q_norm_weight k_norm_weight")
    if do_rotary == 1 and not cos_cache:
        op.fail("a cos_cache and a sin_cache for 'do_rotary'", code=WRONG_ARITY)
    _require_rotary_caches(op, cos_cache, size, length)
    if position_ids and position_ids.has_rank:
        op.require_shape(op.ranked(position_ids, 2, "position_ids"), (batch, None), "position_ids")
        op.require(ge(position_ids[1], sequence), "a position for each token", position_ids[1])
    scores = batch, num_heads, sequence, length
    require_attention_bias(op, attention_bias, scores)
    op.require_choice("qk_output", qk_output, (0, 1, 2))
    # onnxruntime misses a fourth output that has no 'qk_output' only where the node has no past.
    if bool(qk_output) != op.has_output(3) and (qk_output or past_key):
        op.fail("'qk_output' together with a fourth output", code=WRONG_ARITY)
    y, present = TensorShape((batch, sequence, num_heads * size), dtype), cache.with_dtype(cached)
    return y, present, present, y.with_dims(*scores)


def _require_cache_scales(op: Op, bits: int, channels: Dim) -> None:
    """Require a scale for each cache that is quantised. Only a GPU lets the two differ."""
    kinds = {f"{side}_scale": op.attribute(f"{side}_quant_type", "NONE") for side in "kv"}
    is_plain = set(kinds.values()) == {"NONE"}
    op.require_choice("kv_cache_bit_width", bits, (0,) if is_plain else (4, 8))
    for name, kind in kinds.items():
        op.require_choice(f"{name[0]}_quant_type", kind, ("NONE", "PER_TENSOR", "PER_CHANNEL"))
        if kind != "NONE":
            scale = op.value(name) or op.fail(f"a {name} for its cache", code=WRONG_ARITY)
            require_elements(op, scale.shape, 1 if kind == "PER_TENSOR" else channels, name)


def _present_length(op: Op, past: Dim, new: Dim, length: Dim) -> Dim:
    """A cache either grows by the new tokens, or is a buffer with room for all of them."""
    if not op.has("query_seqlens"):
        need = (
            "a total length that equals the past length plus the new tokens, or fits in the "
            "cache, but gets {} with a past of {} and {} new"
        )
        op.require(any_of(eq(length, past + new), le(length, past)), need, length, past, new)
    return maximum(past, length)


def _require_step(op: Op, batch: Dim, sequence: Dim, length: Dim) -> None:
    op.require(ge(length, 1), "a total length of 1 or more", length, affects_dims=False)
    if not op.has("query_seqlens"):
        need = "a total length that covers the new tokens, but gets {} for {}"
        op.require(ge(length, sequence), need, length, sequence, affects_dims=False)
        is_plain = any_of(eq(sequence, 1), eq(sequence, length))
        need = "a batch of 1 for several tokens that follow a past, but gets {}"
        op.require(any_of(eq(batch, 1), is_plain), need, batch, affects_dims=False)


@contrib(
    "SparseAttention",
    axes=f"{_TOKENS}, {_PAST}, *, *, *, n -> n ~s _, {_PAST}",
    macs=macs.uncounted,
)
def sparse_attention(
    op: Op,
    query: TensorShape,
    key: Operand,
    value: Operand,
    past_key: TensorShape,
    past_value: TensorShape,
    block_rows: TensorShape,
    block_columns: TensorShape,
    total_sequence_length: TensorShape,
    key_lengths: TensorShape,
    cos_cache: Operand = None,
    sin_cache: Operand = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    do_rotary: int = 0,
) -> Outputs:
    one_type(op, FLOATS, "query key value past_key past_value cos_cache sin_cache")
    one_type(op, INT32, "block_rows block_columns total_sequence_length key_lengths")
    op.require_at_least(1, sparse_block_size=sparse_block_size)
    require_together(op, "key value")
    require_single(op, "total_sequence_length")
    batch, sequence, _ = query = op.ranked(query, 3, "query")
    size = _head_size(op, query, key, value, num_heads, kv_num_heads)
    op.require_shape(key, (batch, sequence, None), "key")
    cache = require_past(op, past_key, query.with_dims(batch, kv_num_heads, sequence, size))
    require_shapes(op, (batch,), "key_lengths")
    layouts, edges = op.ranked(block_rows, 2, "block_row_indices")
    op.require_shape(block_columns, (layouts, None), "block_col_indices")
    length = op.scalar("total_sequence_length")
    for what, room in (("cache", cache[2]), ("blocks", (edges - 1) * sparse_block_size)):
        need = f"a total length within its {what}, but gets {{}} for {{}}"
        op.require(le(length, room), need, length, room, affects_dims=False)
    if do_rotary:
        _require_rotary_caches(op, cos_cache, size, length)
    return query.with_dim(2, num_heads * size), cache, cache


@contrib("DynamicSparseAttention", macs=macs.uncounted)
def dynamic_sparse_attention(
    op: Op,
    query: TensorShape,
    key: Operand,
    value: Operand,
    past_key: Operand,
    past_value: Operand,
    *rest: Operand,
    num_heads: int,
    kv_num_heads: int,
    output_bf16: int = 0,
) -> Outputs:
    dtype = DType.BFLOAT16 if output_bf16 else one_type(op, FLOATS, "query key")
    op.require_at_least(1, num_heads=num_heads, kv_num_heads=kv_num_heads)
    batch, sequence, width = op.ranked(query, 3, "query")
    size = share(op, width, num_heads if key else num_heads + 2 * kv_num_heads)
    op.require_shape(key, (batch, sequence, kv_num_heads * size), "key")
    cache = (past_key or query).with_dims(batch, kv_num_heads, op.fresh(), size)
    y = TensorShape((batch, sequence, num_heads * size), dtype)
    return y, cache, cache, TensorShape(None, DType.INT32)
