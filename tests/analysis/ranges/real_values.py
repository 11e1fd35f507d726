"""Holding intervals against the values that onnxruntime computes."""

import os

import numpy as np
import onnx

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import Interval, value_ranges
from shapeir.analysis.shapes import Sizes
from shapeir.graph import load
from shapeir.ops import rule_book
from tests import oracle

LONG = bool(os.environ.get("SHAPEIR_LONG"))
_SPECIAL = (np.nan, np.inf, -np.inf)


def ranges_of(model, rules=(), **given):
    model = onnx.parser.parse_model(model) if isinstance(model, str) else model
    return Analyses(load(model), rule_book(rules), Sizes(value_ranges=given)).get(value_ranges)


def draw(rng, shape, dtype, special=False):
    """Return numbers of some scale: spread out, all at the ends of a range, or all the same."""
    if dtype is np.bool_:
        return np.asarray(rng.random(shape) < rng.choice([0, 0.5, 1]))
    is_integer = np.issubdtype(dtype, np.integer)
    scales = [3, 10, 100, 1e5] if is_integer else [1e-6, 1e-2, 1, 1, 3, 30, 300, 6e4]
    scale = rng.choice(scales + [1e-30, 1e25] * (dtype in (np.float32, np.float64)))
    low, high = np.sort(rng.choice([-1, 0, 1, *rng.uniform(-1, 1, 3)], 2)) * scale
    if is_integer:
        low, high = np.clip([low, high], np.iinfo(dtype).min, np.iinfo(dtype).max)
    share = rng.random(shape) if rng.random() < 0.6 else rng.random(shape) < rng.random()
    values = np.array(low + (high - low) * share).astype(dtype)
    if special and not is_integer:
        values[rng.random(shape) < rng.choice([0.2, 1])] = rng.choice(_SPECIAL)
    return values


def escapes(model, feeds, is_bounded=True):
    """Return the first tensor whose real values leave its interval, or None if it does not run."""
    real = oracle.run(model, feeds)
    if isinstance(real, Exception):
        return None
    given = {name: (x.min().item(), x.max().item()) for name, x in feeds.items() if x.size}
    ranges = ranges_of(model, **(given if is_bounded else {}))
    values = feeds | real
    makers = {name: node for node in model.graph.node for name in node.output}
    for name, array in real.items():
        seen, claimed = Interval.of_array(array), ranges.of(name)
        if seen | claimed == claimed:
            continue
        operands = [operand for operand in makers[name].input if operand]
        if not seen.is_finite and any(_is_large(ranges, values, operand) for operand in operands):
            return ""  # an overflow of numbers with no bound, which the analysis takes not to occur
        shown = [tuple(ranges.of(operand)) for operand in operands]
        return (
            f"{makers[name].op_type} {name} {array.dtype} of {shown}: {seen!r} not in {claimed!r}"
        )
    return ""


def _is_large(ranges, values, name):
    return not ranges.of(name).is_bounded and Interval.of_array(values[name]).magnitude > 10
