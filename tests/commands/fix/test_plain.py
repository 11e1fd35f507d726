"""`fix` with no flags: each repair gives a model that loads, runs and needs no more."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import shapeir
from shapeir.files import read_model
from shapeir.plugin import Code, as_pass, repairs

CASES = Path(__file__).parents[2] / "cases"
X = np.arange(-12, 12, dtype=np.float32).reshape(4, 6)
HEADER = '<ir_version: 8, opset_import: ["": 18]>'


def parse(text):
    return onnx.parser.parse_model(text if text.startswith("<") else HEADER + text)


def run(path, **feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)[0]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def repaired(model, out, **options):
    """Return the kinds of the changes, which `check` must have foretold and a second run lack."""
    marked = {found.code for found in shapeir.check(model, **options).findings if found.fixable}
    kinds = {change.kind for change in shapeir.fix(model, out, **options)}
    assert marked and marked <= kinds
    assert [found for found in shapeir.check(out, **options).findings if found.fixable] == []
    again = out.with_name("again.onnx")
    assert shapeir.fix(out, again, **options) == []
    assert again.read_bytes() == out.read_bytes()
    onnx.checker.check_model(out)
    return kinds


@pytest.mark.parametrize(
    ("case", "feeds", "expected"),
    [
        ("stale_shape_stops_load", {"x": X, "t": np.array([4, 6])}, X * np.arange(1, 7)),
        ("ir_version_too_new", {"x": X[:, :4]}, X[:, :4].clip(0)),
        ("branch_returns_outer_value", {"x": X[:, :4], "c": np.array(False)}, X[:, :4].clip(0)),
    ],
)
def test_a_model_that_did_not_load_runs(case, feeds, expected, out):
    model = CASES / case / "model.onnxtxt"
    with pytest.raises(Exception, match=r"ONNXRuntimeError"):
        onnxruntime.InferenceSession(read_model(model).proto.SerializeToString())
    repaired(model, out)
    assert (run(out, **feeds) == expected).all()


@pytest.mark.parametrize(
    ("code", "body", "expected"),
    [
        ("unsorted-nodes", "{ y = Neg(t) t = Relu(x) }", -X.clip(0)),
        ("identity-transpose", "{ y = Transpose<perm=[0,1]>(x) }", X),
        ("cancelling-transposes", "{ a = Transpose(x) b = Neg(a) y = Transpose(b) }", -X),
        ("declared-shape", "<float[1,6] a, float[1,6] b> { a = Neg(x) b = Neg(a) y = Neg(b) }", -X),
        (
            "cancelling-transposes",
            "<float low = {2}> { a = Transpose(x) b = Clip(a, low) y = Transpose(b) }",
            X.clip(2),
        ),
        ("declared-type", "<float16[N,6] a> { a = Neg(x) y = Neg(a) }", X),
        ("missing-opset", "{ y = ai.onnx.ml.Binarizer(x) }", X > 0),
    ],
)
def test_a_repair_keeps_the_numbers(code, body, expected, out):
    assert repaired(parse(f"g (float[N,6] x) => (float[N,6] y) {body}"), out) == {code}
    assert (run(out, x=X) == expected).all()


def test_every_twin_gets_a_name_of_its_own(out):
    links = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(20))
    model = parse(f"g (float[N,6] t0) => (float[N,6] t20) {{ {links} }}")
    for node in model.graph.node:
        node.name = "twin"
    assert repaired(model, out) == {"duplicate-node-name"}
    assert (run(out, t0=X) == X).all()
    assert {node.name for node in model.graph.node} == {"twin"}, "the input must stay as it is"


def test_a_model_without_imports_gets_the_lowest_opset_that_says_the_same(out):
    model = parse("g (float[N,6] x) => (float[N,6] y) { y = Softmax(x) }")
    model.ClearField("opset_import")
    repaired(model, out)
    assert [(entry.domain, entry.version) for entry in onnx.load(out).opset_import] == [("", 13)]


def test_each_output_of_each_branch_gets_one_identity(out):
    model = parse("""g (float[N,6] x, bool c) => (float[N,6] y, float[N,6] z) {
        n = Neg(x)
        y, z = If(c) <then_branch = a () => (float[N,6] x, float[N,6] n) {},
                      else_branch = b () => (float[N,6] n, float[N,6] n) {}> }""")
    repaired(model, out)
    assert len(shapeir.load(out).operators("Identity")) == 4
    assert (run(out, x=X, c=np.array(False)) == -X).all()


def test_a_wrong_output_shape_is_corrected(out):
    repaired(parse("g (float[N,6] x) => (float[1,7] y) <float[1,6] a> { a=Neg(x) y=Neg(a) }"), out)
    dims = onnx.load(out).graph.output[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["N", 6]


def test_the_element_type_of_an_output_is_not_guessed(out):
    model = parse("g (float[4] x) => (float16[4] y) { y = Relu(x) }")
    assert [found.fixable for found in shapeir.check(model).findings] == [False]
    assert shapeir.fix(model, out) == []


@pytest.mark.parametrize(("opset", "dtype", "needed"), [(18, 1, 8), (21, 1, 10), (19, 17, 9)])
def test_the_ir_version_stays_high_enough(opset, dtype, needed, out):
    model = parse(f"""<ir_version: 99, opset_import: ["": {opset}]>
        g (float[4] x) => (float[4] y) {{ t = Cast<to={dtype}>(x) y = Cast<to=1>(t) }}""")
    repaired(model, out)
    assert onnx.load(out).ir_version == needed


def test_the_ir_version_is_lowered_for_a_target(out):
    model = parse("g (float[4] x) => (float[4] y) { y = Relu(x) }")
    model.ir_version = 11
    assert repaired(model, out, target="onnxruntime>=1.18") == {"target-version"}


def test_an_ignored_code_is_not_repaired(out):
    model = parse("g (float[N,6] x) => (float[N,6] y) { y = Transpose<perm=[0,1]>(x) }")
    assert shapeir.fix(model, out, ignore="identity-transpose") == []


def plugin_with(repair):
    code = Code("no-neg", "Neg is not allowed.")

    @as_pass
    def find_neg(context):
        for node in context.graph.operators("Neg"):
            context.report(code, node, "Neg is not allowed")

    module = type(onnx)("house")
    module.CODE, module.find_neg, module.repair = code, find_neg, repairs(code)(repair)
    return module


NEG = "g (float[N,6] x) => (float[N,6] y) { y = Neg(x) }"


def test_a_plugin_repairs_its_own_code(out):
    def multiply(context, finding):
        node = context.graph.node(finding.node)
        context.edit.replace(node, "Mul", [node.inputs[0], np.float32(-1)])
        return "multiplied by -1"

    plugin = plugin_with(multiply)
    assert shapeir.check(parse(NEG), plugin=plugin).graph.operators("Neg"), "check makes no edit"
    assert repaired(parse(NEG), out, plugin=plugin) == {"no-neg"}
    assert (run(out, x=X) == -X).all()


@pytest.mark.parametrize(
    ("repair", "message"),
    [
        (lambda context, finding: 1 / 0, "the repair of no-neg .* failed: ZeroDivisionError"),
        (lambda context, finding: True, "returns what it did as text"),
        (lambda context, finding: context.edit.sort() or "sorted", "does not make its findings go"),
    ],
)
def test_a_faulty_repair_is_named_and_leaves_no_file(repair, message, out):
    with pytest.raises(shapeir.ShapeirError, match=message):
        shapeir.fix(parse(NEG), out, plugin=plugin_with(repair))
    assert not out.exists()


def test_verify_refuses_a_repair_that_changes_the_numbers(out):
    def drop(context, finding):
        context.edit.remove(context.graph.node(finding.node))
        return "removed it"

    with pytest.raises(shapeir.ShapeirError, match="differs from the original"):
        shapeir.fix(parse(NEG), out, plugin=plugin_with(drop), verify=True)
    assert not out.exists()
