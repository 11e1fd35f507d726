import pytest

import shapeir
from shapeir_passes.layouts.pplnn import X86
from tests.passes.layouts.nchwc import with_weights


def plan(body, channels=3, **weights):
    text = f"g (float[1,{channels},8,8] x) => (float[?,?,?,?] y) {{ {body} }}"
    report = shapeir.check(with_weights(text, weights), engine="pplnn-x86")
    assert report.ok, report.findings
    reorders = report.passes.result("layout-padding").reorders
    return str(report.graph.shape("y").layout), [f"{r.tensor} {r.target.layout}" for r in reorders]


def test_a_narrow_conv_reads_a_plain_input_unless_it_is_dilated():
    assert plan("y = Conv(x, w)", w=(8, 3, 3, 3)) == ("N16CX", ["y NDARRAY"])
    assert plan("y = Conv<dilations=[2,2]>(x, w)", w=(8, 3, 3, 3))[1] == ["x N16CX", "y NDARRAY"]


@pytest.mark.parametrize(("groups", "layout"), [(2, "N16CX"), (4, "NDARRAY"), (32, "N16CX")])
def test_groups_must_be_whole_blocks_or_single_channels(groups, layout):
    assert plan(f"y = Conv<group={groups}>(x, w)", 32, w=(32, 32 // groups, 1, 1))[0] == layout


@pytest.mark.parametrize(
    ("node", "layout", "reorders"),
    [
        ("HardSwish(a)", "N16CX", ["y NDARRAY"]),
        ("Sub(x, a)", "N16CX", ["x N16CX", "y NDARRAY"]),
        ("Concat<axis=1>(a, x)", "NDARRAY", ["a NDARRAY"]),
        ("Softmax(a)", "NDARRAY", ["a NDARRAY"]),
        ("Transpose<perm=[0,2,3,1]>(a)", "NDARRAY", ["a NDARRAY"]),
    ],
)
def test_what_keeps_the_layout(node, layout, reorders):
    assert plan(f"a = Conv(x, w) y = {node}", w=(3, 3, 1, 1)) == (layout, reorders)


@pytest.mark.parametrize("op_type", ["Elu", "Gelu", "Selu", "Mish", "Softplus", "GlobalMaxPool"])
def test_an_operator_that_it_has_no_kernel_for_is_not_predicted_to_be_blocked(op_type):
    assert op_type not in X86.rules


def test_roi_align_keeps_the_layout_of_its_image():
    boxes = "r = Constant<value=float[1,4] {0,0,4,4}>() i = Constant<value=int64[1] {0}>()"
    body = f"{boxes} a = Conv(x, w) y = RoiAlign<output_height=2, output_width=2>(a, r, i)"
    assert plan(body, w=(3, 3, 1, 1)) == ("N16CX", ["y NDARRAY"])
