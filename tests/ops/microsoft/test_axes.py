"""The declared axes of onnxruntime's operators, held against its kernels."""

from itertools import product

import numpy as np
import pytest

import shapeir
from shapeir.inference import Use, Whole
from tests.ops.axes_oracle import assert_axes_hold, assert_axes_hold_in_each
from tests.ops.microsoft import test_attention, test_images, test_layers, test_linear, test_tensors
from tests.ops.variations import Case, int32, seeded_cases, zeros
from tests.oracle import data, run

FAMILIES = (test_attention, test_images, test_layers, test_linear, test_tensors)
UNDECLARED = [test_images.masked_max_pool, test_layers.packed_causal_conv]
UNDECLARED_OPERATORS = {"VarlenNGramHashMapping"}
UNWRITTEN = {test_attention.sliding_cache, test_tensors.word_conv_embedding}
"""Their kernels leave part of an output unwritten, so two runs may differ."""
PARTLY_CHECKED = {
    test_attention.attention,
    test_attention.group_query_attention,
    test_layers.gated_delta_net,
    test_layers.mixture,
    test_layers.quantized_mixture,
    test_layers.group_router,
    test_linear.nbits,
}
"""Some of their forms have no map, or do not run once the oracle has made every size dynamic."""
UNALIGNED = {
    test_tensors.counting,
    test_tensors.unique,
    test_tensors.tokenizer,
    test_tensors.bifurcation_detector,
    test_tensors.time_warping,
}
"""Their maps say nothing that a run could refute, apart from the ranks."""
RECIPES = [
    recipe
    for family in FAMILIES
    for recipe in family.RECIPES
    if recipe not in (*UNWRITTEN, *UNDECLARED)
]


def uses_of_the_batch(case):
    """Return how the first axis of the first input reaches the outputs, or None without a map."""
    report = shapeir.check(case.model()[0])
    axes = report.inference.axes(report.graph.producers["y0"])
    return axes and [link.use for link in axes.targets(0, 0)]


@pytest.mark.parametrize("recipe", RECIPES)
def test_axes_hold_in_onnxruntime(recipe):
    cases = [case for case in seeded_cases(recipe) if case.op_type not in UNDECLARED_OPERATORS]
    checks = assert_axes_hold_in_each(cases, may_skip=recipe in PARTLY_CHECKED)
    assert (set(checks) == {"rank"}) == (recipe in UNALIGNED)


@pytest.mark.parametrize("recipe", UNDECLARED)
def test_an_operator_that_is_not_checked_has_no_map(recipe):
    assert {uses_of_the_batch(case) for case in seeded_cases(recipe)} == {None}


@pytest.mark.parametrize(
    "recipe",
    [
        test_attention.quantized_attention,
        test_attention.multi_head_attention,
        test_attention.sparse_attention,
        test_attention.rotary_embedding,
        test_linear.integer_to_float,
    ],
)
def test_the_batch_is_kept_in_every_output(recipe):
    for case in seeded_cases(recipe):
        assert uses_of_the_batch(case) == [Use.KEPT] * case.outputs


@pytest.mark.parametrize(
    "case",
    [
        Case("DynamicQuantizeMatMul", [data(2, 4), data(4, 5, dtype=np.uint8), data()]),
        Case("MeanVarianceNormalization", [data(2, 3, 4, 4)], domain="", opset=8),
    ],
)
def test_a_statistic_of_the_whole_tensor_mixes_the_batch(case):
    model, feeds = case.model()
    x = np.random.default_rng(0).random(feeds["x0"].shape, np.float32)
    before = run(model, feeds | {"x0": x})["y0"]
    x[0] *= 100
    assert not np.allclose(run(model, feeds | {"x0": x})["y0"][1], before[1], atol=1e-3)
    assert uses_of_the_batch(case) == [Use.MIXED]


@pytest.mark.parametrize(("past", "new", "is_kept"), [(0, 3, False), (5, 1, True)])
def test_a_prompt_takes_its_positions_from_the_first_row(past, new, is_kept):
    cache, angles = data(2, 1, past, 16), np.random.default_rng(0).random((12, 8), np.float32)
    lengths = np.full(2, past + new - 1, np.int32), int32(past + new)
    positions = zeros(2, new, dtype=np.int64)
    operands = [data(2, new, 48), None, None, cache, cache, *lengths, angles, angles, positions]
    attributes = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    case = Case("GroupQueryAttention", operands, attributes, 3)
    model, feeds = case.model()
    before = run(model, feeds)["y1"]
    feeds["x9"][0] = 4
    assert np.allclose(run(model, feeds)["y1"][1], before[1]) == is_kept
    assert uses_of_the_batch(case) == ([Use.KEPT] * 3 if is_kept else None)


