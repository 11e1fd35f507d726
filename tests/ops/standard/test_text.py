import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data


def strings(dims, text="a b c"):
    return np.full(dims, text, object)


@given(shapes(), shapes())
def test_matching_and_joining_agree(a, b):
    assert assert_node_agrees("RegexFullMatch", [strings(a)], pattern="a.*")
    assert_node_agrees("StringConcat", [strings(a), strings(b)])


@given(shapes(), st.sampled_from([None, 0, 1, 5]))
def test_string_split_agrees(dims, most):
    assert assert_node_agrees("StringSplit", [strings(dims)], False, outputs=2, maxsplit=most)


# onnxruntime does not load rank 2 unless the first dim is declared as the number 1.
@given(st.sampled_from([[], [1], [3], [2, 2], [1, 1, 1]]), st.sampled_from([None, ["a"], ["b"]]))
def test_string_normalizer_agrees(dims, stopwords):
    attributes = {"stopwords": stopwords, "is_case_sensitive": 1, "locale": "C"}
    assert_node_agrees("StringNormalizer", [strings(dims, "a")], not stopwords, **attributes)


@given(shapes(0, 3, FEW), st.sampled_from([[0, 1], [4, 2], [0, -1]]), st.integers(0, 2))
def test_tf_idf_vectorizer_agrees(dims, indexes, shortest):
    pool = {"ngram_counts": [0], "ngram_indexes": indexes, "pool_int64s": [1, 2], "mode": "TF"}
    lengths = {"min_gram_length": shortest, "max_gram_length": 1, "max_skip_count": 0}
    assert_node_agrees("TfIdfVectorizer", [data(*dims, dtype=np.int64)], **pool, **lengths)
