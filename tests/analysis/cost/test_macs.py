import re
from pathlib import Path
from types import ModuleType

import onnx
import pytest

from shapeir.errors import PluginError
from shapeir.ops import builtin_rules
from shapeir.plugin import MacTable, rule
from tests.notation import check


def costs(inputs, node, opset=23, **options):
    text = f"g ({inputs}) => () {{ {node} }}"
    report = check(text, opset, passes="cost", **options)
    assert report.ok, report.findings
    return report.passes.result("cost")


QUANTISED = "float s, uint8 z"
STEPS = "float[5,2,3] x"


@pytest.mark.parametrize(
    ("inputs", "node", "expected"),
    [
        ("float[2,6,8,8] x, float[4,3,3,3] w, float[4] b", "y = Conv<group=2>(x, w, b)", 288 * 27),
        ("float[1,6,8] x, float[6,4,3] w", "y = ConvTranspose<strides=[2]>(x, w)", 48 * 12),
        (
            f"uint8[1,3,4,4] x, uint8[5,3,2,2] w, {QUANTISED}",
            "y = QLinearConv(x, s, z, w, s, z, s, z)",
            45 * 12,
        ),
        ("float[7,1,2,3] a, float[5,3,4] b", "y = MatMul(a, b)", 7 * 5 * 2 * 3 * 4),
        ("float[3] a, float[3] b", "y = MatMul(a, b)", 3),
        ("float[3,2] a, float[4,3] b, float[4] c", "y = Gemm<transA=1, transB=1>(a, b, c)", 24),
        ("uint8[2,3] a, uint8[3,4] b", "y = MatMulInteger(a, b)", 24),
        ("float[5,3,2] a, float[3,4] b", "y = com.microsoft.FusedMatMul<transA=1>(a, b)", 120),
        (
            "float[2,32] a, uint8[8,1,16] b, float[8] s",
            "y = com.microsoft.MatMulNBits<K=32, N=8, bits=4, block_size=32>(a, b, s)",
            2 * 32 * 8,
        ),
        ("float[5,2,3] a, float[1,3,4] b", 'y = Einsum<equation="...ij,...jk">(a, b)', 120),
        (
            "float[2,3] a, float[3,4] b, float[4,5] c",
            'y = Einsum<equation="ij,jk,kl->il">(a, b, c)',
            24 + 40,
        ),
        ("float[2,3] a", 'y = Einsum<equation="ij->ji">(a)', 0),
        (
            f"{STEPS}, float[2,16,3] w, float[2,16,4] r",
            'y = LSTM<hidden_size=4, direction="bidirectional">(x, w, r)',
            10 * 2 * 16 * 7,
        ),
        (f"{STEPS}, float[1,12,3] w, float[1,12,4] r", "y = GRU<hidden_size=4>(x, w, r)", 840),
        (
            "float[1,4,5,8] q, float[1,2,7,8] k, float[1,2,7,6] v",
            "y = Attention(q, k, v)",
            4 * 5 * 7 * (8 + 6),
        ),
        (
            "float[1,5,32] q, float[1,5,16] k, float[1,2,3,8] p",
            "y, a, b = Attention<q_num_heads=4, kv_num_heads=2>(q, k, k, , p, p)",
            4 * 5 * 8 * 16,
        ),
        (
            "float[2,5,8] x, float[8,24] w, float[24] b",
            "y = com.microsoft.Attention<num_heads=2>(x, w, b)",
            10 * 8 * 24 + 2 * 2 * 5 * 5 * 8,
        ),
        (
            "float[2,5,8] q, float[2,7,8] k",
            "y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, k)",
            2 * 2 * 5 * 7 * 8,
        ),
        ("float[2,3] a", "y = Mul(a, a)", 0),
    ],
)
def test_the_count_of_each_operator(inputs, node, expected):
    found = costs(inputs, node)
    assert (found.macs, found.caveats) == (expected, [])


def test_resnet50_comes_to_its_published_count():
    path = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
    found = check(path, passes="cost").passes.result("cost")
    assert round(found.macs / 1e9, 3) == 4.089
    assert round(found.parameter_bytes / 4e6, 1) == 25.6


def counting(count):
    module = ModuleType("house")
    module.WORK = MacTable({"local.Mix": count})
    return costs("float[N,3] x", "y = local.Mix(x)", plugin=module)


def test_an_operator_that_nothing_counts_is_named():
    reasons = [each.reason for each in costs("float[N,3] x", "y = local.Mix(x)").caveats]
    assert "there is no formula for the work of local.Mix" in reasons


def test_a_plugin_counts_its_own_operator():
    found = counting(lambda node, x: 5 * x.elements())
    assert str(found.macs) == "15*N"
    assert "macs" not in {each.total for each in found.caveats}


@pytest.mark.parametrize("count", [lambda node, x: 1 // 0, lambda node, x: "many"])
def test_a_broken_count_names_its_operator(count):
    with pytest.raises(PluginError, match=r"local\.Mix"):
        counting(count)


def test_a_rule_counts_its_own_operator():
    @rule("Mix", domain="local", macs=lambda op: op.output().elements() * op.input(0)[-1])
    def mix(op, x):
        return x.with_dim(1, 5)

    found = costs("float[N,3] x", "y = local.Mix(x)", plugin=mix)
    assert str(found.macs) == "15*N"
    assert not found.caveats


def test_a_rule_that_gives_no_count_is_named():
    mix = rule("Mix", domain="local")(lambda op, x: x)
    found = costs("float[N,3] x", "y = local.Mix(x)", plugin=mix)
    assert [each.reason for each in found.caveats] == [
        "there is no formula for the work of local.Mix"
    ]


def test_an_override_keeps_the_count():
    matmul = rule("MatMul", overrides=True)(lambda op, a, b: a.with_dim(1, b[1]))
    found = costs("float[2,3] a, float[3,4] b", "y = MatMul(a, b)", plugin=matmul)
    assert found.macs == 24


def test_each_product_says_how_much_it_multiplies():
    products = re.compile("Attention$|Conv|GRU|Gemm$|LSTM|MatMul|MoE|SVM")
    silent = [
        found.op_types
        for found in builtin_rules()
        if not found.macs and any(map(products.search, found.op_types))
    ]
    assert silent == []
