import numpy as np
import onnx.parser
import pytest

import shapeir
from shapeir.commands.verify.tolerance import Tolerance
from tests.notation import model
from tests.saving import found, saved

SUM = """g (float[batch,t] x) => (float[batch,1] y)
    <int64[1] start = {{0}}, int64[1] end = {{{}}}, int64[1] axis = {{1}}>
    {{ kept = Slice(x, start, end, axis)  y = ReduceMax(kept, axis) }}"""
WHOLE = SUM.format(2**62)
RELU = "g (float[n] x) => (float[n] y) { y = Relu(x) }"


def test_sizes_pass_the_constants_of_either_model(verify, tmp_path):
    traced = saved(tmp_path / "traced.onnx", SUM.format(3000), 21)
    result = verify(WHOLE, "--against", traced)
    assert (result.status, found(result)) == (1, ["error outputs-differ"])
    assert "t=6003" in result.json["findings"][0]["message"]


def test_a_reference_with_a_static_batch_is_still_tried_at_large_sizes(verify, tmp_path):
    static = saved(tmp_path / "static.onnx", SUM.format(300).replace("batch", "1"), 21)
    result = verify(WHOLE, "--against", static)
    assert found(result) == ["error outputs-differ", "warning not-verified"]
    assert "batch=1, t=603" in result.json["findings"][0]["message"]


def test_equal_models_pass(verify, tmp_path):
    result = verify(WHOLE, "--against", saved(tmp_path / "same.onnx", WHOLE, 21))
    assert (result.status, found(result), result.json["against"]["agrees"]) == (0, [], True)


def test_a_size_that_only_the_reference_takes_fails(verify, tmp_path):
    frozen = "g (float[n] x) => (float[?] y) <int64[1] s = {1}> { r = Reshape(x, s)  y = Relu(r) }"
    result = verify(frozen, "--against", saved(tmp_path / "free.onnx", RELU, 21))
    assert (result.status, result.json["against"]["agrees"]) == (1, False)
    assert "the reference runs at n=2, but the model fails" in result.out


@pytest.mark.parametrize(
    ("function", "options", "codes"),
    [
        (lambda feeds: {"y": feeds["x"].clip(0)}, {}, []),
        (lambda feeds: feeds["x"], {}, ["outputs-differ"]),  # only negative numbers show it
        (lambda feeds: [feeds["x"].clip(0) * 1.01], {"rtol": 0.02}, []),
        (lambda feeds: feeds["absent"], {}, ["not-verified"]),
    ],
)
def test_a_function_as_the_reference(function, options, codes):
    result = shapeir.verify(model(RELU), against=function, **options)
    assert ([finding.code for finding in result.findings], result.ok) == (codes, not codes)


@pytest.mark.parametrize(
    ("dtype", "error", "agrees"),
    [("f2", 3e-3, True), ("f4", 3e-3, False), ("f4", 1e-5, True), ("f8", 1e-5, False)],
)
def test_the_tolerance_follows_the_dtype(dtype, error, agrees):
    expected = np.array([1, -1e4, -1e4, np.nan], dtype)
    actual = (expected + np.array([error, 0, 0, 0])).astype(dtype)
    assert (Tolerance().difference(actual, expected) is None) is agrees


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--rtol", "nan"), "rtol must be a number"), (("--against", "absent.onnx"), "absent.onnx")],
)
def test_bad_arguments_are_refused(verify, flags, message):
    result = verify(RELU, *flags)
    assert result.status == 2 and message in result.err


def against(signature, ours, theirs, **options):
    pair = (model(f"g {signature} {{ {nodes} }}") for nodes in (ours, theirs))
    return shapeir.verify(*pair, **options).findings


TABLE = "(int64[n] i) => (float[n] y) <float[3] t = {1, 2, 3}, int64 zero = {0}>"
FLOATS = "(float[n,2] x) => (float[n,2] y) <float zero = {0}, float top = {6.999}>"
GUARDED = "d = Div(x, x)  bad = IsNaN(d)  y = Where(bad, zero, d)"


@pytest.mark.parametrize(
    ("signature", "ours", "theirs", "options", "seen"),
    [
        (TABLE, "y = Gather(t, i)", "j = Max(i, zero)  y = Gather(t, j)", {}, "negative indices"),
        (FLOATS, "y = Div(x, x)", GUARDED, {}, "with zeros"),
        (FLOATS, "y = Min(x, top)", "y = Abs(x)", {"value": "x=1..7", "rtol": 0}, "highest"),
    ],
)
def test_edge_values_tell_two_models_apart(signature, ours, theirs, options, seen):
    finding = against(signature, ours, theirs, atol=0, **options)[0]
    assert (finding.code, seen in finding.message) == ("outputs-differ", True)


def test_values_stay_inside_a_given_range():
    assert against(FLOATS, "y = Relu(x)", "y = Abs(x)", value="x=0..7") == []


def test_nan_at_an_edge_is_an_info_unless_the_reference_is_finite():
    (finding,) = against(FLOATS, "y = Div(x, x)", "y = Div(x, x)")
    assert (finding.code, finding.severity) == ("not-finite", "info")
    assert against(FLOATS, GUARDED, "y = Div(x, x)") == []


def tree(mode="BRANCH_LEQ", missing=0):
    text = f"""<ir_version: 8, opset_import: ["": 13, "ai.onnx.ml": 1]>
    g (float[n,2] x) => (float[n,1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1,
        nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[1,0,0],
        nodes_modes=["{mode}","LEAF","LEAF"], nodes_values=[37.5,0.0,0.0],
        nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0],
        nodes_missing_value_tracks_true=[{missing},0,0],
        target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,2.0]>(x)
    }}"""
    return onnx.parser.parse_model(text)


@pytest.mark.parametrize(
    ("change", "seen"), [({"mode": "BRANCH_LT"}, "thresholds"), ({"missing": 1}, "with NaN")]
)
def test_trees_are_tried_at_their_thresholds_and_with_nan(change, seen):
    assert seen in shapeir.verify(tree(**change), against=tree()).findings[0].message
    assert shapeir.verify(tree(**change), against=tree(**change)).findings == []


def test_a_reference_may_give_one_tensor_as_two_outputs():
    ours = model("g (float[n] x) => (float[n] a, float[n] b) { a = Neg(x)  b = Relu(x) }")
    theirs = model("g (float[n] x) => (float[n] z, float[n] z) { z = Relu(x) }")
    assert "output 'a' differs" in shapeir.verify(ours, theirs).findings[0].message


@pytest.mark.parametrize("kind", ["int64", "int64[1]"])
def test_a_lone_integer_is_not_always_1(kind):
    signature = f"(float[n] x, {kind} step) => (float[n] y)"
    ours, theirs = (f"f = Cast<to=1>(step)  y = {operator}(x, f)" for operator in ("Mul", "Div"))
    assert "with 2 for an integer" in against(signature, ours, theirs)[0].message
