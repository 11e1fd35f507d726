import pytest

import shapeir
from shapeir.plugin import as_pass
from tests import notation
from tests.passes.sparse.variants import changed, faults, load, network, reading

HEADER = '<ir_version: 8, opset_import: ["": 17, "autoware": 1]>'


def encoder():
    return load("autoware_encoder")


def test_the_encoder_checks_clean_with_new_rows_after_the_strided_layer():
    report = shapeir.check(encoder(), strict=True, fail_on="warning", dim="voxels_num=1..1000")
    assert report.ok, report.findings
    shape = report.graph.shape
    rows = shape("down_out")[0]
    assert str(shape("block_act")) == "[voxels_num, 16]"
    assert rows == shape("down_pairs")[1] == shape("features")[0] != shape("voxels")[0]
    assert rows.bounds == (0, 8000)
    assert shape("down_pairs")[0] == 27
    assert not report.contract.undecided


def test_its_result_is_there_for_a_pass_that_asks_before_anything_has_run():
    count = as_pass(name="count", requires=())(
        lambda c: len(c.result("sparse-networks").kernel_maps)
    )
    assert shapeir.PassManager([count]).run(shapeir.load(encoder())).result(count) == 3


def test_the_exporters_annotation_is_corrected():
    annotated = shapeir.infer(encoder())
    (declared,) = (value for value in annotated.graph.value_info if value.name == "down_out")
    assert declared.type.tensor_type.shape.dim[0].dim_param not in ("", "voxels_num")


def test_sharing_is_reading_the_same_pairs():
    maps = network(encoder()).kernel_maps
    assert [[n.key for n in kernel_map.layers] for kernel_map in maps] == [
        ["stem", "block"],
        ["down"],
        ["tail"],
    ]
    assert [str(kernel_map.rows) for kernel_map in maps] == ["voxels_num", "256000", "256000"]


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (changed(encoder(), "coarse", spatial_shape=[720, 720, 20]), ("sparse-grid", "coarse")),
        (changed(encoder(), "strided", dilation=[1, 1, 30]), ("sparse-grid", "strided")),
        (changed(encoder(), "coarse", ksize=[3, 3, 1]), ("sparse-rulebook", "tail")),
        (changed(encoder(), "down", is_subm=1), ("sparse-rulebook", "down")),
        (reading(encoder(), "tail", 3, "down_mask"), ("sparse-rulebook", "tail")),
        (reading(encoder(), "block", 1, "stem_w"), ("dim-mismatch", "block")),
        (reading(encoder(), "fine", 0, "voxels"), ("dtype-mismatch", "fine")),
    ],
)
def test_a_fault_is_found_where_it_is(model, fault):
    assert faults(model)[0] == fault


def test_pairs_must_be_for_the_features_coordinates():
    model = reading(
        changed(encoder(), "coarse", spatial_shape=[1440, 1440, 41]), "coarse", 0, "coors"
    )
    report = shapeir.check(model)
    assert (report.findings[0].code, report.findings[0].node) == ("sparse-coordinates", "tail")
    assert "those that strided makes" in report.findings[0].message


@pytest.mark.parametrize("options", [{}, {"dim": "voxels_num=5000"}])
def test_an_add_across_coordinates_is_found(options):
    model = changed(changed(encoder(), "coarse", subm=0, padding=[1, 1, 1]), "tail", is_subm=0)
    assert faults(model, **options) == [("sparse-coordinates", "tail_add")]


def graph(body, features="float[N,4] x"):
    inputs = f"{features}, int32[M,4] c, float[8,3,3,3,4] w, float[8] b"
    pairs = "autoware.GetIndicePairsImplicitGemm<ksize=[3,3,3], subm=1, spatial_shape="
    body = body.replace("Pairs<[", f"{pairs}[")
    return notation.model(f"{HEADER} g ({inputs}) => (y) {{ {body} }}")


def test_features_and_indices_of_two_names_must_be_equal():
    body = "i, p, m, o, n = Pairs<[8,8,8]>(c) y = autoware.ImplicitGemm(x, w, p, m, o, b, b)"
    report = shapeir.check(graph(body, "int8[N,4] x"))
    assert report.graph.shape("y").dtype is shapeir.DType.FLOAT16
    assert report.contract.accepts({"x": [7, 4], "c": [7, 4]})
    assert not report.contract.accepts({"x": [7, 4], "c": [8, 4]})


@pytest.mark.parametrize(
    ("second", "repeated"), [("Pairs<[8,8,8]>(i)", 1), ("Pairs<[4,4,4]>(h)", 0)]
)
def test_only_the_same_indices_could_share_a_map(second, repeated):
    model = graph(f"""i, p, m, o, n = Pairs<[8,8,8]>(c)
      two = Constant<value=int32 {{2}}>() h = Div(c, two)
      j, q, k, s, t = {second}
      u = autoware.ImplicitGemm(x, w, p, m, o) v = autoware.ImplicitGemm(x, w, q, k, s)
      y = Add(u, v)""")
    assert not faults(model)
    assert len(network(model).repeated) == repeated


def test_the_older_pair_of_operators():
    model = graph("""i, p, k, n = autoware.GetIndicePairs<batch_size=2, spatial_shape=[4,4,4],
        ksize=[3,3,3], stride=[2,2,2], padding=[1,1,1], subm=0>(c)
      y = autoware.IndiceConv<is_subm=0>(x, w, p, k, n)""")
    shape = shapeir.check(model).graph.shape
    assert not faults(model)
    assert shape("y").dims == (shape("i")[0], 8)
    assert shape("y")[0].bounds == (0, 2 * 8)
    assert shape("p")[:2] == (2, 27)


def test_bev_pooling():
    sizes = "batch_size=1, dimension=2, height=180, width=90"
    model = graph(f"y = autoware.QuickCumsumCuda<{sizes}>(x, c, c, c)")
    assert notation.shape(model) == "1x2x180x90x4"
