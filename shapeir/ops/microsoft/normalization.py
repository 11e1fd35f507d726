"""Normalisation, alone or fused with a residual sum, a gate or the embeddings before it."""

from shapeir.dims import all_of, any_of, divisible, eq, ge, le, ne
from shapeir.findings.operators import INDEX_RANGE
from shapeir.inference import Op, Trait, rule
from shapeir.ops.microsoft.operands import (
    BYTES,
    FLOAT,
    FLOATS,
    INT32,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_any_shape,
    require_rows,
    require_shapes,
    require_single,
    require_together,
    share,
)
from shapeir.ops.ranges import norms
from shapeir.ops.standard.normalization import layer_normalization, layer_normalization_axes
from shapeir.tensor import DType, TensorShape


@rule(
    "SimplifiedLayerNormalization",
    unofficial=True,
    axes=layer_normalization_axes,
    ranges=norms.rms_normalization,
)
def simplified_layer_norm(
    op: Op, x: TensorShape, scale: TensorShape, *, axis: int = -1, stash_type: int = 1
) -> Outputs:
    return early_layer_norm(op, x, scale, axis=axis, stash_type=stash_type)[:2]


@rule(
    "LayerNormalization",
    until=16,
    unofficial=True,
    traits=Trait.ALONG_AXES | Trait.BROADCASTS,
    axes=layer_normalization_axes,
    ranges=norms.layer_normalization,
)
def early_layer_norm(
    op: Op,
    x: TensorShape,
    scale: TensorShape,
    bias: Operand = None,
    *,
    axis: int = -1,
    stash_type: int = 1,
) -> Outputs:
    one_type(op, FLOATS, "x")
    dtype = one_type(op, FLOATS, "scale bias")
    return layer_normalization(
        op, x.with_dtype(dtype), scale, bias, axis=axis, stash_type=stash_type
    )


def _skip_axes(op: Op, x: TensorShape, skip: TensorShape) -> str | None:
    if skip.rank == x.rank and not op.proves(any_of(eq(skip[0], x[0]), eq(skip[0], 1))):
        return None  # the CPU kernel repeats a shorter batch
    return "... ~e, ... ~e, ~e, ~e, ~e -> ... ~e, ... _, ... _, ... ~e"


@contrib("SkipLayerNormalization", axes=_skip_axes, ranges=norms.skip_layer_normalization)
def skip_layer_norm(
    op: Op,
    x: TensorShape,
    skip: TensorShape,
    gamma: TensorShape,
    beta: Operand = None,
    bias: Operand = None,
) -> Outputs:
    one_type(op, FLOATS, "x skip gamma beta bias")
    op.require_rank(x, 2, 3)
    if not x.has_rank:
        return x, x.with_dtype(DType.FLOAT), x.with_dtype(DType.FLOAT), x
    op.require_rank(skip, *range(2, x.rank + 1), name="skip")
    if skip.has_rank:
        op.require_shape(skip, (None, *x[-2:])[-skip.rank :], "skip")
        if skip.rank == 3 and op.proves(all_of(ne(skip[0], x[0]), ne(skip[0], 1))):
            op.warn(f"adds a batch of {skip[0]} to one of {x[0]}: only the CPU kernel runs that")
    require_shapes(op, (x[-1],), "gamma beta bias")
    statistic = TensorShape((*x[:-1], 1))
    return x, statistic, statistic, x


@contrib("SkipSimplifiedLayerNormalization", axes=_skip_axes, ranges=norms.skip_layer_normalization)
def skip_simplified_layer_norm(
    op: Op, x: TensorShape, skip: TensorShape, gamma: TensorShape, bias: Operand = None
) -> Outputs:
    return skip_layer_norm(op, x, skip, gamma)


@contrib("GatedRMSNorm", axes="... ~e, *, ... ~e -> ... ~e")
def gated_rms_norm(
    op: Op, x: TensorShape, scale: TensorShape, gate: TensorShape, *, activation: str = "silu"
) -> TensorShape:
    one_type(op, FLOATS, "x scale gate")
    op.require_choice("activation", activation, ("silu", "swish", "sigmoid"))
    op.require_rank(x, at_least=1)
    op.require_shape(gate, x.dims, "gate")
    group = scale.elements() if scale.has_rank else 1
    if op.require(ge(group, 1), "a scale that is not empty"):
        op.require(
            divisible(x[-1], group),
            "a last axis that is a multiple of the size of its scale",
            x[-1],
            group,
        )
    return x


