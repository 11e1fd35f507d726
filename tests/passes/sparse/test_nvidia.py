import subprocess
import sys

import numpy as np
import onnx
import pytest

import shapeir
from shapeir_passes.sparse import codes
from tests import notation
from tests.passes.sparse.variants import (
    MODELS,
    centerpoint,
    changed,
    faults,
    load,
    network,
    node,
    reading,
    store,
)


def test_the_backbone_checks_clean(tmp_path):
    onnx.save(centerpoint(), tmp_path / "scn.onnx")
    for source in (MODELS / "centerpoint.onnxtxt", tmp_path / "scn.onnx"):
        report = shapeir.check(source, strict=True, fail_on="warning")
        assert report.ok, report.findings
        assert str(report.graph.shape("bev")) == "1x256x180x180"
        assert report.coverage.resolved == report.coverage.tensors
        assert report.contract.accepts({"voxels": [30000, 5]})
    assert {finding.code for finding in report.findings} == {"kernel-maps"}


def test_it_works_through_a_bare_manager():
    graph = shapeir.load(load("centerpoint"))
    shapeir.PassManager().run(graph)
    assert str(graph.nodes["stem"]["shapes"][0]) == "[voxels_num, 16]"
    assert str(graph.nodes["reshape"]["shapes"][0]) == "1x256x180x180"


def test_grids_and_keys_follow_the_stages():
    model = load("centerpoint")
    for layer in model.graph.node[1:-2]:
        changed(model, layer.name, input_spatial_shape=None, output_spatial_shape=None)
    found = network(model)
    stages = [found.coordinates(f"{n}_out") for n in ("res0b", "res1b", "res2b", "res3b", "down4")]
    grids = [(41, 1440, 1440), (21, 720, 720), (11, 360, 360), (5, 180, 180), (2, 180, 180)]
    assert [stage.grid for stage in stages] == grids
    assert [stage.key.stride for stage in stages[2:]] == [(4, 4, 4), (8, 8, 8), (16, 8, 8)]
    assert found.coordinates("down1_out").key == stages[1].key != stages[0].key
    assert found.coordinates("bev") is None


def test_kernel_maps_are_listed_with_their_bounds():
    found = network(load("centerpoint"), shape="voxels:10000x5")
    assert [len(kernel_map.layers) for kernel_map in found.kernel_maps] == [5, 1, 4, 1, 4, 1, 4, 1]
    rows = [10_000, 80_000, 80_000, 200_000, 200_000, 162_000, 162_000, 64_800]
    assert [kernel_map.rows for kernel_map in found.kernel_maps] == rows
    assert found.bytes == 4 * (27 * sum(rows[:-1]) + 3 * rows[-1])
    assert not found.repeated


def test_layers_that_could_share_a_map_are_named():
    report = shapeir.check(changed(load("centerpoint"), "res1b2", rulebook=None))
    (note,) = (finding for finding in report.findings if finding.code == "repeated-kernel-map")
    assert note.message.startswith("res1b2 could share the kernel map of res1a1")
    assert report.ok


@pytest.mark.parametrize(
    ("name", "attributes", "code", "place"),
    [
        ("res0b2", {"subm": 0, "padding": [1, 1, 1], "rulebook": None}, "coordinates", "res0b_add"),
        ("res1a2", {"rulebook": "res0"}, "rulebook", "res1a2"),
        ("res1a2", {"dilation": [2, 2, 2]}, "rulebook", "res1a2"),
        ("res1a1", {"dilation": [2, 2, 2]}, "rulebook", "res1a2"),
        ("down1", {"rulebook": "res0"}, "rulebook", "down1"),
        ("down1", {"rulebook": "res1"}, "rulebook", "res1a1"),
        ("res1a2", {"inverse": 1, "rulebook": "up"}, "inverse", "res1a2"),
        ("res1a2", {"inverse": 1}, "inverse", "res1a2"),
        ("res1a2", {"inverse": 1, "rulebook": None}, "inverse", "res1a2"),
        ("down4", {"dilation": [3, 1, 1]}, "grid", "down4"),
        ("down3", {"padding": [1, 1, 1]}, "grid", "down3"),
        ("res2a2", {"input_spatial_shape": [11, 360, 361]}, "grid", "res2a2"),
        ("stem", {"input_spatial_shape": [40, 1440, 1440]}, "grid", "stem"),
        ("scatter", {"input_spatial_shape": [180, 180, 2]}, "grid", "scatter"),
        ("scatter", {"output_shape": [1, 128, 3, 180, 180]}, "grid", "scatter"),
        ("reshape", {"dims": [1, 128, 180, 180]}, "grid", "reshape"),
        ("down1", {"groups": 2}, "pitfall", "down1"),
        ("stem", {"transposed": 1}, "pitfall", "stem"),
    ],
)
def test_a_wrong_attribute_is_one_finding(name, attributes, code, place):
    assert faults(changed(load("centerpoint"), name, **attributes)) == [(f"sparse-{code}", place)]


