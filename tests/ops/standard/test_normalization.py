import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes, shape
from tests.ops.operands import axes_of, near, shapes
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data

ALONG_AXIS = st.sampled_from(["Softmax", "LogSoftmax", "Hardmax", "LpNormalization"])


@given(st.data(), ALONG_AXIS, shapes(0, 3, FEW), st.sampled_from([11, 13]))
def test_operators_along_an_axis_agree(source, op_type, dims, opset):
    axis = source.draw(st.none() | axes_of(len(dims)))
    assert_node_agrees(op_type, [data(*dims)], opset=opset, axis=axis)


@given(st.data(), shapes(1, 4, FEW), st.sampled_from([(9, None), (15, 0), (15, 1)]))
def test_batch_normalization_agrees(source, dims, version):
    opset, training = version
    operands = [data(*source.draw(near(dims[1:2] or [1], FEW))) for _ in range(4)]
    details = {"opset": opset, "training_mode": training, "outputs": 3 if training else 1}
    assert_node_agrees("BatchNormalization", [data(*dims), *operands], **details)


@given(st.data(), shapes(2, 5, FEW))
def test_instance_normalization_agrees(source, dims):
    operands = [data(*source.draw(near(dims[1:2], FEW))) for _ in range(2)]
    assert_node_agrees("InstanceNormalization", [data(*dims), *operands])


@given(st.data(), st.sampled_from([2, 4, 6]), shapes(1, 2, FEW), FEW)
def test_group_normalization_agrees(source, channels, rest, groups):
    operands = [data(source.draw(st.sampled_from([channels] * 4 + [1, 5]))) for _ in range(2)]
    x = data(2, channels, *rest)
    assert_node_agrees("GroupNormalization", [x, *operands], num_groups=groups)


@given(st.data(), shapes(1, 4), st.booleans())
def test_layer_normalization_agrees(source, dims, is_rms):
    axis = source.draw(axes_of(len(dims)))
    x, scale, bias = data(*dims), *(data(*source.draw(near(dims[axis:], FEW))) for _ in range(2))
    if is_rms:
        assert_node_agrees("RMSNormalization", [x, scale], opset=23, axis=axis)
    else:
        assert_node_agrees("LayerNormalization", [x, scale, bias], outputs=3, axis=axis)


@given(shapes(), shapes(0, 1, FEW), st.sampled_from([10, 13]))
def test_dropout_agrees(dims, ratio, opset):
    operands = [data(*dims), np.zeros(ratio, np.float32) if opset > 11 else None]
    assert_node_agrees("Dropout", operands, outputs=2, opset=opset)


@given(shapes(4, 4, FEW))
def test_local_and_whole_normalization_agree(dims):
    assert assert_node_agrees("LRN", [data(*dims)], size=3)
    assert assert_node_agrees("MeanVarianceNormalization", [data(*dims)])


def test_the_withdrawn_group_normalization_runs_with_a_warning():
    operands = [data(1, 4, 3), data(2), data(2)]
    assert assert_node_agrees("GroupNormalization", operands, opset=18, num_groups=2)


def test_a_gate_does_not_broadcast():
    text = "g (float[N,4] a, float[N,{}] b) => (y) {{ y = SwiGLU (a, b) }}"
    assert shape(text.format(4), opset=28) == "[N, 4]"
    assert codes(text.format(1), opset=28) == ["dim-mismatch"]
