"""Splitting, hashing and embedding text."""

from collections.abc import Sequence

from shapeir.dims import Dim, ge
from shapeir.inference import Op, Trait
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    FLOAT,
    INDICES,
    INT32,
    Operand,
    Outputs,
    contrib,
    count_sequences,
    given,
    one_type,
    require_shapes,
)
from shapeir.tensor import DType, TensorShape

_HASHABLE = (
    *(DType.INT32, DType.UINT32, DType.INT64, DType.UINT64),
    *(DType.FLOAT, DType.DOUBLE, DType.STRING),
)


@contrib("Tokenizer", axes="~... -> ~... _")
def tokenizer(
    op: Op,
    x: TensorShape,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> TensorShape:
    """Every text is padded to the longest one, which mixes them."""
    one_type(op, (DType.STRING,), "x")
    op.require_at_least(1, mincharnum=mincharnum)
    if not separators and not tokenexp:
        op.fail("'separators' or a 'tokenexp'", blame=("separators", "tokenexp"))
    if tuple(separators) == ("",) and mincharnum > 1:
        op.fail("a 'mincharnum' of 1 to split into characters", mincharnum, blame="mincharnum")
    op.require_rank(x, 1, 2)
    return x.with_dims(*x, op.fresh())


@contrib("MurmurHash3", traits=Trait.ELEMENTWISE)
def murmur_hash(op: Op, x: TensorShape, *, positive: int = 1) -> TensorShape:
    one_type(op, _HASHABLE, "x")
    return x.with_dtype(DType.UINT32 if positive == 1 else DType.INT32)


@contrib("WordConvEmbedding", axes="n _, *, *, c@0 _ -> n _", macs=macs.uncounted)
def word_conv_embedding(
    op: Op, words: TensorShape, w: TensorShape, bias: TensorShape, characters: TensorShape
) -> TensorShape:
    one_type(op, INT32, "words")
    one_type(op, FLOAT, "w bias characters")
    filters, _, window, width = op.ranked(w, 4, "weight")
    op.require_shape(characters, (None, width), "character embedding")
    op.require_shape(bias, (filters,), "bias")
    op.require_rank(words, at_least=2)
    op.require(ge(words[1], window), "words no shorter than its window", words[1], window)
    return TensorShape((words[0], filters))


@contrib("NGramHashMapping", axes="n ~s, *, *, n ~p, *, *, n ~s -> n ~s _, n ~p")
def ngram_hashes(
    op: Op,
    ids: TensorShape,
    multipliers: TensorShape,
    vocab_sizes: TensorShape,
    past_ids: Operand = None,
    *rest: Operand,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
) -> Outputs:
    ids = op.ranked(ids, 2)
    return _hashed(op, ids, ids[0], max_ngram_size, n_head_per_ngram)


@contrib("VarlenNGramHashMapping")
def packed_ngram_hashes(
    op: Op,
    ids: TensorShape,
    multipliers: TensorShape,
    vocab_sizes: TensorShape,
    starts: TensorShape,
    past_ids: Operand = None,
    *rest: Operand,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    state_update_capacity: int = 0,
) -> Outputs:

    batch = count_sequences(op, starts, op.ranked(ids, 1)[0])
    hashes, present = _hashed(op, op.ranked(ids, 1), batch, max_ngram_size, n_head_per_ngram)
    updates = present.with_dims(batch, max(state_update_capacity, 0), present[1])
    return hashes, present, present.with_dtype(DType.INT32), updates


def _hashed(op: Op, ids: TensorShape, batch: Dim, longest: int, heads: int) -> Outputs:
    one_type(op, INDICES, "ids multipliers vocab_sizes past_ids")
    op.require_at_least(1, n_head_per_ngram=heads)
    op.require_at_least(2, max_ngram_size=longest)
    count, present = (longest - 1) * heads, ids.with_dims(batch, longest - 1)
    require_shapes(op, (count,), "vocab_sizes")
    for name, x in given(op, "multipliers"):
        length = op.ranked(x, 1, name)[0]
        op.require(
            ge(length, longest), f"at least {longest} multipliers", length, affects_dims=False
        )
    require_shapes(op, present.dims, "past_ids")
    return ids.with_dims(*ids, count), present
