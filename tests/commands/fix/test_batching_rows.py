"""Gives random static graphs a dynamic batch, and compares each row with a run of the original."""

import os
from collections import Counter

import numpy as np
import onnx
import pytest

import shapeir
from tests import oracle
from tests.commands.fix.static_models import HEADER, is_joined, rows, static_model


def difference(original, copy, step, seed=0):
    """Say how the copy differs from the original, or return None if it does not."""
    chance, before, after = np.random.default_rng(seed), *map(oracle.session, (original, copy))
    for count, is_wild in [(1, False), *[(2, False), (3, False), (3, True)] * 3]:
        whole = rows(chance, count * step, is_wild)
        if count == 2:  # indices that fit any axis, with negative ones only where they are safe
            whole["picks"] = whole["picks"] % 3 - 1 if step == 1 else whole["picks"] % 2
            whole["lengths"] = whole["lengths"] % 2 + 1
        feeds = [{n: np.split(a, count)[part] for n, a in whole.items()} for part in range(count)]
        parts = [oracle.run_session(before, feed) for feed in feeds]
        got = oracle.run_session(after, whole)
        if any(isinstance(part, Exception) for part in parts):
            if not isinstance(got, Exception):
                return "gives numbers for a row that the original refuses"
        elif isinstance(got, Exception):
            # With several rows, the original lets an index reach another row. The copy must not.
            if step == 1 or "out of data bounds" not in str(got):
                return f"fails at a batch of {count * step}: {got}"
        elif not is_joined(got["y"], [part["y"] for part in parts], step):
            return f"other results at a batch of {count * step}"
    return None


def outcome(seed, step, folder):
    text, out = static_model(seed, step), folder / f"{seed}.onnx"
    original = onnx.parser.parse_model(text)
    onnx.save(original, folder / "static.onnx")
    try:
        shapeir.fix(folder / "static.onnx", out, dynamic_batch=True)
    except shapeir.ShapeirError:
        assert not out.exists()
        return "refused"
    assert difference(original, onnx.load(out), step, seed) is None, text
    return "repaired"


@pytest.mark.parametrize(("step", "share"), [(1, 0.5), (2, 0.25)])
def test_each_row_gets_what_the_original_gives_it(step, share, tmp_path):
    seeds = range(3000 if os.environ.get("SHAPEIR_LONG") else 60)
    outcomes = Counter(outcome(seed, step, tmp_path) for seed in seeds)
    assert outcomes["repaired"] > share * len(seeds), outcomes


def test_the_comparison_sees_an_index_that_reaches_another_row():
    def graph(batch, body):
        inputs = "float[N,5,4] x, int64[N,5] mask, int64[N] lengths, int64[N,3] picks"
        text = f"{HEADER} g ({inputs.replace('N', batch)}) => (y) <int64[2] s = {{-1,4}}> {body}"
        return onnx.parser.parse_model(text)

    body = "{ f = Reshape(x, s) y = Gather(f, picks) }"
    assert difference(graph("1", body), graph("batch", body), 1) == "other results at a batch of 2"
