import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check, codes, shape
from tests.ops.operands import lists_of, near, shapes
from tests.ops.sliding import FEW, LENGTHS, sliding
from tests.oracle import Const, assert_node_agrees, data


def pool(size, attributes):
    return f"g (float[1,1,{size}] x) => (y) {{ y = MaxPool <{attributes}> (x) }}"


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
@given(st.data(), FEW, st.sampled_from([0, 1]), st.sampled_from([19, 22]))
def test_pools_agree(op_type, source, rank, ceil_mode, opset):
    kernel, attributes = source.draw(sliding(rank))
    x = data(*source.draw(near([2, 3, *source.draw(lists_of(LENGTHS, rank))])))
    outputs = source.draw(st.integers(1, 2)) if op_type == "MaxPool" else 1
    attributes |= {"kernel_shape": kernel, "ceil_mode": ceil_mode}
    assert_node_agrees(op_type, [x], outputs=outputs, opset=opset, **attributes)


@pytest.mark.parametrize(
    ("op_type", "details", "refuses"),
    [
        ("MaxPool", {}, True),
        ("MaxPool", {"outputs": 2}, False),
        ("MaxPool", {"storage_order": 1}, False),
        ("MaxPool", {"dilations": [2]}, False),
        ("AveragePool", {"opset": 18}, True),
        ("AveragePool", {"opset": 19}, False),
        ("LpPool", {}, False),
    ],
)
def test_only_some_kernels_refuse_negative_same_padding(op_type, details, refuses):
    window = {"kernel_shape": [1], "strides": [3], "auto_pad": "SAME_LOWER"}
    ran = [assert_node_agrees(op_type, [data(1, 1, n)], **window, **details) for n in (4, 5, 6)]
    assert ran == [True, not refuses, not refuses]


@given(st.sampled_from(["Average", "Max", "Lp"]), shapes(2, 5))
def test_global_pools_agree(kind, dims):
    assert_node_agrees(f"Global{kind}Pool", [data(*dims)], opset=21)


@given(st.data(), lists_of(FEW, 2), FEW, FEW, st.booleans())
def test_max_unpool_agrees(source, image, kernel, stride, has_target):
    dims = [1, 2, *image]
    indices = np.zeros(source.draw(near(dims, FEW)), np.int64)
    target = Const(source.draw(near([1, 2, 9, 10], st.just(-1)))) if has_target else None
    attributes = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
    assert_node_agrees("MaxUnpool", [data(*dims), indices, target], **attributes)


@given(st.data(), st.integers(0, 3), FEW)
def test_roi_align_agrees(source, count, height):
    x, rois, indices = (source.draw(near(d, FEW)) for d in ([2, 3, 4, 4], [count, 4], [count]))
    operands = [data(*x), data(*rois), np.zeros(indices, np.int64)]
    assert_node_agrees("RoiAlign", operands, output_height=height, output_width=2)


@given(st.data(), FEW)
def test_max_roi_pool_agrees(source, count):
    rois, pooled = source.draw(near([count, 5], FEW)), source.draw(near([2, 3], st.just(0)))
    operands = [data(2, 3, 4, 4), np.zeros(rois, np.float32)]
    assert_node_agrees("MaxRoiPool", operands, pooled_shape=pooled)


@pytest.mark.parametrize("opset", [10, 12, 22])
def test_ceil_mode_drops_a_window_that_starts_in_the_padding(opset):
    text = pool(5, "kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1")
    assert shape(text, opset=opset) == "1x1x3"


def test_same_padding_ignores_a_dilation():
    text = pool(6, 'kernel_shape = [3], strides = [2], dilations = [2], auto_pad = "SAME_UPPER"')
    assert shape(text) == "1x1x2"
    assert codes(text) == ["runtimes-differ"]


def test_a_window_larger_than_its_input_runs():
    text = pool(2, "kernel_shape = [3], strides = [2]")
    assert shape(text) == "1x1x1"
    assert codes(text) == ["runtimes-differ"]


@pytest.mark.parametrize(
    ("pads", "code"), [('[1, 1], auto_pad = "VALID"', "runtimes-differ"), ("[2, 0]", "no-kernel")]
)
def test_padding_that_onnxruntime_ignores_or_refuses_is_a_warning(pads, code):
    assert codes(pool(5, f"kernel_shape = [2], pads = {pads}")) == [code]


def test_a_chain_of_pools_has_a_short_formula_and_no_warning():
    step = "MaxPool <kernel_shape = [2], strides = [2]>"
    report = check(f"g (float[1,1,N] x) => (y) {{ a = {step} (x) b = {step} (a) y = {step} (b) }}")
    assert str(report.graph.type_of("y")[2]) == "max(N//8, 1)"
    assert not report.findings