@contrib("GroupNorm", axes="n ~... -> n ~...")
def group_norm(
    op: Op,
    x: TensorShape,
    gamma: TensorShape,
    beta: TensorShape,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
) -> TensorShape:
    one_type(op, FLOATS, "x skip bias")
    one_type(op, FLOATS, "gamma beta")
    op.require_at_least(1, groups=groups)
    x = op.ranked(x, 4)
    channels = x[-1 if channels_last else 1]
    share(op, channels, groups, "groups")
    require_shapes(op, (channels,), "gamma beta bias")
    return x


@contrib("SkipGroupNorm", axes="n ~..., *, *, n _... -> n ~..., n ~...")
def skip_group_norm(
    op: Op,
    x: TensorShape,
    gamma: TensorShape,
    beta: TensorShape,
    skip: TensorShape,
    bias: Operand = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
) -> Outputs:
    x = group_norm(op, x, gamma, beta, groups=groups, activation=0, channels_last=channels_last)
    if channels_last:
        require_any_shape(op, skip, "skip", x.dims, (x[0], 1, 1, x[3]), (x[0], x[3]))
    return x, x


def _embedding_axes(op: Op) -> str:
    ids, position = ("n s", "p@8") if op.has("position_ids") else ("n ~s", "_")
    segment = "g@1" if op.has("segment_ids") else "_"
    inputs = f"{ids}, {ids}, w@0 ~e, {position} ~e, {segment} ~e, ~e, ~e, {ids}"
    positions = f", {ids}" if op.has("position_ids") else ""
    return f"{inputs}{positions} -> {ids} ~e, n, {ids} ~e"


@contrib("EmbedLayerNormalization", axes=_embedding_axes)
def embed_layer_norm(
    op: Op,
    input_ids: TensorShape,
    segment_ids: Operand,
    word_embedding: TensorShape,
    position_embedding: TensorShape,
    segment_embedding: Operand,
    gamma: TensorShape,
    beta: TensorShape,
    mask: Operand = None,
    position_ids: Operand = None,
) -> Outputs:
    dtype = one_type(op, FLOATS, "word_embedding position_embedding segment_embedding gamma beta")
    y, mask_index = _embedded(op, input_ids, word_embedding, position_embedding, dtype)
    require_any_shape(op, position_ids, "position_ids", y[:2], (1, y[1]))
    return y, mask_index, y


@contrib("QEmbedLayerNormalization", axes=_embedding_axes)
def quantized_embed_layer_norm(
    op: Op,
    input_ids: TensorShape,
    segment_ids: Operand,
    word_embedding: TensorShape,
    position_embedding: TensorShape,
    segment_embedding: Operand,
    gamma: TensorShape,
    beta: TensorShape,
    mask: Operand,
    word_scale: TensorShape,
    position_scale: TensorShape,
    segment_scale: Operand,
    gamma_scale: TensorShape,
    beta_scale: TensorShape,
    word_zero: TensorShape,
    position_zero: TensorShape,
    segment_zero: Operand,
    gamma_zero: TensorShape,
    beta_zero: TensorShape,
) -> Outputs:
    scales = "word_scale position_scale segment_scale gamma_scale beta_scale"
    zeros = "word_zero position_zero segment_zero gamma_zero beta_zero"
    one_type(op, BYTES, f"word_embedding position_embedding segment_embedding gamma beta {zeros}")
    one_type(op, FLOAT, scales)
    require_single(op, f"{scales} {zeros}")
    require_together(op, "segment_ids segment_embedding segment_scale segment_zero")
    return _embedded(op, input_ids, word_embedding, position_embedding, DType.FLOAT)


def _embedded(
    op: Op, ids: TensorShape, words: TensorShape, positions: TensorShape, dtype: DType
) -> Outputs:
    one_type(op, INT32, "input_ids segment_ids mask position_ids")
    if op.has("segment_ids"):
        require_together(op, "segment_ids segment_embedding")
    batch, sequence = op.ranked(ids, 2, "input_ids")
    hidden = op.ranked(words, 2, "word_embedding")[1]
    require_shapes(op, (batch, sequence), "segment_ids mask")
    require_shapes(op, (None, hidden), "position_embedding segment_embedding")
    require_shapes(op, (hidden,), "gamma beta")
    if not op.has("position_ids"):
        rows = op.ranked(positions, 2, "position_embedding")[0]
        need = "a position embedding for each token, but gets {} tokens for {}"
        op.require(le(sequence, rows), need, sequence, rows, code=INDEX_RANGE, affects_dims=False)
    for table in ("word", "segment", "position"):
        require_rows(op, "input_ids" if table == "word" else f"{table}_ids", f"{table}_embedding")
    return TensorShape((batch, sequence, hidden), dtype), TensorShape((batch,), DType.INT32)
