import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.variations import Case, check_recipe, int32, sparingly, stored, zeros
from tests.oracle import data


def activation(pick):
    return Case(pick("Gelu", "QuickGelu", "FastGelu"), [data(*pick((2, 3), (3,), (2, 3, 4)))])


def biased_activation(pick):
    return Case(pick("BiasGelu", "FastGelu"), [data(*pick((2,), (), (2, 3)), 4), data(4)])


def scaled_silu(pick):
    return Case("ScaledSiLU", [data(2, 3), pick(None, data())])


def gated_add(pick):
    return Case("GatedAdd", [data(2, 3, 4), data(2, 3, 4), data(2, 3, 1)])


def attention_gate(pick):
    b = pick(None, data(2, 3, 4))
    return Case(
        "LinearAttentionGate", [data(2, 3, 4), data(4), data(4), b], outputs=1 if b is None else 2
    )


def gated_norm(pick):
    return Case("GatedRMSNorm", [data(2, 3, 8), data(pick(4, 8)), data(2, 3, 8)])


def layer_norm(pick):
    axis = pick(-1, 1)
    scale = data(*(2, 3, 4)[axis:])
    op_type, bias, outputs = pick(
        ("SimplifiedLayerNormalization", None, 2), ("LayerNormalization", scale, 3)
    )
    return Case(op_type, [data(2, 3, 4), scale, bias], {"axis": axis}, outputs, domain="", opset=14)


