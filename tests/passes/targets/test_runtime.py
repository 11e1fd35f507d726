"""The target onnxruntime, against the installed release and on what older ones lack."""

import onnx
import pytest
from onnx import numpy_helper

import shapeir
from shapeir_passes.targets import ONNXRUNTIME
from tests.notation import check, model
from tests.passes.targets.combinations import RELEASE, compare, opens, sample
from tests.passes.targets.verdicts import findings, note, objections

INSTALLED, NEWEST = f"onnxruntime=={RELEASE}", "onnxruntime==1.32"
needs_data = pytest.mark.skipif(
    RELEASE not in ONNXRUNTIME.versions,
    reason=f"no data for onnxruntime {RELEASE}: run scripts/refresh_onnxruntime.py",
)


def unary(call, dtype="float", dims="[1,2,4,4]"):
    return f"g ({dtype}{dims} x) => (y) {{ y = {call}(x) }}"


def loadable(text, opset=17):
    """Return a model of an IR version that every release reads."""
    parsed = model(text, opset)
    parsed.ir_version = min(parsed.ir_version, 9)
    return parsed


@needs_data
def test_it_agrees_with_sessions_on_operators_opsets_and_types():
    opened, disagreements = compare(sample(600))
    assert not disagreements
    assert 200 < opened < 550


FUNCTION = '<domain: "local", opset_import: ["": {}]> F (a) => (b) {{ b = Tan(a) }}'
BRANCHES = """y = If(c) <then_branch = a () => (double[4] t) { t = Neg(x) },
                         else_branch = b () => (double[4] e) { e = Tan(x) }>"""
SCALED = "g (float[1,1,2,2] x) => (y) <float[4] s = {{1, 1, 2, 2}}> {{ y = Resize<{}>(x, , s) }}"
RECURRENT = """g (float[1,3,2] x, float[1,2,2] w) => (y) {{
    y = RNN<hidden_size=2, layout={}>(x, w, w) }}"""
MEASURED = "g (double[{}] x) => (y) {{ t = Tan(x)\n y = Shape(t) }}"


@needs_data
@pytest.mark.parametrize(
    ("text", "opset"),
    [
        (unary("Relu"), 29),
        (unary("Tan", "double"), 17),
        (unary("Tan", "float16"), 17),
        (unary("Mish"), 18),
        (unary("Mish", "double"), 18),
        (unary("Mish", "double"), 22),
        (unary("Softmax", "float16"), 18),
        (unary("Swish"), 24),
        (unary("Swish"), 25),
        (unary("GlobalLpPool"), 22),
        (unary("local.Secret"), 17),
        (unary("com.microsoft.Gelu"), 17),
        (unary("com.microsoft.Gelu", "int32"), 17),
        (unary("com.microsoft.Gelu<colour=1>"), 17),
        (unary("ai.onnx.ml.Binarizer"), 17),
        (unary("LRN<size=2>"), 17),
        (unary("LRN<size=3>"), 17),
        (unary("LRN<size=3, beta=0.0>"), 17),
        (unary("LpNormalization<p=3>"), 17),
        (unary("MaxPool<kernel_shape=[2,2], pads=[0,0,0,2]>"), 17),
        (unary("AveragePool<kernel_shape=[2,2], pads=[2,0,0,0]>"), 17),
        (unary("LpPool<kernel_shape=[2,2], pads=[2,0,0,0]>"), 17),
        (unary("MaxPool<kernel_shape=[2,2], pads=[1,1,1,1]>"), 17),
        (SCALED.format("antialias=1"), 18),
        (SCALED.format('mode="linear", exclude_outside=1'), 18),
        (SCALED.format('mode="linear", exclude_outside=1, antialias=1'), 18),
        (RECURRENT.format(0), 17),
        (RECURRENT.format(1), 17),
        ("g (float[4] x) => (y) { y = Add(x, x) }", 6),
        ("g (float[4] x) => (y) <double d = {1}> { unread = Tan(d)\n y = Neg(x) }", 17),
        ("g (float[1,2,4] x, float[2,1,3] w) => (y, s) { y, s = CausalConvWithState(x, w) }", 27),
        (MEASURED.format(4), 17),
        (MEASURED.format("n"), 17),
        (f"g (double[4] x, bool c) => (y) {{ {BRANCHES} }}", 17),
        (f"g (double[4] x) => (y) <bool c = {{1}}> {{ {BRANCHES} }}", 17),
        (unary("local.F") + FUNCTION.format(17), 17),
        (unary("local.F", "double") + FUNCTION.format(17), 17),
        ('<ir_version: 8, opset_import: ["": 17]>' + unary("local.F") + FUNCTION.format(17), 17),
        ('<ir_version: 8, opset_import: ["": 17, "com.microsoft": 2]>' + unary("Relu"), 17),
        ('<opset_import: ["": 17]>' + unary("Relu"), 17),
    ],
)
def test_it_agrees_with_a_session(text, opset):
    parsed = loadable(text, opset) if not text.startswith("<") else model(text)
    report, truth = check(parsed, target=INSTALLED), opens(parsed)
    assert report.ok == (truth is True), (truth, report.findings)


