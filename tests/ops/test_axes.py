"""The declared axes of the standard operators, against runs in onnxruntime."""

import random
import warnings
from collections import Counter, defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeir
from shapeir.inference import Axis, AxisMap, Trait, Use, numbered, rule
from shapeir.ops import builtin_rules
from tests import notation
from tests.ops.axes_oracle import assert_axes_hold, assert_node_axes_hold
from tests.oracle import Const, data, node_model

END = 2**63 - 1
WITHOUT_AXES = """
    If Loop Scan Optional OptionalGetElement OptionalHasElement ConcatFromSequence SequenceAt
    SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
    SplitToSequence
"""
LARGEST_CASE = 5000
CASES_PER_OPERATOR = 3


def test_every_standard_operator_declares_its_axes_but_control_flow_and_containers():
    undeclared = {
        op_type
        for found in builtin_rules()
        if found.origin.startswith("shapeir.ops.standard")
        and not (found.axes or found.traits & (Trait.ELEMENTWISE | Trait.VIEW))
        for op_type in found.op_types
    }
    assert undeclared == set(WITHOUT_AXES.split())


def onnx_cases():
    """Yield each of onnx's own cases of one node, with its small operands as constants."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    random.Random(0).shuffle(cases := sorted(cases, key=lambda case: case.name))
    for case in cases:
        graph, (arrays, _) = case.model.graph, case.data_sets[0]
        if len(graph.node) != 1 or graph.node[0].domain or "expanded" in case.name:
            continue
        if not all(
            isinstance(x, np.ndarray | np.generic) and x.size < LARGEST_CASE for x in arrays
        ):
            continue
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        model.ir_version = 10
        del model.graph.input[:]
        feeds = {}
        for slot, (value, x) in enumerate(zip(graph.input, map(np.asarray, arrays))):
            if slot and x.ndim < 2:
                model.graph.initializer.append(numpy_helper.from_array(x, value.name))
            else:
                model.graph.input.append(value)
                feeds[value.name] = x
        yield case.name, model, feeds


def test_the_declarations_hold_in_the_cases_of_onnx():
    checks, failures = defaultdict(Counter), []
    for name, model, feeds in onnx_cases():
        counts = checks[model.graph.node[0].op_type]
        if counts["cases"] == CASES_PER_OPERATOR:
            continue
        try:
            found = assert_axes_hold(model, feeds)
            if found is None and model.opset_import[0].version > 21:  # too new for onnxruntime
                model.opset_import[0].version = 21
                found = assert_axes_hold(model, feeds)
        except AssertionError as error:
            failures.append(f"{name}: {error}")
        else:
            counts.update(found or (), cases=int(bool(found)))
    assert not failures
    assert sum(counts["cases"] > 0 for counts in checks.values()) >= 130
    total = sum(checks.values(), Counter())
    assert all(total[kind] > 0 for kind in (*Use, "subset", "unpicked")), total


def floats(*values):
    return Const(values, np.float32)


def ints(*dims, dtype=np.int64):
    return data(*dims, dtype=dtype)


X, IMAGE = data(3, 4, 5), data(3, 4, 5, 6)
BYTES, WEIGHTS = ints(3, 4, 5, 6, dtype=np.uint8), ints(2, 4, 3, 3, dtype=np.uint8)
SCALE, ZERO = Const(0.25, np.float32), Const(0, np.uint8)
STATISTICS = [data(4)] * 4

# For each axis of the first input: how it reaches the first output, or "." if it does not.
# K is kept, S shifted, R repeated, M mixed and I indexed.
CASES = [
    ("KKK", "Expand", [data(3, 1, 5), Const([2, 1, 4, 1])], {}),
    ("KRK", "Tile", [X, Const([1, 2, 1])], {}),
    ("KKR", "Tile", [data(1, 4, 5), Const([3, 1, 2])], {}),
    ("K..", "Reshape", [X, Const([0, 5, 4])], {}),
    ("..K", "Flatten", [X], {"axis": 2}),
    ("K.K", "Squeeze", [data(1, 1, 5), Const([1])], {}),
    ("KK", "Unsqueeze", [data(1, 5), Const([0, -1])], {}),
    ("KSK", "Concat", [X, data(3, 1, 5), X], {"axis": -2}),
    ("KKK", "Concat", [X], {"axis": 0}),
    ("KKS", "Split", [X, Const([2, 3])], {"axis": 2, "outputs": 2}),
    ("KSS", "Slice", [X, Const([0, 1, -2]), Const([END, 3, END])], {}),
    ("SKK", "Slice", [X, Const([-1]), Const([-END]), Const([0]), Const([-1])], {}),
    ("KKS", "Slice", [X, Const([-9]), Const([9]), Const([2]), Const([2])], {}),
    ("K.K", "Slice", [X, ints(1), Const([3]), Const([1])], {}),
    ("KSK", "Slice", [X, Const([1]), 3 * ints(1), Const([1])], {}),
    ("KMK", "Slice", [X, Const([1]), Const([4]), Const([1]), 2 * ints(1)], {}),
    ("KSS", "Pad", [X, Const([0, 1, -1, 0, 2, 1])], {}),
    ("KKM", "Pad", [X, Const([2, 1]), None, Const([-1])], {"mode": "reflect"}),
    ("MMM", "Pad", [X, ints(6)], {}),
    ("K.K", "Gather", [X, Const([[0, -1], [3, 0]])], {"axis": 1}),
    ("KK.", "Gather", [X, Const(-1)], {"axis": -1}),
    ("K.S", "GatherElements", [X, ints(3, 2, 2)], {"axis": 1}),
    ("KIS", "ScatterElements", [X, ints(3, 1, 2), data(3, 1, 2)], {"axis": 1}),
    ("K.K", "GatherND", [X, ints(3, 2, 1)], {"batch_dims": 1}),
    ("..K", "GatherND", [X, Const([[0, 3], [2, 1]])], {}),
    ("IIK", "ScatterND", [X, Const([[0, 3], [2, 1]]), data(2, 5)], {}),
    ("KK.", "MatMul", [X, data(2, 1, 5, 6)], {}),
    (".", "MatMul", [data(4), X], {}),
    ("KK.", "MatMul", [X, data(5)], {}),
    (".K", "Gemm", [data(4, 3), data(5, 4), data(3, 1)], {"transA": 1, "transB": 1}),
    ("KK.", "Einsum", [X, data(3, 5, 2)], {"equation": "...ij,...jk->...ki"}),
    ("KK", "Einsum", [data(3, 3)], {"equation": "ii->i"}),
    ("KMM", "Trilu", [X], {}),
    ("K.K", "ReduceSum", [X, Const([1])], {}),
    ("...", "ReduceMean", [X], {}),
    ("KKK", "ReduceSum", [X], {"noop_with_empty_axes": 1}),
    ("KMK", "Softmax", [X], {"axis": 1}),
    ("KMM", "Softmax", [X], {"opset": 11}),
    ("KMK", "LpNormalization", [X], {"axis": 1, "opset": 11}),
    ("KKK", "BatchNormalization", [X, *STATISTICS], {}),
    ("MKM", "BatchNormalization", [X, *STATISTICS], {"training_mode": 1, "outputs": 3}),
    ("KKM", "InstanceNormalization", [X, data(4), data(4)], {}),
    ("KMM", "LayerNormalization", [X, data(4, 5)], {"axis": 1, "outputs": 3}),
    ("MKMM", "MeanVarianceNormalization", [IMAGE], {}),
    ("KKK", "Dropout", [X, SCALE, Const(False, bool)], {}),
    ("MMM", "Dropout", [X, SCALE, Const(True, bool)], {}),
    ("KKK", "QuantizeLinear", [X, floats(0.01, 0.02, 0.03)], {"axis": 0}),
    ("KKKK", "DequantizeLinear", [BYTES, data(5), ints(5, dtype=np.uint8)], {"axis": -2}),
    ("KMKK", "DequantizeLinear", [BYTES, data(3, 2, 5, 6)], {"block_size": 2}),
    ("MMM", "DynamicQuantizeLinear", [X], {"outputs": 3}),
    ("K.MM", "Conv", [IMAGE, data(2, 4, 3, 3), data(2)], {}),
    ("K.MM", "Conv", [IMAGE, data(4, 2, 3, 3), data(4)], {"group": 2}),
    ("K.MM", "ConvTranspose", [IMAGE, data(4, 3, 2, 2), data(6)], {"group": 2}),
    ("K.MM", "ConvInteger", [BYTES, WEIGHTS, ZERO, ZERO], {}),
    ("K.MM", "QLinearConv", [BYTES, SCALE, ZERO, WEIGHTS, data(2), ZERO, floats(1), ZERO], {}),
    ("KKMM", "MaxPool", [IMAGE], {"kernel_shape": [2, 2], "outputs": 2}),
    ("KK..", "GlobalLpPool", [IMAGE], {}),
    (".K..", "RoiAlign", [IMAGE, data(2, 4), Const([2, 0])], {}),
    (".K..", "MaxRoiPool", [IMAGE, floats([2, 0, 0, 3, 3])], {"pooled_shape": [2, 2]}),
    ("KKKM", "Resize", [IMAGE, None, floats(1, 1, 1, 1.1)], {"mode": "linear"}),
    ("KKMK", "Resize", [IMAGE, None, None, Const([3, 4, 7, 6])], {}),
    ("KKMM", "Resize", [IMAGE, floats(1, 1, 2, 2)], {"opset": 10}),
    ("KKMM", "Upsample", [IMAGE], {"scales": [1.0, 1.0, 2.0, 2.0], "opset": 7}),
    ("KK..", "GridSample", [IMAGE, data(3, 2, 2, 2)], {}),
    ("MK.", "GRU", [X, data(1, 6, 5), data(1, 6, 2)], {"hidden_size": 2, "outputs": 2}),
    ("KMK", "Compress", [X, Const([1, 0, 1], bool)], {"axis": 1}),
]


def uses(model, **options):
    report = notation.check(model, **options)
    axes = report.inference.axes(report.graph.producers["y0"])
    return "".join(
        next((link.use.name[0] for link in axes.targets(0, axis) if link.output == 0), ".")
        for axis in range(len(axes.input(0)))
    )


@pytest.mark.parametrize(("wanted", "op_type", "operands", "details"), CASES)
def test_a_declaration_holds_and_keeps_all_that_it_can(wanted, op_type, operands, details):
    assert_node_axes_hold(op_type, operands, **details)
    assert uses(node_model(op_type, operands, **details)[0]) == wanted


@pytest.mark.skipif(not onnx.defs.has("Attention"), reason="needs opset 23")
@pytest.mark.parametrize(
    ("wanted", "key_heads", "is_causal"), [("KKK.", 4, 0), ("KMK.", 2, 0), ("KKM.", 4, 1)]
)
def test_attention_keeps_the_heads_and_queries_that_stand_alone(wanted, key_heads, is_causal):
    operands = [IMAGE, data(3, key_heads, 5, 6), data(3, key_heads, 5, 2), data(5, 5)]
    model, feeds = node_model("Attention", operands, opset=23, is_causal=is_causal)
    assert assert_axes_hold(model, feeds)
    assert uses(model) == wanted


def test_a_slice_of_a_named_axis_is_kept_only_if_it_is_whole_at_every_size():
    text = """g (float[A,B] x) => (float[?,?] y0) <int64[2] starts = {0,0}, int64[2] ends = {%d,4}>
      { y0 = Slice(x, starts, ends) }"""
    assert uses(text % END) == "KS"


def test_an_override_with_other_parameter_names_keeps_the_axes():
    mine = rule("Slice", overrides=True)(lambda op, x, *others: x)
    operands = [X, Const([-1]), Const([-END]), Const([1]), Const([-1])]
    assert uses(node_model("Slice", operands)[0], plugin=mine) == "KSK"


def test_a_map_that_does_not_fit_the_ranks_is_dropped():
    axes = AxisMap([numbered(2)], [numbered(3)])
    mine = rule("Relu", overrides=True, axes=lambda op: axes)(lambda op, x: x)
    report = notation.check(node_model("Relu", [X])[0], plugin=mine)
    assert report.inference.axes(report.graph.producers["y0"]) is None


@pytest.mark.parametrize("answer", [[Axis(0)], "n c", AxisMap([[0, 1, 2]], [])])
def test_nonsense_from_a_plugin_is_a_clear_error(answer):
    mine = rule("Relu", overrides=True, axes=lambda op: answer)(lambda op, x: x)
    with pytest.raises(shapeir.ShapeirError, match="the rule for Relu"):
        uses(node_model("Relu", [X])[0], plugin=mine)


def shifted_by_two(op, x):
    return AxisMap([numbered(3)], [[Axis(0, Use.SHIFTED, 2), Axis(1), Axis(2)]])


@pytest.mark.parametrize(
    ("op_type", "axes"),
    [
        ("Softmax", "a b c -> a b c"),
        ("Trilu", "a b c -> a b c"),
        ("Relu", "_ b c -> a b c"),
        ("Relu", "- -> _..."),
        ("Relu", shifted_by_two),
    ],
)
def test_the_checker_refuses_a_false_declaration(op_type, axes):
    wrong = rule(op_type, overrides=True, axes=axes)(lambda op, x: x)
    with pytest.raises(AssertionError, match=r"reaches|does not follow|are read"):
        assert_axes_hold(*node_model(op_type, [X]), plugin=wrong)


def test_a_plugin_that_is_a_search_is_treated_like_the_built_in_ones():
    @rule("Find", domain="local", traits=Trait.SEARCH)
    def find(op, x):
        return x.with_dims(op.fresh(0, x[0]))

    report = notation.check(
        """g (float[N] x) => (float[?] a, float[?] b, int64[?] y) {
          a = local.Find(x)
          b = local.Find(x)
          y = ArgMax(a) }""",
        plugin=find,
    )
    assert report.graph.shape("a") == report.graph.shape("b")
    assert "ArgMax fails when Find finds nothing" in [found.message for found in report.findings]
