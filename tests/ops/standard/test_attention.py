import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check, codes, contract, shape
from tests.ops.operands import axes_of, lists_of, near, shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data


def packed(batch, heads, length, width):
    return [batch, length, heads * width]


@given(st.data(), lists_of(FEW, 7), st.sampled_from([None, 0, 2]), st.sampled_from([23, 24]))
def test_attention_agrees(source, sizes, past, opset):
    draw, (batch, heads, group, length, keys, depth, width) = source.draw, sizes
    q = [batch, heads * group, length, depth]
    wanted, attributes = [q, [batch, heads, keys, depth], [batch, heads, keys, width]], {}
    if draw(st.booleans()):
        wanted = [packed(*dims) for dims in wanted]
        attributes = {"q_num_heads": heads * group, "kv_num_heads": heads}
    mask = [*q[:3], keys + (past or 0)][draw(st.integers(0, 2)) :]
    wanted.append(None)
    wanted += [] if past is None else [[batch, heads, past, size] for size in (depth, width)]
    operands = [dims and data(*draw(near(dims, FEW))) for dims in wanted]
    if draw(st.booleans()):  # the spec lets its last two axes stretch, but onnxruntime does not
        operands[3] = data(*mask[:-2], *draw(st.sampled_from([mask[-2:]] * 4 + [[7, 7]])))
    outputs = 1 if past is None else 4
    assert_node_agrees("Attention", operands, outputs=outputs, opset=opset, **attributes)


@given(st.data(), lists_of(FEW, 4), st.sampled_from([0, 0, 2, 4]), st.booleans(), st.booleans())
def test_rotary_embedding_agrees(source, sizes, turned, is_packed, has_positions):
    draw, (batch, heads, length, half) = source.draw, sizes
    x = [batch, heads, length, 2 * half]
    table = draw(near([*([9] if has_positions else [batch, length]), turned // 2 or half], FEW))
    positions = data(*draw(near([batch, length], FEW)), dtype=np.int64) if has_positions else None
    x = data(*(packed(*x) if is_packed else x))
    operands = [x, data(*table), data(*table), positions if positions is None else positions * 0]
    attributes = {"num_heads": heads, "rotary_embedding_dim": turned}
    assert_node_agrees("RotaryEmbedding", operands, opset=23, **attributes)


@given(st.data(), shapes(2, 4, FEW), FEW)
def test_tensor_scatter_agrees(source, dims, length):
    axis = source.draw(axes_of(len(dims)))
    update = [length if at == axis % len(dims) else dim for at, dim in enumerate(dims)]
    starts = np.zeros(source.draw(near(dims[:1], FEW)), np.int64)
    operands = [data(*dims), data(*source.draw(near(update, FEW))), starts]
    assert_node_agrees("TensorScatter", operands, opset=24, axis=axis)


def test_a_cache_grows_and_may_be_empty():
    text = """g (float[B,S,32] q, float[B,S,16] k, float[B,2,P,8] past) => (y) {
        y, keys, values = Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, k, , past, past)
    }"""
    assert shape(text, opset=23) == "[B, S, 32]"
    assert shape(text, "keys", opset=23) == "[B, 2, P + S, 8]"
    assert check(text, 23).contract.accepts({"past": [1, 2, 0, 8]})


def test_the_rotary_table_bounds_the_sequence():
    text = """g (float[1,2,S,8] x, float[512,4] table) => (y)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] front = {0}> {
        dims = Shape (x)
        length = Gather (dims, two)
        row = Range (zero, length, one)
        positions = Unsqueeze (row, front)
        y = RotaryEmbedding (x, table, table, positions)
    }"""
    assert contract(text, 23) == {"S": "1..512"}


def test_linear_attention_keeps_a_state_for_each_head():
    text = """g (float[B,T,32] q, float[B,T,16] k, float[B,T,12] v, float[B,T,2] decay) => (y) {{
        y, state = LinearAttention <q_num_heads = 4, kv_num_heads = 2, update_rule = "{}">
            (q, k, v, , decay)
    }}"""
    assert shape(text.format("gated"), opset=27) == "[B, T, 24]"
    assert shape(text.format("gated"), "state", opset=27) == "[B, 2, 8, 6]"
    assert codes(text.format("gated_delta"), opset=27) == ["wrong-arity"]


def test_a_causal_convolution_keeps_what_its_kernel_reaches():
    text = """g (float[B,8,T] x, float[{},1,4] w) => (y) {{
        y, state = CausalConvWithState <dilation = 2> (x, w)
    }}"""
    assert shape(text.format(8), "state", opset=29) == "[B, 8, 6]"
    assert codes(text.format(7), opset=29) == ["dim-mismatch", "opset-version"]
