import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.ops.operands import axes_of, near, shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data


@given(st.data(), shapes(1, 3), st.sampled_from(["tensor", "axis", "block"]), st.booleans())
def test_quantising_and_its_inverse_agree(source, dims, kind, is_inverse):
    draw = source.draw
    axis = draw(axes_of(len(dims)))
    block = draw(FEW) if kind == "block" else None
    scale = [
        dim if at != axis % len(dims) else -(-dim // (block or 1)) for at, dim in enumerate(dims)
    ]
    if kind != "block":
        scale = [dims[axis % len(dims)]] if kind == "axis" else draw(st.sampled_from([[], [1]]))
    zero = data(*draw(near(scale, FEW)), dtype=np.int8) if draw(st.booleans()) else None
    x = data(*dims, dtype=np.int8 if is_inverse else np.float32)
    op_type = "DequantizeLinear" if is_inverse else "QuantizeLinear"
    operands = [x, data(*draw(near(scale, FEW))), zero]
    assume(not block or operands[1].shape != (1,))  # onnxruntime refuses a single block
    assert_node_agrees(op_type, operands, axis=axis, block_size=block)


@given(st.sampled_from([None, 2, 3, 5]), st.sampled_from([None, np.uint8, np.int8]))
def test_the_quantised_dtype_agrees(stated, zero):
    operands = [data(2), data(), zero and data(dtype=zero)]
    assert_node_agrees("QuantizeLinear", operands, output_dtype=stated)


@given(shapes(0, 3, FEW))
def test_dynamic_quantising_agrees(dims):
    assert assert_node_agrees("DynamicQuantizeLinear", [data(*dims)], outputs=3)
