import numpy as np
import pytest
from onnx import numpy_helper

from tests.notation import model

_TRANSFORMER = """g (int64[batch,length] tokens) => (float[batch,length,16] y)
    <int64[4] heads = {0, 0, 2, 8}, int64[3] joined = {0, 0, 16}, float root = {2.828427}> {
    x = Gather(words, tokens)
    q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
    qt = Transpose<perm=[0,2,1,3]>(q4)
    kt = Transpose<perm=[0,2,3,1]>(k4)
    vt = Transpose<perm=[0,2,1,3]>(v4)
    products = MatMul(qt, kt)
    scores = Div(products, root)
    shares = Softmax(scores)
    mixed = MatMul(shares, vt)
    back = Transpose<perm=[0,2,1,3]>(mixed)
    attended = Reshape(back, joined)
    sum = Add(x, attended)
    normal = LayerNormalization(sum, gain)
    wide = MatMul(normal, up)
    active = Gelu(wide)
    narrow = MatMul(active, down)
    y = Add(normal, narrow)
}"""

_WEIGHTS = {"words": (50, 16), "gain": (16,), "up": (16, 32), "down": (32, 16)}


@pytest.fixture
def transformer():
    proto, random = model(_TRANSFORMER, 21), np.random.default_rng(0)
    for name, shape in (_WEIGHTS | dict.fromkeys(("wq", "wk", "wv"), (16, 16))).items():
        values = random.normal(0, 0.4, shape).astype(np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(values, name))
    return proto
