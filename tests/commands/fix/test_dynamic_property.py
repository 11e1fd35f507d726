"""Freezes the length of random graphs, makes it dynamic again, and compares real runs."""

import os
from collections import Counter

import numpy as np
import onnx

import shapeir
from tests import oracle
from tests.analysis.rows.random_models import Builder
from tests.notation import model

BATCH = 3
OLD_LENGTHS = (11, 13)  # no other number of the graphs is a multiple of these
NEW_LENGTHS = (5, 8, 17)  # the graphs test for lengths up to 2, and freezing loses such a test


class LengthBuilder(Builder):
    """Leaves out a count or a cut that is the size of another tensor: freezing hides which."""

    def templates(self, rank, other):
        every = super().templates(rank, other)
        return [line for line in every if "Tile($w" not in line and "Slice($b" not in line]


def random_model(seed):
    builder = LengthBuilder(seed)
    for _ in range(builder.random.randrange(2, 12)):
        builder.grow()
    return builder.text()


def reads_an_input(proto):
    return any({"x", "m"} & {*node.input} for node in proto.graph.node)


def freeze(dynamic, length, folder):
    sizes = {"x": [BATCH, length, 4], "m": [BATCH, length]}
    shapeir.fix(dynamic, folder / "frozen.onnx", fold=True, shape=sizes)
    return onnx.load(folder / "frozen.onnx")


def feeds(length):
    chance = np.random.default_rng(length)
    shapes = {"x": (BATCH, length, 4), "m": (BATCH, length)}
    return {name: chance.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def outcome(dynamic, repaired, length):
    """Return "right", "fails" or "wrong", or None if the graph itself does not run."""
    expected, actual = (oracle.run(proto, feeds(length)) for proto in (dynamic, repaired))
    if isinstance(expected, Exception):
        return None
    if isinstance(actual, Exception):
        return "fails"
    ours, theirs = actual["y"], expected["y"]
    is_same = ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-3, 1e-4, equal_nan=True)
    return "right" if is_same else "wrong"


def test_a_frozen_length_is_repaired_or_refused(tmp_path):
    seeds = range(600 if os.environ.get("SHAPEIR_LONG") else 60)
    counts = Counter()
    for seed in seeds:
        text, old = random_model(seed), OLD_LENGTHS[seed % 2]
        dynamic, out = model(text), tmp_path / f"{seed}.onnx"
        if not outcome(dynamic, dynamic, old):
            continue
        if not reads_an_input(frozen := freeze(dynamic, old, tmp_path)):
            continue  # all was folded, so nothing in the file is tied to the length
        try:
            shapeir.fix(frozen, out, dynamic=["x:1=T", "m:1=T"])
        except shapeir.ShapeirError:
            assert not out.exists()
            counts["refused"] += 1
            continue
        repaired = onnx.load(out)
        found = {length: outcome(dynamic, repaired, length) for length in (old, *NEW_LENGTHS)}
        assert found[old] == "right", f"frozen at {old}:\n{text}"
        assert "wrong" not in found.values(), f"frozen at {old}, {found}:\n{text}"
        counts["narrow" if "fails" in found.values() else "repaired"] += 1
    assert counts.total() > 0.6 * len(seeds)
    assert counts["repaired"] > 0.7 * counts.total(), counts


def test_the_comparison_sees_a_length_that_is_still_frozen():
    graph = "g (float[3,T,4] x, float[3,T] m) => (y) <int64[1] old = {{11}}> {{ {} }}"
    scaled = "f = Cast<to=1>({})  y = Div(m, f)"
    dynamic = model(graph.format("n = Shape<start=1>(m) " + scaled.format("n")))
    renamed = model(graph.format(scaled.format("old")))
    reshaped = model(graph.format("k = Constant<value_ints=[3, 11]>()  y = Reshape(m, k)"))
    assert [outcome(dynamic, renamed, length) for length in (11, 5)] == ["right", "wrong"]
    assert outcome(dynamic, reshaped, 5) == "fails"
