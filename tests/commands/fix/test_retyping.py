"""The mechanism that narrows a type, here from float32 to float16."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeir
from shapeir.commands.fix.retyping import Plan, retyped
from shapeir.files import write_model
from shapeir.tensor import DType
from tests import oracle
from tests.notation import model

FLOAT, FLOAT16 = DType.FLOAT, DType.FLOAT16
X = np.array([[0.5, -1], [2, 0.25]], np.float32)


def planned(source, wide=("Exp",)):
    """Return a plan in which the inputs and some operators stay float32."""

    def keep(operands):
        return "asked" if operands.node.op_type in (*wide, "input") else None

    return Plan(shapeir.check(source).inference, FLOAT, FLOAT16, keep)


def halved(array):
    return array.astype(np.float16)


def narrowed(text, opset=21, **feeds):
    """Return the copy, which is valid and gives about the same numbers."""
    original = model(text, opset)
    copy = retyped(planned(original), halved).proto
    onnx.checker.check_model(copy, full_check=True)
    assert shapeir.check(copy).ok
    expected, actual = (oracle.run(proto, {"x": X, **feeds}) for proto in (original, copy))
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-2, strict=True)
    return copy


def operators(graph):
    return " ".join(node.op_type for node in graph.node)


def graph_of(nodes, constants=""):
    return f"g (float[2, 2] x) => (float[a, b] y) <{constants}> {{ {nodes} }}"


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("a = Relu(x) b = Abs(x) y = Add(a, b)", "Cast Relu Abs Add Cast"),
        ("a = Exp(x) b = Transpose(a) y = Exp(b)", "Exp Transpose Exp"),
        ("a = Relu(x) b = Cast<to=1>(a) y = Abs(b)", "Cast Relu Abs Cast"),
        ("a = Cast<to=10>(x) b = Cast<to=1>(a) y = Add(b, x)", "Cast Add Cast"),
        ("a = IsNaN(x) b = CastLike(a, x) y = Add(b, x)", "Cast IsNaN Cast Add Cast"),
        (
            "s = Shape(x) a = ConstantOfShape(s) y = Add(a, x)",
            "Cast Shape ConstantOfShape Add Cast",
        ),
        ("k = Constant<value_float=2.0>() y = Mul(x, k)", "Cast Constant Mul Cast"),
        ("a = Relu(x) e = EyeLike(a) y = Exp(e)", "Cast Relu EyeLike Exp"),
        ("y = com.microsoft.QuickGelu(x)", "Cast QuickGelu Cast"),
    ],
)
def test_the_fewest_casts_are_left(nodes, expected):
    assert operators(narrowed(graph_of(nodes)).graph) == expected


def test_an_operand_that_must_be_wide_stays():
    copy = narrowed(graph_of("a = Relu(x) y = Resize(a, , k)", "float[2] k = {1, 2}"))
    assert [tensor.data_type for tensor in copy.graph.initializer] == [FLOAT]
    assert operators(copy.graph) == "Cast Relu Resize Cast"


def test_a_node_that_could_not_be_narrow_says_why():
    text = "g (float[2] x) => (uint8[2] y) { y, s, z = DynamicQuantizeLinear(x) }"
    assert "DynamicQuantizeLinear must give float32" in planned(model(text)).kept.values()


def test_a_shared_weight_stays_exact_for_its_wide_reader():
    copy = narrowed(graph_of("a = Exp(k) b = Mul(x, k) y = Add(a, b)", "float k = {0.1}"))
    stored = {t.data_type: numpy_helper.to_array(t) for t in copy.graph.initializer}
    assert stored == {FLOAT: np.float32(0.1), FLOAT16: np.float16(0.1)}


def test_annotations_follow_their_tensors():
    copy = narrowed(graph_of("a = Relu(x) b = Exp(a) y = Abs(b)", "float[2, 2] a, float[2, 2] b"))
    types = {value.name: value.type.tensor_type.elem_type for value in copy.graph.value_info}
    assert types == {"a": FLOAT16, "b": FLOAT}


def test_a_loop_carries_the_narrow_type_and_casts_nothing():
    loop = """a = Relu(x) y = Loop(n, , a) <body = b (int64 i, bool c, float[2, 2] s)
        => (bool d, float[2, 2] t) { d = Identity(c) t = Add(s, x) }>"""
    graph = narrowed(graph_of(loop, "int64 n = {3}")).graph
    assert operators(graph) == "Cast Relu Loop Cast"
    assert operators(graph.node[2].attribute[0].g) == "Identity Add"


def test_a_sequence_that_is_an_output_stays_wide():
    text = """g (float[2, 2] x) => (seq(float[2, 2]) s)
        { e = SequenceEmpty() a = Relu(x) s = SequenceInsert(e, a) }"""
    assert operators(narrowed(text).graph) == "Cast SequenceEmpty Relu Cast SequenceInsert"


def test_calls_of_one_function_share_it_only_if_they_need_the_same_types():
    text = """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[2, 2] x, int32[2] n) => (float[2, 2] y, int32[2] m)
        { a = local.f(x) y = local.f(a) m = local.f(n) }
        <domain: "local", opset_import: ["": 21]> f (p) => (q)
        { k = Constant<value_int=2>() c = CastLike(k, p) q = Mul(p, c) }"""
    copy = narrowed(text, n=np.array([1, 2], np.int32))
    assert operators(copy.graph) == "Cast f_float16 f_float16 Cast f"


def test_a_function_gets_an_input_in_both_types_that_it_reads():
    text = """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[2, 2] x) => (float[2, 2] y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 21]> f (p) => (q) { e = Exp(p) q = Mul(p, e) }"""
    (function,) = narrowed(text).functions
    assert (function.name, len(function.input), operators(function)) == ("f", 2, "Exp Cast Mul")


def test_an_old_model_lists_each_initializer_among_its_inputs():
    text = """<ir_version: 3, opset_import: ["": 9]> g (float[2, 2] x, float[1] k)
        => (float[2, 2] y) <float[1] k = {2}> { a = Exp(k) b = Mul(x, k) y = Add(a, b) }"""
    graph = narrowed(text).graph
    assert [value.name for value in graph.input[1:]] == [k.name for k in graph.initializer]


@pytest.mark.parametrize("is_external", [False, True])
def test_weights_are_streamed_and_stay_where_they_were(tmp_path, is_external):
    weight = np.random.default_rng(0).random((2, 1 << 22), np.float32)
    original = model(graph_of("a = MatMul(x, w) e = Exp(k) y = Concat<axis=1>(a, e)"))
    arrays = {"w": weight, "k": weight[:, :2048]}
    original.graph.initializer.extend(map(numpy_helper.from_array, arrays.values(), arrays))
    onnx.save(original, tmp_path / "m.onnx", save_as_external_data=is_external, location="m.data")
    plan, out = planned(tmp_path / "m.onnx"), tmp_path / "out" / "copy.onnx"
    out.parent.mkdir()
    tracemalloc.start()
    file = retyped(plan, halved)
    write_model(file, file.proto, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 4
    assert sum(path.stat().st_size for path in out.parent.iterdir()) < 0.51 * weight.nbytes
    assert (out.stat().st_size < 1000) is is_external
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load(out).graph.initializer}
    np.testing.assert_equal(stored, {"w": halved(weight), "k": arrays["k"]})
    np.testing.assert_equal(file.array(file.proto.graph.initializer[0], None), halved(weight))
