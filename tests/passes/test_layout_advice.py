import pytest

from tests.notation import check
from tests.passes.layouts.nchwc import with_weights


def advice(source, code, **options):
    report = check(source, passes="layout-advice", **options)
    assert report.ok
    return [(each.message, each.help) for each in report.findings if each.code == code]


def conv(inputs, outputs, groups=1):
    text = f"g (float[1,{inputs},8,8] x) => (float[?,?,?,?] y) {{ y = Conv<group={groups}>(x, w) }}"
    return with_weights(text, {"w": (outputs, inputs // groups, 1, 1)})


@pytest.mark.parametrize(
    ("counts", "remedy", "mended"),
    [
        ((35, 32), "32 or 36 input channels", (36, 32)),
        ((18, 18, 18), "16 or 20 channels", (20, 20, 20)),
        ((32, 32, 4), "64 input and 64 output channels", (64, 64, 4)),
    ],
)
def test_a_plain_conv_gets_the_counts_that_would_be_blocked(counts, remedy, mended):
    ((_, help_),) = advice(conv(*counts), "unblocked-conv", engine="onnxruntime-avx512")
    assert remedy in help_
    assert not advice(conv(*mended), "unblocked-conv", engine="onnxruntime-avx512")


@pytest.mark.parametrize("options", [{"engine": "pplnn-x86"}, {"layout": "N16CX"}])
def test_a_block_that_is_mostly_padding(options):
    ((message, help_),) = advice(conv(16, 17), "block-waste", **options)
    assert "17 channels, which N16CX stores as 32" in message
    assert help_ == "32 channels would take the same room, and 16 would need one block fewer"
    assert not advice(conv(16, 250), "block-waste", **options)


def test_a_layout_that_cannot_hold_the_model_says_so():
    ((message, _),) = advice(conv(3, 8), "layout-dtype", layout="HWC8")
    assert "2 tensors of float32" in message


@pytest.mark.parametrize(
    ("dtype", "rows", "inner", "columns", "expected"),
    [
        ("float16", "N", 768, 30522, ["pad to N=30528"]),
        ("float16", 197, 100, 64, ["pad to M=200 and K=104"]),
        ("float", 1, 100, 64, []),
        ("double", 1, 3, 64, ["pad to K=4"]),
        ("int64", 1, 3, 5, []),
    ],
)
def test_tensor_core_alignment(dtype, rows, inner, columns, expected):
    inputs = f"{dtype}[{rows},{inner}] a, {dtype}[{inner},{columns}] b"
    text = f"g ({inputs}) => ({dtype}[?,?] y) {{ y = MatMul(a, b) }}"
    assert [help_ for _, help_ in advice(text, "tensor-core-alignment")] == expected


def test_a_check_gives_no_advice():
    assert not check(conv(35, 17), engine="onnxruntime-avx512").findings
