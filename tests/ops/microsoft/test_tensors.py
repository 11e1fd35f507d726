import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.variations import Case, check_recipe, int32, sparingly, zeros
from tests.oracle import Const, data

NO_KERNEL = ((0, "type"),)  # the schema allows bool, but there is no kernel for it


def longs(*dims):
    return data(*dims, dtype=np.int64)


def expand_dims(pick):
    return Case("ExpandDims", [data(2, 3), int32(pick(0, 2, -1, -3))])


def gather_nd(pick):
    return Case("GatherND", [data(2, 3, 4), Const(pick([[0, 1]], [[1], [0]]))])


def pad(pick):
    return Case("Pad", [data(2, 3), Const([0, 1, pick(0, 2), 1]), pick(None, data(1))])


def counting(pick):
    return Case("Range", [Const(1), Const(pick(0, 8)), pick(None, Const(3))])


def trilu(pick):
    return Case("Trilu", [data(2, 3), pick(None, longs())], fixed=NO_KERNEL)


def unique(pick):
    return Case("Unique", [data(4)], outputs=3, fixed=NO_KERNEL, exact=False)


def unfold(pick):
    return Case(
        "UnfoldTensor",
        [data(4, 7)],
        {"dim": pick(0, -1), "size": 3, "step": pick(1, 2)},
        fixed=NO_KERNEL,
    )


def tokenizer(pick):
    how = pick({"separators": [" "]}, {"separators": [""]}, {"tokenexp": "[a-z]+"})
    x = np.full(pick((2,), (2, 3)), "a bc", object)
    return Case(
        "Tokenizer",
        [x],
        {"mark": pick(0, 1), "mincharnum": 1, "pad_value": "#", **how},
        exact=False,
    )


def murmur_hash(pick):
    return Case(
        "MurmurHash3", [pick(zeros(2, 3), np.full(2, "a", object))], {"positive": pick(0, 1)}
    )


def word_conv_embedding(pick):
    return Case(
        "WordConvEmbedding", [data(2, 5, dtype=np.int32), data(4, 1, 2, 3), data(4), data(7, 3)]
    )


def ngram_hashes(pick):
    op_type, ids, starts = pick(
        ("NGramHashMapping", longs(2, 5), []),
        ("VarlenNGramHashMapping", longs(5), [int32([0, 2, 5])]),
    )
    attributes = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 0}
    return Case(op_type, [ids, longs(3), longs(4), *starts, pick(None, longs(2, 2))], attributes, 2)


def ngram_repeat_block(pick):
    return Case("NGramRepeatBlock", [zeros(2, 3, dtype=np.int64), data(2, 7)], {"ngram_size": 2})


def bifurcation_detector(pick):
    return Case(
        "BifurcationDetector",
        [longs(4), longs(3), Const(0), pick(None, longs(5))],
        outputs=2,
        exact=False,
    )


def time_warping(pick):
    return Case("DynamicTimeWarping", [data(*pick((), (1,)), 3, 4)], exact=False)


RECIPES = [
    expand_dims,
    gather_nd,
    pad,
    counting,
    trilu,
    unique,
    unfold,
    tokenizer,
    murmur_hash,
    word_conv_embedding,
    ngram_hashes,
    ngram_repeat_block,
    bifurcation_detector,
    time_warping,
]


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
