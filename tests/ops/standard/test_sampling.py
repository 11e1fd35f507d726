from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data

DTYPES = st.sampled_from([None, 1, 11])


@given(st.sampled_from(["RandomNormal", "RandomUniform"]), shapes(1, 3, st.integers(-1, 4)), DTYPES)
def test_random_tensors_agree(op_type, dims, dtype):
    assert_node_agrees(op_type, [], shape=dims, dtype=dtype)


@given(st.sampled_from(["RandomNormalLike", "RandomUniformLike", "Bernoulli"]), shapes(), DTYPES)
def test_random_tensors_like_another_agree(op_type, dims, dtype):
    assert assert_node_agrees(op_type, [data(*dims)], dtype=dtype)


@given(shapes(1, 3, FEW), st.integers(0, 3), st.sampled_from([None, 6, 7, 1]))
def test_multinomial_agrees(dims, count, dtype):
    assert_node_agrees("Multinomial", [data(*dims)], sample_size=count, dtype=dtype)