@pytest.mark.parametrize(
    ("name", "attributes", "code"),
    [
        ("scatter", {"output_shape": [1, 64, 2, 180, 180]}, "dim-mismatch"),
        ("down1", {"kernel_size": [3, 3, 1]}, "dim-mismatch"),
        ("down1", {"out_channels": 64}, "dim-mismatch"),
        ("stem", {"kernel_size": [2, 2, 2]}, "invalid-attribute"),
        ("stem", {"kernel_size": None}, "invalid-attribute"),
        ("stem", {"activation": "Tanh"}, "invalid-attribute"),
        ("down1", {"padding": [1] * 6}, "invalid-attribute"),
        ("down1", {"stride": [0, 2, 2]}, "invalid-attribute"),
        ("down1", {"stride": 2}, "invalid-attribute"),
        ("down1", {"stride": [2.0, 2.0, 2.0]}, "invalid-attribute"),
        ("down1", {"stride": ["a", "b", "c"]}, "invalid-attribute"),
        ("reshape", {"dims": None}, "invalid-attribute"),
    ],
)
def test_a_malformed_layer_is_one_finding(name, attributes, code):
    assert faults(changed(load("centerpoint"), name, **attributes)) == [(code, name)]


def test_a_collapsed_grid_is_shown():
    report = shapeir.check(changed(load("centerpoint"), "down4", dilation=[3, 1, 1]))
    assert "collapses the grid 5x180x180 to 0x180x180" in report.findings[0].message


def test_channels_must_fit():
    assert faults(reading(load("centerpoint"), "res1a2", 1, "down1_w"))[0] == (
        "dim-mismatch",
        "res1a2",
    )
    assert faults(reading(load("centerpoint"), "res1a2", 2, "stem_b")) == [
        ("dim-mismatch", "res1a2")
    ]


def without_bias(model):
    del node(model, "down1").input[2]


def as_input(model):
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT16, [32])
    )
    reading(model, "down1", 2, "b")


def in_typed_field(model):
    weight = store(model, "down1_w", (32, 3, 3, 3, 16))
    weight.ClearField("raw_data")
    weight.int32_data.extend([0] * (32 * 27 * 16))


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (without_bias, "sparse-parser", "has no bias"),
        (as_input, "sparse-parser", "not an initializer"),
        (in_typed_field, "sparse-parser", "in int32_data"),
        (lambda m: store(m, "down1_b", [32], np.float32), "sparse-parser", "of float32"),
        (lambda m: setattr(node(m, "res0a_relu"), "op_type", "Tanh"), "sparse-parser", "Tanh"),
        (lambda m: store(m, "down1_w", (32, 3, 3, 3, 16), fill=np.inf), "sparse-pitfall", "range"),
    ],
)
def test_the_parsers_traps(tmp_path, change, code, words):
    model = centerpoint()
    change(model)
    onnx.save(model, tmp_path / "scn.onnx")
    (found,) = (f for f in shapeir.check(tmp_path / "scn.onnx").findings if f.severity != "info")
    assert found.code == code
    assert words in found.message


def small(*lines, weights="float16[4,3,3,3,4] w, float16[4] b"):
    body = "\n".join(lines).replace("Conv<", "SparseConvolution<kernel_size=[3,3,3], ")
    return notation.model(f"g (float16[1,4] x, {weights}) => (float16[?,?] y) {{ {body} }}", 11)


