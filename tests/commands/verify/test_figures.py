import numpy as np
import pytest

import shapeir
from shapeir.commands.verify.figures import measure
from tests.notation import model
from tests.saving import saved

ALL = np.ones((), bool)
TWO = """g (float[n,4] x) => (float[n,4] logits, float[n,4] hidden) <float k = {{{}}}>
    {{ logits = Mul(x, k)  hidden = Neg(x) }}"""


def test_the_figures_of_two_runs_add_up():
    random = np.random.default_rng(0)
    expected = random.standard_normal((50, 3000))
    actual = expected + 0.2 * random.standard_normal(expected.shape)
    actual[41, 7] += 9
    first = measure("logits", actual[:10], expected[:10], ALL, {"n": 10})
    both = first + measure("logits", actual[10:], expected[10:], ALL, {"n": 40})
    errors, lengths = abs(actual - expected), np.linalg.norm(actual) * np.linalg.norm(expected)
    assert (both.largest_error, both.place, both.sizes) == (errors.max(), (31, 7), {"n": 40})
    assert both.mean_error == pytest.approx(errors.mean())
    assert both.cosine == pytest.approx(np.vdot(actual, expected) / lengths)
    assert both.top_choice == np.mean(actual.argmax(1) == expected.argmax(1))


def test_nan_counts_only_beside_something_else():
    expected = np.array([np.nan, -np.inf, 1, 2])
    assert measure("y", expected, expected, ALL, {}).largest_error == 0
    found = measure("y", np.array([np.nan, -np.inf, np.nan, 2]), expected, ALL, {})
    assert (found.largest_error, found.place, found.mean_error) == (np.inf, (2,), np.inf)


def test_figures_are_shown_whether_or_not_it_passes(verify, tmp_path):
    reference = saved(tmp_path / "reference.onnx", TWO.format(1), 21)
    for factor, status, cosine, choice in ((1.00001, 0, 1, 1), (-1, 1, -1, 0)):
        np.save(tmp_path / "x.npy", [[1, 2, 4, 3]])
        result = verify(TWO.format(factor), "--against", reference, "--inputs", tmp_path / "x.npy")
        logits, hidden = result.json["against"]["figures"].values()
        assert (result.status, logits["place"], logits["top_choice"]) == (status, [0, 2], choice)
        assert logits["cosine"] == pytest.approx(cosine)
        assert (hidden["largest_error"], hidden["top_choice"]) == (0, None)


@pytest.mark.parametrize(
    ("factor", "options", "ok"),
    [
        (2, {}, False),
        (2, {"min_cosine": 0.999}, True),
        (2, {"min_cosine": 0.999, "rtol": 0.5}, False),
        (-2, {"min_cosine": 0.5}, False),
        (2, {"outputs": "hidden"}, True),
        (2, {"outputs": "hidden, logits"}, False),
    ],
)
def test_choosing_outputs_and_judging_by_direction(factor, options, ok):
    result = shapeir.verify(model(TWO.format(factor)), model(TWO.format(1)), **options)
    assert (result.ok, result.figures["hidden"].cosine) == (ok, 1)
    assert ("logits" in result.figures) is (options.get("outputs") != "hidden")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "logit", "against": print}, "did you mean 'logits'"),
        ({"min_cosine": 99, "against": print}, "from -1 to 1"),
        ({"min_cosine": 0.9}, "need a reference"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(shapeir.ShapeirError, match=message):
        shapeir.verify(model(TWO.format(1)), **options)
