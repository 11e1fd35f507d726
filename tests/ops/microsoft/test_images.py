import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.variations import Case, check_recipe, int32, sparingly, zeros
from tests.oracle import Const, data

BLOCKED = "com.microsoft.nchwc"


def bytes_(*dims):
    return data(*dims, dtype=np.uint8)


def window(pick):
    return {"strides": [pick(1, 2), 2], "pads": pick(None, [1, 0, 1, 1])}


def fused_conv(pick):
    group = pick(1, 2)
    operands = [data(2, 4, 7, 6), data(6, 4 // group, 3, 2), pick(None, data(6))]
    return Case("FusedConv", operands, {"group": group, "activation": "Relu", **window(pick)})


def fused_sum(pick):
    return Case("FusedConv", [data(2, 4, 7), data(6, 4, 3), data(6), data(2, 6, 5)])


def quantized_conv(pick):
    last, scale = pick(0, 1), (data(), bytes_())
    x = bytes_(2, 7, 6, 4) if last else bytes_(2, 4, 7, 6)
    operands = [x, *scale, bytes_(6, 4, 3, 2), *scale, *scale, pick(None, zeros(6))]
    return Case("QLinearConv", operands, {"channels_last": last, **window(pick)})


def conv_transpose(pick):
    operands = [
        data(2, 4, 7, 6),
        data(4, 3, 3, 2),
        Const(pick([0, 0, 0, 0], [1, 0, 2, 1])),
        pick(None, data(3)),
    ]
    return Case("ConvTransposeWithDynamicPads", operands, {"strides": [pick(1, 2), 2]})


def nhwc_max_pool(pick):
    return Case(
        "NhwcMaxPool",
        [bytes_(2, 7, 6, 4)],
        {"kernel_shape": [3, 2], "ceil_mode": pick(0, 1), **window(pick)},
    )


def masked_max_pool(pick):
    return Case(
        "MaxpoolWithMask",
        [data(2, 4, 7, 6), data(1, 1, 7, 6, dtype=np.int32)],
        {"kernel_shape": [3, 2], **window(pick)},
    )


def quantized_pool(pick):
    attributes = {
        "channels_last": pick(0, 1),
        "kernel_shape": [3, 2],
        "ceil_mode": pick(0, 1),
        **window(pick),
    }
    operands = [bytes_(2, 7, 6, 4), *(data(), bytes_()) * 2]
    emptying = tuple((0, f"one {axis}") for axis in (1, 2, 3))  # onnxruntime then divides by 0
    return Case("QLinearAveragePool", operands, attributes, fixed=emptying)


def quantized_global_pool(pick):
    return Case(
        "QLinearGlobalAveragePool",
        [bytes_(2, 7, *pick((6,), (6, 4))), *(data(), bytes_()) * 2],
        {"channels_last": pick(0, 1)},
    )


def grid_sample(pick):
    return Case(
        "GridSample", [data(2, 3, 4, 5), data(2, 6, 7, 2)], {"mode": pick("bilinear", "nearest")}
    )


def crop_and_resize(pick):
    return Case("CropAndResize", [data(2, 3, 4, 5), data(6, 4), zeros(6), int32([7, pick(1, 8)])])


def reorder(pick):
    last = pick(0, 1)
    op_type, x, attributes = pick(
        ("ReorderInput", data(2, 3, 5, 12) if last else data(2, 12, 3, 5), {}),
        ("ReorderOutput", data(2, 16, 3, 5), {"channels": pick(16, 10)}),
    )
    return Case(op_type, [x], {"channels_last": last, **attributes}, exact=False, domain=BLOCKED)


def blocked_conv(pick):
    return Case(
        "Conv",
        [data(2, 16, 7, 6), data(32, 16, 3, 2), pick(None, data(32))],
        window(pick),
        domain=BLOCKED,
    )


def blocked_pool(pick):
    op_type, attributes = pick(
        (pick("MaxPool", "AveragePool"), {"kernel_shape": [3, 2], **window(pick)}),
        (pick("GlobalMaxPool", "GlobalAveragePool"), {}),
        ("Upsample", {"scales": [1, 1, 2, 3]}),
    )
    # onnxruntime divides by zero if a pool has no rows.
    return Case(op_type, [data(2, 16, 7, 6)], attributes, fixed=((0, "one 2"),), domain=BLOCKED)


def draft(pick):
    op_type, attributes = pick(
        ("Affine", {"alpha": 1.0, "beta": 1.0}),
        ("ScaledTanh", {"alpha": 1.0, "beta": 1.0}),
        ("ParametricSoftplus", {"alpha": 1.0, "beta": 1.0}),
        ("Scale", {"scale": 2.0}),
        ("ThresholdedRelu", {}),
        ("MeanVarianceNormalization", {}),
        ("ImageScaler", {"bias": [0.0] * 3, "scale": 1.0}),
        ("Crop", {"border": [1, 2, 0, 1], "scale": pick(None, [2, 3])}),
    )
    return Case(op_type, [data(2, 3, 5, 6)], attributes, domain="", opset=8)


def dynamic_slice(pick):
    operands = [data(4, 5), Const([1]), Const([pick(3, -1, 9)]), pick(None, Const([1]))]
    # onnxruntime crashes without starts or ends.
    return Case("DynamicSlice", operands, fixed=(1, 2), domain="", opset=9)


RECIPES = [
    fused_conv,
    fused_sum,
    quantized_conv,
    conv_transpose,
    nhwc_max_pool,
    masked_max_pool,
    quantized_pool,
    quantized_global_pool,
    grid_sample,
    crop_and_resize,
    reorder,
    blocked_conv,
    blocked_pool,
    draft,
    dynamic_slice,
]


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
