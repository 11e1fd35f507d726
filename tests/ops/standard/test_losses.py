import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes
from tests.ops.operands import shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data


@given(shapes(2, 4, FEW), st.sampled_from(["none", "sum", "mean"]), st.booleans())
def test_losses_agree(dims, reduction, is_weighted):
    labels = np.zeros([dims[0], *dims[2:]], np.int64)
    operands = [data(*dims), labels, data(dims[1]) if is_weighted else None]
    assert assert_node_agrees("NegativeLogLikelihoodLoss", operands, reduction=reduction)
    assert assert_node_agrees("SoftmaxCrossEntropyLoss", operands, outputs=2, reduction=reduction)


def test_each_row_needs_a_label():
    text = "g (float[4,10] x, int64[5] t) => (y) { y = SoftmaxCrossEntropyLoss (x, t) }"
    assert codes(text) == ["dim-mismatch"]
