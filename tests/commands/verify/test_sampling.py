import pytest

import shapeir
from shapeir.commands.verify.sampling import reference_trials
from tests.notation import model


@pytest.mark.parametrize(("dtype", "is_passed"), [("int64", True), ("uint8", False)])
def test_sizes_pass_the_constants_of_a_model_but_not_its_quantised_weights(dtype, is_passed):
    text = f"""g (float[n,2] x) => (float[n,2] y) <{dtype}[2] w = {{3, 250}}>
        {{ f = Cast<to=1>(w)  y = Mul(x, f) }}"""
    trials = reference_trials(shapeir.check(model(text)).inference)
    assert (max(trial.sizes["n"] for trial in trials) > 250) is is_passed
