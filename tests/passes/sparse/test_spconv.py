"""Grids and row bounds, against a dense convolution of an occupancy grid in onnxruntime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapeir
from tests import notation, oracle


def occupied(points, size, op_type="Conv", **details):
    """Return which cells an all-ones kernel reaches, or None if there is no output."""
    pads = details.pop("padding") * 2
    operands = [points[:, None].astype(np.float32), oracle.data(1, 1, *size)]
    result = oracle.run(*oracle.node_model(op_type, operands, pads=pads, **details))
    return (
        None if isinstance(result, Exception) or not result["y0"].size else result["y0"][:, 0] > 0
    )


def inferred(points, size, stride, padding, dilation, transposed=0, extra=(0, 0, 0)):
    """Return the grid and the bound on rows, which both dialects must give, or None on collapse."""
    batch, *grid = points.shape
    geometry = f"stride={stride}, padding={padding}, dilation={dilation}"
    weights = f"float16{[4, *size, 4]} w, float16[4] b"
    rows = int(points.sum())
    nvidia = f"""g (float16[1,4] x, {weights}) => (y) {{
      y = SparseConvolution<kernel_size={size}, {geometry}, input_spatial_shape={grid},
        transposed={transposed}, output_padding={[*extra]}>(x, w, b)
      d = ScatterDense<input_spatial_shape={grid}, output_shape={[batch, 4, *grid]}>(x) }}"""
    autoware = f"""<ir_version: 8, opset_import: ["": 17, "autoware": 1]>
      g (float16[voxels_num,4] x, int32[voxels_num,4] c, {weights}) => (y) {{
        i, p, m, o, n = autoware.GetIndicePairsImplicitGemm<ksize={size}, {geometry},
          spatial_shape={grid}, batch_size={batch}, transpose={transposed},
          out_padding={[*extra]}>(c)
        y = autoware.ImplicitGemm(x, w, p, m, o) }}"""
    answers = set()
    for text in (nvidia, autoware):
        report = shapeir.check(notation.model(text), dim={"voxels_num": rows})
        found = report.passes.result("sparse-networks")
        assert report.ok or report.findings[0].code == "sparse-grid", report.findings
        answers.add((found.coordinates("y").grid, found.kernel_maps[0].rows) if report.ok else None)
    (answer,) = answers
    return answer


def axes(low, high):
    return st.lists(st.integers(low, high), min_size=3, max_size=3)


@st.composite
def occupancies(draw):
    points = np.zeros((draw(st.integers(1, 2)), *draw(axes(1, 9))), bool)
    cells = st.lists(st.integers(0, points.size - 1), min_size=1, max_size=12)
    points.flat[draw(cells)] = True
    return points


@given(occupancies(), axes(1, 3), axes(1, 3), axes(0, 2), axes(1, 3))
def test_a_regular_layer(points, size, stride, padding, dilation):
    truth = occupied(points, size, strides=stride, padding=padding, dilations=dilation)
    found = inferred(points, size, stride, padding, dilation)
    if truth is None:
        assert found is None
    else:
        assert found[0] == truth.shape[1:]
        assert truth.sum() <= found[1] <= truth.size


@given(occupancies(), axes(2, 3), axes(1, 3), axes(0, 1), st.booleans())
def test_a_transposed_layer(points, size, stride, padding, is_extended):
    extra = [(step - 1) * is_extended for step in stride]
    truth = occupied(
        points, size, "ConvTranspose", strides=stride, padding=padding, output_padding=extra
    )
    found = inferred(points, size, stride, padding, [1, 1, 1], 1, extra)
    if truth is None:
        assert found is None
    else:
        assert found[0] == truth.shape[1:]
        assert truth.sum() <= found[1]


@pytest.mark.parametrize(
    ("size", "stride", "dilation"),
    [(3, 1, 1), (3, 2, 1), (2, 2, 1), (3, 2, 2), (3, 3, 2), (4, 3, 3)],
)
def test_one_point_attains_the_bound(size, stride, dilation):
    size, stride, dilation = [size] * 3, [stride] * 3, [dilation] * 3
    counts = []
    for offset in range(stride[0]):
        points = np.zeros((1, 24, 24, 24), bool)
        points[0, 10 + offset, 10 + offset, 10 + offset] = True
        counts.append(
            occupied(points, size, strides=stride, padding=[0] * 3, dilations=dilation).sum()
        )
    assert max(counts) == inferred(points, size, stride, [0] * 3, dilation)[1]
