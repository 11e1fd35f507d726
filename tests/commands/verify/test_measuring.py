import numpy as np
import onnx.parser
import pytest

import shapeir
from shapeir.commands.verify.closeness import is_rounding_noise
from shapeir.commands.verify.quantisation import expected_noise, lost_channel
from tests.notation import model

PLAIN = "g (float[n,8] x) => (float[n,8] y) { y = Tanh(x) }"


def quantised(scale=0.01, back=None):
    return model(f"""g (float[n,8] x) => (float[n,8] y)
        <float s = {{{scale}}}, float back = {{{back or scale}}}, int8 z = {{0}}>
        {{ t = Tanh(x)  q = QuantizeLinear(t, s, z)  y = DequantizeLinear(q, back, z) }}""")


@pytest.mark.parametrize(
    ("scale", "back", "ok"),
    [(0.01, None, True), (0.002, None, False), (9, None, False), (0.01, 0.013, False)],
)
def test_quantisation_needs_no_tolerance(scale, back, ok):
    result = shapeir.verify(quantised(scale, back), model(PLAIN))
    assert (result.ok, result.verification.optimised.agrees) == (ok, True)
    assert ok or any("the limit for quantisation is 10%" in f.message for f in result.findings)


@pytest.mark.parametrize(("step", "cosine", "ok"), [(1.2, 0.94, True), (2.3, 0.83, False)])
def test_no_depth_excuses_an_output_with_less_than_one_bit(step, cosine, ok):
    layers = "".join(
        f"q{n} = QuantizeLinear(x{n}, fine, z)  d{n} = DequantizeLinear(q{n}, fine, z)  "
        f"x{n + 1} = Neg(d{n})  "
        for n in range(100)
    )
    deep = model(f"""g (float[n,8] x0) => (float[n,8] y)
        <float fine = {{0.05}}, float coarse = {{{step}}}, int8 z = {{0}}>
        {{ {layers}  q = QuantizeLinear(x100, coarse, z)  y = DequantizeLinear(q, coarse, z) }}""")
    inputs = {"x0": np.random.default_rng(0).standard_normal((500, 8))}
    result = shapeir.verify(deep, lambda feeds: feeds["x0"], inputs=inputs)
    assert result.figures["y"].cosine == pytest.approx(cosine, abs=0.02)
    assert result.ok is ok


def test_a_given_tolerance_replaces_that_of_quantisation():
    assert not shapeir.verify(quantised(), model(PLAIN), atol=1e-3).ok


def test_two_copies_of_a_quantised_model_are_compared_strictly():
    assert not shapeir.verify(quantised(back=0.0101), quantised()).ok


def test_pixels_and_stored_masks_are_no_quantisation():
    text = """g (uint8[2,2] x) => (float[2,2] y) <uint8[2,2] keep = {1, 0, 1, 1}>
        { a = Cast<to=1>(x)  b = Cast<to=1>(keep)  y = Mul(a, b) }"""
    assert expected_noise(shapeir.check(model(text)).inference) == {}


def test_one_lost_channel_is_no_noise():
    random = np.random.default_rng(0)
    boxes = random.uniform(0.2, 1, (300, 6)) * [640, 640, 640, 640, 1, 1]
    assert "index 4 of axis 1" in lost_channel(np.round(boxes / 2.5) * 2.5, boxes, [1])
    features = random.standard_normal((40, 256)) * random.uniform(0, 1, 256)
    rounded = np.round(features * 10) / 10
    assert lost_channel(rounded, features, [1]) is None
    rounded[:, 9] -= 1.5
    assert "index 9 of axis 1" in lost_channel(rounded, features, [1])


@pytest.mark.parametrize(
    ("place", "error", "is_noise"),
    [(np.s_[3, 5], 0.2, True), (np.s_[3, 5], 3, False), (np.s_[3], 0.2, False), (..., 0.03, False)],
)
def test_float16_may_gather_its_errors_in_a_few_elements(place, error, is_noise):
    random = np.random.default_rng(0)
    expected = random.standard_normal((500, 64))
    actual = expected + 0.002 * random.standard_normal(expected.shape)
    actual[place] += error
    assert is_rounding_noise(actual, expected, 1e-2) is is_noise


