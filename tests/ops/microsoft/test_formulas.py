"""Formulas and contracts as people read them, and operators that have no CPU kernel."""

import pytest

from tests.notation import check, codes, shape

DECODER = """
g (float[b,s,64] x, float[b,1,past,16] cache, int32[b] last, int64[b,total] mask) => (y)
    <int64 one = {1}> {
  dims = Shape(mask)
  long = Gather(dims, one)
  length = Cast<to=6>(long)
  y, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
    x, "", "", cache, cache, last, length)
}"""


def test_grouped_attention_keeps_a_buffer_or_grows():
    assert shape(DECODER) == "[b, s, 32]"
    assert shape(DECODER, "keys") == "[b, 1, max(past, total), 16]"


@pytest.mark.parametrize(
    ("batch", "new", "past", "total", "runs"),
    [
        (2, 7, 0, 7, True),
        (2, 1, 7, 8, True),
        (1, 3, 7, 10, True),
        (2, 1, 20, 8, True),
        (2, 3, 7, 10, False),
        (1, 3, 7, 11, False),
        (1, 3, 7, 2, False),
    ],
)
def test_the_steps_that_grouped_attention_takes(batch, new, past, total, runs):
    sizes = {"x": [batch, new, 64], "cache": [batch, 1, past, 16], "mask": [batch, total]}
    assert check(DECODER).contract.accepts(sizes) == runs


def node(call, inputs):
    """Return a graph whose inputs are `inputs`, each of which goes to the operator in turn."""
    types = inputs.split()
    names = ['""' if text == "-" else f"x{slot}" for slot, text in enumerate(types)]
    declared = (
        f"{'float' * (text[0] == '[')}{text} {name}"
        for text, name in zip(types, names)
        if text != "-"
    )
    domain = "" if "_TRT" in call else "com.microsoft."
    return f"g ({', '.join(declared)}) => (y) {{ y = {domain}{call}({', '.join(names)}) }}"


PACKING = "int32[2,s] int32[3]"
ON_A_GPU = [
    ("BiasSplitGelu", "[b,s,16] [16]", "[b, s, 8]", "[b,s,16] [8]"),
    ("BiasAdd", "[b,s,4] [4] [b,s,4]", "[b, s, 4]", "[b,s,4] [4] [b,s,5]"),
    ("SwiGLU", "[b,6]", "[b, 3]", "[b,5]"),
    ("GroupNorm<groups=4, activation=1>", "[b,h,w,8] [8] [8]", "[b, h, w, 8]", "[b,h,w,6] [6] [6]"),
    (
        "SkipGroupNorm<groups=4, activation=1>",
        "[b,h,w,8] [8] [8] [b,8]",
        "[b, h, w, 8]",
        "[b,h,w,8] [8] [8] [b,4]",
    ),
    ("NhwcConv", "[b,h,w,3] [8,1,1,3]", "[b, h, w, 8]", "[b,h,w,3] [8,3,1,1]"),
    ("NhwcFusedConv", "[b,h,w,3] [8,3,1,1]", "[b, h, w, 8]", "[b,h,w,3] [8,1,1,3]"),
    ("GemmFastGelu", "[b,s,4] [4,6] [6]", "[b, s, 6]", "[b,s,4] [4,6] [4]"),
    ("RestorePadding", "[t,4] int32[b,s]", "[b, s, 4]", "[t,4] int32[b]"),
    (
        "PackedAttention<num_heads=2>",
        f"[t,4] [4,24] [24] {PACKING}",
        "[t, 8]",
        f"[t,4] [4,21] [21] {PACKING}",
    ),
    (
        "PackedMultiHeadAttention<num_heads=2>",
        f"[t,2,3,4] - - - {PACKING}",
        "[t, 8]",
        f"[t,2,2,4] - - - {PACKING}",
    ),
    ("MultiHeadAttention<num_heads=2>", "[b,s,2,3,4]", "[b, s, 8]", "[b,s,3,3,4]"),
    ("MultiHeadAttention<num_heads=2>", "[b,s,8] [b,k,2,2,4]", "[b, s, 8]", "[b,s,8] [b,k,2,2,8]"),
    (
        "PagedAttention<num_heads=2, kv_num_heads=1>",
        "[t,32] - - [n,16,1,8] [n,16,1,8] int32[3] int32[2] int32[2,m]",
        "[t, 16]",
        "[t,32] - - [n,16,2,8] [n,16,2,8] int32[3] int32[2] int32[2,m]",
    ),
    ("LongformerAttention<num_heads=2, window=4>", "[b,16,8]", "[b, 16, 8]", "[b,12,8]"),
    ("MatMulNBitsMlp<K=32, N=8>", "[b,32]", "[b, 8]", "[b,16]"),
    ("RouterGateUpProj<router_size=4>", "[b,8] [8,10]", "[b, 4]", "[b,8] [8,9]"),
    ("HyperConnectionLowRankMix<num_branches=4>", "[b,8]", "[b, 2]", "[b,9]"),
    ("Rfft", "[b,10]", "[b, 6, 2]", "int32[b,10]"),
    ("EfficientNMS_TRT<max_output_boxes=9>", "[b,n,4] [b,n,80]", "[b, 1]", "[b,n,5] [b,n,80]"),
]


@pytest.mark.parametrize(("call", "inputs", "expected", "unfit"), ON_A_GPU)
def test_shapes_as_documented(call, inputs, expected, unfit):
    assert shape(node(call, inputs)) == expected
    assert not check(node(call, unfit)).ok


def test_a_layer_norm_before_opset_17_is_only_a_warning():
    text = "g (float[b,4] x, float[4] w) => (float[b,4] y) { y = LayerNormalization(x, w) }"
    assert check(text, 14).ok
    assert codes(text, 14) == ["runtimes-differ"]
    assert codes(text, 17) == []


def test_an_adapter_that_is_off_has_an_empty_weight():
    call = "MatMulNBits<K=32, N=5, block_size=16>"
    assert shape(node(call, "[b,32] uint8[5,0,8] [0]")) == "[b, 5]"
