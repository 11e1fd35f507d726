"""The accelerators: what falls back, why, and the pieces that are left."""

import pytest

from tests.notation import check
from tests.passes.targets.verdicts import findings, note, objections

ALL = ("webgpu", "coreml", "qnn", "nnapi")


def graph(body, inputs="float[1,2,4,4] x", constants=""):
    return f"g ({inputs}) => (y) <{constants}> {{ {body} }}"


def reasons(text, target, opset=17, **options):
    prefix, suffix = "warning[cpu-fallback] ", ", so it falls back to the CPU"
    found = objections(text, target, opset, **options)
    return [each.removeprefix(prefix).removesuffix(suffix) for each in found]


@pytest.mark.parametrize("target", ALL)
def test_a_model_that_fits_gets_one_note(target):
    (found,) = findings(graph("t = Relu(x)\n u = Identity(t)\n y = Sigmoid(u)"), target)
    assert found.severity == "info"
    assert found.message == f"on {target}, the accelerator runs 2 of 2 nodes, in 1 piece"


@pytest.mark.parametrize("target", ALL)
def test_each_fallback_is_a_warning_at_its_node(target):
    text = graph("t = Relu(x)\n u = Softsign(t)\n v = Softsign(u)\n y = Relu(v)")
    pieces, *fallbacks = findings(text, target)
    assert check(text, 17, target=target).ok
    assert [(each.severity, each.node) for each in fallbacks] == [
        ("warning", "Softsign:u"),
        ("warning", "Softsign:v"),
    ]
    assert pieces.message.endswith("2 of 4 nodes, in 2 pieces")
    assert pieces.cause == "the CPU runs 2 Softsign"


FUNCTION = """<domain: "local", opset_import: ["": 17]>
    F (a) => (b) { t = Softsign(a)\n b = Relu(t) }"""
BRANCHES = """y = If(c) <then_branch = a () => (t) { t = Relu(x) },
                         else_branch = b () => (e) { e = Relu(x) }>"""


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        (graph("y = Softsign(x)"), "0 pieces"),
        (graph("t = Softsign(x)\n u = Relu(t)\n y = Softsign(u)"), "1 piece"),
        (graph("t = Relu(x)\n u = Softsign(x)\n y = Add(t, u)"), "1 piece"),
        (graph("t = Relu(x)\n u = Softsign(t)\n y = Add(t, u)"), "2 pieces"),
        (graph("t = Relu(x)\n u = local.F(t)\n y = local.F(u)") + FUNCTION, "3 pieces"),
        (graph(BRANCHES, "float[4] x, bool c"), "2 pieces"),
    ],
)
def test_pieces_follow_the_edges_and_not_the_order_of_the_file(text, pieces):
    assert note(text, "nnapi").message.endswith(f"in {pieces}")


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        ("webgpu", graph("y = Neg(x)", "int64[4] x"), "Neg does not take int64"),
        ("coreml", graph("y = Relu(x)", "double[4] x"), "Relu does not take float64"),
        (
            "coreml",
            graph("y = Relu(x)", "float[1,1,1,1,1,1] x"),
            "Relu takes at most 5 axes, not 6",
        ),
        ("coreml", graph("y = Relu(x)", "float[0] x"), "Relu does not take an empty tensor"),
        ("coreml", graph("y = Gemm(x, x)", "float[2,2] x"), "Gemm needs B to be constant"),
        ("nnapi", graph("y = Conv(x, x)"), "Conv needs W to be constant"),
        ("qnn", graph("y = Erf(x)"), "Erf is not supported"),
    ],
)
def test_a_reason(target, text, expected):
    assert reasons(text, target) == [expected]


def test_an_open_range_of_versions_misses_a_newer_schema():
    text = graph("y = MaxPool<kernel_shape=[2,2]>(x)")
    assert not reasons(text, "webgpu", 21)
    assert reasons(text, "webgpu", 22) == ["MaxPool has no kernel for its version 22"]


def test_an_operator_that_is_inlined_is_judged_by_its_body():
    assert not reasons(graph("y = HardSwish(x)"), "webgpu")
    assert reasons(graph("y = HardSwish(x)"), "nnapi") == ["HardSwish is not supported"]


FLATTENING = graph(
    "r = Relu(x)\n s = Shape<end=1>(r)\n t = Concat<axis=0>(s, rest)\n y = Reshape(r, t)",
    "float[n,2,2] x",
    "int64[1] rest = {-1}",
)


def test_arithmetic_on_sizes_is_no_fallback_on_webgpu():
    assert note(FLATTENING, "webgpu").message.endswith("2 of 2 nodes, in 1 piece")


@pytest.mark.parametrize("target", ["qnn", "nnapi"])
def test_dynamic_shapes_are_one_warning_that_fixed_sizes_remove(target):
    (dynamic,) = (each for each in findings(FLATTENING, target) if "static" in each.message)
    assert dynamic.related == ("input:x",)
    assert not reasons(FLATTENING, target, dim="n=1")


def test_what_follows_an_unknown_operator_is_unchecked():
    found = findings(graph("t = local.Secret(x)\n y = Relu(t)"), "coreml")
    assert [each.code for each in found] == ["graph-pieces", "cpu-fallback", "target-unchecked"]
