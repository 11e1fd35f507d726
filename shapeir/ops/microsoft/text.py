"""Splitting, hashing and embedding text."""

from collections.abc import Sequence

from shapeir.inference import Op, rule
from shapeir.ops.microsoft.operands import DOMAIN, FLOAT, INT32, one_type, require_positive
from shapeir.tensor import DType, TensorShape

_HASHABLE = (
    *(DType.INT32, DType.UINT32, DType.INT64, DType.UINT64),
    *(DType.FLOAT, DType.DOUBLE, DType.STRING),
)


@rule("Tokenizer", domain=DOMAIN)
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
    one_type(op, (DType.STRING,), "x")
    require_positive(op, mincharnum=mincharnum)
    if not separators and not tokenexp:
        op.fail("'separators' or a 'tokenexp'")
    if tuple(separators) == ("",) and mincharnum > 1:
        op.fail("a 'mincharnum' of 1 to split into characters", mincharnum)
    op.require_rank(x, 1, 2)
    return x.with_dims(*x, op.fresh())


@rule("MurmurHash3", domain=DOMAIN)
def murmur_hash(op: Op, x: TensorShape, *, positive: int = 1) -> TensorShape:
    one_type(op, _HASHABLE, "x")
    return x.with_dtype(DType.UINT32 if positive == 1 else DType.INT32)


@rule("WordConvEmbedding", domain=DOMAIN)
def word_conv_embedding(
    op: Op, words: TensorShape, w: TensorShape, bias: TensorShape, characters: TensorShape
) -> TensorShape:
    one_type(op, INT32, "words")
    one_type(op, FLOAT, "w bias characters")
    filters, _, _, width = op.ranked(w, 4, "weight")
    op.require_shape(characters, (None, width), "character embedding")
    op.require_shape(bias, (filters,), "bias")
    return TensorShape((op.ranked(words, 2)[0], filters))
