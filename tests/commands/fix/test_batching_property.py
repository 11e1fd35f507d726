"""Freezes the batch of random graphs, makes it dynamic again, and compares real runs."""

import os
from collections import Counter

import numpy as np
import onnx

import shapeir
from tests import oracle
from tests.analysis.rows.random_models import is_stack, random_model, rows_agree
from tests.commands.fix.static_models import is_joined
from tests.notation import model

LENGTH = 5
COPIES = 4  # of the frozen batch, in the largest run


def freeze(text, batch, folder):
    """Write the graph as an exporter would at one size, with its shape arithmetic baked in."""
    onnx.save(model(text), folder / "dynamic.onnx")
    sizes = {"x": [batch, LENGTH, 4], "m": [batch, LENGTH]}
    shapeir.fix(folder / "dynamic.onnx", folder / "frozen.onnx", fold=True, shape=sizes)
    frozen = onnx.load(folder / "frozen.onnx")
    assert dims_of_inputs(frozen) == sizes
    return frozen


def dims_of_inputs(proto):
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in proto.graph.input
    }


def difference(frozen, repaired):
    """Say how the repaired model differs from the frozen one, or return None if it does not."""
    sizes, chance = dims_of_inputs(frozen), np.random.default_rng(0)
    batched = [name for name, dims in dims_of_inputs(repaired).items() if dims != sizes[name]]
    if "x" not in batched:
        return "the batch is still frozen"
    before, after = oracle.session(frozen), oracle.session(repaired)
    first = {name: chance.standard_normal(dims, np.float32) for name, dims in sizes.items()}
    feeds = [first]  # an input that got no batch is shared by all rows
    for _ in range(COPIES - 1):
        fresh = {name: chance.standard_normal(sizes[name], np.float32) for name in batched}
        feeds.append(first | fresh)
    batch = sizes["x"][0]
    rows = [first | {name: first[name][[row]] for name in batched} for row in range(batch)]
    trials = {1: [(before, first), *((after, row) for row in rows)]} if batch > 1 else {}
    for count in range(1, COPIES + 1):
        joined = {name: np.concatenate([feed[name] for feed in feeds[:count]]) for name in batched}
        trials[count * batch] = [(after, first | joined), *((before, f) for f in feeds[:count])]
    for size, runs in trials.items():
        results = [oracle.run_session(*run) for run in runs]
        errors = {run[0]: got for run, got in zip(runs, results) if isinstance(got, Exception)}
        if before in errors:
            continue  # the data gave an index that is out of range in the frozen model too
        if errors:
            return f"fails at a batch of {size}: {errors[after]}"
        whole, *parts = (result["y"] for result in results)
        if not (is_stack(whole, *parts) or is_joined(whole, parts, batch)):
            return f"other results at a batch of {size}"
    return None


def is_runnable(text, batch):
    feeds = {"x": oracle.data(batch, LENGTH, 4), "m": oracle.data(batch, LENGTH)}
    return not isinstance(oracle.run(model(text), feeds), Exception)


def test_a_frozen_batch_is_repaired_or_refused(tmp_path):
    seeds = range(1500 if os.environ.get("SHAPEIR_LONG") else 90)
    outcomes = Counter()
    for seed in seeds:
        text, batch = random_model(seed), 1 + seed % 3
        if not is_runnable(text, batch):
            continue
        folder = tmp_path / str(seed)
        folder.mkdir()
        frozen, out = freeze(text, batch, folder), folder / "repaired.onnx"
        try:
            shapeir.fix(folder / "frozen.onnx", out, dynamic_batch=True)
        except shapeir.ShapeirError:
            assert not out.exists()
        else:
            assert difference(frozen, onnx.load(out)) is None, f"at a batch of {batch}:\n{text}"
        if rows_agree(text):
            outcomes["repaired" if out.exists() else "refused"] += 1
    assert outcomes.total() > 0.4 * len(seeds)
    assert outcomes["repaired"] > 0.85 * outcomes.total(), outcomes


def test_the_comparison_sees_a_renamed_dim_that_mixes_rows():
    graph = "g (float[{},5,4] x) => (y) {{ y = Softmax<axis={}>(x) }}"
    frozen = [model(graph.format(1, axis)) for axis in (0, 1)]
    renamed = [model(graph.format("batch", axis)) for axis in (0, 1)]
    assert difference(frozen[0], renamed[0]) == "other results at a batch of 2"
    assert difference(frozen[1], renamed[1]) is None
    assert difference(frozen[1], frozen[1]) == "the batch is still frozen"


def test_the_comparison_sees_a_reshape_that_is_still_frozen():
    graph = "g (float[{},4] x) => (y) <int64[3] s = {{1,2,2}}> {{ y = Reshape(x, s) }}"
    found = difference(model(graph.format(1)), model(graph.format("batch")))
    assert found.startswith("fails at a batch of 2")