def test_a_mask_of_starts_and_ends_has_no_map():
    operands = [data(2, 3, 6), data(6, 24), data(24), data(4, dtype=np.int32)]
    assert uses_of_the_batch(Case("Attention", operands, {"num_heads": 2})) is None


def test_a_skip_that_is_repeated_over_the_batch_has_no_map():
    case = Case("SkipLayerNormalization", [data(4, 3, 8), data(2, 3, 8), data(8)])
    assert uses_of_the_batch(case) is None


def test_words_are_embedded_one_by_one():
    words = np.arange(15, dtype=np.int32).reshape(3, 5) % 6 + 1
    weights = np.linspace(-0.3, 0.3, 24, dtype=np.float32).reshape(4, 1, 2, 3)
    case = Case("WordConvEmbedding", [words, weights, data(4), data(7, 3)])
    assert assert_axes_hold(*case.model())["subset"]


def test_the_scale_of_a_quantized_mean_is_data():
    operands = [data(2, 3, dtype=np.uint8), data(), None, data()]
    case = Case("QLinearReduceMean", operands, {"axes": [1], "keepdims": 0})
    report = shapeir.check(case.model()[0])
    assert report.inference.axes(report.graph.producers["y0"]).input(1) is Whole.DATA
    assert uses_of_the_batch(case) == [Use.KEPT]


def noise(*dims):
    return np.random.default_rng(dims).uniform(-1, 1, dims).astype(np.float32)


def random_bytes(*dims):
    return np.random.default_rng(dims).integers(0, 100, dims, np.uint8)


def rows_that_differ():
    """Yield nodes whose rows have lengths, masks or scales of their own."""
    lengths, angles, past = np.array([3, 1, 2], np.int32), noise(12, 8), noise(3, 1, 5, 16)
    mask = (np.arange(3) < lengths[:, None]).astype(np.int32)
    for given, is_causal in product((lengths, mask), (0, 1)):
        operands = [noise(3, 3, 6), noise(6, 24), noise(24), given, None, noise(3, 2, 3, 3)]
        yield Case("Attention", operands, {"num_heads": 2, "unidirectional": is_causal})
        operands = [noise(3, 3, 8), noise(3, 3, 8), noise(3, 3, 8), None, given, noise(3, 1, 3, 3)]
        yield Case("MultiHeadAttention", operands, {"num_heads": 2, "unidirectional": is_causal})
    for window in (-1, 2):
        operands = [noise(3, 1, 64), None, None, past, past, lengths, int32(5), angles, angles]
        attributes = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": window}
        yield Case("GroupQueryAttention", operands, attributes | {"do_rotary": 1}, 3)
    yield Case(
        "MatMulIntegerToFloat",
        [random_bytes(2, 3, 4), random_bytes(4, 5), noise(2, 3, 1), noise(5)],
    )
    attributes = {"K": 32, "N": 5, "block_size": 32, "accuracy_level": 4}
    yield Case("MatMulNBits", [noise(3, 32), random_bytes(5, 1, 16), noise(5, 1) / 10], attributes)


@pytest.mark.parametrize("case", [*rows_that_differ()], ids=lambda case: case.op_type)
def test_rows_that_differ_stay_apart(case):
    assert uses_of_the_batch(case) == [Use.KEPT] * case.outputs
    assert assert_axes_hold(*case.model())["subset"]


def test_a_quantized_lstm_mixes_the_batch():
    scale = data(1) / 100, zeros(1, dtype=np.uint8)
    operands = [
        noise(3, 2, 5),
        random_bytes(1, 5, 16),
        random_bytes(1, 4, 16),
        *[None] * 5,
        *scale,
        *scale,
    ]
    model, feeds = Case("DynamicQuantizeLSTM", operands, {"hidden_size": 4}).model()
    before = run(model, feeds)["y0"]
    feeds["x0"][:, 0] *= 100
    assert not np.allclose(run(model, feeds)["y0"][:, :, 1], before[:, :, 1], atol=1e-3)
    report = shapeir.check(model)
    (link,) = report.inference.axes(report.graph.producers["y0"]).targets(0, 1)
    assert link.use is Use.MIXED
