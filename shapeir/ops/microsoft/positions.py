"""Rotary embeddings and relative position biases."""

from collections.abc import Sequence

from shapeir.dims import Dim, all_of, any_of, divisible, eq, ge, le, maximum
from shapeir.findings.operators import DIM_MISMATCH, INDEX_RANGE
from shapeir.inference import Op
from shapeir.ops.microsoft.operands import (
    FLOAT,
    FLOATS,
    INT64,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_any_shape,
    require_rows,
    require_shapes,
    share,
)
from shapeir.ops.standard.rearranging import require_sizes
from shapeir.tensor import DType, TensorShape


def _rotary_axes(op: Op, x: TensorShape, position_ids: TensorShape) -> str:
    heads = "h" if x.rank == 4 else ""
    if position_ids.rank < 2:  # only the first position is given, and the others count on from it
        return f"n {heads} ~s ~e -> n {heads} ~s ~e"
    return f"n {heads} s ~e, _... n s, p@1 _, p@1 _ -> n {heads} s ~e"


@contrib("RotaryEmbedding", axes=_rotary_axes)
def rotary_embedding(
    op: Op,
    x: TensorShape,
    position_ids: TensorShape,
    cos_cache: TensorShape,
    sin_cache: TensorShape,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
) -> TensorShape:
    batch, sequence, rows = _rotated(op, x, cos_cache, num_heads, rotary_embedding_dim)
    require_any_shape(op, position_ids, "position_ids", (), (1,), (batch, sequence))
    if position_ids.has_rank and position_ids.rank < 2:  # only the first position is given
        first = (op.numbers("position_ids") or (0,))[0]
        _require_positions(op, first + sequence, rows)
    elif not is_packed_batching:
        _require_positions(op, sequence, rows)
    return x


@contrib("MRotaryEmbedding", axes=_rotary_axes)
def multimodal_rotary_embedding(
    op: Op,
    x: TensorShape,
    position_ids: TensorShape,
    cos_cache: TensorShape,
    sin_cache: TensorShape,
    *,
    mrope_section: Sequence[int],
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> TensorShape:
    if len(mrope_section) != 3:
        op.fail("three numbers in 'mrope_section'", len(mrope_section), blame="mrope_section")
    if x.has_rank and x.rank == 3:
        op.require_at_least(1, num_heads=num_heads)
    batch, sequence, _ = _rotated(op, x, cos_cache, num_heads, rotary_embedding_dim)
    turned = rotary_embedding_dim or x[-1] // (num_heads if x.rank == 3 else 1)
    op.require(
        divisible(turned, 2), "an even number of elements to rotate", turned, affects_dims=False
    )
    op.require_shape(position_ids, (3, batch, sequence), "position_ids")
    return x


def _rotated(op: Op, x: TensorShape, cos: TensorShape, heads: int, turned: int) -> tuple[Dim, ...]:
    """Require caches that suit the heads of `x`. Return its batch, its length, and their rows."""
    one_type(op, FLOATS, "x cos_cache sin_cache")
    one_type(op, INT64, "position_ids")
    if min(heads, turned) < 0 or (turned and not heads):
        need = "'num_heads' of 1 or more with a 'rotary_embedding_dim', and neither negative"
        op.fail(need, blame=("num_heads", "rotary_embedding_dim"))
    op.require_rank(x, 3, 4)
    rows, half = op.ranked(cos, 2, "cos_cache")
    require_shapes(op, (rows, half), "sin_cache")
    sequence, width = x[-2:]
    if heads or x.rank == 4:
        size = width if x.rank == 4 else share(op, width, heads)
        op.require(le(turned, size), "a head size of at least the rotary dimension", size, turned)
        fits = any_of(eq(half, size // 2), eq(half, (turned or size) // 2))
        need = "cos and sin caches whose width is half the rotary dimension, but gets {} for {}"
        op.require(fits, need, half, turned or size, code=DIM_MISMATCH, affects_dims=False)
    else:
        fits = all_of(ge(half, 1), divisible(width, 2 * maximum(half, 1)))
        need = (
            "a hidden size that divides into heads twice as wide as its cos and sin caches, but "
            "gets {} for caches of {}"
        )
        op.require(fits, need, width, half, affects_dims=False)
    require_rows(op, "position_ids", "cos_cache")
    return x[0], sequence, rows


def _require_positions(op: Op, count: Dim, rows: Dim) -> None:
    need = "a row of its caches for each position, but gets {} positions for {}"
    op.require(le(count, rows), need, count, rows, code=INDEX_RANGE, affects_dims=False)


@contrib(
    "GemmaRotaryEmbedding", axes="n s e, n h s e, n h s e, n h s e, n h s e -> n h s e, n h s e"
)
def gemma_rotary_embedding(
    op: Op,
    angles: TensorShape,
    q: TensorShape,
    q_rot: TensorShape,
    k: TensorShape,
    k_rot: TensorShape,
) -> Outputs:
    one_type(op, FLOATS, "q q_rot k k_rot")
    q = op.ranked(q, 4, "query")
    op.require_shape(angles, (q[0], *q[2:]), "embedding")
    require_shapes(op, q.dims, "q_rot k k_rot")
    return q, q


@contrib("RelativePositionBias", axes="_ h, #, # -> _ h _ _")
def relative_position_bias(
    op: Op,
    table: TensorShape,
    query_length: TensorShape,
    key_length: TensorShape,
    *,
    max_distance: int,
) -> TensorShape:
    one_type(op, FLOATS, "table")
    one_type(op, INT64, "query_length key_length")
    length = op.require_equal(op.scalar("query_length"), op.scalar("key_length"), "lengths")
    require_sizes(op, (length,), "a length")
    return table.with_dims(1, op.ranked(table, 2, "table")[1], length, length)


@contrib("GatedRelativePositionBias", axes="n q _, *, _ ~h q k -> n ~h q k")
def gated_position_bias(
    op: Op,
    query: TensorShape,
    query_bias: TensorShape,
    positions: TensorShape,
    weight: TensorShape,
    bias: TensorShape,
    eco_a: TensorShape,
    token_offset: Operand = None,
    *,
    num_heads: int,
) -> TensorShape:
    one_type(op, FLOATS, "query query_bias positions weight bias eco_a")
    op.require_at_least(1, num_heads=num_heads)
    query = op.ranked(query, 2 if token_offset else 3, "query")
    batch, length = op.ranked(token_offset, 2, "token_offset") if token_offset else query[:2]
    op.require_shape(query_bias, query[-1:], "query_bias")
    op.require_shape(weight, (share(op, query[-1], num_heads), None), "weight")
    op.require_shape(positions, (1, num_heads, length, length), "table of positions")
    return query.with_dims(batch, num_heads, length, length)


@contrib("RMSNormRotary")
def normalized_rotary_embedding(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    *rest: Operand,
    output_fp16: int = 0,
    flatten_batch: int = 0,
) -> Outputs:
    one_type(op, FLOAT, "scale")
    dtype = DType.FLOAT16 if output_fp16 else DType.BFLOAT16

    (batch, length, heads, _), (width,) = op.ranked(x, 4), op.ranked(scale, 1, "scale")
    normalized = TensorShape((batch, length, heads, width))
    tokens = (1, batch * length) if flatten_batch else (batch, length)
    return TensorShape((*tokens, heads * width), dtype), normalized