def skip_layer_norm(pick):
    x, skip = pick(
        ((2, 3, 4), (2, 3, 4)), ((2, 3, 4), (1, 3, 4)), ((2, 3, 4), (3, 4)), ((3, 4), (3, 4))
    )
    op_type, vectors = pick(("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2))
    return Case(op_type, [data(*x), data(*skip), *[data(4)] * vectors], outputs=4)


def embed_layer_norm(pick):
    ids, segments = zeros(2, 3), pick(True, False)
    operands = [
        ids,
        ids if segments else None,
        stored(data(7, 4)),
        stored(data(pick(3, 5), 4)),
        stored(data(2, 4)) if segments else None,
        stored(data(4)),
        stored(data(4)),
        pick(None, ids),
        pick(None, ids, zeros(1, 3)),
    ]
    # onnxruntime aborts on position_ids of rank 1.
    return Case("EmbedLayerNormalization", operands, outputs=3, fixed=((8, "flat"),))


def quantized_embed_layer_norm(pick):
    tables = [
        stored(data(*dims, dtype=np.uint8))
        for dims in ((7, 4), (pick(3, 5), 4), (2, 4), (4,), (4,))
    ]
    scales = [*[data()] * 5, *[zeros(dtype=np.uint8)] * 5]
    return Case(
        "QEmbedLayerNormalization",
        [zeros(2, 3), zeros(2, 3), *tables, zeros(2, 3), *scales],
        outputs=2,
    )


def linear_attention(pick):
    queries, keys, values = pick((4, 2, 2), (2, 2, 2), (2, 2, 4), (1, 1, 2))
    rule = pick("gated_delta", "linear", "gated", "delta")
    operands = [
        data(2, 3, 5 * queries),
        data(2, 3, 5 * keys),
        data(2, 3, 7 * values),
        pick(None, data(2, values, 5, 7)),
        data(2, 3, values * pick(1, 5)) if "gated" in rule else None,
        data(2, 3, pick(1, values)) if "delta" in rule else None,
    ]
    return Case(
        "LinearAttention",
        operands,
        {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule},
        2,
    )


def gated_delta_net(pick):
    tokens, starts = pick(((2, 3), None), ((6,), int32([0, 3, 6])))
    key, gate = data(*tokens, 2, 5), data(*tokens, 4)
    return Case(
        "GatedDeltaNet",
        [key, key, data(*tokens, 4, 7), starts, gate, gate, data(2, 4, 7, 5)],
        outputs=pick(2, 3),
    )


def causal_conv(pick):
    dilation, last = pick(1, 2), pick(0, 1)
    x, state = ((2, 5, 4), (2, 2 * dilation, 4)) if last else ((2, 4, 5), (2, 4, 2 * dilation))
    operands = [data(*x), data(4, 1, 3), pick(None, data(4)), pick(None, data(*state))]
    return Case("CausalConvWithState", operands, {"dilation": dilation, "channels_last": last}, 2)


def packed_causal_conv(pick):
    operands = [data(5, 4), data(4, 1, 3), int32([0, 2, 5]), pick(None, data(4)), data(2, 4, 2)]
    return Case("VarlenCausalConvWithState", operands, outputs=pick(2, 3))


def attention_lstm(pick):
    direction, count = pick(("forward", 1), ("bidirectional", 2))
    cell = data(3, 2, 5), data(count, 16, 5 + 6), data(count, 16, 4), data(count, 32), *[None] * 4
    attention = data(count, 4, 7), data(count, 6, 7), data(count, 7), data(2, 9, 6)
    attributes = {"hidden_size": 4, "direction": direction}
    # onnxruntime aborts without the attention, or on an input of rank 2.
    fixed = ((0, "flat"), *((slot, "omitted") for slot in range(8, 12)))
    return Case("AttnLSTM", [*cell, *attention], attributes, 3, fixed)


def mixture(pick):
    activation, rows = pick(("relu", 6), ("swiglu", 12))
    operands = [
        data(*pick((6,), (2, 3)), 4),
        data(6, 3),
        data(3, rows, 4),
        pick(None, data(3, rows)),
        data(3, 4, 6),
        pick(None, data(3, 4)),
    ]
    attributes = {"k": 2, "activation_type": activation, "swiglu_fusion": int(rows == 12)}
    return Case("MoE", operands, attributes, fixed=("activation_type", "swiglu_fusion"))


def quantized_mixture(pick):
    bits = pick(4, 8)
    operands = [
        data(*pick((6,), (2, 3)), 16),
        data(6, 3),
        data(3, 64, 2 * bits, dtype=np.uint8),
        data(3, 64),
        pick(None, data(3, 64)),
        data(3, 16, 4 * bits, dtype=np.uint8),
        data(3, 16),
        pick(None, data(3, 16)),
    ]
    attributes = {
        "k": 2,
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "expert_weight_bits": bits,
    }
    # onnxruntime crashes without scales.
    fixed = ("activation_type", "swiglu_fusion", (3, "omitted"), (6, "omitted"))
    return Case("QMoE", operands, attributes, fixed=fixed)


def group_router(pick):
    return Case("MoEGroupRouter", [data(*pick((6,), (2, 3)), 4), data(4)], {"top_k": 2})


def branches(pick):
    streams, count = pick((data(2, 3, 4), 0), (data(2, 12), 3))
    gate = data(2, 3, *pick((), (1,), (4,)))
    op_type, others = pick(
        ("BranchwiseRMSNorm", [data(*pick((12,), (3, 4), (4,)))]),
        ("HyperConnectionPreMix", [gate]),
        ("HyperConnectionPostMix", [data(2, 4), gate, pick(None, data(2, 3, 3))]),
    )
    return Case(op_type, [streams, *others], {"num_branches": count})


def engram_gate(pick):
    return Case(
        "EngramGate",
        [data(2, 3, 4, 5), data(2, 3, 4, 5), data(2, 3, 5), *[data(4, 5)] * 3],
        outputs=pick(1, 2),
    )


RECIPES = [
    attention_lstm,
    activation,
    biased_activation,
    scaled_silu,
    gated_add,
    attention_gate,
    gated_norm,
    layer_norm,
    skip_layer_norm,
    embed_layer_norm,
    quantized_embed_layer_norm,
    linear_attention,
    gated_delta_net,
    causal_conv,
    packed_causal_conv,
    mixture,
    quantized_mixture,
    group_router,
    branches,
    engram_gate,
]


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
