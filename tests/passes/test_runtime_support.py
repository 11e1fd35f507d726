"""What a plain check says of models that onnxruntime refuses."""

from pathlib import Path

import pytest

from shapeir.reports import text
from shapeir.session.summary import Summary
from shapeir_passes.load_inference import BRANCH_STOPS_LOAD, STALE_ANNOTATION
from shapeir_passes.targets.codes import IR_VERSION, NO_KERNEL, OPSET_VERSION, UNSUPPORTED_FORM
from tests.notation import check, codes, finding, model
from tests.oracle import data, run
from tests.passes.targets.combinations import RELEASE, opens
from tests.passes.targets.quantised import disagreements

BRANCH = """g (float[3] x) => (float[?,?] y) <bool c = {0}> { y = If(c) <
  then_branch = a () => (float[?,?] t) { s = Constant<value = int64[2] {2, -1}>() %s },
  else_branch = b () => (float[?,?] e) { k = Constant<value = int64[2] {3, 1}>()
    e = Reshape(x, k) }>
}"""


@pytest.mark.parametrize(
    "code", [IR_VERSION, OPSET_VERSION, NO_KERNEL, STALE_ANNOTATION, BRANCH_STOPS_LOAD]
)
def test_a_model_that_does_not_load_gets_one_finding(code):
    assert opens(model(code.example)) is not True
    assert codes(code.example) == [code.name]


@pytest.mark.parametrize(("code", "verb"), [(NO_KERNEL, "load"), (UNSUPPORTED_FORM, "run")])
def test_the_verdict_has_a_caveat(code, verb):
    shown = text.render([Summary.of(check(code.example), Path("m.onnx"))])
    assert f"m.onnx: passed, but onnxruntime will not {verb} it; 1 warning" in shown


def test_the_target_reports_the_fault_alone():
    found = codes(NO_KERNEL.example, target=f"onnxruntime=={RELEASE}")
    assert found == ["target-dtype", "oldest-release"]


def test_an_untaken_branch_stops_the_load_only_if_onnx_knows_its_shapes():
    known, hidden = BRANCH % "t = Reshape(x, s)", BRANCH % "u = Identity(s) t = Reshape(x, u)"
    assert codes(known) == ["branch-stops-load"]
    assert opens(model(known)) is not True
    assert codes(hidden) == []
    assert not isinstance(run(model(hidden), {"x": data(3)}), Exception)  # the optimiser is off


def test_an_annotation_that_onnxruntime_can_refute_is_only_a_warning():
    source = """g (float[N,6] x, float[6] w) => (float[N,6] y) <float[N,4] a> {
      a = Relu(x) y = Mul(a, w) }"""
    assert opens(model(source)) is True
    assert codes(source) == ["declared-shape"]


def test_a_type_that_needs_a_newer_opset_names_it():
    found = finding("g (int32[4] x) => (int32[4] y) { y = Relu(x) }", opset=13)
    assert found.message.endswith("needs opset 14 or later")


@pytest.mark.parametrize(
    "name",
    [
        "MatMulInteger",
        "QLinearMatMul",
        "ConvInteger",
        "QLinearConv",
        "QuantizeLinear",
        "com.microsoft.QGemm",
        "com.microsoft.QLinearSoftmax",
        "com.microsoft.QLinearConcat",
    ],
)
def test_quantised_forms_agree_with_real_runs(name):
    assert not [*disagreements(name, 20)]


def test_every_node_without_a_kernel_is_reported_among_others_of_its_type():
    source = """g (float[2] x, double[2] d, double[3] e) => (double[2] a, double[2] b,
      double[3] c) { a = Acosh(d)  b = Acosh(d)  w = Acosh(x)  c = Acosh(e) }"""
    found = [item.node for item in check(source).findings if item.code == NO_KERNEL.name]
    assert sorted(found) == ["Acosh:a", "Acosh:b", "Acosh:c"]


def verdict(source, opset=20):
    """Return the code that fits what onnxruntime does with a model of float32 inputs."""
    proto = model(source, opset)
    shapes = {x.name: x.type.tensor_type.shape.dim for x in proto.graph.input}
    feeds = {name: data(*(dim.dim_value for dim in dims)) for name, dims in shapes.items()}
    if opens(proto) is not True:
        return ["no-kernel"]
    return ["unsupported-form"] if isinstance(run(proto, feeds), Exception) else []


@pytest.mark.parametrize("op_type", ["ScatterElements", "ScatterND"])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_a_float16_scatter_agrees_with_real_runs(op_type, reduction):
    source = f"""g (float[2,1] x) => (float16[2,1] y) <int64[2,1] at = {{0, 1}}> {{
      half = Cast<to=10>(x)  y = {op_type}<reduction="{reduction}">(half, at, half) }}"""
    assert codes(model(source, 20)) == verdict(source)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("by_sizes", [False, True])
@pytest.mark.parametrize(
    "scales", ["2", "22", "112", "1122", "1222", "2111", "11222", "12221", "111122"]
)
def test_the_axes_of_a_resize_agree_with_real_runs(mode, by_sizes, scales):
    kind, factor, gap = ("int64", 3, '"", ') if by_sizes else ("float", 1, "")
    numbers = ", ".join(str(factor * int(scale)) for scale in scales)
    source = f"""g (float[{",".join("3" * len(scales))}] x) => (float[] y)
      <{kind}[{len(scales)}] s = {{{numbers}}}> {{ y = Resize<mode="{mode}">(x, "", {gap}s) }}"""
    assert codes(model(source, 20)) == verdict(source)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "node",
    [
        "AveragePool<kernel_shape=[WINDOW]>(x)",
        "GlobalMaxPool(x)",
        "LRN<size=3>(x)",
        "GridSample(x, grid)",
        'GridSample<mode="cubic">(x, grid)',
    ],
)
def test_forms_at_each_rank_agree_with_real_runs(node, count):
    window = ",".join("2" * count)
    grid = f", float[1,{window},{count}] grid" if "grid" in node else ""
    source = (
        f"g (float[1,2,{window}] x{grid}) => (float[] y) {{ y = {node.replace('WINDOW', window)} }}"
    )
    assert codes(model(source, 20)) == verdict(source)
