from types import ModuleType

import pytest

import shapeir
from shapeir.errors import OptionError, PluginError
from shapeir.plugin import Engine, Layout, Step
from shapeir_passes import LayoutPadding
from tests.notation import check, model
from tests.passes.layouts.nchwc import with_weights

RELU = "g (float[1,3,5,5] x) => (float[?,?,?,?] y) { y = Relu(x) }"
CHANNELS_LAST = """g (float[1,9,9,3] x) => (float[?,?,?] z) <int64[3] s = {1, 81, 20}> {
    r = Relu(x)  t = Transpose<perm=[0,3,1,2]>(r)  c = Conv(t, w)
    u = Transpose<perm=[0,2,3,1]>(c)  y = Add(u, u)  z = Reshape(y, s) }"""


def stored(source, tensors="y", **options):
    graph = check(source, **options).graph
    return ["x".join(map(str, graph.shape(name).padded_dims)) for name in tensors]


def plugin(*members):
    module = ModuleType("house")
    vars(module).update((f"member{index}", each) for index, each in enumerate(members))
    return module


@pytest.mark.parametrize(
    ("layout", "source", "expected"),
    [
        ("N16CX", "float[2,3,5,5]", "2x16x5x5"),
        ("N4CX", "float[2,3,5,5,5]", "2x4x5x5x5"),
        ("NHWC8", "float[2,9]", "2x16"),
        ("NHWC", "float[2,3,5,5]", "2x3x5x5"),
        ("N16CX", "float[3]", "3"),
        ("CHW32", "float[2,3,5,5]", "2x32x5x5"),
        ("CHW32", "float[3,5,5]", "32x5x5"),
        ("CHW32", "float[2,3,5,5,5]", "2x3x32x5x5"),
        ("CHW32", "float[2,3]", "2x3"),
        ("CDHW32", "float16[2,3,5,5,5]", "2x32x5x5x5"),
        ("DHWC8", "float16[3,5,5,5]", "8x5x5x5"),
        ("HWC8", "float16[2,3,5,5]", "2x8x5x5"),
        ("HWC8", "float[2,3,5,5]", "2x3x5x5"),
        ("CHW4", "int8[2,3,5,5]", "2x4x5x5"),
        ("CHW4", "float16[2,3,5,5]", "2x3x5x5"),
        ("DLA_LINEAR", "float16[2,3,5,5]", "2x3x5x32"),
        ("DLA_LINEAR", "int8[2,3,5,5]", "2x3x5x64"),
        ("DLA_HWC4", "float16[2,3,5,5]", "2x4x5x8"),
        ("DLA_HWC4", "float16[2,1,5,5]", "2x1x5x32"),
        ("DLA_HWC4", "float16[2,2,5,5]", "2x2x5x5"),
        ("step:1x8x1x16", "float[2,3,5,5]", "2x8x5x16"),
        ("step:1x3x1x5", "float[2,4,5,6]", "2x6x5x10"),
        ("n8cx", "float[2,3,5,5]", "2x8x5x5"),
        ("kCHW32", "float[2,3,5,5]", "2x32x5x5"),
        ("DATAFORMAT_N8CX", "float[2,3,5,5]", "2x8x5x5"),
    ],
)
def test_a_layout_pads_its_own_axis_of_the_types_that_it_holds(layout, source, expected):
    text = f"g ({source} x) => ({source} y) {{ y = Identity(x) }}"
    assert stored(text, "xy", layout=layout) == [expected, expected]


def test_channels_are_followed_from_a_conv_through_transposes_and_reshapes():
    source = with_weights(CHANNELS_LAST, {"w": (20, 3, 1, 1)})
    assert stored(source, "xtcyzw", layout="N16CX") == [
        *("1x9x9x16", "1x16x9x9", "1x32x9x9", "1x9x9x32", "1x81x32"),
        "20x3x1x1",
    ]
    assert stored(source, "xt", layout="CHW32") == ["1x9x9x32", "1x32x9x9"]
    assert stored(source, "xt", layout="step:1x8x1x16") == ["1x9x16x8", "1x8x9x16"]


