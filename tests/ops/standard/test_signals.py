import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check, contract
from tests.ops.operands import axes_of, shapes
from tests.ops.sliding import FEW, LENGTHS
from tests.oracle import Const, assert_node_agrees, data

PARTS = st.sampled_from([1, 2, 1, 2, 3])
FLAGS = st.sampled_from([0, 1])


@given(st.data(), shapes(1, 3, LENGTHS), PARTS, FLAGS, FLAGS, st.sampled_from([17, 20]))
def test_dft_agrees(source, dims, parts, inverse, onesided, opset):
    length = source.draw(st.none() | st.integers(0, 9).map(Const))
    axis = source.draw(st.none() | axes_of(len(dims) + 1))
    operands = [data(*dims, parts), length, None if axis is None or opset < 20 else Const(axis)]
    attributes = {"inverse": inverse, "onesided": onesided, "axis": axis if opset < 20 else None}
    assert_node_agrees("DFT", operands, opset=opset, **attributes)


@given(st.data(), LENGTHS, st.sampled_from([[], [1], [1], [2], [3]]), FEW, FEW, FLAGS)
def test_stft_agrees(source, length, parts, step, frame, onesided):
    # onnxruntime aborts on a window of another rank.
    window = source.draw(st.sampled_from([None, data(frame), data(frame), data(4)]))
    # The spec lets both be omitted, but onnxruntime does not.
    stated = Const(frame) if window is None or source.draw(st.booleans()) else None
    operands = [data(2, length, *parts), Const(step), window, stated]
    assert_node_agrees("STFT", operands, onesided=onesided)


@given(
    st.sampled_from(["Blackman", "Hamming", "Hann"]), st.integers(-1, 9), st.sampled_from([1, 11])
)
def test_windows_agree(kind, size, dtype):
    assert_node_agrees(f"{kind}Window", [Const(size)], output_datatype=dtype)


@given(FEW, st.sampled_from([16, 17, 32]))
def test_mel_weight_matrix_agrees(bins, length):
    edges = [Const(hertz, np.float32) for hertz in (0, 3000)]
    assert assert_node_agrees("MelWeightMatrix", [Const(bins), Const(length), Const(8000), *edges])


def test_stft_takes_a_signal_of_rank_2():
    text = "g (float[B,N] x, float[400] w) => (y) <int64 s = {160}> { y = STFT (x, s, w) }"
    report = check(text)
    assert str(report.graph.type_of("y")) == "[B, (N + 80)//160 - 2, 201, 2]"
    assert contract(text)["N"] == "400 or more"
