"""Verdicts that were read in the source of TensorRT's parser."""

from pathlib import Path

import pytest

import shapeir
from shapeir_passes.targets.calls import onnx_schema
from shapeir_passes.targets.tables import read_table
from shapeir_passes.targets.tensorrt.releases import first_release_with
from tests.notation import check
from tests.passes.targets.verdicts import findings

MODELS = Path(__file__).parent / "tensorrt_models"


@pytest.mark.parametrize(
    ("name", "version", "verdict"),
    [
        ("opset18", "8.6", "passes"),
        ("opset8", "10.1", "passes"),
        ("cubic", "8.6", "passes"),
        ("cubic", "10.1", "passes"),
        ("pool1d", "8.6", "passes"),
        ("pool1d", "10.1", "passes"),
        ("fp8", "10.1", "passes"),
        ("efficientnms", "8.6", "passes"),
        ("efficientnms", "10.1", "passes"),
        ("topk_unsorted", "10.1", "passes"),
        ("q_uint8_zero", "10.1", "warns"),
        ("scatternd_none", "10.1", "fails"),
        ("scatternd_add", "8.6", "fails"),
        ("function", "8.6", "fails"),
        ("function", "10.3", "passes"),
        ("pool_dilated", "8.6", "fails"),
        ("einsum_upper", "10.1", "fails"),
        ("reduce_bool", "10.1", "fails"),
        ("uint8_resize", "10.1", "fails"),
    ],
)
def test_a_sample_model(name, version, verdict):
    path = MODELS / f"{name}.onnxtxt"
    assert shapeir.check(path).ok
    report = shapeir.check(path, target=f"tensorrt=={version}")
    assert report.ok == (verdict != "fails"), report.findings
    if verdict == "warns":
        assert any(found.code == "target-dtype" for found in report.findings)


X, ALL = "float[1,2,4,4] x", "8.5 to 11.1"
SCATTER = "float[4] x, int64[1,1] i, float[1] u"
SCALES, AXES = "float[4] s = {1,1,2,2}", "int64[1] a = {1}"
LOOP = """f, y = Loop("", c, x) <body = b (int64 i, bool go, float[2] v) => (bool on, w, s)
    { on = Identity(go) w = Neg(v) s = Abs(v) }>"""

# Each row: the inputs, the constants, the body, and the releases with each error.
ERRORS = [
    (SCATTER, "", 'y = ScatterND<reduction="none">(x, i, u)', ["10.0 to 10.8"]),
    (
        SCATTER,
        "",
        'y = ScatterND<reduction="add">(x, i, u)',
        ["8.5 to 9.3", "10.0 to 10.8", "10.9 to 11.1"],
    ),
    ("float[4] x, int64[4] i", "", 'y = ScatterElements<reduction="add">(x, i, x)', ["8.5 to 9.3"]),
    (f"{X}, float[1,4,4,2] g", "", 'y = GridSample<mode="linear">(x, g)', [ALL]),
    (f"{X}, float[1,4,4,2] g", "", "y = GridSample(x, g)", []),
    (f"{X}, int64 n", "", "y = Pow(x, n)", ["8.5 to 10.7"]),
    ("int32[2] x", "", "y = Pow(x, x)", ["8.5 to 10.11"]),
    ("int64[2,2] x", "", "y = MatMul(x, x)", [ALL]),
    ("int32[2] x", "", "y = Relu(x)", [ALL]),
    ("int32[2] x", "", "y = ArgMax(x)", ["8.5"]),
    ("bool[2] x", "", "y = NonZero(x)", []),
    ("uint8[2] x", "", "y = Cast<to=6>(x)", ["8.5"]),
    ("int64[2] i", "uint8[2] w = {1,2}", "t = Gather(w, i) y = Cast<to=1>(t)", []),
    (X, AXES, "y = ReduceSum(x, a)", []),
    (X, AXES, "b = Neg(a) y = ReduceSum(x, b)", [ALL]),
    (X, "", "y = ReduceSum<noop_with_empty_axes=1>(x)", ["8.5 to 9.3"]),
    (f"{X}, int64 a", "", "y = CumSum(x, a)", ["8.5 to 10.7"]),
    (f"{X}, int64[1] k", "", "y, i = TopK(x, k)", ["8.5"]),
    (f"{X}, int64[1] b", AXES, "y = Slice(x, a, a, b)", ["8.5 to 10.2"]),
    (X, "int64[2] p = {1,1}, int64[1] a = {2}", "y = Pad(x, p, , a)", ["8.5 to 9.3"]),
    (X, SCALES, "y = Resize<antialias=1>(x, , s)", ["8.5 to 9.3", "10.0 to 11.1"]),
    (X, SCALES, 'y = Resize<mode="cubic">(x, , s)', []),
    (X, "float[2] s = {2,2}", "y = Resize<axes=[2,3]>(x, , s)", ["8.5 to 9.3"]),
    ("float[5] x", "", "y, z = Split<num_outputs=2>(x)", ["8.5 to 9.3"]),
    ("float[n,1] x", "", "y = Squeeze(x)", [ALL]),
    (X, "float s = {1}", "y = QuantizeLinear(x, s)", ["8.5 and 8.6"]),
    (X, "float s = {-1}, int8 z = {0}", "y = QuantizeLinear(x, s, z)", [ALL]),
    (X, "float s = {1}, uint8 z = {128}", "y = QuantizeLinear(x, s, z)", [ALL]),
    ("float[3,1,2] x, float[1,2,2] w", "", "y = RNN<hidden_size=2, layout=1>(x, w, w)", [ALL]),
    ("float[2] x, bool c", "", LOOP, [ALL]),
    ("", "float[1] w = {1}", "y = RandomNormalLike(w)", ["8.5 to 10.10"]),
]


@pytest.mark.parametrize(("inputs", "constants", "body", "releases"), ERRORS)
def test_the_releases_that_refuse_a_node(inputs, constants, body, releases):
    text = f"g ({inputs}) => (y) <{constants}> {{ {body} }}"
    assert check(text, 20).ok
    errors = [found for found in findings(text, "tensorrt>=8.5", 20) if found.severity == "error"]
    labels = [found.message.partition(",")[0].removeprefix("on tensorrt ") for found in errors]
    assert labels == releases


def test_the_rules_name_real_operators_and_operands():
    table = read_table("tensorrt")
    for row in table["refused_types"] + table["rules"]:
        kind, *arguments = row.get("limit", [None])
        for op_type in row["operators"].split():
            assert first_release_with(op_type), op_type
            if not (schema := onnx_schema("", op_type, 8 if op_type == "Scan" else 24)):
                continue
            if kind in ("rank", "static", "dtype", "constant", "zero", "stored", "computed"):
                assert arguments[0] in [formal.name for formal in schema.inputs], op_type
            if kind in ("attribute", "absent"):
                assert arguments[0] in schema.attributes, op_type
