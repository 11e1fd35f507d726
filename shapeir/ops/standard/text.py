"""Operators on strings."""

from collections.abc import Sequence

from shapeir.dims import eq, maximum
from shapeir.findings.operators import DIM_MISMATCH
from shapeir.inference import Op, Trait, rule
from shapeir.tensor import TensorShape


@rule("RegexFullMatch", traits=Trait.ELEMENTWISE)
def regex_full_match(op: Op, x: TensorShape) -> TensorShape:
    return x


@rule("StringConcat", traits=Trait.ELEMENTWISE)
def string_concat(op: Op, x: TensorShape, y: TensorShape) -> TensorShape:
    return x.with_dims(*op.broadcast(x, y))


# The string with the most pieces decides how much padding the others get.
@rule("StringSplit", axes="... -> ~... _, ...")
def string_split(
    op: Op, x: TensorShape, *, maxsplit: int | None = None
) -> tuple[TensorShape, TensorShape]:
    most = None if maxsplit is None or maxsplit < 0 else maxsplit + 1
    return x.with_dims(*x, 0 if x.is_empty else op.fresh(high=most)), x


@rule("StringNormalizer", axes="_... -> _...")
def string_normalizer(
    op: Op, x: TensorShape, *, case_change_action: str, stopwords: Sequence[str] = ()
) -> TensorShape:
    op.require_choice("case_change_action", case_change_action, ("LOWER", "UPPER", "NONE"))
    op.require_rank(x, 1, 2)
    if x.rank == 2:
        op.require(eq(x[0], 1), "a single row of strings", x[0], code=DIM_MISMATCH)
    most = maximum(x[-1], 1)  # where nothing is left, the output is one empty string
    return x.with_dim(-1, op.fresh(1, most) if stopwords and most != 1 else most)


@rule("TfIdfVectorizer", axes="n... _ -> n... _")
def tf_idf_vectorizer(
    op: Op,
    x: TensorShape,
    *,
    mode: str,
    ngram_indexes: Sequence[int],
    min_gram_length: int,
    max_gram_length: int,
) -> TensorShape:
    op.require_choice("mode", mode, ("TF", "IDF", "TFIDF"))
    if min(ngram_indexes, default=-1) < 0:
        op.fail("one or more 'ngram_indexes', none of them negative", blame="ngram_indexes")
    if not 1 <= min_gram_length <= max_gram_length:
        need = f"n-grams of 1 or more, but asks for {min_gram_length} to {max_gram_length}"
        op.fail(need, blame=("min_gram_length", "max_gram_length"))
    op.require_rank(x, 1, 2)
    return x.with_dims(*x[:-1], max(ngram_indexes) + 1)