def test_without_a_conv_the_input_has_its_channels_first():
    text = "g (float[1,3,5,5] x) => (float[?,?,?,?] y) { y = Transpose<perm=[0,2,3,1]>(x) }"
    assert stored(text, layout="N8CX") == ["1x5x5x8"]


def test_leaving_a_layout_costs_a_reorder():
    text = "g (int8[1,3,5,5] x) => (float[?,?,?,?] y) { y = Cast<to=1>(x) }"
    (reorder,) = check(text, layout="CHW4").passes.result(LayoutPadding).reorders
    assert (reorder.tensor, str(reorder.source.layout), str(reorder.target.layout)) == (
        "x",
        "CHW4",
        "NDARRAY",
    )


def test_running_again_leaves_no_padding_from_before():
    graph = shapeir.load(model(RELU))
    for layout, channels in (("N16CX", 16), ("N4CX", 4), ("CHW4", 3), ("N8CX", 8), (None, 3)):
        shapeir.PassManager([LayoutPadding(layout)]).run(graph)
        assert {shapes[0].padded_dims[1] for _, shapes in graph.nodes(data="shapes")} == {channels}


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"layout": "N16C"}, "did you mean 'N16CX'"),
        ({"layout": "zzz"}, "DLA_HWC4 or step:1x8x1x16"),
        ({"layout": "step:1x0"}, "steps of 1 or more"),
        ({"layout": 16}, "by its name"),
        ({"engine": "tensorrt"}, "onnxruntime-avx2 or pplnn-x86"),
        ({"engine": "pplnn-x86", "layout": "N8CX"}, "a layout or an engine"),
    ],
)
def test_a_wrong_name_is_refused(options, phrase):
    with pytest.raises(OptionError, match=phrase):
        check(RELU, **options)


def test_a_plugin_adds_a_layout_and_an_engine():
    layout = Layout("N5CX", 5)
    house = plugin(layout, Engine("npu", layout, {"Relu": Step.start}))
    assert stored(RELU, "xy", layout="N5CX", plugin=house) == ["1x5x5x5", "1x5x5x5"]
    assert stored(RELU, "xy", engine="npu", plugin=house) == ["1x3x5x5", "1x5x5x5"]


def test_a_plugin_adds_a_row_to_an_engine_for_one_call():
    text = "g (float[1,3,5,5] x) => (float[?,?,?,?] y) { c = Conv(x, w) y = Elu(c) }"
    source, engine = with_weights(text, {"w": (3, 3, 1, 1)}), "onnxruntime-avx512"
    house = plugin(Engine(engine, rules={"Elu": Step.follow}))
    assert stored(source, engine=engine, plugin=house) == ["1x16x5x5"]
    assert stored(source, engine=engine) == ["1x3x5x5"]


@pytest.mark.parametrize("rule", [lambda step: 1 // 0, lambda step: "yes"])
def test_a_broken_rule_names_its_engine(rule):
    with pytest.raises(PluginError, match="engine npu"):
        check(RELU, engine=Engine("npu", Layout.N8CX, {"Relu": rule}))


@pytest.mark.parametrize("engine", ["onnxruntime-avx512", "pplnn-x86"])
def test_a_faulty_model_keeps_its_own_findings(engine):
    text = "g (float[1,3,5,5] x) => (float[?,?,?,?] y) { a = Conv(x) b = Add(a) y = Mul(b, gone) }"
    assert check(text, engine=engine).findings == check(text).findings != []


def test_channels_follow_a_broadcast_and_a_transpose_backward():
    text = """g (float[1,1,5,5] mask, float[1,5,3,5] x) => (float[?,?,?,?] y) {
        t = Transpose<perm=[0,2,1,3]>(x)  y = Add(t, mask) }"""
    assert stored(text, "x", layout="N16CX") == ["1x5x16x5"]


def test_a_single_channel_is_not_taken_for_a_batch_of_one():
    text = """g (float[1,1,4,4] x) => (float[?,?] y) {
        p = MaxPool<kernel_shape=[1,1]>(x)  y = Flatten(p) }"""
    assert stored(text, layout="N16CX") == ["1x16"]
