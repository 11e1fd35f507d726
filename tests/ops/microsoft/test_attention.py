import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapeir
from tests.ops.variations import Case, check_recipe, int32, sparingly, zeros
from tests.oracle import Const, data


def attention(pick):
    batch, length, heads, past = pick(2, 1), pick(3, 1), pick(2, 1), pick(None, 0, 5)
    sizes = pick(None, [8, 8, 12]) if past is None else None
    width, total = sum(sizes or [24]), length + (past or 0)
    mask = pick(None, (batch,), (2 * batch,), (batch, total), (batch, length, total))
    operands = [
        data(batch, length, 6),
        data(6, width),
        data(width),
        mask and data(*mask, dtype=np.int32),
        None if past is None else data(2, batch, heads, past, 8 // heads),
        pick(None, data(pick(1, batch), pick(1, heads), length, total)) if past is None else None,
    ]
    return Case(
        "Attention",
        operands,
        {"num_heads": heads, "qkv_hidden_sizes": sizes},
        1 if past is None else 2,
    )


def quantized_attention(pick):
    batch, past, scale_dims = pick(2, 1), pick(None, 5), pick((), (24,))
    operands = [
        data(batch, 3, 6, dtype=np.uint8),
        data(6, 24, dtype=np.int8),
        data(24),
        data(),
        data(*scale_dims),
        pick(None, data(batch, dtype=np.int32)),
        zeros(dtype=np.uint8),
        zeros(*scale_dims, dtype=np.int8),
        past and data(2, batch, 2, past, 4),
    ]
    return Case("QAttention", operands, {"num_heads": 2}, 2 if past else 1)


def multi_head_attention(pick):
    batch, length, keys, past = pick(2, 1), pick(3, 1), pick(3, 7), pick(None, 0, 5)
    width, total = pick(8, 12) if past is None else 8, keys + (past or 0)
    cache = None if past is None else data(batch, 2, past, 4)
    mask = pick(None, (batch,), (batch, total), (batch, length, total))
    operands = [
        data(batch, length, 8),
        data(batch, keys, 8),
        data(batch, keys, width),
        pick(None, data(16 + width)),
        mask and data(*mask, dtype=np.int32),
        pick(None, data(1, 2, length, total)),
        cache,
        cache,
    ]
    return Case(
        "MultiHeadAttention",
        operands,
        {"num_heads": 2},
        pick(3, 1) if past is None else 3,
    )


def cross_attention(pick):
    batch = pick(2, 1)
    keys = data(batch, 2, 5, 4)
    return Case("MultiHeadAttention", [data(batch, 3, 8), keys, keys], {"num_heads": 2})


def buffered_attention(pick):
    new, cache = data(2, 1, 8), data(2, 2, 9, 4)
    operands = [new, new, new, None, None, cache, cache, int32([pick(0, 3)])]
    attributes = {"num_heads": 2, "past_present_share_buffer": 1}
    # onnxruntime calls a narrower value not implemented, as if it had no kernel.
    return Case("DecoderMaskedMultiHeadAttention", operands, attributes, 3, ((2, "one 2"),))


def group_query_attention(pick):
    batch, length, past, total = pick(
        (2, 3, 0, 3), (1, 3, 5, 8), (2, 1, 5, 6), (2, 3, 9, 3), (2, 1, 9, 4), (2, 3, None, 3)
    )
    heads, groups = pick((4, 2), (2, 2), (3, 1))
    key = pick(None, data(batch, length, 16 * groups))
    query = data(batch, length, 16 * (heads + (2 * groups if key is None else 0)))
    cache = None if past is None else data(batch, groups, past, 16)
    angles, scores = pick(None, data(12, 8)), pick(0, 1)
    operands = [
        query,
        key,
        key,
        cache,
        cache,
        np.full((batch, *pick((), (1,))), total - 1, np.int32),
        int32(total),
        angles,
        angles,
        pick(None, zeros(batch, length, dtype=np.int64)),
        pick(None, data(1, heads, length, total)),
        pick(None, data(heads)),
    ]
    attributes = {
        "num_heads": heads,
        "kv_num_heads": groups,
        "do_rotary": int(angles is not None),
        "qk_output": scores,
    }
    return Case("GroupQueryAttention", operands, attributes, 3 + scores)


def quantized_cache(pick):
    bits, dtype = pick((8, np.int8), (4, np.uint8))
    cache = data(1, 1, 5, 4 * bits, dtype=dtype)
    operands = [
        data(1, 1, 128),
        None,
        None,
        cache,
        cache,
        int32([5]),
        int32(6),
        *[None] * 5,
        data(1),
        data(1),
    ]
    attributes = {
        "num_heads": 2,
        "kv_num_heads": 1,
        "kv_cache_bit_width": bits,
        "k_quant_type": "PER_TENSOR",
        "v_quant_type": "PER_TENSOR",
    }
    # A GPU may quantise one cache alone.
    return Case("GroupQueryAttention", operands, attributes, 3, ("k_quant_type", "v_quant_type"))


def sliding_cache(pick):
    cache, total = data(1, 1, pick(4, 6), 8), pick(2, 9)
    operands = [data(1, pick(1, 2), 32), None, None, cache, cache, int32([total - 1]), int32(total)]
    attributes = {
        "num_heads": 2,
        "kv_num_heads": 1,
        "sliding_window_cache": 1,
        "local_window_size": 4,
    }
    return Case("GroupQueryAttention", operands, attributes, 3)


def shared_cache(pick):
    cache, nothing = data(1, 1, 5, 8), data(1, 0, 8)
    operands = [data(1, pick(1, 5), 16), nothing, nothing, cache, cache, int32([4]), int32(5)]
    return Case("GroupQueryAttention", operands, {"num_heads": 2, "kv_num_heads": 1}, 3)


def sparse_attention(pick):
    key, cache, angles = pick(None, data(2, 3, 16)), data(2, 1, 8, 16), pick(None, data(8, 8))
    query = data(2, 3, 64 if key is None else 32)
    blocks = int32([[0, 1, 3]]), int32([[0, 0, 1]])
    operands = [query, key, key, cache, cache, *blocks, int32(3), int32([3, 3]), angles, angles]
    attributes = {
        "num_heads": 2,
        "kv_num_heads": 1,
        "sparse_block_size": 4,
        "do_rotary": int(angles is not None),
    }
    return Case("SparseAttention", operands, attributes, 3)


def rotary_embedding(pick):
    batch, length, turned = pick(2, 1), pick(3, 1), pick(0, 4)
    x = pick(data(batch, length, 16), data(batch, 2, length, 8))
    positions = pick(zeros(batch, length, dtype=np.int64), Const([2]))
    angles = data(6, turned // 2 or 4)
    attributes = {"num_heads": 2 if turned else pick(0, 2), "rotary_embedding_dim": turned}
    return Case("RotaryEmbedding", [x, positions, angles, angles], attributes)


def multimodal_rotary_embedding(pick):
    x = pick(data(2, 5, 16), data(2, 2, 5, 8))
    operands = [x, zeros(3, 2, 5, dtype=np.int64), data(6, 4), data(6, 4)]
    return Case("MRotaryEmbedding", operands, {"mrope_section": [2, 1, 1], "num_heads": 2})


RECIPES = [
    attention,
    quantized_attention,
    multi_head_attention,
    cross_attention,
    buffered_attention,
    group_query_attention,
    quantized_cache,
    sliding_cache,
    shared_cache,
    rotary_embedding,
    multimodal_rotary_embedding,
]


@pytest.mark.parametrize("choice", [0, 1])
def test_sparse_attention_writes_into_its_cache(choice):
    model, feeds = sparse_attention(lambda *options: options[choice]).model()
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    report = shapeir.check(model)
    assert report.ok
    for slot, actual in enumerate(binding.get_outputs()):
        assert [*report.graph.type_of(f"y{slot}")] == actual.shape()


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
