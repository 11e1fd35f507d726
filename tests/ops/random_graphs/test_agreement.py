"""Seeded random graphs, on which shapeir and onnxruntime must agree."""

import random

import pytest

import shapeir
from tests import oracle
from tests.ops.random_graphs.control_flow import ControlFlowBuilder
from tests.ops.random_graphs.program import DIMS
from tests.ops.runs import Runs

GRAPHS_IN_A_GROUP = 25
GROUPS = 6
SIZES = (1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 16, 21, 30)


def compare(program, points):
    """Compare shapes, values and verdicts at each point. Return the points that run."""
    runs = Runs(program.text())
    contract, working = runs.report.contract, []
    for point in points:
        sizes = {dim: point[dim] for dim in program.dims}
        if runs.agree(exact=False, **sizes):
            working.append(sizes)
        elif runs.report.ok and not contract.is_partial:
            shapes = {name: feed.shape for name, feed in program.feeds(sizes).items()}
            assert not contract.accepts(shapes), sizes
            around = {dim: (max(1, size - 2), size + 2) for dim, size in sizes.items()}
            ranged = shapeir.check(runs.model, dim=around)
            assert not ranged.ok or ranged.contract.is_partial, around
    for sizes in working[:1]:
        assert shapeir.check(runs.model, dim=sizes).ok, sizes
        if program.collects:  # what a Loop collects in zero trips depends on the annotations
            assert isinstance(oracle.run(shapeir.infer(runs.model), program.feeds(sizes)), dict)
        else:
            runs.assert_annotates(**sizes)
    return working


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_graphs_agree_with_onnxruntime(group):
    graphs_that_run = 0
    for seed in range(group * GRAPHS_IN_A_GROUP, (group + 1) * GRAPHS_IN_A_GROUP):
        rng = random.Random(seed)
        builder = ControlFlowBuilder(rng)
        program = builder.build()
        drawn = [{dim: rng.choice(SIZES) for dim in DIMS} for _ in range(6)]
        try:
            working = compare(program, [builder.witness, dict.fromkeys(DIMS, 1), *drawn])
        except AssertionError as error:
            raise AssertionError(f"seed {seed}:\n{program.text()}") from error
        graphs_that_run += bool(working and program.statements)
    assert graphs_that_run >= 0.8 * GRAPHS_IN_A_GROUP
