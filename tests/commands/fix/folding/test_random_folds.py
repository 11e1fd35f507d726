"""Seeded random graphs give the same numbers after folding, with dims dynamic and pinned."""

import os
import random

import numpy as np
import pytest

from shapeir.commands.fix.changes import RepairError
from tests import notation, oracle
from tests.commands.fix.folding.folded import assert_same, folded
from tests.ops.random_graphs.control_flow import ControlFlowBuilder
from tests.ops.random_graphs.program import DIMS, as_text

GRAPHS_IN_A_GROUP = 25
GROUPS = 40 if os.environ.get("SHAPEIR_LONG") else 4
SIZES = (1, 1, 2, 2, 3, 4, 5, 6, 8, 9, 12, 16)


def compare(builder, rng):
    """Fold one program and compare it wherever it runs. Return whether it lost nodes."""
    program = builder.program
    # Sizes are outputs only now and then, so that most of them can be dropped.
    outputs = [name for name in program.tensors if name in builder.data or rng.random() < 0.15]
    inputs = ", ".join(f"float[{','.join(map(str, s))}] {n}" for n, s in program.inputs.items())
    model = notation.model(as_text(program.opset, inputs, outputs, program.statements))
    drawn = [{dim: rng.choice(SIZES) for dim in DIMS} for _ in range(4)]
    session, numbers, runs = oracle.session(model), np.random.default_rng(0), []
    for point in [builder.witness, dict.fromkeys(DIMS, 1), *drawn] if outputs else ():
        sizes = {dim: point[dim] for dim in program.dims}
        feeds = {
            name: numbers.random(ones.shape, np.float32)
            for name, ones in program.feeds(sizes).items()
        }
        if isinstance(expected := oracle.run_session(session, feeds), dict):
            runs.append((sizes, feeds, expected))
    if not runs:
        return False
    dynamic = folded(model)
    for _, feeds, expected in runs:
        assert_same(expected, dynamic, feeds)
    sizes, feeds, expected = rng.choice(runs)
    try:
        assert_same(expected, folded(model, **sizes), feeds)
    except RepairError as error:
        if not (program.collects and "no trips" in str(error)):
            raise
    return len(dynamic.graph.node) < len(model.graph.node)


@pytest.mark.parametrize("group", range(GROUPS))
def test_folding_keeps_the_numbers(group):
    smaller = 0
    for seed in range(group * GRAPHS_IN_A_GROUP, (group + 1) * GRAPHS_IN_A_GROUP):
        rng = random.Random(seed)
        builder = ControlFlowBuilder(rng)
        program = builder.build()
        try:
            smaller += compare(builder, rng)
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n{program.text()}") from error
    assert smaller >= 0.3 * GRAPHS_IN_A_GROUP
