import pytest

import shapeir
from shapeir.plugin import TensorShape, rule
from shapeir_passes.sparse.minkowski import Minkowski
from tests import notation


@rule("Conv", "Pool", domain="local")
def layer(op, x, *, k=2, s=1, up=0, expand=0, region="cube"):
    layers = Minkowski(op, 2)
    kernel = layers.kernel(k, s, region=region)
    if op.op_type == "Pool":
        return layers.pooling(x, kernel, transposed=bool(up))
    weight = TensorShape([kernel.volume, 4, 4][k == s == 1 :])
    return layers.convolution(x, weight, kernel, transposed=bool(up), expand=bool(expand))


@rule("Call", domain="local")
def call(op, *operands, method, flag=""):
    return getattr(Minkowski(op, 2), method)(*operands, **({flag: True} if flag else {}))


@rule("Onto", domain="local")
def onto(op, x, weight, target):
    layers = Minkowski(op, 2)
    return layers.convolution(x, weight, layers.kernel(3, region="cross"), onto=target)


def check(body, **options):
    for name in ("Conv", "Pool", "Call", "Onto"):
        body = body.replace(name, f"local.{name}")
    text = f"g (float[N,4] x, float[5,4,8] w) => (y) {{ {body} }}"
    return shapeir.check(notation.model(text), plugin=[layer, call, onto], **options)


def network(body, **options):
    report = check(body, ignore="unused-input", **options)
    assert report.ok, report.findings
    return report.passes.result("sparse-networks")


DOWN = "d = Conv<s=2>(x) "
PRUNE = 'p = Call<method="prune">(x) '
POOLED = 'g = Call<method="global_pooling">(x) '


@pytest.mark.parametrize(
    ("body", "stride", "name", "most"),
    [
        ("y = Conv<k=3>(x)", 1, "", 100),
        ("y = Pool<s=2>(x)", 2, "", 100),
        (DOWN + "y = Conv<s=3>(d)", 6, "", 100),
        (PRUNE + "y = Conv<s=2>(p)", 2, "pruned", 100),
        (PRUNE + '[second] y = Call<method="prune">(x)', 1, "second", 100),
        ("y = Conv<s=2, expand=1>(x)", 2, "", 400),
        ('[grow] y = Conv<k=3, expand=1, region="cross">(x)', 1, "grow", 500),
        (DOWN + "y = Conv<s=2, up=1>(d)", 1, "", 100),
        ("d = Conv<s=4>(x) y = Pool<s=2, up=1>(d)", 2, "", 400),
        (DOWN + "[grow] y = Conv<s=2, up=1, expand=1>(d)", 1, "grow", 400),
        (DOWN + "y = Onto(x, w, d)", 2, "", 100),
        ('y = Call<method="global_pooling">(x)', 0, "", 100),
        (POOLED + DOWN + 'y = Call<method="broadcast">(d, g)', 2, "", 100),
        (DOWN + '[sum] y = Call<method="add">(d, x)', 1, "sum", 200),
        (DOWN + 'e = Pool<k=3, s=2>(x) y = Call<method="add">(d, e)', 2, "", 100),
    ],
)
def test_keys_and_row_bounds(body, stride, name, most):
    points = network(body, dim="N=1..100").coordinates("y")
    assert (points.key.stride, points.key.id) == ((stride, stride), name)
    assert points.rows.bounds[1] == most


def test_channels_add_up_in_a_concatenation():
    body = POOLED + 'b = Call<method="broadcast", flag="cat">(x, g) y = Call<method="cat">(b, x, x)'
    assert str(check(body).graph.shape("y")) == "[N, 16]"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (DOWN + 'y = Call<method="cat">(d, x)', "sparse-coordinates"),
        (PRUNE + 'y = Call<method="add", flag="in_place">(p, x)', "sparse-coordinates"),
        (DOWN + "u = Conv<s=2, up=1, expand=1>(d) y = Add(u, x)", "sparse-coordinates"),
        (DOWN + "u = Conv<s=2, up=1, expand=1>(d) y = PRelu(u, x)", "sparse-coordinates"),
        (DOWN + "u = Conv<s=2, up=1, expand=1>(d) y = Pow(u, x)", "sparse-coordinates"),
        (DOWN + 'y = Call<method="broadcast">(x, d)', "sparse-coordinates"),
        (DOWN + "y = Conv<s=4, up=1>(d)", "sparse-grid"),
        ('y = Conv<k=2, region="cross">(x)', "invalid-attribute"),
        ('y = Conv<region="ball">(x)', "invalid-attribute"),
        ("t = Onto(x, w, x) y = Conv(t)", "dim-mismatch"),
    ],
)
def test_faults(body, code):
    assert [finding.code for finding in check(body).findings if finding.severity == "error"] == [
        code
    ]


@pytest.mark.parametrize(
    ("body", "layers"),
    [
        ("a = Conv<k=3>(x) y = Conv<k=3>(a)", [2]),
        ("a = Conv<k=3>(x) y = Pool<k=3>(a)", [1, 1]),
        ('a = Conv<k=3>(x) y = Conv<k=3, region="cross">(a)', [1, 1]),
        (DOWN + "y = Conv<s=2, up=1>(d)", [2]),
        (DOWN + "y = Conv<k=3, s=2, up=1>(d)", [1, 1]),
        ("y = Conv<k=1>(x)", []),
    ],
)
def test_kernel_maps_are_shared_by_their_keys(body, layers):
    assert [len(kernel_map.layers) for kernel_map in network(body).kernel_maps] == layers


def test_bounds_are_formulas_while_the_input_has_none():
    found = network(DOWN + "y = Conv<s=2, expand=1>(d)")
    assert [str(kernel_map.rows) for kernel_map in found.kernel_maps] == ["N", "4*N"]
    assert str(found.bytes) == "80*N"
