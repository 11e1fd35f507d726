import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from shapeir.tensor import describe
from tests.notation import codes, shape
from tests.ops.operands import lists_of, near, shapes
from tests.ops.runs import Runs, assert_agrees_at_run_time, assert_exact
from tests.oracle import Const

FILLS = [None, *map(np.array, ([3], [True], [0.5], [1, 2]))]
FRACTIONS = st.sampled_from([0, 1, -1, 2.5, 0.1, 0.3, 0.7, -0.1, 0.9, 3, 7, 1 / 3])


@given(shapes().flatmap(lambda dims: near(dims, st.just(-1))), st.sampled_from(FILLS))
def test_constant_of_shape_agrees(dims, fill):
    value = None if fill is None else numpy_helper.from_array(fill)
    assert_agrees_at_run_time("ConstantOfShape", [Const(dims)], value=value)


@given(lists_of(st.integers(-9, 9), 3), st.sampled_from([np.int64, np.int32, np.int16]))
def test_range_of_integers_agrees(numbers, dtype):
    assert_agrees_at_run_time("Range", [Const(number, dtype) for number in numbers])


@given(lists_of(FRACTIONS, 3), st.sampled_from([np.float32, np.float64]))
def test_range_of_floats_agrees(numbers, dtype):
    assert_agrees_at_run_time("Range", [Const(number, dtype) for number in numbers])


@given(lists_of(st.sampled_from([1, 5, [1], [5], [1, 5], [[1]]]), 3))
def test_range_of_any_rank_agrees(operands):
    assert_agrees_at_run_time("Range", [*map(Const, operands)])


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value_int = 3", "int64 []"),
        ("value_floats = [1.0, 2.0]", "float32 [2]"),
        ('value_strings = ["a"]', "string [1]"),
        ("value = bool[1, 2] {0, 1}", "bool 1x2"),
    ],
)
def test_constants(attribute, expected):
    runs = Runs(f"g () => (y) {{ y = Constant <{attribute}> () }}")
    assert runs.agree()
    assert describe(runs.report.graph.type_of("y")) == expected


def test_a_constant_has_exactly_one_value():
    text = "g () => (y) { y = Constant <value_int = 1, value_float = 1.0> () }"
    assert codes(text) == ["invalid-attribute"]


def test_a_fill_that_only_onnxruntime_refuses_is_a_warning():
    text = "g (float[N] x) => (y) { s = Shape(x) y = ConstantOfShape <value = float {1}> (s) }"
    assert (shape(text), codes(text)) == ("[N]", ["runtimes-differ"])


def test_a_range_up_to_a_vector_runs_with_a_warning():
    text = "g (float[N] x) => (y) <int64 one = {1}> { s = Shape(x) y = Range(one, s, one) }"
    assert (shape(text), codes(text)) == ("[N - 1]", ["runtimes-differ"])
    assert assert_exact(text, N=[1, 4]) == [(1,), (4,)]
