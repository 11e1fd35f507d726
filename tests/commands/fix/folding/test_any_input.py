"""Wherever the original runs, a repaired copy gives its numbers. Only pins may make it refuse."""

import os
import random
import re

import numpy as np
import onnx
import pytest

import shapeir
from shapeir.errors import ShapeirError
from tests import oracle
from tests.commands.fix.folding.hostile_graphs import Builder, feeds

GRAPHS_IN_A_GROUP = 20
GROUPS = 100 if os.environ.get("SHAPEIR_LONG") else 3
TRIALS = 40


def assert_agrees(copy, runs, is_taken=lambda _: True):
    session = oracle.session(onnx.load(copy))
    for inputs, expected in runs:
        got, sizes = oracle.run_session(session, inputs), {k: v.shape for k, v in inputs.items()}
        if not isinstance(got, dict):
            # onnxruntime plans its memory by the names of dims, and notices if that goes wrong.
            assert not is_taken(inputs) or "re-use buffer" in str(got), (got, sizes)
            continue
        for name, array in expected.items():
            np.testing.assert_array_equal(got[name], array, f"{name} at {sizes}", strict=True)


def compare(model, rng, copy):
    """Compare the plain, the folded and a pinned copy. Return whether folding removed nodes."""
    session = oracle.session(model)
    runs = [
        (inputs, oracle.run_session(session, inputs))
        for inputs in (feeds(rng) for _ in range(TRIALS))
    ]
    runs = [(inputs, expected) for inputs, expected in runs if isinstance(expected, dict)]
    if not runs or not shapeir.check(model).ok:
        return False
    shapeir.fix(model, copy)
    assert_agrees(copy, runs)
    shapeir.fix(model, copy, fold=True)
    assert_agrees(copy, runs)
    is_smaller = len(onnx.load(copy).graph.node) < len(model.graph.node)

    rows, columns = rng.choice(runs)[0]["x"].shape
    try:
        shapeir.fix(model, copy, fold=True, dim=rng.choice([{"m": columns}, {"n": rows}]))
    except ShapeirError as error:
        assert re.search("does not work at the given sizes|no trips|a new fault", str(error))
        return is_smaller
    declared = {
        value.name: value.type.tensor_type.shape.dim for value in onnx.load(copy).graph.input
    }

    def fits(inputs):
        return inputs["s"].ndim == 0 and all(
            dim.dim_param or dim.dim_value == size
            for name, dims in declared.items()
            for dim, size in zip(dims, inputs[name].shape)
        )

    assert_agrees(copy, runs, fits)
    return is_smaller


@pytest.mark.parametrize("group", range(GROUPS))
def test_a_copy_is_right_on_any_input(group, tmp_path):
    smaller = 0
    for seed in range(group * GRAPHS_IN_A_GROUP, (group + 1) * GRAPHS_IN_A_GROUP):
        rng = random.Random(seed)
        builder = Builder(rng)
        try:
            smaller += compare(builder.model(), rng, tmp_path / "copy.onnx")
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n{builder.text}") from error
    assert smaller >= 0.4 * GRAPHS_IN_A_GROUP