@pytest.mark.parametrize(
    "ending",
    [
        ("seq(float[n, 8]) out", "SequenceConstruct(y, y)"),
        (
            "seq(map(int64, float)) out",
            "ai.onnx.ml.ZipMap<classlabels_int64s = [0,1,2,3,4,5,6,7]>(y)",
        ),
    ],
)
@pytest.mark.parametrize(("operator", "agrees"), [("Tanh", True), ("Cos", False)])
def test_rounding_is_allowed_for_in_sequences_and_maps(ending, operator, agrees):
    def made(nodes):
        return onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 3]>
            g (float[n, 8] x) => ({ending[0]}) <float s = {{0.03}}, int8 z = {{0}}>
            {{ {nodes}  out = {ending[1]} }}""")

    ours = made(f"q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = {operator}(d)")
    assert shapeir.verify(ours, made("y = Tanh(x)")).ok is agrees
    assert shapeir.verify(ours, made("y = Tanh(x)"), min_cosine=0.99).ok is agrees


def test_an_output_of_nan_has_no_good_figures():
    ours = model("g (float[n, 4] x) => (float[n, 4] y) { k = Neg(x)  y = Sqrt(k) }")
    figures = shapeir.verify(ours, lambda feeds: feeds["x"]).figures["y"]
    assert np.isnan(figures.cosine)
    assert (figures.mean_error, figures.top_choice) == (np.inf, 0)


def test_a_scalar_has_no_place():
    ours = model("g (float x) => (float y) { y = Sub(x, x) }")
    [finding] = shapeir.verify(ours, lambda feeds: np.float32(2)).findings
    assert finding.message.endswith("output 'y' is 0.0, not 2.0")


@pytest.mark.parametrize(("dtype", "base"), [("int64", -(2**62)), ("uint64", 2**63)])
def test_large_integers_must_be_equal(dtype, base):
    text = "g ({0}[n] x) => ({0}[?] y) <{0}[1] k = {{{1}}}> {{ y = Concat<axis=0>(x, k) }}"
    result = shapeir.verify(*(model(text.format(dtype, k)) for k in (base, base + 3)))
    assert (result.ok, result.figures["y"].largest_error) == (False, 3)


@pytest.mark.parametrize(("factor", "ok"), [("1.00000000001e200", True), ("-1e200", False)])
def test_doubles_whose_squares_overflow_are_judged_by_element(factor, ok):
    text = "g (double[9] x, double[n] z) => (double[9] y) <double k = {{{}}}> {{ y = Mul(x, k) }}"
    ours, theirs = model(text.format(factor)), model(text.format("1e200"))
    assert shapeir.verify(ours, theirs, min_cosine=0.9).ok is ok


@pytest.mark.parametrize(("operator", "ok"), [("ArgMax", True), ("ArgMin", False)])
def test_a_least_cosine_does_not_excuse_wrong_labels(operator, ok):
    ours = model(f"""g (float[n,8] x) => (int64[n,1] y) <float s = {{0.05}}, int8 z = {{0}}>
        {{ q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
           y = {operator}<axis=1>(d) }}""")
    theirs = model("g (float[n,8] x) => (int64[n,1] y) { y = ArgMax<axis=1>(x) }")
    inputs = {"x": np.eye(8)}
    assert shapeir.verify(ours, theirs, inputs=inputs, min_cosine=0.9).ok is ok


ROUNDINGS = {
    "int8": "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)",
    "float16": "q = Cast<to=10>(x)  d = Cast<to=1>(q)",
    "none": "d = Identity(x)",
}


def branches(rounding, second):
    return model(f"""g (float[n,8] x) => (float[n,8] y, float[?,?] other)
        <float s = {{0.05}}, int8 z = {{0}}, int16 wide = {{0}}, int64 two = {{2}}>
        {{ {ROUNDINGS[rounding]}  y = Tanh(d)  {second} }}""")


@pytest.mark.parametrize("rounding", ["int8", "float16"])
@pytest.mark.parametrize("source", ["Identity(x)", "Reshape(x, size)"])
@pytest.mark.parametrize("alpha", [0.1, 0.1005])
def test_rounding_excuses_nothing_on_a_branch_that_it_does_not_reach(rounding, source, alpha):
    second = f"size = Shape(d)  t = {source}  other = LeakyRelu<alpha={{}}>(t)"
    rounded, plain = branches(rounding, second.format(alpha)), branches("none", second.format(0.1))
    assert shapeir.verify(rounded, plain).ok is (alpha == 0.1)
    assert shapeir.verify(plain, rounded).ok is (alpha == 0.1)


@pytest.mark.parametrize("rounding", ["int8", "float16"])
@pytest.mark.parametrize(
    "second",
    [
        "items = SequenceConstruct(x, x, d)  other = SequenceAt(items, two)",
        """other = Loop(two, "", x) <body = b (int64 i, bool go, float[n,8] a)
            => (bool on, float[n,8] sum) { on = Identity(go)  sum = Add(a, d) }>""",
    ],
)
def test_rounding_reaches_through_bodies_and_sequences(rounding, second):
    assert shapeir.verify(branches(rounding, second), branches("none", second)).ok


def test_a_branch_in_16_bits_is_quantised_too():
    ours = branches("int8", "w = QuantizeLinear(x, s, wide)  other = DequantizeLinear(w, s, wide)")
    assert shapeir.verify(ours, branches("none", "other = Identity(x)")).ok