def test_narrow_and_pointwise_layers_are_warned_of():
    layer = "[c] y = SparseConvolution<kernel_size=[1,1,1]>(x, w, b)"
    model = small(layer, weights="float16[3,1,1,1,4] w, float16[3] b")
    assert faults(model) == [("sparse-pitfall", "c")] * 2


DOWN = """d = Conv<stride=[2,2,2], padding=[1,1,1], input_spatial_shape=[9,16,16],
    rulebook="d">(x, w, b)"""


def test_an_inverse_layer_returns_to_its_partners_coordinates():
    model = small(DOWN, 'u = Conv<inverse=1, rulebook="d">(d, w, b)', "y = QuantAdd(u, x)")
    found = network(model)
    assert not faults(model)
    assert found.coordinates("y") is found.coordinates("x")
    assert found.coordinates("y").grid == (9, 16, 16)
    assert [len(kernel_map.layers) for kernel_map in found.kernel_maps] == [2]


def test_an_inverse_layer_must_mirror_its_partner():
    weights = "float16[4,3,3,3,4] w, float16[4,2,2,2,4] v, float16[4] b"
    other = '[up] y = SparseConvolution<kernel_size=[2,2,2], inverse=1, rulebook="d">(d, v, b)'
    assert faults(small(DOWN, other, weights=weights)) == [("sparse-rulebook", "up")]
    elsewhere = '[up] y = Conv<inverse=1, rulebook="d">(x, w, b)'
    assert faults(small(DOWN, elsewhere)) == [("sparse-rulebook", "up")]


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_transposed_layer_leaves_dilation_out_of_its_grid(dilation):
    details = f"stride=[2,2,2], padding=[1,1,1], dilation={[dilation] * 3}"
    model = small(f"[t] y = Conv<transposed=1, input_spatial_shape=[9,16,16], {details}>(x, w, b)")
    found = network(model, dim="voxels_num=8")
    assert found.coordinates("y").grid == (17, 31, 31)
    assert found.kernel_maps[0].rows == 8 * 27
    assert faults(model) == [("sparse-pitfall", "t")]


def test_transpose_reads_its_order_from_dims():
    text = """g (float16[1,128] x) => (float16[1,256,180,90] y) {
      d = ScatterDense<format="xyz", input_spatial_shape=[180,90,2],
        output_shape=[1,128,180,90,2]>(x)
      [turn] t = Transpose<dims=[0,1,4,2,3]>(d)
      u = Transpose<dims=[0,1,2,4,3]>(t)
      y = Reshape<dims=[1,-1,180,90]>(t)
    }"""
    report = notation.check(text, 11, passes="remove-transposes")
    assert not report.findings
    assert str(report.graph.shape("u")) == "1x128x2x90x180"
    model = changed(notation.model(text, 11), "turn", dims=[0, 1, 4, 2, 2])
    assert faults(model) == [("invalid-permutation", "turn")]


def test_a_dense_model_keeps_onnxs_own_operators():
    text = "g (float[1,3] x) => (float[3,1] y) { y = Transpose<dims=[1,0]>(x) }"
    report = notation.check(text)
    assert [finding.code for finding in report.findings] == ["invalid-attribute"]
    assert "sparse-networks" not in report.passes.ran
    assert str(report.graph.shape("x")) == "1x3"


def test_a_dense_model_imports_none_of_the_checker():
    script = (
        f"import shapeir, sys; shapeir.check({str(MODELS / 'cnn.onnxtxt')!r}); "
        "print(*(name for name in sys.modules if 'passes.sparse.' in name))"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert imported.stdout.split() == ["shapeir_passes.sparse.codes"]


@pytest.mark.parametrize("code", [c for c in vars(codes).values() if isinstance(c, codes.Code)])
def test_each_codes_example_gives_it(code):
    levels = {(finding.code, finding.severity) for finding in notation.check(code.example).findings}
    assert (code.name, code.severity) in levels
    assert {name for name, severity in levels if severity != "info"} <= {code.name}