@needs_data
@pytest.mark.parametrize(
    ("call", "constant", "loads"),
    [
        ("Reshape(x, c)", "int64[1] c = {8}", False),
        ("ReduceSum(x, c)", "int64[1] c = {1}", False),
        ("Gather(x, c)", "int64[1] c = {1}", True),
    ],
)
def test_a_shape_operand_must_not_be_external(tmp_path, call, constant, loads):
    parsed, path = (
        loadable(f"g (float[2,4] x) => (y) <{constant}> {{ y = {call} }}"),
        tmp_path / "m",
    )
    (tensor,) = parsed.graph.initializer
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), "c"))
    onnx.save(parsed, path, "protobuf", save_as_external_data=True, location="w", size_threshold=0)
    assert shapeir.check(path).ok
    assert shapeir.check(path, target=INSTALLED).ok == (opens(path) is True) == loads


def test_a_missing_kernel_names_the_type_and_those_that_work():
    error, _ = findings(unary("Tan", "double"), NEWEST)
    assert (error.code, error.node) == ("target-dtype", "Tan:y")
    assert error.message == "on onnxruntime 1.32, Tan has no CPU kernel for float64"
    assert error.help == "it has one for float32"


def test_an_inlined_operator_names_the_part_that_fails():
    assert objections(unary("Mish", "double"), NEWEST, 22) == [
        "error[target-dtype] Mish is inlined, and then Softplus has no CPU kernel for float64"
    ]


def test_a_node_that_may_be_folded_is_a_warning_only_at_sizes_that_the_file_fixes():
    assert objections(MEASURED.format(4), NEWEST)[0].startswith("warning[target-dtype]")
    assert objections(MEASURED.format("n"), NEWEST, dim="n=4")[0].startswith("error[target-dtype]")


def test_ceilings_are_said_once_for_a_range_and_hide_what_follows_from_them():
    found = findings(unary("Relu"), "onnxruntime>=1.16", 22)
    assert [each.message for each in found] == [
        "on onnxruntime 1.16 and 1.17, IR version 10 is too new",
        "on onnxruntime 1.16 to 1.20, opset 22 of ai.onnx is too new",
        "onnxruntime 1.21 is the oldest release that loads the model",
    ]


def test_the_oldest_release_follows_kernels_and_says_what_holds_it_back():
    found = note(loadable("g (uint8[4] x) => (y) { y = Add(x, x) }"), NEWEST)
    assert found.message == "onnxruntime 1.21 is the oldest release that loads the model"
    assert found.cause == "on 1.20, Add has no CPU kernel for uint8"
    assert "1.16 is the oldest known" in note(loadable(unary("Relu")), NEWEST).message
    assert note(unary("Tan", "double"), NEWEST).message.startswith("no release")


def test_an_operator_of_its_own_gains_attributes_within_one_version():
    text = """g (float[1,32] a, uint8[4,1,16] b, float[4] s) => (y) {
        y = com.microsoft.MatMulNBits<K=32, N=4, bits=4, block_size=32, accuracy_level=4>(a, b, s)
    }"""
    assert objections(loadable(text), "onnxruntime>=1.16") == [
        "error[target-operator] com.microsoft.MatMulNBits has no attribute 'accuracy_level'"
    ]
    assert not objections(loadable(text), "onnxruntime>=1.17")


def test_a_node_of_unknown_type_is_said_to_be_unchecked():
    text = "g (float[4] x) => (y) { t = local.Secret(x)\n y = Tan(t) }"
    assert objections(text, NEWEST) == [
        "error[target-operator] local.Secret needs a custom operator library",
        "warning[target-unchecked] 1 node could not be checked in full: "
        "the type of an operand is not known",
    ]


@pytest.mark.parametrize("call", ["Add(x, h)", "Add(x)", "Nonesuch(x)", "Add(x, missing)"])
@pytest.mark.parametrize("target", [NEWEST, "tensorrt==11.1"])
def test_a_fault_of_the_plain_check_is_not_reported_again(call, target):
    text = f"g (float[4] x, float16[4] h) => (y) {{ t = {call}\n y = Tan(t) }}"
    assert not check(text, 17).ok
    assert not findings(text, target)


def test_a_node_of_a_future_opset_is_not_held_to_the_schemas_of_today():
    text = unary("MaxPool<kernel_shape=2, pads=1>")
    assert objections(text, NEWEST, 99) == ["error[target-version] opset 99 of ai.onnx is too new"]


def refusing(text, opset, *releases):
    """Return those of some releases on which a model has an error."""
    verdicts = ((name, objections(text, f"onnxruntime=={name}", opset)) for name in releases)
    return [name for name, found in verdicts if any(line.startswith("error") for line in found)]


@pytest.mark.parametrize("opset", [17, 20])
def test_an_inverse_one_sided_dft_loads_from_1_25(opset):
    text = "g (float[1,5,{}] x) => (y) {{ y = DFT<{}>(x) }}"
    releases = "1.18", "1.24", "1.25"
    assert refusing(text.format(2, "inverse=1, onesided=1"), opset, *releases) == ["1.18", "1.24"]
    assert not refusing(text.format(2, "inverse=1"), opset, *releases)
    assert not refusing(text.format(1, "onesided=1"), opset, *releases)


def test_a_rotary_dim_needs_a_number_of_heads_before_1_24():
    text = """g (float[2,4,3,8] x, float[2,3,4] c) => (y) {
        y = RotaryEmbedding<rotary_embedding_dim=8>(x, c, c) }"""
    assert refusing(text, 23, "1.23", "1.24", "1.32") == ["1.23"]
    assert not refusing(text.replace("=8", "=8, num_heads=4"), 23, "1.23")
    assert not refusing(text.replace("=8", "=0"), 23, "1.23")
